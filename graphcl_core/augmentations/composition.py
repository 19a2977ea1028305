"""Combines augmentations in sequence or at random."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from graphcl_core.augmentations.base import Augmentation
from graphcl_core.augmentations.sampling import generate_seeds
from graphcl_core.data import Graphs, View


@dataclass(frozen=True, init=False)
class _Combination(Augmentation):
    strength: float = field(default=0.0, init=False, repr=False)
    parts: tuple[Augmentation, ...] = ()

    def __init__(self, *parts: Any) -> None:
        parts = tuple(parts[0]) if len(parts) == 1 and isinstance(parts[0], list | tuple) else parts
        if not parts or not all(isinstance(part, Augmentation) for part in parts):
            raise ValueError(f"{type(self).__name__} takes augmentations, such as NodeDrop(0.2); got {parts!r}.")
        object.__setattr__(self, "parts", parts)
        object.__setattr__(self, "strength", max(part.strength for part in parts))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, self.parts))})"

    def with_strength(self, strength: float) -> Self:
        return type(self)(*(part.with_strength(strength) for part in self.parts))

    def _spawn_generators(self, rng: np.random.Generator) -> list[np.random.Generator]:
        """A generator for each part, so that changing one part does not change the others' random numbers."""
        return [np.random.default_rng(seed) for seed in generate_seeds(len(self.parts), rng)]


@dataclass(frozen=True, init=False, repr=False)
class Compose(_Combination):
    """Applies each augmentation to the result of the one before."""

    def apply(self, graphs: Graphs, rng: np.random.Generator) -> View:
        generators = self._spawn_generators(rng)
        view = self.parts[0](graphs, generators[0])
        for part, generator in zip(self.parts[1:], generators[1:], strict=True):
            view = view.then(part(view.graphs, generator))
        return view


@dataclass(frozen=True, init=False, repr=False)
class OneOf(_Combination):
    """Samples one of the augmentations for each graph, as the paper's pools do."""

    def apply(self, graphs: Graphs, rng: np.random.Generator) -> View:
        choice, generators = self._sample_choices(len(graphs), rng), self._spawn_generators(rng)
        view = self.parts[0](graphs, generators[0])
        for index in range(1, len(self.parts)):
            view = self.parts[index](graphs, generators[index]).where(choice == index, view)
        return view

    def _sample_choices(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return rng.integers(len(self.parts), size=count)


class WeightedChoice(OneOf):
    """`OneOf` with the probabilities that a method has learned."""

    probabilities: np.ndarray

    def __init__(self, parts: Sequence[Augmentation], probabilities: Sequence[float]) -> None:
        super().__init__(*parts)
        object.__setattr__(self, "probabilities", np.divide(probabilities, sum(probabilities)))

    def _sample_choices(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return rng.choice(len(self.parts), count, p=self.probabilities)
