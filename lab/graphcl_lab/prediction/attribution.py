"""Attributes any model's output to nodes, from its outputs on graphs with a neighborhood removed or isolated."""

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import laplacian
from scipy.sparse.linalg import LinearOperator, cg

from graphcl_core import Graphs, View

type OutputFunction = Callable[[Graphs, np.ndarray], np.ndarray]  # edited graphs and their originals' indices
REMOVAL_HOPS = (0, 1)
ISOLATION_HOPS = 3
RIDGE_PENALTY, SMOOTHNESS_PENALTY = 0.01, 0.05  # on squared coefficients, and on their differences between neighbors
REMOVAL_WEIGHT = 1 / 3
BATCH_SIZE = 300_000  # nodes plus edges of the copies that are edited at a time


def compute_node_importance(graphs: Graphs, outputs: np.ndarray, compute_outputs: OutputFunction) -> np.ndarray:
    """Return each node's contribution to the `outputs` of its graph: a weighted mean of two estimates.

    Removal: deleting a neighborhood lowers the output, and its nodes share the difference equally. A node gets its
    mean share. This is precise, but misses a motif that occurs twice.

    Isolation: each neighborhood is predicted as a graph of its own. A node gets its coefficient in a ridge regression
    of those outputs on the nodes that are present, in which neighbors are drawn toward equal coefficients.
    """
    shares, counts = np.zeros((2, graphs.num_nodes))
    for hops in REMOVAL_HOPS:
        members = find_neighborhoods(graphs, hops)
        centers = np.flatnonzero(members.sum(1) < graphs.sizes[graphs.graph_of_node])  # a node must remain
        members, graph_index = members[centers], graphs.graph_of_node[centers]
        edited_outputs = _evaluate_edits(graphs, graph_index, members, compute_outputs, keep_members=False)
        shares += members.T @ ((outputs[graph_index] - edited_outputs) / members.sum(1))
        counts += members.sum(0)

    members, coefficients = find_neighborhoods(graphs, ISOLATION_HOPS), np.zeros(graphs.num_nodes)
    centers = np.flatnonzero(members.sum(1) < graphs.sizes[graphs.graph_of_node])  # the others are whole graphs
    isolated, graph_index = outputs[graphs.graph_of_node].astype(float), graphs.graph_of_node[centers]
    isolated[centers] = _evaluate_edits(graphs, graph_index, members[centers], compute_outputs, keep_members=True)
    for index in np.unique(graph_index):
        nodes = slice(*graphs.node_ptr[index : index + 2])
        coefficients[nodes] = _fit_coefficients(graphs[index], members[nodes, nodes].astype(float), isolated[nodes])
    return REMOVAL_WEIGHT * shares / counts.clip(1) + (1 - REMOVAL_WEIGHT) * coefficients


def find_neighborhoods(graphs: Graphs, hops: int) -> sparse.csr_array:
    """Return a boolean [nodes, nodes] matrix whose row v marks the nodes within `hops` of v, in either direction."""
    (ptr, neighbors), members = graphs.adjacency, sparse.eye_array(graphs.num_nodes, dtype=bool, format="csr")
    step = members + sparse.csr_array((np.ones(len(neighbors), bool), neighbors, ptr), members.shape)
    for _ in range(hops):
        members = members @ step
    return members


def _fit_coefficients(graph: Graphs, design: sparse.csr_array, outputs: np.ndarray) -> np.ndarray:
    """Minimize the mean squared error plus both penalties. The intercept is eliminated without densifying `design`."""
    count, means = graph.num_nodes, design.mean(0)
    smoothness = laplacian(find_neighborhoods(graph, 1).astype(float)).tocsr()  # it ignores the diagonal

    def multiply(vector: np.ndarray) -> np.ndarray:
        penalty = RIDGE_PENALTY * vector + SMOOTHNESS_PENALTY * (smoothness @ vector)
        return (design @ vector - means @ vector) @ design / count + penalty

    operator = LinearOperator((count, count), multiply, dtype=float)
    return cg(operator, (outputs - outputs.mean()) @ design / count, rtol=1e-9)[0]


def _evaluate_edits(
    graphs: Graphs,
    graph_index: np.ndarray,
    members: sparse.csr_array,
    compute_outputs: OutputFunction,
    keep_members: bool,
) -> np.ndarray:
    """Return the output for each row of `members`, on a copy of its graph with only those nodes or without them."""
    outputs, batch_index = (
        np.empty(len(graph_index)),
        (graphs.sizes + graphs.edge_counts)[graph_index].cumsum() // BATCH_SIZE,
    )
    for batch in np.unique(batch_index):
        rows = np.flatnonzero(batch_index == batch)
        copies, (row, node) = graphs[graph_index[rows]], members[rows].nonzero()
        is_member = np.zeros(copies.num_nodes, bool)
        is_member[node + (copies.node_ptr[:-1] - graphs.node_ptr[graph_index[rows]])[row]] = True
        outputs[rows] = compute_outputs(remove_nodes(copies, is_member ^ keep_members), graph_index[rows])
    return outputs


def remove_nodes(graphs: Graphs, is_removed: np.ndarray) -> Graphs:
    """A model may read the image of a superpixel graph, so the pixels nearest to a removed node become 0."""
    edited, features = View.edit(graphs, drop_nodes=is_removed).graphs, graphs.node_features
    if "image" not in graphs.extras or not {"x", "y"} <= features.arrays.keys():
        return edited
    images, centers = graphs.extras["image"].copy(), features["x"] + 1j * features["y"]
    y, x = ((2 * np.arange(size) + 1) / size - 1 for size in images.shape[1:3])
    pixels = (x - 1j * y[:, None]).astype(np.complex64)
    for image, (start, end) in zip(images, pairwise(graphs.node_ptr), strict=True):
        image[is_removed[start:end][np.abs(pixels[..., None] - centers[start:end]).argmin(2)]] = 0
    return replace(edited, extras=graphs.extras | {"image": images})
