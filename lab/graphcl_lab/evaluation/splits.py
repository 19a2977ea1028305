"""Train/test splits that keep each group (duplicates, or a scaffold) on one side."""

import numpy as np
import pandas as pd
from scipy.sparse import coo_array, csr_matrix
from scipy.sparse.csgraph import connected_components

type Features = np.ndarray | csr_matrix  # one row for each graph
type Split = tuple[np.ndarray, np.ndarray]  # training rows, test rows


def to_dense(features: Features) -> np.ndarray:
    return features if isinstance(features, np.ndarray) else features.toarray()


def merge_groups(groups: np.ndarray, column: np.ndarray) -> np.ndarray:
    """Merge the `groups` that share a value of `column`. Empty values merge nothing."""
    codes = pd.factorize(pd.Series(column).replace("", None))[0]
    groups = pd.factorize(groups)[0]  # ids of a subset of the graphs need not be consecutive
    count, present = len(groups), codes >= 0
    links = coo_array((np.ones(present.sum()), (groups[present], count + codes[present])), shape=(2 * count, 2 * count))
    return connected_components(links, directed=False)[1][groups]


def _sample_positions(strata: np.ndarray, groups: np.ndarray, limit: float, rng: np.random.Generator) -> np.ndarray:
    """Order each stratum's groups randomly on [0, 1], each as wide as its fraction of the stratum.

    Any threshold on the positions is then a stratified split. Groups wider than `limit` come last.
    """
    _, first, inverse, sizes = np.unique(groups, return_index=True, return_inverse=True, return_counts=True)
    positions = np.empty(len(sizes))
    for stratum in np.unique(strata[first]):
        members = rng.permutation(np.flatnonzero(strata[first] == stratum))
        total = sizes[members].sum()
        members = members[np.argsort(sizes[members] > max(limit * total, 1), kind="stable")]
        positions[members] = (sizes[members].cumsum() - sizes[members] / 2) / total
    return positions[inverse]


def sample_splits(
    strata: np.ndarray, groups: np.ndarray, rate: float, repeats: int, rng: np.random.Generator
) -> list[Split]:
    """Return `repeats` splits that each train on a fraction of about `rate` and test on the rest."""
    masks = [_sample_positions(strata, groups, rate, rng) < rate for _ in range(repeats)]
    return [(np.flatnonzero(mask), np.flatnonzero(~mask)) for mask in masks]


def sample_folds(
    strata: np.ndarray, groups: np.ndarray, count: int, repeats: int, rng: np.random.Generator
) -> list[Split]:
    """Return the splits of `count`-fold cross-validation, repeated `repeats` times."""
    _, first, inverse = np.unique(groups, return_index=True, return_inverse=True)
    splits = []
    for _ in range(repeats):
        # Each stratum starts at a different fold; otherwise all small strata would be in the same one.
        fold = ((_sample_positions(strata, groups, 1, rng) * count).astype(int) + strata[first][inverse]) % count
        splits += [(np.flatnonzero(fold != index), np.flatnonzero(fold == index)) for index in range(count)]
    return splits
