"""Node dropping (You et al. 2020)."""

from dataclasses import dataclass

import numpy as np

from graphcl_core.augmentations.base import Augmentation, DegreeBias
from graphcl_core.augmentations.sampling import sample_counts, sample_nodes
from graphcl_core.data import Graphs, View
from graphcl_core.registry import AUGMENTATIONS


@AUGMENTATIONS.register("node_drop")
@dataclass(frozen=True)
class NodeDrop(Augmentation):
    """Removes the fraction `strength` of each graph's nodes, with their edges.

    With `degree_bias` above 0 it prefers hubs, and below 0 leaves.
    Prior: a graph's meaning survives the loss of some nodes.
    """

    degree_bias: DegreeBias = 0.0

    def apply(self, graphs: Graphs, rng: np.random.Generator) -> View:
        counts = sample_counts(graphs.sizes, self.strength, rng)
        counts = np.minimum(counts, graphs.sizes - 1)  # a graph keeps at least one node
        dropped_nodes = sample_nodes(graphs, counts, self.degree_bias, rng)  # a boolean mask over all nodes
        return View.edit(graphs, drop_nodes=dropped_nodes)
