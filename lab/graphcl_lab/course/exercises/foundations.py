"""Checks for lessons 1 to 4: graph networks, augmentations and the contrastive loss."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import networkx as nx
import numpy as np
import torch

from graphcl_core import Augmentation, NodeDrop, OneOf, Subgraph, nt_xent
from graphcl_lab.course.exercises.grading import is_close, matches_reference, register_exercise, sample_normal
from graphcl_lab.storage.run_store import RunStore


@register_exercise("1.1", "strength is the fraction of the 40 nodes that is dropped.", "10 of 40 is a quarter.")
def _check_drop_strength(strength: float) -> bool:
    return set(NodeDrop(strength)([nx.path_graph(40)] * 200, seed=0).graphs.sizes) == {30}


@register_exercise(
    "1.2",
    "the embeddings are an attribute of the trainer. Let the run finish, and move the Epoch slider to its end.",
    "one row per graph, ready for any other tool.",
)
def _check_embeddings(array: object) -> bool:
    """The trainer stores each run that it finishes."""
    if not isinstance(array, np.ndarray):
        return False
    runs = (store := RunStore()).table()
    trained_ids = runs["run"][runs["epochs"] > 0]
    return any(is_close(array, store[run_id].embeddings, tolerance=1e-2) for run_id in trained_ids[::-1])


@register_exercise(
    "2.1", "divide each row of the sum by how many nodes went into it.", "this mean forgets each node's degree."
)
def _check_mean_aggregation(function: Callable) -> bool:
    def aggregate_by_loop(adjacency: np.ndarray, states: np.ndarray) -> list[np.ndarray]:
        return [states[[node, *np.flatnonzero(row)]].mean(0) for node, row in enumerate(adjacency)]

    graphs = nx.lollipop_graph(4, 2), nx.disjoint_union(nx.star_graph(3), nx.empty_graph(1))
    cases = [(nx.to_numpy_array(graph), sample_normal(len(graph), 3)) for graph in graphs]
    return matches_reference(function, aggregate_by_loop, *cases)


@register_exercise("2.2", "each layer carries a message over one edge.", "k layers reach k hops, and no further.")
def _check_receptive_field(layers: int) -> bool:
    return layers == nx.diameter(nx.path_graph(6))


@register_exercise(
    "2.3",
    "give two connected graphs of equal size and of different shape, in which all nodes have the same degree.",
    "every node sees the same at every depth, so no GIN can tell them apart.",
)
def _check_indistinguishable_pair(pair: Sequence[nx.Graph]) -> bool:
    """A GIN of any depth separates at most the graphs that color refinement separates."""
    first, second = pair
    union = nx.disjoint_union(first, second)
    colors = [0] * len(union)
    for _ in union:
        colors = [hash((colors[node], *sorted(colors[other] for other in union[node]))) for node in range(len(union))]
    has_equal_colors = sorted(colors[: len(first)]) == sorted(colors[len(first) :])
    return has_equal_colors and all(map(nx.is_connected, pair)) and not nx.is_isomorphic(first, second)


@register_exercise(
    "3.1",
    "here, strength is the fraction dropped; the paper's walk is the default.",
    "a far harsher view than the lab's default.",
)
def _check_subgraph_strength(view: Augmentation) -> bool:
    return isinstance(view, Subgraph) and math.isclose(view.strength, 0.8) and view.walk == "random"


@register_exercise(
    "3.2", "look at the settings add and remove in help(EdgePerturb).", "a prior for data with missing edges."
)
def _check_edge_addition(view: Augmentation) -> bool:
    graph = nx.circular_ladder_graph(200)  # 400 nodes and 600 edges
    return {name: count for name, count in view([graph], seed=0).counts.items() if count} == {"added_edges": 60}


@register_exercise(
    "3.3", "Compose applies both, and OneOf draws one.", "each graph gets one of the two, drawn anew each time."
)
def _check_one_of(view: Augmentation) -> bool:
    return view in (OneOf(NodeDrop(0.2), Subgraph(0.2)), OneOf(Subgraph(0.2), NodeDrop(0.2)))


@register_exercise(
    "4.1", "all similarities are equal. How many terms are in the sum?", "ln(N − 1) is the loss of pure chance."
)
def _check_collapsed_loss(value: float) -> bool:
    return math.isclose(value, nt_xent(torch.ones(128, 2), torch.ones(128, 2)).item(), abs_tol=0.005)


@register_exercise(
    "4.2", "each row is a classification, and its class is its row index.", "this loss cannot go below 0."
)
def _check_simclr_loss(function: Callable) -> bool:
    cases = [(*torch.tensor(sample_normal(2, count, 4)), temperature) for count, temperature in ((7, 0.3), (5, 0.5))]
    return matches_reference(function, partial(nt_xent, include_positive=True), *cases)
