"""Attribute masking (You et al. 2020)."""

from dataclasses import dataclass

import numpy as np

from graphcl_core.augmentations.base import Augmentation, DegreeBias
from graphcl_core.augmentations.sampling import sample_counts, sample_nodes
from graphcl_core.data import Graphs, View
from graphcl_core.registry import AUGMENTATIONS


@AUGMENTATIONS.register("attr_mask")
@dataclass(frozen=True)
class AttrMask(Augmentation):
    """Masks the features of the fraction `strength` of each graph's nodes. The encoder gets zeros for them.

    Prior: a node's features can be inferred from its neighbors.
    """

    degree_bias: DegreeBias = 0.0

    def apply(self, graphs: Graphs, rng: np.random.Generator) -> View:
        counts = sample_counts(graphs.sizes, self.strength, rng)
        return View.edit(graphs, mask_nodes=sample_nodes(graphs, counts, self.degree_bias, rng))
