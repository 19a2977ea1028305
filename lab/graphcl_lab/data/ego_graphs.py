"""Ego graphs: each node's neighborhood as a separate graph, so that nodes are embedded and scored like graphs."""

from dataclasses import replace

import numpy as np
import pandas as pd

from graphcl_core import Graphs
from graphcl_core.data import Columns, compile_kernel, counts_to_ptr
from graphcl_lab.data.limits import BYTES, LIMITS, check_limit

HOPS_FEATURE = "hops from centre"  # a feature name, which models store
SAMPLE_SIZES = (200, 2_000, 20_000)
MARGIN_STANDARD_ERRORS = 5
NO_OUTPUTS = (np.empty(0, np.int32),) * 4
type Arrays = tuple[np.ndarray, ...]


def build_ego_graphs(graphs: Graphs, hops: int, max_size: int) -> Graphs:
    """Return a graph per node: the subgraph induced by the node and its `max_size - 1` nearest nodes within `hops`.

    If a hop exceeds `max_size`, the selected nodes add neighbors round-robin, ordered by a hash of the node names.
    The result therefore does not depend on the order of the input. A hop follows an edge in either direction.
    """
    check_limit(graphs.num_nodes, "graphs", "The number of ego graphs", "Use a subgraph of the network.")
    columns = graphs.node_features
    arrays = {name: columns.get_dense(name) for name in columns.arrays}
    graphs = replace(graphs, node_features=replace(columns, arrays=arrays))
    by_rank = np.argsort(pd.util.hash_array(graphs.node_names.astype(str).astype(object)), kind="stable")
    rank = np.argsort(by_rank)
    ranked_edges = rank[graphs.edges]
    neighbor_csr, _ = _build_csr(np.concatenate([ranked_edges, ranked_edges[:, ::-1]]), graphs.num_nodes)
    edge_csr, edge_order = _build_csr(ranked_edges, graphs.num_nodes)
    node_bytes, edge_bytes = (
        sum(array[:1].nbytes for array in columns.arrays.values())
        for columns in (graphs.node_features, graphs.edge_features)
    )

    def expand(centers: np.ndarray, outputs: Arrays = NO_OUTPUTS) -> Arrays:
        max_counts = (LIMITS["nodes"], LIMITS["edge rows"])
        return _expand_neighborhoods(neighbor_csr, edge_csr, centers, hops, max_size, max_counts, outputs)

    def check_counts(node_count: int, edge_count: int) -> None:
        byte_count = node_count * node_bytes + edge_count * edge_bytes
        for count, quantity in ((node_count, "nodes"), (edge_count, "edge rows"), (byte_count, BYTES)):
            check_limit(count, quantity, "The set of ego graphs", "Lower --ego or --ego-size.")

    # Counting up to a limit takes a minute, so a sample first gives a lower bound. The ranks are in random order.
    for sample_size in (size for size in SAMPLE_SIZES if 10 * size <= graphs.num_nodes):
        counts = np.stack(expand(np.arange(sample_size)))
        lower_bounds = counts.mean(1) - MARGIN_STANDARD_ERRORS * counts.std(1) / np.sqrt(sample_size)
        check_counts(*(lower_bounds * graphs.num_nodes).astype(int).tolist())
    sizes, edge_counts = expand(rank)
    node_count, edge_count = int(sizes.sum()), int(edge_counts.sum())
    check_counts(node_count, edge_count)
    outputs = tuple(np.empty(length, np.int32) for length in (node_count, node_count, 2 * edge_count, edge_count))
    expand(rank, outputs)
    members, depths, endpoints, csr_indices = outputs

    nodes, edges = by_rank[members], endpoints.reshape(-1, 2)
    result = Graphs.from_edges(
        sizes,
        edges,
        directed=graphs.directed,
        node_features={HOPS_FEATURE: depths},
        node_names=graphs.node_names[nodes],
        names=graphs.node_names,
    )
    if graphs.edge_features.arrays or graphs.edge_weights is not None:
        _, order = _build_csr(edges if graphs.directed else np.sort(edges), node_count)  # the order of `result.edges`
        rows = edge_order[csr_indices[order]]
        weights = None if graphs.edge_weights is None else graphs.edge_weights[rows]
        result = replace(result, edge_features=graphs.edge_features.take(rows), edge_weights=weights)
    original, depth = graphs.node_features.take(nodes), result.node_features
    node_features = Columns(node_count, original.arrays | depth.arrays, original.categories | depth.categories)
    return replace(result, node_features=node_features, info={**graphs.info, "kind": "graphs"})


def _build_csr(edges: np.ndarray, node_count: int) -> tuple[Arrays, np.ndarray]:
    """Return (ptr, targets) with sorted rows, and the index in `edges` of each entry."""
    order = np.argsort(edges[:, 0].astype(np.int64) * node_count + edges[:, 1])
    return (counts_to_ptr(np.bincount(edges[:, 0], minlength=node_count)), edges[order, 1].astype(np.int32)), order


@compile_kernel
def _expand_neighborhoods(
    neighbor_csr: Arrays,
    edge_csr: Arrays,
    centers: np.ndarray,
    hops: int,
    max_size: int,
    max_counts: tuple[int, int],
    outputs: Arrays,
) -> Arrays:
    """Return each graph's node and edge count, and fill `outputs` unless they are empty.

    `neighbor_csr` has each edge in both directions, and `edge_csr` has it once.
    """
    (ptr, neighbors), (edge_ptr, targets) = neighbor_csr, edge_csr
    (members, depths, edges, csr_indices), (max_nodes, max_edges) = outputs, max_counts
    sizes, edge_counts = np.zeros(len(centers), np.int64), np.zeros(len(centers), np.int64)
    local_index = np.full(len(ptr) - 1, -1, np.int32)
    nodes, depth, cursor = np.empty(max_size, np.int32), np.zeros(max_size, np.int32), np.empty(max_size, np.int64)
    start = edge_count = 0
    for graph_index, center in enumerate(centers):
        nodes[0], cursor[0], local_index[center] = center, ptr[center], 0
        frontier_start, size = 0, 1
        for hop in range(1, hops + 1):
            frontier_end, has_added = size, True
            while has_added and size < max_size:
                has_added = False
                for i in range(frontier_start, frontier_end):
                    while cursor[i] < ptr[nodes[i] + 1] and local_index[neighbors[cursor[i]]] >= 0:
                        cursor[i] += 1
                    if cursor[i] < ptr[nodes[i] + 1] and size < max_size:
                        node = neighbors[cursor[i]]
                        nodes[size], depth[size], cursor[size], local_index[node] = node, hop, ptr[node], size
                        size, has_added = size + 1, True
            frontier_start = frontier_end
        for i in range(size):
            low, high = edge_ptr[nodes[i]], edge_ptr[nodes[i] + 1]
            is_hub = high - low > 4 * size  # binary search is then faster than a scan of its neighbors
            for step in range(size if is_hub else high - low):
                j = low + (np.searchsorted(targets[low:high], nodes[step]) if is_hub else step)
                if j < high and local_index[targets[j]] >= 0 and (not is_hub or targets[j] == nodes[step]):
                    if len(members):
                        edges[2 * edge_count], edges[2 * edge_count + 1] = start + i, start + local_index[targets[j]]
                        csr_indices[edge_count] = j
                    edge_count += 1
                    edge_counts[graph_index] += 1
        if len(members):
            members[start : start + size], depths[start : start + size] = nodes[:size], depth[:size]
        for i in range(size):
            local_index[nodes[i]] = -1
        sizes[graph_index], start = size, start + size
        if start > max_nodes or edge_count > max_edges:
            break
    return sizes, edge_counts
