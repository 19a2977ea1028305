"""The models that `predict` chooses among, and the rules that leave out or approximate the costly ones."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse

from graphcl_core import Estimator, Graphs
from graphcl_core.data import Nodes
from graphcl_lab.evaluation import probes, ridge
from graphcl_lab.evaluation.baseline_features import CountFeatures, MorganCounts, RawPixels, SubtreeCounts
from graphcl_lab.evaluation.controls import MAX_DUAL_SIZE, TITLES, UNTRAINED, list_baselines
from graphcl_lab.evaluation.finetune_config import FinetuneConfig
from graphcl_lab.evaluation.node_controls import PROPAGATED_FEATURES, RAW_FEATURES, NodeFeatures, fit_reduction
from graphcl_lab.evaluation.pretrained import add_unseen_categories
from graphcl_lab.evaluation.protocol import EvaluationProtocol
from graphcl_lab.execution.scheduler import build_untrained_model
from graphcl_lab.prediction import learners, steps
from graphcl_lab.prediction.steps import FeatureCache, Step, Steps

type Fit = Callable[[Any, np.ndarray], Step]  # the output of the steps, and targets in which NaN is a missing label
EMBEDDINGS, FINETUNED = "embeddings", "finetuned"
PRETRAINED_CANDIDATES = (EMBEDDINGS, FINETUNED)
CANDIDATE_TITLES = TITLES | {
    EMBEDDINGS: "the embeddings",
    FINETUNED: "the fine-tuned encoder",
    "tanimoto_kernel": "a Tanimoto kernel on Morgan counts",
    "descriptor_kernel": "a Gaussian kernel on RDKit descriptors",
    "descriptor_trees": "trees on RDKit descriptors",
    "subtree_kernel": "a Weisfeiler-Lehman kernel",
    "pixel_kernel": "a Gaussian kernel on the pixels",
    "count_trees": "trees on simple counts",
}
TREE_COUNT, INNER_TREE_COUNT = 100, 20
MAX_LANDMARKS = 2000  # a kernel compares each graph with at most this many, so that its memory is linear
MAX_GAUSSIAN_RANK = 500  # its eigenvalues decay quickly, unlike those of a Tanimoto kernel
MAX_KERNEL_LABELS = 50_000
MAX_EXACT_ROWS, MAX_EXACT_FIT_COUNT = 20_000, 4  # summed over the fits of all patterns of missing labels
MIN_FIT_ROWS = 1250  # that a fit counts as, since a forest has a fixed cost
MAX_EXACT_PATTERNS = 64  # up to which the linear probe, whose fits are cheap, imputes nothing
FINETUNE_EPOCHS, FINETUNE_CONFIG = 10, FinetuneConfig(batch_size=128)
MIN_FINETUNE_LABELS = 500
MAX_FINETUNE_WORK = 3e9  # nodes and edges of the labeled graphs, times the encoder's parameters


@dataclass(frozen=True, eq=False)
class Candidate:
    """`inner_fit` is a cheaper `fit` for the inner folds."""

    steps: Steps
    fit: Fit
    inner_fit: Fit | None = None


def list_candidates(graphs: Graphs, protocol: EvaluationProtocol) -> list[str]:
    """Return the names of the models that apply to `graphs`. The constant baseline is not among them."""
    controls = [*list_baselines(graphs, protocol)[1:], UNTRAINED]
    if isinstance(graphs, Nodes):
        return [EMBEDDINGS, *controls]
    if graphs.has_molecules:
        return [*PRETRAINED_CANDIDATES, "tanimoto_kernel", "descriptor_kernel", "descriptor_trees", *controls]
    return [
        *PRETRAINED_CANDIDATES,
        "subtree_kernel",
        "count_trees",
        *["pixel_kernel"] * ("raw_pixels" in controls),
        *controls,
    ]


class CandidateFactory:
    """Builds candidates for the training graphs in `cache`. Their steps are fitted without labels.

    Args:
        targets: Those of the training graphs. Only the pattern of missing values is read.
        pretraining_graphs: All graphs but the holdout of a given split.
        validation: The validation nodes of a given split, and their targets.
    """

    def __init__(
        self,
        cache: FeatureCache,
        targets: np.ndarray,
        protocol: EvaluationProtocol,
        model: Estimator,
        pretraining_graphs: Graphs,
        validation: tuple[FeatureCache, np.ndarray] | None = None,
    ) -> None:
        self.cache, self.graphs, self.protocol, self.model = cache, cache.graphs, protocol, model
        self.pretraining_graphs, self.validation = pretraining_graphs, validation
        self.embeddings: Steps = (steps.Embeddings(model),)
        count, rng = len(targets), np.random.default_rng(protocol.probe.seed)
        self.landmarks = np.sort(rng.permutation(count)[:MAX_LANDMARKS])
        row_counts = [np.count_nonzero(~np.isnan(targets[:, group[0]])) for group in probes.group_columns(targets)]
        fitted_rows = np.maximum(row_counts, MIN_FIT_ROWS).sum()
        self.imputes_labels = fitted_rows > max(MAX_EXACT_ROWS, MAX_EXACT_FIT_COUNT * count)
        self.pattern_count = len(row_counts)

    def find_exclusion_reason(self, name: str) -> str | None:
        """Return why `name` is not worth its cost, unless it is requested by name."""
        graphs = self.graphs
        if name.endswith("_kernel") and len(graphs) > MAX_KERNEL_LABELS:
            return f"over {MAX_KERNEL_LABELS:,} labels"
        if name == FINETUNED and len(graphs) < MIN_FINETUNE_LABELS:
            return f"under {MIN_FINETUNE_LABELS} labels"
        parameter_count = sum(parameter.numel() for parameter in self.model.encoder_.parameters())
        if name == FINETUNED and (graphs.num_nodes + graphs.num_edges) * parameter_count > MAX_FINETUNE_WORK:
            return "too slow for this data and encoder; --probe finetune runs it"
        return None

    def build(self, name: str) -> Candidate:
        probe = self.protocol.probe
        match name:
            case "majority" | "mean":
                return Candidate((), learners.fit_constant)
            case "embeddings" | "finetuned" if probe.name == "finetune":
                return self._build_finetuned(self.model, probe.finetune_config, probe.finetune_epochs)
            case "finetuned":
                return self._build_finetuned(self.model, FINETUNE_CONFIG, FINETUNE_EPOCHS)
            case "embeddings":
                return self._build_probe(self.embeddings)
            case "untrained":
                untrained = build_untrained_model(self.model).set_params(seed=self.model.seed)
                untrained.fit(self.pretraining_graphs)
                if probe.name == "finetune":
                    return self._build_finetuned(untrained, probe.finetune_config, probe.finetune_epochs)
                untrained.fit_batch_norm(self.pretraining_graphs)
                return self._build_probe((steps.Embeddings(untrained),))
            case "tanimoto_kernel" | "subtree_kernel":
                return self._build_kernel(self.similarity, MAX_LANDMARKS)
            case "descriptor_kernel":
                return self._build_gaussian_kernel(self._descriptors)
            case "descriptor_trees" | "count_trees":
                return self._build_trees(self._counts if name == "count_trees" else self._descriptors, is_extra=True)
            case "fingerprint_forest":
                return self._build_trees(self._substructures, is_extra=False)
            case "pixel_kernel":
                return self._build_gaussian_kernel(self._pixels)
            case "raw_pixels":
                return self._build_probe(self._pixels)
            case "counts":
                return self._build_probe(self._counts)
            case "weisfeiler_lehman":
                columns = self._subtrees.find_shared_columns(self.cache.compute((self._subtrees,)))
                return self._build_probe((self._subtrees, steps.LogCounts(columns)))
        assert isinstance(self.graphs, Nodes) and name in (RAW_FEATURES, PROPAGATED_FEATURES)
        node_features = NodeFeatures.fit(name, self.graphs)
        is_sparse = sparse.issparse(self.cache.compute((node_features,)))
        return self._build_probe((node_features, steps.MatrixFormat(is_sparse)))

    @cached_property
    def similarity(self) -> Steps:
        """The steps that give the Tanimoto similarity of substructure counts to each of `landmarks`."""
        return *self._substructures, steps.TanimotoKernel(self.cache.compute(self._substructures)[self.landmarks])

    @cached_property
    def _substructures(self) -> Steps:
        return (MorganCounts() if self.graphs.has_molecules else self._subtrees,)

    @cached_property
    def _subtrees(self) -> SubtreeCounts:
        return SubtreeCounts.fit(self.graphs)

    @cached_property
    def _counts(self) -> Steps:
        return (CountFeatures.fit(self.graphs),)

    @cached_property
    def _pixels(self) -> Steps:
        return (RawPixels.fit(self.graphs),)

    @cached_property
    def _descriptors(self) -> Steps:
        from graphcl_lab.data.descriptors import DESCRIPTOR_NAMES

        descriptors = steps.Descriptors(list(DESCRIPTOR_NAMES))
        return descriptors, steps.StandardScores.fit(self.cache.compute((descriptors,)))

    def _build_probe(self, inputs: Steps) -> Candidate:
        is_node_level = self.protocol.level == "node"
        if self.protocol.probe.name == "knn":
            neighbors = partial(learners.Neighbors, is_node_level=is_node_level)
            return Candidate(inputs, partial(learners.fit_by_column, neighbors))
        features = self.cache.compute(inputs)
        if len(self.graphs) > MAX_DUAL_SIZE / 0.8:  # a fold trains on 80%
            if features.shape[1] > MAX_DUAL_SIZE:
                inputs = *inputs, steps.Projection(fit_reduction(features))
            elif sparse.issparse(features):
                inputs = *inputs, steps.MatrixFormat(is_sparse=False)
        if not is_node_level and (sparse.issparse(features) or features.shape[1] > MAX_DUAL_SIZE):
            # Without clipping, a projection can be merged into the weights.
            return Candidate(inputs, self._handle_missing_labels(partial(ridge.fit_ridge, clips_features=False)))
        if not is_node_level and self.pattern_count > MAX_EXACT_PATTERNS:
            return Candidate(inputs, self._handle_missing_labels(ridge.fit_ridge))
        if not is_node_level:
            return Candidate(inputs, partial(learners.fit_by_column, ridge.fit_ridge))
        validation = self.validation and (self.validation[0].compute(inputs), self.validation[1])
        return Candidate(inputs, partial(learners.fit_by_column, ridge.fit_node_ridge, validation=validation))

    def _build_gaussian_kernel(self, inputs: Steps) -> Candidate:
        landmarks = self.cache.compute(inputs)[self.landmarks]
        kernel = steps.GaussianKernel(landmarks, 0.25 / (landmarks.var(0).sum() or 1))
        return self._build_kernel((*inputs, kernel), MAX_GAUSSIAN_RANK)

    def _build_kernel(self, kernel: Steps, max_rank: int) -> Candidate:
        eigenvalues, axes = np.linalg.eigh(self.cache.compute(kernel)[self.landmarks])
        kept = np.flatnonzero(eigenvalues > 1e-6)[-max_rank:]
        nystroem_map = steps.Projection(axes[:, kept] / np.sqrt(eigenvalues[kept]))
        return Candidate((*kernel, nystroem_map), self._handle_missing_labels(learners.fit_kernel_ridge))

    def _build_trees(self, inputs: Steps, is_extra: bool) -> Candidate:
        fit, inner_fit = (
            self._handle_missing_labels(partial(learners.fit_trees, tree_count=count, is_extra=is_extra))
            for count in (TREE_COUNT, INNER_TREE_COUNT)
        )
        return Candidate(inputs, fit, inner_fit)

    def _build_finetuned(self, model: Estimator, config: FinetuneConfig, epochs: int) -> Candidate:
        pretrained, kind = add_unseen_categories(model, self.pretraining_graphs), self.protocol.targets.kind
        return Candidate(
            (), partial(learners.fit_finetuned, pretrained=pretrained, kind=kind, config=config, epochs=epochs)
        )

    def _handle_missing_labels(self, learner: learners.Learner) -> Fit:
        return partial(learners.fit_imputed if self.imputes_labels else learners.fit_by_column, learner)
