"""Edge removal (Zhu et al. 2020, arXiv:2006.04131)."""

from dataclasses import dataclass

import numpy as np

from graphcl_core.augmentations.base import Augmentation
from graphcl_core.augmentations.centrality import Centrality, compute_centrality, compute_drop_rates
from graphcl_core.data import Graphs, View
from graphcl_core.registry import AUGMENTATIONS


@AUGMENTATIONS.register("edge_drop")
@dataclass(frozen=True)
class EdgeDrop(Augmentation):
    """Removes each edge with probability `strength`.

    Prior: a node's role does not depend on any one of its edges.
    """

    centrality: Centrality = "none"

    def apply(self, graphs: Graphs, rng: np.random.Generator) -> View:
        rates: float | np.ndarray = self.strength
        if self.centrality != "none":
            importances = compute_centrality(graphs, self.centrality)[graphs.edges]
            rates = compute_drop_rates(importances[:, 1] if graphs.directed else importances.mean(1), self.strength)
        return View.edit(graphs, drop_edges=rng.random(graphs.num_edges) < rates)
