"""Subgraph sampling (You et al. 2020)."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from graphcl_core.augmentations.base import Augmentation
from graphcl_core.augmentations.sampling import WALKS, generate_seeds, sample_connected_nodes, sample_counts
from graphcl_core.data import Graphs, View
from graphcl_core.registry import AUGMENTATIONS, Hyperparameter


@AUGMENTATIONS.register("subgraph")
@dataclass(frozen=True)
class Subgraph(Augmentation):
    """Keeps a connected subgraph, and removes the fraction `strength` of the nodes.

    The paper's ratio is the fraction kept, so its 0.2 is `Subgraph(0.8)`. Its walk is "random".
    Prior: a connected region is informative about the whole graph.
    """

    walk: Annotated[str, Hyperparameter("The order in which the frontier is visited.", choices=WALKS)] = "random"

    def apply(self, graphs: Graphs, rng: np.random.Generator) -> View:
        counts = np.maximum(graphs.sizes - sample_counts(graphs.sizes, self.strength, rng), 1)
        seeds = generate_seeds(len(graphs), rng)
        kept_nodes = sample_connected_nodes(graphs.node_ptr, *graphs.adjacency, counts, WALKS.index(self.walk), seeds)
        return View.edit(graphs, drop_nodes=~kept_nodes)
