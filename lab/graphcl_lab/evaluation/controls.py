"""Controls for a trained encoder: training-free baseline features, and the encoder before training."""

import numpy as np
from scipy import sparse

from graphcl_core import Graphs
from graphcl_core.data import Nodes
from graphcl_lab.evaluation import probes
from graphcl_lab.evaluation.baseline_features import CountFeatures, MorganCounts, RawPixels, SubtreeCounts
from graphcl_lab.evaluation.metrics import Score
from graphcl_lab.evaluation.node_controls import (
    PROPAGATED_FEATURES,
    RAW_FEATURES,
    compute_node_features,
    reduce_features,
)
from graphcl_lab.evaluation.protocol import EvaluationProtocol
from graphcl_lab.evaluation.splits import Features

UNTRAINED, NO_AUGMENTATION = "untrained", "no_augmentation"
_DISPLAY_NAMES = {  # as a heading, and within a sentence
    "majority": ("Majority class", "the majority class"),
    "mean": ("Mean label", "the mean label"),
    "counts": ("Simple counts", "simple counts"),
    "weisfeiler_lehman": ("Weisfeiler-Lehman", "Weisfeiler-Lehman features"),
    "fingerprint_forest": ("Fingerprint forest", "a forest on Morgan fingerprints"),
    "raw_pixels": ("Raw pixels", "the raw pixels"),
    RAW_FEATURES: ("Raw features", "the raw features"),
    PROPAGATED_FEATURES: ("Propagated features", "propagated features"),
    UNTRAINED: ("Untrained", "an untrained encoder"),
    NO_AUGMENTATION: ("No augmentation", "training with no augmentation"),
}
HEADINGS = {name: heading for name, (heading, _) in _DISPLAY_NAMES.items()}
TITLES = {name: title for name, (_, title) in _DISPLAY_NAMES.items()}
MAX_DUAL_SIZE = 1500  # training labels; ridge on sparse features solves a system of that size


def list_baselines(graphs: Graphs, protocol: EvaluationProtocol) -> list[str]:
    constant = "mean" if protocol.targets.kind == "regression" else "majority"
    if isinstance(graphs, Nodes):
        return [constant, RAW_FEATURES, PROPAGATED_FEATURES]
    has_pixels = graphs.info.get("kind") == "superpixels" and "image" in graphs.extras
    substructures = "fingerprint_forest" if graphs.has_molecules else "weisfeiler_lehman"
    return [constant, "counts", substructures, *["raw_pixels"] * has_pixels]


def compute_baseline_features(name: str, graphs: Graphs, protocol: EvaluationProtocol) -> Features:
    """Return the feature matrix of baseline `name`, with one row for each of `protocol.rows`."""
    if name in ("majority", "mean"):
        return np.zeros((len(protocol.rows), 1))
    graphs = graphs[protocol.rows]
    if name == "counts":
        return compute_count_features(graphs)
    if name == "fingerprint_forest":
        return MorganCounts().transform(graphs)
    if name == "raw_pixels":
        return RawPixels.fit(graphs).transform(graphs)
    train_size = max(len(train) for train, _ in protocol.splits)
    if isinstance(graphs, Nodes):
        features = compute_node_features(name, graphs)
        if features.shape[1] <= MAX_DUAL_SIZE:  # the primal system is small too
            return features if isinstance(features, np.ndarray) or train_size <= MAX_DUAL_SIZE else features.toarray()
    else:
        features = compute_subtree_features(graphs)
    is_too_large = train_size > MAX_DUAL_SIZE and protocol.probe.name in ("linear", "finetune")
    return reduce_features(features) if is_too_large else features


def score_baseline(name: str, graphs: Graphs, protocol: EvaluationProtocol, threads: int | None = None) -> Score:
    predictors = {
        "majority": probes.predict_mean,
        "mean": probes.predict_mean,
        "fingerprint_forest": probes.predict_forest,
    }
    features = compute_baseline_features(name, graphs, protocol)
    return probes.score_features(protocol, features, predictors.get(name), threads)


def compute_count_features(graphs: Graphs) -> np.ndarray:
    return CountFeatures.fit(graphs).transform(graphs)


def compute_subtree_features(graphs: Graphs) -> sparse.csr_matrix:
    """Return log(1 + count) of each Weisfeiler-Lehman color that occurs in at least two graphs."""
    subtrees = SubtreeCounts.fit(graphs)
    counts = subtrees.transform(graphs)
    return counts[:, subtrees.find_shared_columns(counts)].log1p()
