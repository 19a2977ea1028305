"""The steps that turn graphs into features. A model is a tuple of steps, each of which reads the one before it."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import gen_batches

from graphcl_core import Estimator, Graphs
from graphcl_core.data import counts_to_ptr
from graphcl_lab.evaluation.splits import Features, to_dense

KERNEL_BATCH_SIZE = 1000
MAX_STANDARD_SCORE = 5  # so that one extreme descriptor does not decide a distance


class Step(Protocol):
    def transform(self, inputs: Any, /) -> Any: ...


type Steps = tuple[Step, ...]


class FeatureCache:
    """Applies steps to `graphs`. Models that start with the same steps share their results."""

    def __init__(self, graphs: Graphs) -> None:
        self.graphs = graphs
        self._results: dict[Steps, Any] = {(): graphs}

    def compute(self, steps: Steps) -> Any:
        if steps not in self._results:
            self._results[steps] = steps[-1].transform(self.compute(steps[:-1]))
        return self._results[steps]


@dataclass(frozen=True, eq=False)
class Embeddings:
    model: Estimator

    def transform(self, graphs: Graphs) -> np.ndarray:
        return self.model.transform(graphs).astype(float)


@dataclass(frozen=True, eq=False)
class Descriptors:
    """RDKit's descriptors, selected by name since the list depends on the RDKit version."""

    names: list[str]

    def transform(self, graphs: Graphs) -> np.ndarray:
        from graphcl_lab.data.descriptors import DESCRIPTOR_NAMES, compute_descriptors

        if absent := sorted(set(self.names) - set(DESCRIPTOR_NAMES)):
            raise ValueError(f"This version of RDKit lacks the descriptors {absent}. Upgrade it, or train again.")
        return compute_descriptors(graphs)[:, pd.Index(DESCRIPTOR_NAMES).get_indexer(self.names)].astype(float)


@dataclass(frozen=True, eq=False)
class StandardScores:
    """Standardizes and clips each column. A missing value becomes the mean."""

    mean: np.ndarray
    std: np.ndarray

    @classmethod
    def fit(cls, features: np.ndarray) -> StandardScores:
        masked = np.ma.masked_invalid(features)
        mean, std = masked.mean(0).filled(0), masked.std(0).filled(0)
        return cls(mean, np.where(std > 1e-6 * np.abs(mean), std, np.inf))

    def transform(self, features: np.ndarray) -> np.ndarray:
        return np.nan_to_num((features - self.mean) / self.std).clip(-MAX_STANDARD_SCORE, MAX_STANDARD_SCORE)


@dataclass(frozen=True, eq=False)
class LogCounts:
    columns: np.ndarray

    def transform(self, counts: sparse.csr_matrix) -> sparse.csr_matrix:
        return counts[:, self.columns].log1p()


@dataclass(frozen=True, eq=False)
class MatrixFormat:
    """Converts to float64, and to the format that a model was fitted on."""

    is_sparse: bool

    def transform(self, features: Features) -> Features:
        if self.is_sparse:
            return sparse.csr_matrix(features, dtype=float)
        return to_dense(features).astype(float)


@dataclass(frozen=True, eq=False)
class Projection:
    matrix: np.ndarray

    def transform(self, features: Features) -> np.ndarray:
        return features @ self.matrix


@dataclass(frozen=True, eq=False)
class TanimotoKernel:
    """The similarity Σ min(a, b) / Σ max(a, b) of each row of counts to each of `landmarks`."""

    landmarks: sparse.csr_matrix

    def transform(self, counts: sparse.csr_matrix) -> np.ndarray:
        maxima = self.landmarks.max(0).toarray()[0].astype(int)
        landmarks, landmark_sums = _encode_unary(self.landmarks, maxima).T.tocsr(), self.landmarks.sum(1).A.T
        similarities = np.empty((counts.shape[0], self.landmarks.shape[0]))
        for rows in gen_batches(counts.shape[0], KERNEL_BATCH_SIZE):
            minima = (_encode_unary(counts[rows], maxima) @ landmarks).toarray().astype(float)
            similarities[rows] = minima / (counts[rows].sum(1).A + landmark_sums - minima)
        return similarities


def _encode_unary(counts: sparse.csr_matrix, maxima: np.ndarray) -> sparse.csr_matrix:
    """Write a count of k as k ones, up to its column's maximum, so that the dot product of two rows is Σ min(a, b)."""
    lengths, starts = np.minimum(counts.data, maxima[counts.indices]).astype(int), counts_to_ptr(maxima)
    ptr = counts_to_ptr(lengths)
    columns = (starts[counts.indices] - ptr[:-1]).repeat(lengths) + np.arange(ptr[-1])
    return sparse.csr_matrix((np.ones(ptr[-1], np.int32), columns, ptr[counts.indptr]), (counts.shape[0], starts[-1]))


@dataclass(frozen=True, eq=False)
class GaussianKernel:
    landmarks: np.ndarray
    gamma: float

    def transform(self, features: np.ndarray) -> np.ndarray:
        from sklearn.metrics.pairwise import rbf_kernel

        return rbf_kernel(features, self.landmarks, gamma=self.gamma)
