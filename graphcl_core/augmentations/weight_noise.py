"""Multiplicative noise on edge weights."""

from dataclasses import dataclass

import numpy as np

from graphcl_core.augmentations.base import Augmentation
from graphcl_core.data import Graphs, View
from graphcl_core.registry import AUGMENTATIONS


@AUGMENTATIONS.register("weight_noise")
@dataclass(frozen=True)
class WeightNoise(Augmentation):
    """Multiplies each edge weight by exp(`strength` × a standard normal number), which keeps its sign.

    Prior: the weights are noisy measurements.
    """

    def apply(self, graphs: Graphs, rng: np.random.Generator) -> View:
        if graphs.edge_weights is None:
            raise ValueError("WeightNoise needs edge weights, and these graphs have none.")
        noise = rng.standard_normal(graphs.num_edges, np.float32)
        return View.edit(graphs, weights=graphs.edge_weights * np.exp(self.strength * noise))
