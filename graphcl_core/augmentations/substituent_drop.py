"""Substituent removal, which keeps the scaffold: the rings and the linkers between them."""

from dataclasses import dataclass

import numpy as np

from graphcl_core.augmentations.base import Augmentation
from graphcl_core.augmentations.fragments import drop_fragments, find_fragments
from graphcl_core.augmentations.sampling import sample_counts, sample_mask
from graphcl_core.data import Graphs, View, compile_kernel
from graphcl_core.registry import AUGMENTATIONS


@AUGMENTATIONS.register("substituent_drop")
@dataclass(frozen=True)
class SubstituentDrop(Augmentation):
    """Replaces the fraction `strength` of a molecule's substituents with hydrogen, and keeps its scaffold.

    A substituent is a whole side chain or, in a molecule without rings, a terminal group.
    Prior: molecules with one scaffold are similar.
    """

    def apply(self, graphs: Graphs, rng: np.random.Generator) -> View:
        fragments = find_fragments(graphs)
        roots = _find_substituent_roots(fragments.edges, fragments.has_ring)
        candidates = np.flatnonzero(roots == np.arange(len(roots)))
        ptr, is_dropped = np.searchsorted(candidates, fragments.ptr), np.zeros(len(roots) + 1, bool)
        is_dropped[candidates] = sample_mask(ptr, sample_counts(np.diff(ptr), self.strength, rng), rng)
        return drop_fragments(graphs, fragments, is_dropped[roots])  # root -1 reads the last entry


def _find_substituent_roots(edges: np.ndarray, has_ring: np.ndarray) -> np.ndarray:
    """For each fragment, the fragment by which its substituent is attached, or -1 if it is in none."""
    degrees = np.bincount(edges.ravel(), minlength=len(has_ring))
    endpoint_degrees = degrees[edges]
    terminals = edges[(endpoint_degrees == 1) & (endpoint_degrees[:, ::-1] > 1)]
    roots = _find_side_chain_roots(edges, has_ring, degrees)
    terminals = terminals[(roots[terminals] < 0) & ~has_ring[terminals]]  # those of molecules without rings
    roots[terminals] = terminals
    return roots


@compile_kernel
def _find_side_chain_roots(edges: np.ndarray, has_ring: np.ndarray, degrees: np.ndarray) -> np.ndarray:
    """Prunes leaves without a ring until only the scaffold remains. Overwrites `degrees`."""
    neighbors = np.zeros(len(has_ring), np.int32)
    for row in range(len(edges)):  # the XOR of a fragment's neighbors, which for a leaf is its one neighbor
        neighbors[edges[row, 0]] ^= edges[row, 1]
        neighbors[edges[row, 1]] ^= edges[row, 0]
    order, count = np.empty(len(has_ring), np.int32), 0
    for start in range(len(has_ring)):
        leaf = start
        while degrees[leaf] == 1 and not has_ring[leaf]:
            order[count], parent = leaf, neighbors[leaf]
            count += 1
            degrees[leaf] = 0
            degrees[parent] -= 1
            neighbors[parent] ^= leaf
            leaf = parent
    roots = np.full(len(has_ring), -1, np.int32)
    for fragment in order[:count][::-1]:
        parent = neighbors[fragment]
        roots[fragment] = fragment if has_ring[parent] or degrees[parent] else roots[parent]
    return roots
