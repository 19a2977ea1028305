"""Label-free diagnostics of a model, and the label preservation of augmentations."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pandas as pd
import torch
from scipy.spatial.distance import squareform
from sklearn.metrics import euclidean_distances
from sklearn.preprocessing import normalize

from graphcl_core import GRACE, Augmentation, Estimator, GraphCL, Graphs
from graphcl_core.data import Nodes
from graphcl_core.loader import sample_batches
from graphcl_core.losses import compute_ranks
from graphcl_core.node_loader import count_node_batches, sample_neighborhoods
from graphcl_core.runtime import limit_threads
from graphcl_lab.data import load
from graphcl_lab.data.duplicates import find_duplicate_groups
from graphcl_lab.evaluation import probes, splits
from graphcl_lab.evaluation.data_usage import DataUsage
from graphcl_lab.evaluation.given_split import TRAIN, find_given_split
from graphcl_lab.evaluation.grouping import find_grouping
from graphcl_lab.evaluation.targets import InsufficientLabelsError, read_targets
from graphcl_lab.workflows.level import load_items
from graphcl_lab.workflows.settings import format_view, parse_view
from graphcl_lab.workflows.sweep import DEFAULT_AUGMENTATIONS, name_views, parse_strengths
from graphcl_lab.workflows.type_aliases import DataSource, ViewPair

MAX_SAMPLE_GRAPHS = 2000  # a larger sample changes the metrics negligibly
MAX_SAMPLE_EDGES = 500_000
MAX_TARGET_COLUMNS = 12
MIN_EFFECTIVE_RANK = 2.0
# These, and the methods without a choice of loss, need not spread the directions of the projections.
NON_ANGULAR_LOSSES = (None, "barlow_twins", "vicreg")
MAX_DEGENERATE_GROUPS = 3  # so few distinct graphs span at most `MIN_EFFECTIVE_RANK` dimensions


@dataclass(frozen=True)
class Diagnostics:
    """Alignment and uniformity (Wang and Isola 2020) are computed after the projection head, on the unit sphere."""

    positive_rank: float  # 1 is perfect
    chance_rank: float
    alignment: float  # mean squared distance between a graph's two views: 0 is perfect, 2 is unrelated
    uniformity: float  # log mean exp(-2 d²) between graphs: 0 is a single point, about -4 is uniform
    effective_rank: float  # of the embeddings (Roy and Vetterli 2007)
    dimensions: int
    warning: str | None
    substitute_views: str | None = None  # those of the rank and the alignment, if the method trains without views

    def __str__(self) -> str:
        metrics = (
            f"Positive's rank {self.positive_rank:.1f} (chance {self.chance_rank:.1f}), "
            f"alignment {self.alignment:.2f}, uniformity {self.uniformity:.2f}, "
            f"effective rank {self.effective_rank:.1f} of {self.dimensions}"
        )
        if self.substitute_views:
            metrics += f" (measured on the views {self.substitute_views}, which are not this method's)"
        return f"{metrics}\n{self.warning}" if self.warning else metrics


def compute_effective_rank(embeddings: np.ndarray) -> float:
    """exp of the entropy of the normalized singular values of the centered `embeddings`."""
    values = np.linalg.svd(embeddings - embeddings.mean(0, dtype=float), compute_uv=False)
    values = values[values > 1e-6 * np.linalg.norm(embeddings)]  # smaller values are rounding error
    weights = values / values.sum()
    return float(np.exp(-(weights * np.log(weights)).sum())) if len(weights) else 0.0


def _sample_rows(graphs: Graphs, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    rows = rng.permutation(rows)[:MAX_SAMPLE_GRAPHS]
    return rows[: max(200, int(np.searchsorted(graphs.edge_counts[rows].cumsum(), MAX_SAMPLE_EDGES)))]


def diagnose(graphs: DataSource, model: Estimator, views: ViewPair | None = None, seed: int = 0) -> Diagnostics:
    """Compute the diagnostics of a fitted `model` on `graphs`, without labels.

    `views` defaults to the model's or, if its method has none, to GraphCL's or GRACE's.
    """
    level, rng = model.active_level, np.random.default_rng(seed)
    graphs = load_items(graphs, level)
    graphs = graphs[_sample_rows(graphs, np.arange(len(graphs)), rng)].drop_labels()
    has_views = bool(views) or model.method.view_count == 2
    pair = views or (model if has_views else GRACE() if level == "node" else GraphCL()).views
    if isinstance(graphs, Nodes):
        embeddings, *outputs = _embed_node_views(graphs, model, pair, rng)
    else:
        embeddings, outputs = model.transform(graphs), [model.transform(view(graphs, rng).graphs) for view in pair]
    z1, z2 = (normalize(model.project(output)) for output in outputs)
    batches = sample_batches(len(z1), model.batch_size, rng)
    with limit_threads():
        ranks = np.concatenate([compute_ranks(torch.from_numpy(z1[batch] @ z2[batch].T)).numpy() for batch in batches])
        effective_rank = compute_effective_rank(embeddings)
        distances = squareform(euclidean_distances(normalize(model.project(embeddings)), squared=True), checks=False)
    uniformity = float(np.log(np.exp(-2 * distances).mean(dtype=float)))
    warning = None
    if uniformity > -0.1 and model.history_ and model.get_active_settings().get("loss") not in NON_ANGULAR_LOSSES:
        warning = f"Collapse: the projection head maps every {level} to almost the same point."
    elif effective_rank < min(MIN_EFFECTIVE_RANK, (min(embeddings.shape) - 1) / 2):
        warning = f"Collapse: the embeddings use only {effective_rank:.1f} of their {embeddings.shape[1]} dimensions."
    return Diagnostics(
        positive_rank=float(ranks.mean()),
        chance_rank=float(np.average([(len(b) + 1) / 2 for b in batches], weights=[len(b) for b in batches])),
        alignment=float(((z1 - z2) ** 2).sum(1).mean()),
        uniformity=uniformity,
        effective_rank=effective_rank,
        dimensions=embeddings.shape[1],
        warning=warning and f"{warning} {_explain_collapse(graphs, model)}",
        substitute_views=None if has_views else " and ".join(map(format_view, pair)),
    )


def _embed_node_views(nodes: Nodes, model: Estimator, views: ViewPair, rng: np.random.Generator) -> list[np.ndarray]:
    """Embed `nodes` in the graph, and those that both `views` keep in each view. A large graph is sampled."""
    graph, rows = nodes.graph, nodes.node_ids
    if count_node_batches(nodes, 1) > 1:
        node_ids = sample_neighborhoods(graph, rows, rng)
        graph, rows = nodes.take_subgraph(node_ids), np.searchsorted(node_ids, rows)
    sampled = [view(graph, rng) for view in views]
    kept = rows[np.all([view.kept_nodes[rows] for view in sampled], axis=0)]
    if len(kept) < 2:
        raise ValueError("Fewer than 2 nodes are left in both views. Lower the strength of the views.")
    outputs = [model.transform(view.graphs)[view.kept_nodes.cumsum()[kept] - 1] for view in sampled]
    return [model.transform(graph)[rows], *outputs]


def _explain_collapse(graphs: Graphs, model: Estimator) -> str:
    """Training is not the cause if the inputs that reach the encoder are the same for most graphs."""
    caveat = DataUsage(graphs, [model]).caveat.strip()
    count = len(graphs) if isinstance(graphs, Nodes) else len(np.unique(find_duplicate_groups(graphs)))
    if count <= MAX_DEGENERATE_GROUPS < len(graphs):
        return f"The cause is the input: it has only {count} distinct graph{'s' * (count > 1)}. {caveat}".strip()
    return caveat or "Try a lower learning rate, weaker views or richer node features."


def label_preservation(
    graphs: DataSource,
    augmentations: Sequence[Augmentation | str] = DEFAULT_AUGMENTATIONS,
    strengths: Sequence[float] = (0, 0.1, 0.2, 0.3, 0.5, 0.7, 0.9),
    *,
    model: Estimator | None = None,
    split: str = "auto",
    seed: int = 0,
) -> pd.DataFrame:
    """Measure how often augmentation changes a classifier's prediction: `changed` and `preserved`, in percent.

    The classifier is the linear probe on `model`, by default an untrained encoder, which favors no augmentation. It is
    fitted on clean graphs and evaluated out of fold; `clean_accuracy` is its accuracy without augmentation. For
    regression and multilabel targets, the prediction is whether the output exceeds the mean target.
    `split` is as for `Probe`: of a given split, only the training graphs are used.
    """
    graphs, rng = load(graphs), np.random.default_rng(seed)
    if len(graphs.whole) == 1:
        raise InsufficientLabelsError(
            "Label preservation compares the views of many graphs, and this is a single graph. "
            "Make each node's neighborhood a graph with --ego HOPS."
        )
    targets, given = read_targets(graphs), find_given_split(graphs, split)
    rows = _sample_rows(graphs, np.flatnonzero(targets.is_labeled & (given is None or given.parts == TRAIN)), rng)
    strata, graphs = targets.compute_strata(rows), graphs[rows].drop_labels()
    duplicates = find_duplicate_groups(graphs)
    groups = find_grouping(graphs, np.arange(len(rows)), strata, duplicates, "auto" if given else split).groups
    values = targets.values[rows] if targets.kind == "multiclass" else targets.values[rows, :MAX_TARGET_COLUMNS]
    model = model or GraphCL(epochs=0, seed=seed, device="cpu").fit(graphs)
    by_name = name_views([parse_view(view) for view in augmentations])
    settings = [(name, strength) for name in by_name for strength in parse_strengths(strengths)]
    views = (by_name[name].with_strength(strength)(graphs, seed).graphs for name, strength in settings)
    embeddings = np.concatenate([model.transform(view) for view in chain([graphs], views)], dtype=float)
    outputs = np.zeros((len(settings) + 1, *values.shape))
    for train, test in splits.sample_folds(strata, groups, 2, 1, rng):
        if len(train) < 2 or not len(test):
            raise InsufficientLabelsError("There are too few distinct labeled graphs to measure label preservation.")
        test_rows = (np.arange(len(outputs))[:, None] * len(graphs) + test).ravel()  # the clean rows come first
        with probes.configure_scoring():
            (fold_outputs,) = probes.predict_splits(probes.predict_ridge, embeddings, values, [(train, test_rows)])
        outputs[:, test] = fold_outputs.reshape(len(outputs), len(test), -1)
    if targets.kind == "multiclass":
        predictions, correct = outputs.argmax(2), outputs[0].argmax(1) == values.argmax(1)
    else:
        mean_target = np.ma.masked_invalid(values).mean(0).filled(0)
        predictions = outputs > mean_target
        correct = (predictions[0] == (values > mean_target))[~np.isnan(values)]
    changed = 100 * (predictions[1:] != predictions[0]).reshape(len(settings), -1).mean(1)
    table = pd.DataFrame(settings, columns=["augmentation", "strength"])
    return table.assign(changed=changed, preserved=100 - changed, clean_accuracy=100 * correct.mean(), graphs=len(rows))
