"""A random affine map of the node coordinates."""

from dataclasses import dataclass

import numpy as np

from graphcl_core.augmentations.base import Augmentation
from graphcl_core.data import Graphs, View, read_coordinates, write_coordinates
from graphcl_core.registry import AUGMENTATIONS


@AUGMENTATIONS.register("affine")
@dataclass(frozen=True)
class Affine(Augmentation):
    """Stretches, shears, rotates and shifts each graph's coordinates: p ← c + (I + A)(p − c) + r b.

    c is the graph's center and r its radius; each entry of A and b is uniform within ±`strength`.
    Prior: a shape's meaning survives a small distortion.
    """

    def apply(self, graphs: Graphs, rng: np.random.Generator) -> View:
        names, points = read_coordinates(graphs.node_features)
        offsets = points - graphs.average_nodes(points)[graphs.graph_of_node]
        radii = np.sqrt(graphs.average_nodes(offsets**2).mean(1))
        maps = self.strength * rng.uniform(-1, 1, (len(graphs), points.shape[1] + 1, points.shape[1]))
        maps[:, -1] *= radii[:, None]
        maps = maps.astype(np.float32)[graphs.graph_of_node]
        moved = points + np.einsum("ni,nij->nj", np.nan_to_num(offsets), maps[:, :-1]) + maps[:, -1]
        return View.edit(graphs, features=write_coordinates(names, moved))
