"""Keeps each node's strongest edges, which makes dense weighted graphs sparse."""

from dataclasses import replace

import numpy as np

from graphcl_core import Graphs

CHUNK_EDGE_COUNT = 2**20  # bounds the temporary arrays of the sort


def keep_strongest_edges(graphs: Graphs, k: int) -> Graphs:
    """Keep each edge that is among the `k` of largest absolute weight at either of its nodes.

    A node of a directed graph ranks its incoming and outgoing edges together. Edges that tie with a node's k-th are
    all kept, so that the result does not depend on the order of the nodes.
    """
    if graphs.edge_weights is None or not graphs.num_edges:
        return graphs
    chunk_starts = graphs.edge_ptr[np.searchsorted(graphs.edge_ptr, range(0, graphs.num_edges, CHUNK_EDGE_COUNT))]
    bounds = np.unique(np.append(chunk_starts, graphs.num_edges))[1:-1]
    chunks = zip(np.split(graphs.edges, bounds), np.split(graphs.edge_weights, bounds), strict=True)
    rows = np.flatnonzero(np.concatenate([_mask_strongest(edges, np.abs(weights), k) for edges, weights in chunks]))
    return replace(
        graphs,
        edge_ptr=np.searchsorted(rows, graphs.edge_ptr),
        edges=graphs.edges[rows],
        edge_features=graphs.edge_features.take(rows),
        edge_weights=graphs.edge_weights[rows],
    )


def _mask_strongest(edges: np.ndarray, strengths: np.ndarray, k: int) -> np.ndarray:
    """`edges` holds whole graphs, and `strengths` their non-negative float32 weights."""
    nodes = edges - edges.min()
    bits = strengths.astype(np.float32, copy=False).view(np.int32)[:, None]  # ordered like the floats
    keys = np.sort(nodes.astype(np.int64) << 32 | bits, axis=None)
    degrees = np.bincount(nodes.ravel())
    thresholds = keys[np.cumsum(degrees) - np.clip(degrees, 1, k)] & (2**32 - 1)
    return (bits >= thresholds[nodes]).any(axis=1)
