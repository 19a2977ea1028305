"""Which node features are coordinates."""

from collections.abc import Mapping

import numpy as np

from graphcl_core.data.attributes import normalize_name
from graphcl_core.data.columns import Columns

VECTOR_NAMES = ("pos", "position", "coords", "coordinates")
COORDINATES_HELP = "numeric node features named x and y (and z), or one named pos with 2 or 3 columns"


def find_coordinates(widths: Mapping[str, int]) -> list[str]:
    """The names of the coordinates among numeric features of these `widths`, in the order of the axes, or none."""
    names = {(normalize_name(name), width): name for name, width in widths.items()}
    vectors = [name for (key, width), name in names.items() if key in VECTOR_NAMES and width in (2, 3)]
    axes = [names[axis, 1] for axis in "xyz" if (axis, 1) in names]
    return vectors[:1] or (axes if {("x", 1), ("y", 1)} <= names.keys() else [])


def read_coordinates(columns: Columns) -> tuple[list[str], np.ndarray]:
    """The names of the coordinates, and their values [nodes, axes]. A missing value is NaN."""
    if not (names := find_coordinates(columns.numeric_widths)):
        raise ValueError(f"These graphs have no coordinates: {COORDINATES_HELP}. They have {list(columns.arrays)}.")
    return names, np.hstack([columns.get_numbers(name) for name in names])


def write_coordinates(names: list[str], coordinates: np.ndarray) -> dict[str, np.ndarray]:
    """The inverse of `read_coordinates`, as `features` for `View.edit`."""
    return dict(zip(names, np.hsplit(coordinates, len(names)), strict=True))
