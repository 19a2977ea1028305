"""Fragment removal: subgraph sampling that cuts only acyclic single bonds."""

from dataclasses import dataclass

import numpy as np

from graphcl_core.augmentations.base import Augmentation
from graphcl_core.augmentations.fragments import drop_fragments, find_fragments
from graphcl_core.augmentations.sampling import RANDOM, generate_seeds, sample_connected_nodes, sample_counts
from graphcl_core.data import Graphs, View
from graphcl_core.data.csr import build_adjacency
from graphcl_core.registry import AUGMENTATIONS


@AUGMENTATIONS.register("fragment_drop")
@dataclass(frozen=True)
class FragmentDrop(Augmentation):
    """Removes the fraction `strength` of a molecule's fragments, and keeps the rest connected.

    A fragment is what lies between acyclic single bonds or, without bond types, between bridges.
    Prior: a part of a molecule with intact rings and groups is informative about the whole.
    """

    def apply(self, graphs: Graphs, rng: np.random.Generator) -> View:
        fragments = find_fragments(graphs)
        sizes, adjacency = np.diff(fragments.ptr), build_adjacency(fragments.edges, len(fragments.has_ring))
        counts = np.maximum(sizes - sample_counts(sizes, self.strength, rng), 1)
        is_kept = sample_connected_nodes(fragments.ptr, *adjacency, counts, RANDOM, generate_seeds(len(graphs), rng))
        return drop_fragments(graphs, fragments, ~is_kept)
