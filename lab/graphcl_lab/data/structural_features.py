"""Node features that are computed from the graph structure alone."""

import numpy as np

from graphcl_core import Graphs
from graphcl_core.data import compile_kernel

STRUCTURAL_FEATURES = ("log degree", "neighbours' log degree", "clustering")  # models store these names


def compute_structural_feature(graphs: Graphs, name: str) -> np.ndarray:
    """Count each neighbor once, whatever the weight and direction of its edges, which the encoder reads itself."""
    graphs = graphs.with_direction(False)
    degrees, edges = graphs.degrees, graphs.edges
    if name == "clustering":
        return _count_triangles(*graphs.adjacency) / np.maximum(degrees * (degrees - 1) / 2, 1)
    log_degrees = np.log1p(degrees)
    if name == "log degree":
        return log_degrees
    sums = sum(np.bincount(edges[:, i], log_degrees[edges[:, 1 - i]], graphs.num_nodes) for i in (0, 1))
    return sums / np.maximum(degrees, 1)


@compile_kernel
def _count_triangles(ptr: np.ndarray, neighbors: np.ndarray) -> np.ndarray:
    """Count triangles per node. Edges are oriented toward the higher degree, so a hub is not scanned once per leaf."""
    node_count = len(ptr) - 1
    rank = (ptr[1:] - ptr[:-1]) * node_count + np.arange(node_count)
    out_ptr, successors = np.zeros(node_count + 1, np.int64), np.empty(len(neighbors) // 2, np.int32)
    for u in range(node_count):
        out_ptr[u + 1] = out_ptr[u]
        for v in neighbors[ptr[u] : ptr[u + 1]]:
            if rank[v] > rank[u]:
                successors[out_ptr[u + 1]] = v
                out_ptr[u + 1] += 1
    triangles, marked_by = np.zeros(node_count, np.int64), np.full(node_count, -1, np.int32)
    for u in range(node_count):
        for v in successors[out_ptr[u] : out_ptr[u + 1]]:
            marked_by[v] = u
        for v in successors[out_ptr[u] : out_ptr[u + 1]]:
            for w in successors[out_ptr[v] : out_ptr[v + 1]]:
                if marked_by[w] == u:
                    triangles[u] += 1
                    triangles[v] += 1
                    triangles[w] += 1
    return triangles
