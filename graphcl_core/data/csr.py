"""Index arithmetic on packed arrays, where group g owns the items `ptr[g]:ptr[g + 1]`."""

import numba
import numpy as np

# Releasing the GIL keeps widgets responsive while a thread trains.
compile_kernel = numba.njit(cache=True, nogil=True, error_model="numpy")
unsigned = np.uint32  # an index of this type skips numba's check for a negative index


def counts_to_ptr(counts: np.ndarray) -> np.ndarray:
    ptr = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=ptr[1:])
    return ptr


def ptr_to_index(ptr: np.ndarray) -> np.ndarray:
    """The group of each item. It is no kernel, so that reading a file does not wait for numba to initialize."""
    return np.arange(len(ptr) - 1).repeat(ptr[1:] - ptr[:-1])


@compile_kernel
def gather_segments(ptr: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The new ptr of `groups`, and the indices of their items."""
    new_ptr = _gather_ptr(ptr, groups)
    items = np.empty(new_ptr[-1], np.int64)
    for i, group in enumerate(groups):
        segment, first = items[new_ptr[i] : new_ptr[i + 1]], ptr[group]
        for item in range(len(segment)):
            segment[item] = first + item
    return new_ptr, items


@compile_kernel
def _gather_ptr(ptr: np.ndarray, groups: np.ndarray) -> np.ndarray:
    new_ptr = np.zeros(len(groups) + 1, np.int64)
    for i, group in enumerate(groups):
        new_ptr[i + 1] = new_ptr[i] + ptr[group + 1] - ptr[group]
    return new_ptr


@compile_kernel
def take_edges(edges: np.ndarray, ptr: np.ndarray, graphs: np.ndarray, shifts: np.ndarray) -> tuple:
    """The new ptr and edges of `graphs`, with `shifts` added to each graph's node indices."""
    new_ptr = _gather_ptr(ptr, graphs)
    taken = np.empty((new_ptr[-1], 2), np.int32)
    for i, graph in enumerate(graphs):
        source, target = edges[ptr[graph] : ptr[graph + 1]].ravel(), taken[new_ptr[i] : new_ptr[i + 1]].ravel()
        shift = shifts[i]
        for end in range(len(source)):
            target[end] = source[end] + shift
    return new_ptr, taken


@compile_kernel
def filter_edges(edges: np.ndarray, ptr: np.ndarray, keep: np.ndarray, new_index: np.ndarray) -> tuple:
    """The new ptr, new endpoints and old rows of the edges in `keep` whose endpoints both have a `new_index` ≥ 0."""
    new_ptr, rows = np.zeros(len(ptr), np.int64), np.empty(len(edges), np.int32)
    kept_edges = np.empty((len(edges), 2), np.int32)
    count = 0
    for graph in range(len(ptr) - 1):
        for row in range(unsigned(ptr[graph]), unsigned(ptr[graph + 1])):
            u, v = new_index[unsigned(edges[row, 0])], new_index[unsigned(edges[row, 1])]
            kept_edges[unsigned(count)], rows[unsigned(count)] = (u, v), row
            count += keep[row] & (u >= 0) & (v >= 0)  # a branch would be unpredictable
        new_ptr[graph + 1] = count
    return new_ptr, kept_edges[:count], rows[:count]


@compile_kernel
def build_adjacency(edges: np.ndarray, nodes: int) -> tuple:
    """Compressed sparse rows of the symmetric adjacency matrix."""
    ptr = np.zeros(nodes + 2, np.int64)
    for row in range(len(edges)):
        ptr[edges[row, 0] + 2] += 1
        ptr[edges[row, 1] + 2] += 1
    for node in range(nodes):
        ptr[node + 2] += ptr[node + 1]
    neighbors = np.empty(2 * len(edges), np.int32)
    for row in range(len(edges)):  # ptr[v + 1] moves from the start of v's list to its end
        u, v = edges[row, 0], edges[row, 1]
        neighbors[ptr[u + 1]], neighbors[ptr[v + 1]] = v, u
        ptr[u + 1] += 1
        ptr[v + 1] += 1
    return ptr[:-1], neighbors


@compile_kernel
def hash_splitmix64(value: np.uint64) -> np.uint64:
    """SplitMix64: a hash, and on a counter a stream of random numbers."""
    value += np.uint64(0x9E3779B97F4A7C15)
    value = (value ^ (value >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    value = (value ^ (value >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return value ^ (value >> np.uint64(31))
