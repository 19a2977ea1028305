"""Checks for lessons 5 to 8: diagnostics, statistics, custom augmentations and attacks."""

import math
import tempfile
from collections.abc import Callable
from itertools import combinations
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import torch

from graphcl_core import Augmentation, GraphCL, Graphs
from graphcl_lab.course.exercises.grading import (
    is_close,
    matches_reference,
    register_exercise,
    require_answer,
    sample_normal,
)
from graphcl_lab.data import load


@register_exercise(
    "5.1",
    "sort the row indices by Euclidean distance, and leave out the point itself.",
    "these are distances that a map cannot bend.",
)
def _check_nearest_neighbors(function: Callable) -> bool:
    def sort_by_distance(points: np.ndarray, index: int, count: int) -> list[int]:
        return sorted(range(len(points)), key=lambda row: math.dist(points[row], points[index]))[1 : count + 1]

    return matches_reference(function, sort_by_distance, (sample_normal(30, 4), 7, 5), (sample_normal(50, 6), 0, 20))


@register_exercise(
    "5.2", "use the squared distance of each pair of different rows once.", "0 is collapse; lower is more even."
)
def _check_uniformity(function: Callable) -> bool:
    def compute_uniformity(z: np.ndarray) -> float:
        return math.log(np.mean([math.exp(-2 * math.dist(*pair) ** 2) for pair in combinations(z, 2)]))

    cases = [(z / np.linalg.norm(z, axis=1, keepdims=True),) for z in (sample_normal(12, 2), sample_normal(7, 3))]
    return matches_reference(function, compute_uniformity, *cases)


@register_exercise(
    "5.3",
    "every digit needs all three changes, and Compose applies its parts in sequence.",
    "neither the ink, the positions nor the node count now identifies a digit. The default recipe has such views.",
)
def _check_composed_view(augmentation: Augmentation) -> bool:
    if not isinstance(augmentation, Augmentation):
        return False
    digits = load("digits")[:100]
    view = augmentation(digits, seed=0)
    changes = {name: np.ravel(view.features[name] != digits.node_features[name]) for name in ("ink", "x")}
    has_changes = all(digits.average_nodes(is_changed[:, None]).min() > 0.5 for is_changed in changes.values())
    return has_changes and all(view.graphs.sizes < digits.sizes) and 0.69 < view.kept_nodes.mean() < 0.91


@register_exercise(
    "6.1", "how likely are 15 tests without a false positive?", "so more often than not. Hence wider intervals."
)
def _check_familywise_error_rate(chance: float) -> bool:
    return math.isclose(chance, 1 - 0.95**15, abs_tol=0.005)


@register_exercise(
    "6.2", "a loss can be significant too. Use the column low.", "only an interval above 0 shows a gain."
)
def _check_significant_gains(function: Callable) -> bool:
    gain, margin = np.array([5, 1, -4, 6, 0.5, -1, 3]), np.array([2, 2, 2, 7, 0.4, 3, 1])
    table = pd.DataFrame({"gain": gain, "low": gain - margin, "high": gain + margin, "significant": abs(gain) > margin})
    rows = require_answer(function(table))
    return isinstance(rows, pd.DataFrame) and sorted(rows["gain"]) == [0.5, 3, 5]


@register_exercise(
    "7.1",
    "mask each node of degree above 3 with probability self.strength, and draw from rng only.",
    "it can now join any sweep.",
)
def _check_hub_masking(cls: Callable) -> bool:
    stars = Graphs.from_networkx([nx.star_graph(degree) for degree in (3, 4, 9)])[np.tile([0, 1, 2], 400)]

    def is_correct_at(strength: float) -> bool:
        view, repeated, other = (
            require_answer(cls(strength).apply(stars, np.random.default_rng(seed))) for seed in (0, 0, 1)
        )
        masked = view.masked_nodes
        return (
            [name for name, count in view.counts.items() if count] == ["masked_nodes"]
            and not masked[stars.degrees <= 3].any()
            and all(abs(masked[stars.degrees == degree].mean() - strength) < 0.09 for degree in (4, 9))
            and np.array_equal(masked, repeated.masked_nodes)
            and not np.array_equal(masked, other.masked_nodes)
        )

    return is_correct_at(0.2) and is_correct_at(0.7)


@register_exercise("7.2", "load the model, then transform the graphs.", "a saved model needs only its file.")
def _check_saved_model(function: Callable) -> bool:
    model = GraphCL(epochs=1, seed=7, device="cpu").fit([nx.wheel_graph(size) for size in range(4, 9)])
    new_graphs = [nx.lollipop_graph(size, 2) for size in range(3, 6)]  # so that training again gives other vectors
    with tempfile.TemporaryDirectory() as directory:
        model.save(path := Path(directory, "model.safetensors"))
        return is_close(function(path, new_graphs), model.transform(new_graphs), tolerance=1e-2)


@register_exercise(
    "8.1", "take z @ z.T, and leave out its diagonal.", "nothing in this loss compares one graph with another."
)
def _check_reconstruction_loss(function: Callable) -> bool:
    def compute_loss(z: torch.Tensor, adjacency: torch.Tensor) -> float:
        logits = [float(z[u] @ z[v]) * (1 if adjacency[u, v] else -1) for u, v in combinations(range(len(z)), 2)]
        return np.logaddexp(0, np.negative(logits)).mean()

    matrices = [nx.to_numpy_array(graph, dtype=np.float32) for graph in (nx.path_graph(5), nx.wheel_graph(7))]
    cases = [(torch.tensor(sample_normal(len(matrix), 3)), torch.tensor(matrix)) for matrix in matrices]
    return matches_reference(function, compute_loss, *cases)


@register_exercise(
    "8.2",
    "both ends must lie in one component, and not be joined yet. List each pair once.",
    "an attack must keep the true label.",
)
def _check_label_preserving_edges(function: Callable) -> bool:
    graph = nx.disjoint_union_all([nx.path_graph(3), nx.path_graph(4), nx.empty_graph(1)])
    return sorted(map(sorted, require_answer(function(graph)))) == [[0, 2], [3, 5], [3, 6], [4, 6]]
