"""Checks for lessons 9 and 10: methods without negatives, and node-level learning."""

import math
from collections.abc import Callable

import networkx as nx
import numpy as np
import torch
from torch import Tensor, nn

from graphcl_core import Graphs, Method, NodeDrop, get_estimator_class
from graphcl_lab.course.exercises.grading import (
    is_close,
    matches_reference,
    register_exercise,
    require_answer,
    sample_normal,
)

STD_TOLERANCE = 0.005  # accepts a standard deviation with or without Bessel's correction, or with a small epsilon


@register_exercise(
    "9.1",
    "take one cosine for each masked row, and square 1 minus it before the mean.",
    "a visible node could be copied, so only the masked ones count.",
)
def _check_masked_error(function: Callable) -> bool:
    def compute_error(predictions: Tensor, features: Tensor, is_masked: Tensor) -> float:
        pairs = zip(predictions[is_masked], features[is_masked], strict=True)
        return float(np.mean([(1 - float(a @ b / a.norm() / b.norm())) ** 2 for a, b in pairs]))

    cases = [(*torch.tensor(sample_normal(2, count, 4)), torch.arange(count) % 3 == 0) for count in (8, 13)]
    return matches_reference(function, compute_error, *cases)


def _compute_variance_penalty(z: Tensor) -> Tensor:
    return (1 - z.std(0)).relu().mean()


@register_exercise(
    "9.2",
    "take the standard deviation of each column, and clamp each column's penalty at 0 before the mean.",
    "a collapsed batch pays 1, and a spread one nothing.",
)
def _check_variance_penalty(function: Callable) -> bool:
    cases = [(torch.tensor(sample_normal(500, 3)) * torch.tensor(stds) + 3,) for stds in ([0.2, 0.6, 2], [3, 0.5, 1.5])]
    return matches_reference(function, _compute_variance_penalty, *cases, tolerance=STD_TOLERANCE)


@register_exercise(
    "9.3",
    'split the output of the head with chunk(2), and return {"loss": ...} with all three terms and no detach.',
    "this is VICReg without its covariance term. Train it, and measure its spread.",
)
def _check_variance_method(method_class: type[Method]) -> bool:
    if not isinstance(method_class, type):
        return False
    graphs = Graphs.from_networkx([nx.wheel_graph(size) for size in range(5, 15)] * 30)
    model = get_estimator_class(method_class)(epochs=0, device="cpu").fit(graphs)
    batch, size = model.batch(graphs, NodeDrop(0.5)(graphs, seed=0).graphs), model.embedding_size_
    # With this head, the views differ in variance and every term of the loss is far above the tolerance.
    linear = nn.Linear(size, 8)
    head = model.method_.head = nn.Sequential(nn.BatchNorm1d(size, track_running_stats=False), linear)
    linear.weight.data = torch.tensor(sample_normal(8, size)) / size**0.5

    def differentiate(loss: Tensor) -> np.ndarray:
        (gradient,) = torch.autograd.grad(loss, linear.weight)
        return np.append(gradient, loss.item())

    z1, z2 = head(model.encoder_(batch)).chunk(2)
    expected = (z1 - z2).square().mean() + _compute_variance_penalty(z1) + _compute_variance_penalty(z2)
    actual = require_answer(require_answer(model.method_.compute_loss(batch))["loss"])
    return is_close(differentiate(actual), differentiate(expected), STD_TOLERANCE)


@register_exercise(
    "10.1",
    "add the self-loops before you compute the degrees, scale both rows and columns, and apply the matrix twice.",
    "no weights and no training, yet it is the control to beat.",
)
def _check_propagation(function: Callable) -> bool:
    def propagate_by_loop(adjacency: np.ndarray, features: np.ndarray) -> np.ndarray:
        neighborhoods = [[node, *np.flatnonzero(row)] for node, row in enumerate(adjacency)]
        for _ in range(2):
            messages = [
                [features[u] / math.sqrt(len(row) * len(neighborhoods[u])) for u in row] for row in neighborhoods
            ]
            features = np.array([sum(row) for row in messages])
        return features

    graphs = nx.lollipop_graph(4, 3), nx.disjoint_union(nx.star_graph(3), nx.empty_graph(1))
    cases = [(nx.to_numpy_array(graph), sample_normal(len(graph), 3)) for graph in graphs]
    return matches_reference(function, propagate_by_loop, *cases)


@register_exercise(
    "10.2",
    "compare the labels at the two ends of each edge, and take the mean over edges.",
    "near 1, neighbours share a label; near its value for shuffled labels, smoothing only adds noise.",
)
def _check_edge_homophily(function: Callable) -> bool:
    def compute_homophily(edges: np.ndarray, labels: np.ndarray) -> float:
        return sum(labels[u] == labels[v] for u, v in edges) / len(edges)

    edges = np.array(nx.lollipop_graph(4, 3).edges)
    cases = [(edges, np.array(labels)) for labels in ([0, 0, 0, 0, 1, 2, 2], [1, 0, 2, 1, 1, 0, 2])]
    return matches_reference(function, compute_homophily, *cases)


@register_exercise(
    "10.3",
    "count the vectors of both views, then leave out the anchor and its positive.",
    "so the loss grows with the square of the batch, and a large graph is trained on sampled nodes.",
)
def _check_negative_count(count: int) -> bool:
    return count == 2 * (1000 - 1)
