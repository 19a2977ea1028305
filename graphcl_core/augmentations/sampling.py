"""Random sampling for augmentations.

For a fixed seed, the items selected at a lower `strength` are a subset of those at a higher one.
"""

import numpy as np

from graphcl_core.data import Graphs, compile_kernel, hash_splitmix64

WALKS = ("random", "breadth", "depth")
RANDOM, BREADTH, DEPTH = range(3)


def sample_counts(sizes: np.ndarray, strength: float, rng: np.random.Generator) -> np.ndarray:
    """strength × size, rounded up or down at random so that its mean is exact."""
    return ((strength * sizes).round(9) + rng.random(len(sizes))).astype(np.int64)


def sample_mask(
    ptr: np.ndarray, counts: np.ndarray, rng: np.random.Generator, log_weights: np.ndarray | None = None
) -> np.ndarray:
    """Mask of `counts[g]` items in each group, drawn without replacement."""
    keys = rng.random(ptr[-1]) if log_weights is None else -rng.gumbel(size=ptr[-1]) - log_weights
    return _mask_lowest(keys, ptr, counts)


def sample_nodes(graphs: Graphs, counts: np.ndarray, degree_bias: float, rng: np.random.Generator) -> np.ndarray:
    """Mask of `counts[g]` nodes in each graph, drawn with probability ∝ degree ** `degree_bias`."""
    # As in the paper's code, an isolated node counts as degree 0.1.
    log_weights = degree_bias * np.log(np.maximum(graphs.degrees, 0.1)) if degree_bias else None
    return sample_mask(graphs.node_ptr, counts, rng, log_weights)


@compile_kernel
def _mask_lowest(keys: np.ndarray, ptr: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Bisects for each group's threshold, since counting vectorizes and sorting does not."""
    mask = np.zeros(len(keys), np.bool_)
    for group in np.flatnonzero(counts):
        segment, out = keys[ptr[group] : ptr[group + 1]], mask[ptr[group] : ptr[group + 1]]
        low, high, found = segment.min(), segment.max(), len(segment)
        for _ in range(64):
            if found == counts[group]:
                break
            middle, below = (low + high) / 2, 0
            for item in range(len(segment)):
                below += segment[item] <= middle
            low, high, found = (middle, high, found) if below < counts[group] else (low, middle, below)
        for item in range(len(segment)):
            out[item] = segment[item] <= high
    return mask


def generate_seeds(count: int, rng: np.random.Generator) -> np.ndarray:
    """A seed for each graph, so that extra draws for one graph do not change those of the others."""
    return rng.bit_generator.random_raw(count)


@compile_kernel
def _sample_integer(limit: int, states: np.ndarray, graph: int) -> int:
    states[graph] += np.uint64(1)
    return int(np.int64(((hash_splitmix64(states[graph]) >> np.uint64(32)) * np.uint64(limit)) >> np.uint64(32)))


@compile_kernel
def _insert_pair(table: np.ndarray, pair: int) -> bool:
    """Insert `pair` > 0 into an open-addressing table, which is faster than a set. Return whether it is new."""
    slot = np.int64(hash_splitmix64(np.uint64(pair)) >> np.uint64(1)) & (len(table) - 1)
    while table[slot] and table[slot] != pair:
        slot = (slot + 1) & (len(table) - 1)
    is_new, table[slot] = table[slot] == 0, pair
    return is_new


@compile_kernel
def sample_new_edges(
    node_ptr: np.ndarray,
    edge_ptr: np.ndarray,
    edges: np.ndarray,
    counts: np.ndarray,
    directed: bool,
    states: np.ndarray,
) -> np.ndarray:
    """`counts[g]` distinct pairs inside each graph that are not yet edges. There must be that many."""
    added = np.empty((counts.sum(), 2), np.int32)
    added_count = 0
    for graph in range(len(counts)):
        if counts[graph] == 0:
            continue
        start, size, end = node_ptr[graph], node_ptr[graph + 1] - node_ptr[graph], added_count + counts[graph]
        pairs = edge_ptr[graph + 1] - edge_ptr[graph] + counts[graph]
        table = np.zeros(2 ** int(np.log2(pairs) + 3), np.int64)
        for row in range(edge_ptr[graph], edge_ptr[graph + 1]):
            _insert_pair(table, (edges[row, 0] - start) * size + edges[row, 1] - start)
        while added_count < end:
            u, v = _sample_integer(size, states, graph), _sample_integer(size, states, graph)
            if v < u and not directed:
                u, v = v, u
            if u != v and _insert_pair(table, u * size + v):
                added[added_count, 0], added[added_count, 1] = start + u, start + v
                added_count += 1
    return added


@compile_kernel
def sample_connected_nodes(
    node_ptr: np.ndarray, ptr: np.ndarray, neighbors: np.ndarray, counts: np.ndarray, order: int, states: np.ndarray
) -> np.ndarray:
    """Mask of `counts[g]` nodes in each graph, grown from a random start by taking one frontier node at a time."""
    kept, seen = np.zeros(node_ptr[-1], np.bool_), np.zeros(node_ptr[-1], np.bool_)
    frontier = np.empty(len(neighbors) + len(kept) + 1, np.int32)
    for graph in range(len(counts)):
        head, tail, remaining = 0, 0, counts[graph]
        while remaining:
            if head == tail:  # at the start, or when a component is exhausted
                node = node_ptr[graph] + _sample_integer(node_ptr[graph + 1] - node_ptr[graph], states, graph)
            elif order == DEPTH:
                tail -= 1
                node = frontier[tail]
            else:
                index = head + (_sample_integer(tail - head, states, graph) if order == RANDOM else 0)
                node, frontier[index] = frontier[index], frontier[head]
                head += 1
            if kept[node]:
                continue
            kept[node] = seen[node] = True
            remaining -= 1
            first = tail
            for neighbor in neighbors[ptr[node] : ptr[node + 1]]:
                frontier[tail] = neighbor
                tail += not (kept[neighbor] if order == DEPTH else seen[neighbor])
                seen[neighbor] = True
            if order != RANDOM:  # so that node indices do not bias the walk
                for last in range(tail - 1, first, -1):
                    swap = first + _sample_integer(last - first + 1, states, graph)
                    frontier[last], frontier[swap] = frontier[swap], frontier[last]
    return kept
