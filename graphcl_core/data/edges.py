"""Validates rows of edges, and reduces them to simple graphs."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from graphcl_core.data.csr import ptr_to_index


class SimpleEdges(NamedTuple):
    edges: np.ndarray  # int32 [edges, 2], sorted
    first_rows: np.ndarray  # each edge's first input row, if requested
    weights: np.ndarray | None
    counts: dict[str, int]  # of the rows that were dropped or merged


def check_indices(indices: ArrayLike, node_count: int | np.ndarray, subject: str = "An edge") -> np.ndarray:
    """Return `indices` as integers, or raise ValueError unless each is from 0 to below `node_count`."""
    array = np.asarray(indices)
    if array.size and array.dtype.kind not in "iu":
        if array.dtype.kind != "f" or (array % 1 != 0).any():
            raise ValueError(f"{subject} has a node index that is not an integer.")
        array = array.astype(np.int64)
    if array.size and (is_invalid := (array < 0) | (array >= node_count)).any():
        index, count = array[is_invalid][0], np.broadcast_to(node_count, array.shape)[is_invalid][0]
        raise ValueError(f"{subject} names node {index}, which does not exist: there are {count:,}, counted from 0.")
    return array if array.size else array.astype(np.int32)


def simplify_edges(
    rows: ArrayLike,
    node_ptr: np.ndarray,
    directed: bool = False,
    weights: ArrayLike | None = None,
    return_rows: bool = False,
) -> SimpleEdges:
    """Drop self-loops and rows of weight 0, and merge repeated rows into one with their mean weight.

    Many formats list an undirected edge once in each direction, so that is not counted as a repeat.
    """
    rows = check_indices(rows, int(node_ptr[-1]))
    if rows.size % 2 or (rows.size and rows.ndim > 1 and rows.shape[-1] != 2):
        raise ValueError(f"Edges must have the shape [edges, 2]; got {list(rows.shape)}.")
    sources, targets = rows.reshape(-1, 2).T
    # The first node, the second node and whether they were swapped, in one integer.
    keys = (sources if directed else np.minimum(sources, targets)).astype(np.int64)
    keys <<= 31
    keys |= (targets if directed else np.maximum(sources, targets)).astype(np.int32, copy=False)
    keys <<= 1
    keys |= sources > targets
    is_dropped = sources == targets
    counts = {"self_loops": int(is_dropped.sum())}
    if weights is not None:
        weights = _check_weights(weights, len(keys))
        counts["zero_weights"] = int(((weights == 0) & ~is_dropped).sum())
        is_dropped |= weights == 0
    keys[is_dropped] = -2
    dropped_count = int(is_dropped.sum())
    order = np.argsort(keys, kind="stable")[dropped_count:] if return_rows or weights is not None else None
    keys.sort()
    keys = keys[dropped_count:]
    counts["repeated_edges"] = int((keys[1:] == keys[:-1]).sum())
    keys >>= 1
    is_first = np.ones(len(keys), bool)
    is_first[1:] = keys[1:] != keys[:-1]
    keys = keys[is_first]
    edges = np.stack([(keys >> 31).astype(np.int32), (keys & (2**31 - 1)).astype(np.int32)], axis=1)
    _check_within_graphs(edges, node_ptr)
    if weights is not None:
        weights, counts["averaged_weights"] = _average_runs(weights[order], is_first)
    return SimpleEdges(edges, np.empty(0, np.int64) if order is None else order[is_first], weights, counts)


def _check_weights(weights: ArrayLike, row_count: int) -> np.ndarray:
    try:
        with np.errstate(over="ignore"):
            array = np.asarray(weights, np.float32)
    except TypeError, ValueError:
        raise ValueError("Edge weights must be numbers.") from None
    if array.shape != (row_count,):
        raise ValueError(f"There are {row_count:,} edges, but the weights have the shape {list(array.shape)}.")
    if (invalid := np.flatnonzero(~np.isfinite(array))).size:
        raise ValueError(f"The weight of edge {invalid[0]} (counting from 0) is missing or infinite.")
    return array


def _average_runs(weights: np.ndarray, is_first: np.ndarray) -> tuple[np.ndarray, int]:
    """The mean of each run of rows, and the number of runs whose weights differ."""
    if is_first.all():
        return weights, 0
    starts = np.flatnonzero(is_first)
    means = np.add.reduceat(weights, starts, dtype=np.float64) / np.diff(starts, append=len(weights))
    differing = np.maximum.reduceat(weights, starts) != np.minimum.reduceat(weights, starts)
    return means.astype(np.float32), int(differing.sum())


def _check_within_graphs(edges: np.ndarray, node_ptr: np.ndarray) -> None:
    graph_index = ptr_to_index(node_ptr).astype(np.int32)
    if (crossing := np.flatnonzero(graph_index[edges[:, 0]] != graph_index[edges[:, 1]])).size:
        first, second = graph_index[edges[crossing[0]]]
        raise ValueError(f"An edge joins graph {first} to graph {second} (counting from 0); it must stay in one graph.")
