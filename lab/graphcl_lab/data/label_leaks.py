"""Detects a node attribute that is the label under another name or coding."""

import numpy as np
import pandas as pd

from graphcl_core.data import MAX_CATEGORY_CODE

# Relative to always predicting the majority class. With two equal classes, this is an agreement of 95%.
MAX_RELATIVE_ERROR = 0.1
MIN_ROWS_PER_VALUE = 5  # with fewer, unrelated values predict the label by memorization
MIN_MINORITY_COUNT = 10  # with fewer rows outside the majority class, agreement could be chance
MIN_RANK_CORRELATION = 0.98


def _factorize_pairs(values: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the codes of both arrays, for the rows where neither is missing."""
    value_codes, label_codes = pd.factorize(values, sort=values.dtype != object)[0], pd.factorize(labels)[0]
    is_present = (value_codes >= 0) & (label_codes >= 0)
    return value_codes[is_present], label_codes[is_present]


def count_required_rows(labels: np.ndarray) -> float:
    """Return how many rows must differ from an attribute's mode, for either test below to be true.

    Most columns of a bag of words have fewer, and need no test.
    """
    sizes = [pd.Series(column).value_counts() for column in labels.reshape(len(labels), -1).T]
    return (1 - MAX_RELATIVE_ERROR) * min(counts.min() if len(counts) else 0 for counts in sizes)


def is_label_copy(values: np.ndarray, labels: np.ndarray) -> bool:
    """Whether `values` partition the rows exactly as one column of `labels` does."""
    for column in labels.reshape(len(labels), -1).T:
        codes, classes = _factorize_pairs(values, column)
        value_count, class_count, pair_count = (len(pd.unique(row)) for row in (codes, classes, codes << 32 | classes))
        if 1 < class_count <= len(codes) / 2 and value_count == class_count == pair_count:
            return True
    return False


def determines_label(values: np.ndarray, labels: np.ndarray) -> bool:
    """Whether `values` give one column of `labels` on nearly all rows, by a lookup table or a monotonic function.

    A continuous attribute that separates the classes is informative, and does not count.
    """
    for column in labels.reshape(len(labels), -1).T:
        codes, classes = _factorize_pairs(values, column)
        value_count, class_count = len(pd.unique(codes)), len(pd.unique(classes))
        if min(value_count, class_count) < 2:
            continue
        if value_count * MIN_ROWS_PER_VALUE <= len(codes) and _is_predicted_by_lookup(codes, classes, value_count):
            return True
        if class_count > MAX_CATEGORY_CODE and values.dtype != object:
            numbers = pd.DataFrame({"value": values, "label": pd.to_numeric(column, errors="coerce")})
            if abs(numbers.corr("spearman").iloc[0, 1]) >= MIN_RANK_CORRELATION:
                return True
    return False


def _is_predicted_by_lookup(codes: np.ndarray, classes: np.ndarray, value_count: int) -> bool:
    pairs, counts = np.unique(codes << 32 | classes, return_counts=True)
    pair_codes, pair_classes, class_sizes = pairs >> 32, pairs & (2**32 - 1), np.bincount(classes)
    majority_counts = np.zeros(codes.max() + 1, int)
    np.maximum.at(majority_counts, pair_codes, counts * (counts > 1))  # a single row does not predict itself
    errors, baselines = [len(codes) - majority_counts.sum()], [len(codes) - class_sizes.max()]
    if value_count == 2:  # it may be one column of a one-hot encoding
        sizes = class_sizes[pair_classes]
        errors += list(np.bincount(codes)[pair_codes] + sizes - 2 * counts)
        baselines += list(np.minimum(sizes, len(codes) - sizes))
    return any(
        baseline >= MIN_MINORITY_COUNT and error <= MAX_RELATIVE_ERROR * baseline
        for error, baseline in zip(errors, baselines, strict=True)
    )
