"""Raw features of nodes or edges, as a reader found them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, issparse, vstack

MIN_SPARSE_WIDTH, MAX_SPARSE_DENSITY = 64, 0.1


@dataclass(frozen=True, eq=False)
class Columns:
    """Named columns with one row a node (or edge).

    A column of text, integers or booleans is held as int32 codes into `categories[name]`, and one of floats as
    float32 [rows, width]. A missing or masked value is code -1 or NaN. A SciPy sparse matrix stays sparse.
    """

    size: int
    arrays: dict[str, Any] = field(default_factory=dict)
    categories: dict[str, tuple[Any, ...]] = field(default_factory=dict)

    @classmethod
    def of(cls, size: int, columns: Mapping[str, Any]) -> Columns:
        """Pack arrays, lists or pandas columns of `size` rows each."""
        arrays, categories = {}, {}
        for name, values in columns.items():
            if (row_count := values.shape[0] if issparse(values) else len(values)) != size:
                raise ValueError(f"Feature {name!r} has {row_count} rows, but {size} are needed.")
            if _is_numeric(values):
                arrays[name] = _to_float_array(name, values)
            else:
                coded = pd.Categorical(values)
                arrays[name], categories[name] = coded.codes.astype(np.int32), tuple(coded.categories.tolist())
        return cls(size, arrays, categories)

    def __getitem__(self, name: str) -> np.ndarray:
        """A column's values; missing ones are None or NaN."""
        array = self.get_dense(name)
        if name in self.categories:
            if set(map(type, self.categories[name])) == {float}:  # numbers that have few levels
                return np.array([*self.categories[name], np.nan])[array]
            return np.array([*self.categories[name], None], dtype=object)[array]
        return array[:, 0] if array.shape[1] == 1 else array

    @property
    def is_sparse(self) -> bool:
        return any(map(issparse, self.arrays.values()))

    def get_dense(self, name: str) -> np.ndarray:
        array = self.arrays[name]
        return array.toarray() if issparse(array) else array

    def get_numbers(self, name: str) -> np.ndarray:
        """float32 [rows, width], also for numbers that are held as categories."""
        if name not in self.categories:
            return self.get_dense(name)
        return np.array([*self.categories[name], np.nan], np.float32)[self.arrays[name], None]

    @property
    def numeric_widths(self) -> dict[str, int]:
        """The width of each column that `get_numbers` can read."""
        text = [name for name, values in self.categories.items() if not set(map(type, values)) <= {bool, int, float}]
        return {name: int(np.prod(array.shape[1:])) for name, array in self.arrays.items() if name not in text}

    def compress(self) -> Columns:
        """The same columns, with the wide ones that are mostly 0 as sparse matrices."""
        arrays = dict(self.arrays)
        for name, array in self.arrays.items():
            is_wide = array.ndim == 2 and array.shape[1] >= MIN_SPARSE_WIDTH and not issparse(array)
            if is_wide and np.count_nonzero(array) <= MAX_SPARSE_DENSITY * array.size:
                arrays[name] = csr_array(np.nan_to_num(array))
        return Columns(self.size, arrays, self.categories)

    def take(self, rows: np.ndarray) -> Columns:
        arrays = {name: array[rows] if issparse(array) else array.take(rows, 0) for name, array in self.arrays.items()}
        return Columns(len(rows), arrays, self.categories)

    def mask_rows(self, rows: np.ndarray) -> Columns:
        """The same columns with the rows in the boolean mask `rows` missing."""
        arrays = {name: array.copy() for name, array in self.arrays.items()}
        for name, array in arrays.items():
            if issparse(array):
                array.data *= ~rows.repeat(np.diff(array.indptr))
            else:
                array[rows] = -1 if name in self.categories else np.nan
        return Columns(self.size, arrays, self.categories)

    def to_records(self) -> list[dict[str, Any]]:
        """One dict a row, without its missing values."""
        records: list[dict[str, Any]] = [{} for _ in range(self.size)]
        for name in self.arrays:
            array = self.get_dense(name)
            present = array >= 0 if name in self.categories else ~np.isnan(array).all(1)
            for row, value in zip(np.flatnonzero(present), self[name][present].tolist(), strict=True):
                records[row][name] = value
        return records

    @staticmethod
    def concat(parts: Sequence[Columns]) -> Columns:
        first, size = parts[0], sum(part.size for part in parts)
        if any(part.arrays.keys() != first.arrays.keys() for part in parts):
            raise ValueError("These graphs have different feature columns, so they cannot form one data set.")
        if all(part.categories == first.categories for part in parts):
            arrays = {name: stack_rows([part.arrays[name] for part in parts]) for name in first.arrays}
            return Columns(size, arrays, first.categories)
        return Columns.of(size, {name: np.concatenate([part[name] for part in parts]) for name in first.arrays})


def stack_rows(arrays: Sequence[np.ndarray]) -> np.ndarray:
    return vstack(list(map(csr_array, arrays)), "csr") if any(map(issparse, arrays)) else np.concatenate(arrays)


def _is_numeric(values: Any) -> bool:
    if getattr(values, "ndim", 1) > 1 or pd.api.types.infer_dtype(values) in ("floating", "mixed-integer-float"):
        return True
    return np.ndim(next((value for value in values if not _is_missing(value)), 0)) > 0


def _is_missing(value: object) -> bool:
    return value is None or (isinstance(value, float) and value != value)


def _to_float_array(name: str, values: Any) -> np.ndarray:
    if issparse(values):
        matrix = csr_array(values, dtype=np.float32, copy=True)
        matrix.data = np.nan_to_num(_to_float_array(name, matrix.data)[:, 0])
        return matrix
    try:
        if not hasattr(values, "ndim"):
            blank = np.full(np.shape(next((value for value in values if not _is_missing(value)), 0)), np.nan)
            values = [blank if _is_missing(value) else value for value in values]
        numbers = np.array(values, dtype=np.float32, order="C")
    except TypeError, ValueError:
        raise ValueError(f"Feature {name!r} must hold numbers, and equally many in every row.") from None
    if np.isinf(numbers).any():
        raise ValueError(f"Feature {name!r} holds an infinite value. Replace it, or leave it empty.")
    return numbers.reshape(len(numbers), int(np.prod(numbers.shape[1:])))
