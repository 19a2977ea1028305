"""Edge perturbation (You et al. 2020)."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from graphcl_core.augmentations.base import Augmentation
from graphcl_core.augmentations.sampling import generate_seeds, sample_counts, sample_mask, sample_new_edges
from graphcl_core.data import Graphs, View
from graphcl_core.registry import AUGMENTATIONS, Hyperparameter


@AUGMENTATIONS.register("edge_perturb")
@dataclass(frozen=True)
class EdgePerturb(Augmentation):
    """Removes the fraction `strength` of each graph's edges, and adds as many new ones.

    Prior: a graph's meaning tolerates some rewiring.
    """

    remove: Annotated[bool, Hyperparameter("Remove edges.")] = True
    add: Annotated[bool, Hyperparameter("Add edges.")] = True

    def apply(self, graphs: Graphs, rng: np.random.Generator) -> View:
        counts, seeds = sample_counts(graphs.edge_counts, self.strength, rng), generate_seeds(len(graphs), rng)
        view = View.edit(graphs, drop_edges=sample_mask(graphs.edge_ptr, counts, rng) if self.remove else None)
        if not self.add:
            return view
        pair_counts = graphs.sizes * (graphs.sizes - 1) // (1 if graphs.directed else 2)
        counts = np.minimum(counts, pair_counts - graphs.edge_counts)
        added = sample_new_edges(graphs.node_ptr, graphs.edge_ptr, graphs.edges, counts, graphs.directed, seeds)
        return replace(view, added_edges=added)
