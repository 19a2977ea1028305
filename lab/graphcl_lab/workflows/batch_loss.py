"""One training batch in detail: its views, their similarities and the NT-Xent term of each row."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from graphcl_core import Augmentation, Estimator, Graphs, Nodes, View
from graphcl_core.losses import NTXent, compute_logits, compute_ranks
from graphcl_lab.data.neighborhoods import Neighborhood, sample_context
from graphcl_lab.evaluation.targets import read_targets
from graphcl_lab.workflows.training_step import TrainingStep, list_training_views, run_step, to_array

MAX_DRAWN_ROWS = 256  # at node level, a larger batch has no `views`


@dataclass(frozen=True, eq=False)
class ContrastedBatch:
    """The items `rows` of a data set, and the `step` that computed their loss."""

    rows: np.ndarray
    views: list[list[View]]  # [view index][index in the batch]; at node level, views of the node's neighborhood
    classes: np.ndarray  # -1 for an item without a class label
    step: TrainingStep

    @property
    def projections(self) -> tuple[torch.Tensor, ...]:
        """The two arguments of the method's `loss`, or nothing if it does not compare one pair of rows per item."""
        calls = self.step.arguments.get("loss", [])
        is_pair = len(calls) == 1 and [len(z) for z in calls[0]] == [len(self.rows)] * 2
        return calls[0] if is_pair else ()

    @cached_property
    def cosines(self) -> np.ndarray:
        """`cosines[a, b]` compares the first view of item `rows[a]` with the second view of item `rows[b]`."""
        return compute_cosines(*self.projections)

    @cached_property
    def same_class_mask(self) -> np.ndarray:
        """Mask of the false negatives: off-diagonal pairs with equal class labels."""
        return (self.classes[:, None] == self.classes) & (self.classes >= 0) & ~np.eye(len(self.rows), dtype=bool)


@dataclass(frozen=True, eq=False)
class LossTerms:
    """The NT-Xent loss of `batch` under the given hyperparameters."""

    batch: ContrastedBatch
    temperature: float
    include_positive: bool
    symmetric: bool
    intra_view: bool = False

    @cached_property
    def loss(self) -> float:
        loss = NTXent(self.temperature, self.symmetric, self.include_positive, self.intra_view)
        return float(loss(*(z.cpu().double() for z in self.batch.projections)))

    @cached_property
    def cosines(self) -> np.ndarray:
        """Each anchor against the second views and then, with `intra_view`, against the first views."""
        anchors = self.batch.projections[0]
        return np.hstack([self.batch.cosines, *[compute_cosines(anchors, anchors)] * self.intra_view])

    @cached_property
    def denominator_mask(self) -> np.ndarray:
        size = len(self.batch.rows)
        mask = ~np.tile(np.eye(size, dtype=bool), 1 + self.intra_view)
        np.fill_diagonal(mask, self.include_positive)
        return mask

    @cached_property
    def row_losses(self) -> np.ndarray:
        logits = self.cosines / self.temperature
        return np.logaddexp.reduce(np.where(self.denominator_mask, logits, -np.inf), axis=1) - logits.diagonal()

    @property
    def ranks(self) -> np.ndarray:
        return compute_ranks(torch.from_numpy(self.batch.cosines)).numpy()

    @cached_property
    def denominator_fractions(self) -> np.ndarray:
        """exp(cosine / τ) divided by the row's denominator. Outside `denominator_mask`, it can exceed 1."""
        logits = self.cosines / self.temperature
        return np.exp(np.minimum(logits - (self.row_losses + logits.diagonal())[:, None], 80))


def follows_nt_xent(batch: ContrastedBatch) -> bool:
    """Whether NT-Xent's equation gives the loss of `batch`, which an edit to its source can change."""
    if not batch.projections:
        return False
    model = batch.step.model
    terms = LossTerms(batch, model.temperature, model.include_positive, False, model.intra_view)
    return bool(np.isclose(terms.loss, terms.row_losses.mean(), equal_nan=True))


def compute_cosines(z1: torch.Tensor, z2: torch.Tensor) -> np.ndarray:
    return to_array(compute_logits(z1.cpu().double(), z2.cpu().double(), temperature=1))


def sample_contrasted_batch(
    graphs: Graphs, model: Estimator, views: Sequence[Augmentation], size: int, seed: int
) -> ContrastedBatch:
    """Sample `size` items, sorted by class, and run one training step of `model` on them, without its update."""
    rng, classes = np.random.default_rng(seed), _read_class_indices(graphs)
    views, rows = list_training_views(model.method_, views), rng.permutation(len(graphs))[:size]
    rows = rows[np.argsort(classes[rows], kind="stable")]
    if isinstance(graphs, Nodes):
        return _contrast_nodes(graphs, rows, classes, model, views, seed)
    originals = graphs[rows].drop_labels()
    items = list(originals)
    sampled_views = [[augment(graph, rng) for graph in items] for augment in views]
    branches = [Graphs.concat([view.graphs for view in branch]) for branch in sampled_views]
    return ContrastedBatch(rows, sampled_views, classes[rows], run_step(model, originals, branches, seed))


def _contrast_nodes(
    nodes: Nodes, rows: np.ndarray, classes: np.ndarray, model: Estimator, views: Sequence[Augmentation], seed: int
) -> ContrastedBatch:
    """As in training, the graph is augmented as a whole, and a node that a view removes leaves the batch."""
    rng = np.random.default_rng(seed)
    drawn = {row: Neighborhood.from_item(nodes, row) for row in rows.tolist() if len(rows) <= MAX_DRAWN_ROWS}
    required = np.concatenate([nodes.node_ids[rows], *(item.node_ids for item in drawn.values())])
    graph, node_ids = sample_context(nodes, required, rng)
    sampled = [augment(graph, rng) for augment in views]
    is_kept = np.array([view.kept_nodes for view in sampled])
    rows = rows[is_kept.all(0)[node_ids.searchsorted(nodes.node_ids[rows])]]
    if len(rows) < 2:
        raise ValueError("Fewer than 2 nodes of the batch are in both views. Lower the strength, or raise the batch.")
    if len(rows) * len(views) == is_kept.sum():  # an encoder then returns its rows in their own order
        rows = rows[np.argsort(nodes.node_ids[rows])]
    target_rows = is_kept.cumsum().reshape(is_kept.shape)[:, node_ids.searchsorted(nodes.node_ids[rows])] - 1
    step = run_step(model, graph, [view.graphs for view in sampled], seed, target_rows.ravel())
    contexts = [(drawn[row], drawn[row].locate(graph, node_ids)) for row in rows.tolist() if drawn]
    restricted = [[item.restrict(view, context) for item, context in contexts] for view in sampled]
    return ContrastedBatch(rows, restricted, classes[rows], step)


def _read_class_indices(graphs: Graphs) -> np.ndarray:
    unlabeled = np.full(len(graphs), -1)
    try:
        targets = read_targets(graphs)
    except ValueError:  # no usable labels
        return unlabeled
    return np.where(targets.is_labeled, targets.values.argmax(1), -1) if targets.kind == "multiclass" else unlabeled
