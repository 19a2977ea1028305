"""Gaussian noise on the node coordinates."""

from dataclasses import dataclass

import numpy as np

from graphcl_core.augmentations.base import Augmentation
from graphcl_core.data import Graphs, View, read_coordinates, write_coordinates
from graphcl_core.registry import AUGMENTATIONS


@AUGMENTATIONS.register("jitter")
@dataclass(frozen=True)
class Jitter(Augmentation):
    """Moves each node by noise whose standard deviation is `strength` times the spacing of its graph's nodes.

    The spacing is that of a regular grid with the graph's node count and variance.
    Prior: the coordinates are noisy measurements.
    """

    def apply(self, graphs: Graphs, rng: np.random.Generator) -> View:
        names, points = read_coordinates(graphs.node_features)
        offsets = points - graphs.average_nodes(points)[graphs.graph_of_node]
        spacings = np.sqrt(12 * graphs.average_nodes(offsets**2).mean(1)) / graphs.sizes ** (1 / points.shape[1])
        noise = spacings[graphs.graph_of_node, None] * rng.standard_normal(points.shape, np.float32)
        return View.edit(graphs, features=write_coordinates(names, points + self.strength * noise))
