"""Node merging: nodes with equal Weisfeiler-Lehman colors have equal states, so a layer computes only one of them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from graphcl_core.backends.cpu.kernels import Array, Links
from graphcl_core.data import Graphs
from graphcl_core.data.csr import compile_kernel, unsigned
from graphcl_core.data.wl_hash import LARGE_ODD, combine_hashes, factorize_hashes, refine_colors

MAX_UNIQUE_NODE_RATIO = 0.85  # rows per node; above it, finding equal nodes costs more than it saves


@dataclass(frozen=True)
class LayerGraph:
    """The rows of one layer. A row stands for all the nodes of a view that have one color."""

    row_of_node: Array
    first_node: Array  # each row's representative
    counts: Array  # the nodes of one view in each row
    links: Links  # from the previous layer's rows: first each row's own, then its neighbors'
    link_weights: Array | None
    view_ptr: Array  # the rows of each distinct view
    view_copies: int  # the equal views that share these rows


def build_layers(
    graphs: Graphs,
    view_starts: Array,
    view_copies: int,
    colors: Array,
    groups: tuple,
    weights: Array | None,
    edge_sums: Array | None,
) -> Iterator[LayerGraph]:
    """Yield the layers after the input, whose `colors` have the `factorize_hashes` result `groups`.

    `weights` are those of `ConnectivityEncoder.encode`.
    """
    codes = None if weights is None else weights.view(f"i{weights.itemsize}")
    previous_rows, first_node, _ = groups
    for start in view_starts[1:]:  # batch norm treats distinct views separately, so they share no later row
        colors[start:] *= LARGE_ODD
    while len(first_node) < MAX_UNIQUE_NODE_RATIO * graphs.num_nodes:
        colors = refine_colors(colors, graphs.edges, 1, codes)
        if edge_sums is not None:
            combine_hashes(colors, edge_sums.view(np.int32))
        row_of_node, first_node, counts = factorize_hashes(colors)
        links = _build_links(graphs.edges, weights, first_node, row_of_node, previous_rows)
        view_ptr = np.append(row_of_node[view_starts], len(counts))
        yield LayerGraph(row_of_node, first_node, counts // view_copies, *links, view_ptr, view_copies)
        previous_rows = row_of_node
    yield build_unmerged_layer(graphs, view_starts, weights, previous_rows)
    layer = build_unmerged_layer(graphs, view_starts, weights)
    while True:
        yield layer


def build_unmerged_layer(
    graphs: Graphs, view_starts: Array, weights: Array | None, previous_rows: Array | None = None
) -> LayerGraph:
    """One row for each node."""
    nodes = np.arange(graphs.num_nodes, dtype=np.int32)
    links = _build_links(graphs.edges, weights, nodes, nodes, nodes if previous_rows is None else previous_rows)
    return LayerGraph(nodes, nodes, np.ones_like(nodes), *links, np.append(view_starts, len(nodes)), 1)


def _build_links(edges: Array, weights: Array | None, first_node: Array, *rows: Array) -> tuple[Links, Array | None]:
    capacity = len(first_node) + 2 * len(edges) + 1
    targets, sources = np.empty(capacity, np.int32), np.empty(capacity, np.int32)
    link_weights = None if weights is None else np.ones(capacity, weights.dtype)
    count = _fill_links(edges, weights, first_node, rows[0], rows[1], (targets, sources), link_weights)
    return (targets[:count], sources[:count]), None if link_weights is None else link_weights[:count]


@compile_kernel
def _fill_links(
    edges: Array,
    weights: Array | None,
    first_node: Array,
    row_of_node: Array,
    previous_rows: Array,
    links: Links,
    link_weights: Array | None,
) -> int:
    targets, sources = links
    is_representative = np.zeros(len(previous_rows), np.uint8)
    for row, node in enumerate(first_node):
        targets[row], sources[row], is_representative[node] = row, previous_rows[node], 1
    count = len(first_node)
    for edge in range(len(edges)):
        for end in range(2):
            node, neighbor = unsigned(edges[edge, end]), unsigned(edges[edge, 1 - end])
            targets[unsigned(count)], sources[unsigned(count)] = row_of_node[node], previous_rows[neighbor]
            if weights is not None and link_weights is not None:
                link_weights[unsigned(count)] = weights[edge, -end]
            count += is_representative[node]  # a branch would be unpredictable
    return count
