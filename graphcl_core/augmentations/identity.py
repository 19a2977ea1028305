"""The augmentation that changes nothing."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from graphcl_core.augmentations.base import Augmentation
from graphcl_core.data import Graphs, View
from graphcl_core.registry import AUGMENTATIONS


@AUGMENTATIONS.register("identity")
@dataclass(frozen=True)
class Identity(Augmentation):
    """No change."""

    strength: float = field(default=0.0, init=False, repr=False)

    def apply(self, graphs: Graphs, rng: np.random.Generator) -> View:
        return View.edit(graphs)

    def with_strength(self, strength: float) -> Self:
        return self
