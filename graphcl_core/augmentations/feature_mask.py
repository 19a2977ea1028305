"""Feature-column masking (Zhu et al. 2020, arXiv:2006.04131)."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array, issparse

from graphcl_core.augmentations.base import Augmentation
from graphcl_core.augmentations.centrality import Centrality, compute_centrality, compute_drop_rates
from graphcl_core.data import Graphs, View
from graphcl_core.registry import AUGMENTATIONS


@AUGMENTATIONS.register("feature_mask")
@dataclass(frozen=True)
class FeatureMask(Augmentation):
    """Masks each feature column with probability `strength`, on all nodes of a graph. Each category is a column.

    Prior: the features are redundant.
    """

    centrality: Centrality = "none"

    def apply(self, graphs: Graphs, rng: np.random.Generator) -> View:
        columns, graph_index, arrays = graphs.node_features, graphs.graph_of_node, {}
        for name, array in columns.arrays.items():
            width = len(columns.categories[name]) if name in columns.categories else array.shape[1]
            is_masked = rng.random((len(graphs), width), np.float32) < self._compute_rates(graphs, name, width)
            if name in columns.categories:
                arrays[name] = np.where(is_masked[graph_index, array], np.int32(-1), array) if width else array
            elif issparse(array):
                arrays[name] = _remove_entries(array, is_masked, graph_index)
            else:
                arrays[name] = np.where(is_masked[graph_index], np.float32(np.nan), array)
        return replace(View.edit(graphs), features=replace(columns, arrays=arrays))

    def _compute_rates(self, graphs: Graphs, name: str, width: int) -> float | np.ndarray:
        """A column's importance is the sum of its magnitudes, each times its node's centrality."""
        if self.centrality == "none":
            return self.strength
        array, centralities = graphs.node_features.arrays[name], compute_centrality(graphs, self.centrality)
        if array.ndim == 1:
            return compute_drop_rates(np.bincount(array + 1, centralities, width + 1)[1:], self.strength)
        return compute_drop_rates(centralities @ abs(array if issparse(array) else np.nan_to_num(array)), self.strength)


def _remove_entries(matrix: csr_array, is_masked: np.ndarray, graph_index: np.ndarray) -> csr_array:
    result = matrix.copy()
    result.data *= ~is_masked[graph_index.repeat(np.diff(matrix.indptr)), matrix.indices]
    result.eliminate_zeros()
    return result
