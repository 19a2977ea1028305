"""Encodes raw columns as an encoder's input, identically for all data that a model reads."""

from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import accumulate
from typing import Any

import numpy as np
from scipy.sparse import csr_array, hstack, issparse

from graphcl_core.data.attributes import PYG_COLUMN_PATTERN, has_few_levels, is_category_name
from graphcl_core.data.columns import Columns
from graphcl_core.data.coordinates import COORDINATES_HELP, find_coordinates

MAX_CATEGORIES = 1024
MAX_SCALED_RANGE = 20  # so that a rare value in a sparse column does not dominate


@dataclass(frozen=True)
class FeatureEncoder:
    """One-hot slots for categories, and a shift and scale for numbers. Missing values and unseen categories become
    zeros, and an unseen number is interpolated between the slots of its neighbors, if it has slots.
    """

    categories: dict[str, list[Any]]
    scales: dict[str, list[list[float]]]  # [shifts, scales]
    indicators: list[str] = field(default_factory=list)  # numeric features with a slot that is 1 if they are present
    reserved: int = 0  # columns of zeros at the end, which a method can fill

    @classmethod
    def fit(cls, columns: Columns) -> FeatureEncoder:
        """Fit to the values that occur. The encoding of numbers does not depend on their unit or origin.

        Numeric categories are quantities unless they are integers whose name says that they are codes. If they have
        few levels, they get slots too. Coordinates never do.
        """
        categories, scales, indicators = {}, {}, []
        discrete = columns.categories.keys() - find_coordinates(columns.numeric_widths)
        for name in sorted(columns.arrays):
            if name in discrete and not _is_quantity(name, values := columns.categories[name]):
                counts = np.bincount(columns.arrays[name] + 1, minlength=len(values) + 1)[1:]
                most_frequent = np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts), MAX_CATEGORIES)]
                categories[name] = [values[code] for code in sorted(most_frequent)]
                continue
            if issparse(matrix := columns.arrays[name]):  # a shift would fill it
                maxima = abs(matrix).max(0).toarray()
                scales[name] = [[0.0] * len(maxima), np.where(maxima == 0, 1, maxima).tolist()]
                continue
            numbers = columns.get_numbers(name)
            scales[name] = _fit_scales(numbers)
            if name in discrete and has_few_levels(numbers[:, 0]):
                categories[name] = sorted(values[code] for code in np.unique(columns.arrays[name]) if code >= 0)
            elif np.isnan(numbers).any():
                indicators.append(name)
        # A sum over nodes counts them only through a column that is never 0, which standardizing leaves none of.
        shifted = [name for name, (shifts, _) in scales.items() if any(shifts)]
        return cls(categories, scales, indicators or ([] if categories else shifted[:1]))

    @classmethod
    def from_all_values(cls, columns: Columns) -> FeatureEncoder:
        """A slot for every category and numbers as they are, so that all slices of a data set agree."""
        widths = {name: array.shape[1] for name, array in columns.arrays.items() if array.ndim == 2}
        scales = {name: [[0.0] * width, [1.0] * width] for name, width in widths.items()}
        return cls({name: list(values) for name, values in columns.categories.items()}, scales)

    @property
    def names(self) -> list[str]:
        return list(self.categories | self.scales)

    @cached_property
    def width(self) -> int:
        return (
            sum(map(len, self.categories.values()))
            + sum(len(shift) for shift, _ in self.scales.values())
            + len(self.indicators)
            + self.reserved
        )

    def locate_coordinates(self) -> list[int]:
        """The encoded columns that hold the coordinates."""
        widths = {name: len(shifts) for name, (shifts, _) in self.scales.items()}
        if not (names := find_coordinates(widths)):
            raise ValueError(f"This encoder needs coordinates: {COORDINATES_HELP}. These graphs have {self.names}.")
        starts = dict(
            zip(widths, accumulate(widths.values(), initial=sum(map(len, self.categories.values()))), strict=False)
        )
        return [starts[name] + offset for name in names for offset in range(widths[name])]

    def encode(self, columns: Columns) -> np.ndarray:
        """float32 [rows, width]."""
        if absent := [name for name in self.names if name not in columns.arrays]:
            raise ValueError(f"The model was trained on features {absent}; these graphs have {list(columns.arrays)}.")
        encoded = np.zeros((columns.size, self.width), np.float32)
        start = 0
        for name, known in self.categories.items():
            if name in columns.categories:
                values, codes = columns.categories[name], columns.arrays[name]
            else:  # integers that this file stores as floats
                distinct, codes = np.unique(columns[name], return_inverse=True)
                values = tuple(distinct)
            slots = _find_slots(tuple(known), values)[codes]
            rows = np.flatnonzero(slots >= 0)
            encoded[rows, start + slots[rows]] = 1
            if name in self.scales and (rows := np.flatnonzero((slots < 0) & (codes >= 0))).size:
                numbers, order = columns.get_numbers(name)[rows, 0], np.argsort(known)
                weights = [np.interp(numbers, np.sort(known), order == slot) for slot in range(len(known))]
                encoded[rows, start : start + len(known)] = np.nan_to_num(np.column_stack(weights))
            start += len(known)
        for name, (shift, scale) in self.scales.items():
            numbers = columns.get_numbers(name)
            if numbers.shape[1] != len(shift):
                raise ValueError(f"Feature {name!r} has {numbers.shape[1]} numbers; the model needs {len(shift)}.")
            scaled = (numbers - np.array(shift, np.float32)) / np.array(scale, np.float32)
            np.copyto(encoded[:, start : start + len(shift)], scaled, where=~np.isnan(scaled))
            start += len(shift)
        for index, name in enumerate(self.indicators, start):
            encoded[:, index] = ~np.isnan(columns.get_numbers(name)).all(1)
        return encoded

    def encode_sparse(self, columns: Columns) -> csr_array:
        """`encode` as a sparse matrix, which sparse columns reach without becoming dense."""
        scales = {name: item for name, item in self.scales.items() if not self._stays_sparse(name, columns)}
        dense, start = csr_array(replace(self, scales=scales).encode(columns)), sum(map(len, self.categories.values()))
        blocks = [dense[:, :start]]
        for name, (_, scale) in self.scales.items():
            if name in scales:
                blocks.append(dense[:, start : (start := start + len(scale))])
            else:
                matrix = columns.arrays[name]
                values = matrix.data / np.array(scale, np.float32)[matrix.indices]
                blocks.append(csr_array((values, matrix.indices, matrix.indptr), matrix.shape))
        return hstack([*blocks, dense[:, start:]], "csr")

    def _stays_sparse(self, name: str, columns: Columns) -> bool:
        shift = self.scales[name][0]
        return issparse(columns.arrays.get(name)) and columns.arrays[name].shape[1] == len(shift) and not any(shift)


def _is_quantity(name: str, values: tuple[Any, ...]) -> bool:
    is_code = is_category_name(name) or PYG_COLUMN_PATTERN.fullmatch(name)
    types = set(map(type, values))
    return bool(types) and types <= {bool, int, float} and (float in types or not is_code)


def _fit_scales(values: np.ndarray) -> list[list[float]]:
    """A constant column becomes 1, one with two values 0 and 1, and any other is standardized."""
    numbers = np.ma.masked_invalid(values if len(values) else np.zeros((1, values.shape[1])))
    low, high = (extreme.filled(0).astype(float) for extreme in (numbers.min(0), numbers.max(0)))
    is_binary = ((numbers == low) | (numbers == high)).filled(True).all(0)
    std = np.maximum(numbers.std(0, dtype=float).filled(0), (high - low) / MAX_SCALED_RANGE)
    shifts = np.where(is_binary, low * (low < high), numbers.mean(0, dtype=float).filled(0))
    if values.shape[1] == 1 and low == high == 0:  # as 0, it would hide the degree from the first layer
        shifts -= 1
    scales = np.where(is_binary, high - shifts, std)
    return [shifts.tolist(), np.where(scales == 0, 1, scales).tolist()]


@lru_cache(maxsize=128)
def _find_slots(known: tuple[Any, ...], values: tuple[Any, ...]) -> np.ndarray:
    slot = {value: index for index, value in enumerate(known)}
    return np.array([*(slot.get(value, -1) for value in values), -1])  # code -1 reads the last entry
