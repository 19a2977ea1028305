"""Weisfeiler-Lehman colors as 64-bit hashes. After k rounds, nodes of one color have equal states in a k-layer GIN."""

import numpy as np

from graphcl_core.data.columns import Columns
from graphcl_core.data.csr import compile_kernel, hash_splitmix64, unsigned

LARGE_ODD = np.uint64(0xD1342543DE82EF95)  # a factor that maps colors bijectively to unrelated ones


def hash_features(columns: Columns, names: list[str] | None = None) -> np.ndarray:
    """A hash of each row, over all columns or over those in `names`."""
    colors = np.zeros(columns.size, np.uint64)
    for name in columns.arrays:
        if names is None or name in names:
            array = columns.get_dense(name)
            combine_hashes(colors, array[:, None] if array.ndim == 1 else array.view(np.int32))
    return colors


def hash_edges(features: Columns, directed: bool) -> np.ndarray | None:
    """The `codes` of `refine_colors` for edges with `features`, or None if all edges are alike."""
    if not (features.arrays or directed):
        return None
    codes = hash_features(features).view(np.int64)
    return np.stack([codes, ~codes], axis=1) if directed else codes[:, None]


@compile_kernel
def combine_hashes(colors: np.ndarray, words: np.ndarray) -> None:
    """Mix each row of `words` into its hash, in place."""
    for row in range(len(colors)):
        for column in range(words.shape[1]):
            colors[row] = hash_splitmix64(colors[row] + np.uint64(words[row, column]))


@compile_kernel
def refine_colors(colors: np.ndarray, edges: np.ndarray, self_weight: int, codes: np.ndarray | None) -> np.ndarray:
    """One round. With `self_weight` 1 a node counts as one of its own neighbors, exactly as in GIN's sum.

    `codes` [edges, sides] tell edges apart: the first side at the edge's first node, and the last at its second.
    """
    sums = np.empty(len(colors), np.uint64)
    for node in range(len(colors)):
        sums[node] = colors[node] * np.uint64(self_weight)
    for row in range(len(edges)):
        u, v = unsigned(edges[row, 0]), unsigned(edges[row, 1])
        if codes is None:
            sums[u] += colors[v]
            sums[v] += colors[u]
        else:
            sums[u] += hash_splitmix64(colors[v] + np.uint64(codes[row, 0]))
            sums[v] += hash_splitmix64(colors[u] + np.uint64(codes[row, -1]))
    for node in range(len(colors)):
        sums[node] = hash_splitmix64(sums[node])
    return sums


@compile_kernel
def factorize_hashes(colors: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Index the colors by first occurrence. Return each node's index, and each index's first node and count."""
    size = 2
    while size < 4 * len(colors):
        size *= 2
    table = np.zeros(size, unsigned)  # open addressing, several times faster here than a dict or a sort
    indices, first_rows = np.empty(len(colors), np.int32), np.empty(len(colors) + 1, np.int32)
    known_colors, counts, group_count = np.empty(len(colors) + 1, np.uint64), np.zeros(len(colors) + 1, np.int32), 0
    for node, color in enumerate(colors):
        slot = unsigned((color >> np.uint64(1)) & np.uint64(size - 1))
        known_colors[0] = color  # an empty slot points here, which ends the search
        while known_colors[table[slot]] != color:
            slot = unsigned((slot + 1) & (size - 1))
        is_new = table[slot] == 0  # a branch would be unpredictable
        first_rows[group_count] = node
        group_count += is_new
        index = table[slot] = table[slot] + is_new * group_count
        known_colors[unsigned(index)], indices[node] = color, index - 1
        counts[unsigned(index)] += 1
    return indices, first_rows[:group_count], counts[1 : group_count + 1]
