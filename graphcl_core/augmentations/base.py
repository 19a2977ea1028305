"""The base class of the augmentations."""

import copy
import re
from dataclasses import dataclass, fields
from typing import Annotated, Any, Self

import numpy as np

from graphcl_core.augmentations.pyg_transform import PygTransform
from graphcl_core.data import Graphs, GraphSource, View
from graphcl_core.registry import Hyperparameter, is_built_in, list_hyperparameters

STRENGTH = Hyperparameter("The fraction that changes: 0.2 is 20%.", minimum=0, maximum=1, value_type=float, default=0.2)
DegreeBias = Annotated[float, Hyperparameter("Nodes are sampled ∝ degree to this power, usually from -2 to 2.")]


@dataclass(frozen=True)
class Augmentation:
    """A random change to graphs; `strength` 0 is the identity. A subclass returns `View.edit(...)` from `apply`."""

    strength: Annotated[float, STRENGTH] = STRENGTH.default

    def __post_init__(self) -> None:
        # A subclass may redefine the field `strength` without its declaration.
        for name, declaration in (list_hyperparameters(type(self)) | {"strength": STRENGTH}).items():
            if declaration.help:
                object.__setattr__(self, name, declaration.validate(name, getattr(self, name)))

    def __call__(self, graphs: GraphSource, seed: int | np.random.Generator | None = None) -> View:
        view = self.apply(Graphs.of(graphs), np.random.default_rng(seed))
        if not isinstance(view, View):
            raise ValueError(f"{type(self).__name__}.apply must return View.edit(...), not {type(view).__name__}.")
        return view

    def apply(self, graphs: Graphs, rng: np.random.Generator) -> View:
        """Augment all of `graphs` at once, drawing random numbers only from `rng`."""
        raise NotImplementedError(f"{type(self).__name__} needs an `apply(self, graphs, rng)` method.")

    @property
    def name(self) -> str:
        return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", type(self).__name__).lower()

    @property
    def is_built_in(self) -> bool:
        return is_built_in(type(self)) and all(part.is_built_in for part in getattr(self, "parts", ()))

    def get_settings(self) -> dict[str, Any]:
        """The constructor arguments of an equal augmentation."""
        return {item.name: getattr(self, item.name) for item in fields(self) if item.init}

    def with_strength(self, strength: float) -> Self:
        changed = copy.copy(self)
        object.__setattr__(changed, "strength", strength)
        changed.__post_init__()
        return changed

    def to_pyg(self) -> PygTransform:
        """This augmentation as a PyG transform, `Data` to `Data`. It draws its seeds from torch's generator."""
        return PygTransform(self)
