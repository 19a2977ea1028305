"""Gaussian noise on numeric node features (Vincent et al. 2010, JMLR 11)."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import issparse

from graphcl_core.augmentations.base import Augmentation
from graphcl_core.data import CONSTANT, Graphs, View
from graphcl_core.registry import AUGMENTATIONS


@AUGMENTATIONS.register("feature_noise")
@dataclass(frozen=True)
class FeatureNoise(Augmentation):
    """Adds noise of `strength` standard deviations to each numeric node feature. Sparse features keep their zeros.

    Prior: the features are noisy measurements.
    """

    def apply(self, graphs: Graphs, rng: np.random.Generator) -> View:
        columns, arrays = graphs.node_features, {}
        if not columns.arrays.keys() - columns.categories.keys() - {CONSTANT}:
            raise ValueError("FeatureNoise needs numeric node features, and these graphs have none.")
        for name, array in columns.arrays.items():
            if issparse(array):
                arrays[name] = array = array.copy()
                array.data *= 1 + self.strength * rng.standard_normal(array.nnz, np.float32)
            elif name not in columns.categories:
                deviations = np.ma.masked_invalid(array).std(0).filled(0).astype(np.float32)
                arrays[name] = array + self.strength * deviations * rng.standard_normal(array.shape, np.float32)
        return replace(View.edit(graphs), features=replace(columns, arrays=columns.arrays | arrays))
