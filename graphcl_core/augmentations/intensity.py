"""Random changes to the brightness and contrast of the numeric node features that are not coordinates."""

from dataclasses import dataclass

import numpy as np

from graphcl_core.augmentations.base import Augmentation
from graphcl_core.data import CONSTANT, Graphs, View, find_coordinates
from graphcl_core.registry import AUGMENTATIONS


@AUGMENTATIONS.register("intensity")
@dataclass(frozen=True)
class Intensity(Augmentation):
    """Changes the brightness and contrast of each graph's dense numeric node features, except its coordinates.

    x ← g n x (|x| / max |x|)^(γ − 1). The graph's gain g and the node's gain n are uniform within 1 ± `strength`,
    and log γ within ±2 `strength`. With g alone, the ratios between nodes would still identify each graph.
    Prior: an image's meaning does not depend on its exposure.
    """

    def apply(self, graphs: Graphs, rng: np.random.Generator) -> View:
        columns, graph_index = graphs.node_features, graphs.graph_of_node
        excluded = {CONSTANT, *find_coordinates(columns.numeric_widths), *columns.categories}
        names = [name for name, array in columns.arrays.items() if name not in excluded and type(array) is np.ndarray]
        if not names:
            raise ValueError("Intensity needs numeric node features other than coordinates; these graphs have none.")
        gains, contrasts = self.strength * rng.uniform(-1, 1, (2, len(graphs), 1)).astype(np.float32)[:, graph_index]
        gains = (1 + gains) * (1 + self.strength * rng.uniform(-1, 1, gains.shape).astype(np.float32))
        features = {}
        for name in names:
            magnitudes = np.abs(columns.arrays[name]) + 1e-20
            ratios = magnitudes / np.fmax.reduceat(magnitudes, graphs.node_ptr[:-1])[graph_index]
            features[name] = gains * columns.arrays[name] * ratios ** np.expm1(2 * contrasts)
        return View.edit(graphs, features=features)
