"""Normalizes columns of node or graph ids."""

from contextlib import suppress

import numpy as np
import pandas as pd

from graphcl_lab.data.tables.column_parsing import to_strings

NUMBER_PATTERN = r"|-?\d+(?:\.0*|\.\d+e\+\d+)?"
SAMPLE_SIZE = 100


def factorize_ids(ids: pd.Series) -> tuple[np.ndarray, pd.Index]:
    """Return a code for each of `ids`, and the id of each code, in any order."""
    with suppress(ValueError):  # direct addressing, since a hash table of millions of strings misses the CPU cache
        integers = ids.astype("int64[pyarrow]")
        numbers = integers.to_numpy(np.int64)
        if numbers.min() >= 0 and numbers.max() < len(ids) and (integers.astype("string[pyarrow]") == ids).all():
            is_present = np.zeros(numbers.max() + 1, bool)
            is_present[numbers] = True
            return (np.cumsum(is_present) - 1)[numbers], pd.Index(np.flatnonzero(is_present)).astype(str)
    return pd.factorize(ids)


def parse_ids(*columns: pd.Series) -> list[pd.Series]:
    """Return `columns` as strings. If all ids are integers, "2.0" becomes "2": pandas and NumPy may write floats."""
    texts = [to_strings(column) for column in columns]
    if not all(column.head(SAMPLE_SIZE).str.fullmatch(NUMBER_PATTERN).all() for column in texts):
        return texts
    masks = [column.str.contains(".", regex=False).to_numpy(bool) for column in texts]
    if not any(mask.any() for mask in masks) or not all(column.str.fullmatch(NUMBER_PATTERN).all() for column in texts):
        return texts
    numbers = [column.where(mask, "0").astype(float) for column, mask in zip(texts, masks, strict=True)]
    if not all(((values % 1 == 0) & (values.abs() < 2**53)).all() for values in numbers):
        return texts
    return [
        column.mask(mask, values.astype(int).astype(str).array)
        for column, mask, values in zip(texts, masks, numbers, strict=True)
    ]
