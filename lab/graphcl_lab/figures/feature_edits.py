"""Finds the nodes whose coordinates or other feature values a view has changed."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from graphcl_core import View
from graphcl_core.data import find_coordinates


@dataclass(frozen=True, eq=False)
class FeatureEdits:
    shifts: np.ndarray  # [nodes, axes], of the coordinates
    is_changed: np.ndarray  # [nodes]: in any other feature, or in a coordinate that became missing
    gains: np.ndarray  # [nodes]: the summed magnitude of the other numeric features, relative to the original's

    @property
    def is_moved(self) -> np.ndarray:
        return np.asarray(self.shifts.any(1))


@lru_cache(maxsize=2)  # a drawing and its legend read the same view
def find_feature_edits(view: View) -> FeatureEdits | None:
    """Return None if `view` has the original's features. Nodes that it removes or masks count as unchanged."""
    old, new = view.original.node_features, view.features
    if new is old:
        return None
    widths, is_shown = old.numeric_widths, view.kept_nodes & ~view.masked_nodes
    axes, shifts = find_coordinates(widths), {}
    is_changed, magnitudes = np.zeros(old.size, bool), np.zeros((2, old.size))
    for name in old.arrays.keys() & new.arrays.keys():
        if name not in widths:
            is_changed |= old[name] != new[name]
            continue
        values = np.array([old.get_numbers(name), new.get_numbers(name)])
        is_missing, values = np.isnan(values), np.nan_to_num(values)
        is_changed |= (is_missing[0] != is_missing[1]).any(1)
        if name in axes:
            shifts[name] = (values[1] - values[0]) * ~is_missing.any(0) * is_shown[:, None]
        else:
            is_changed |= (values[0] != values[1]).any(1)
            magnitudes += np.abs(values).sum(2) * (name not in old.categories)
    gains = np.divide(magnitudes[1], magnitudes[0], out=np.ones(old.size), where=magnitudes[0] > 0)
    return FeatureEdits(
        np.hstack([np.zeros((old.size, 0)), *map(shifts.__getitem__, axes)]), is_changed & is_shown, gains
    )
