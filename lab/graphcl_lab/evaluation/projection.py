"""2D projections of embeddings, and how well they preserve nearest neighbors."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import orthogonal_procrustes
from sklearn.neighbors import NearestNeighbors

from graphcl_core.runtime import limit_threads
from graphcl_lab.evaluation.probes import NEIGHBOR_COUNT
from graphcl_lab.evaluation.ridge import compute_mean_and_std
from graphcl_lab.evaluation.umap_process import UMAP

LANDMARK_COUNT = 5000  # UMAP projects this many graphs; the rest are interpolated
MIN_UMAP_POINTS = 16
RECALL_SAMPLE_SIZE = 500


class EmbeddingIndex:
    """Embeddings with each dimension standardized, which is how the k-NN probe measures distance."""

    def __init__(self, embeddings: np.ndarray) -> None:
        if not np.isfinite(embeddings).all():
            raise ValueError("The embeddings are not finite. Try a lower learning rate.")
        self.embeddings, (self._mean, self._std) = embeddings, compute_mean_and_std(embeddings.astype(float))
        self.points = self.standardize_embeddings(embeddings)

    def standardize_embeddings(self, embeddings: np.ndarray) -> np.ndarray:
        return ((embeddings - self._mean) / self._std).astype(np.float32)

    def compute_distances(self, point: np.ndarray) -> np.ndarray:
        differences = self.points - point
        return np.sqrt(np.vecdot(differences, differences))

    def neighbours(self, index: int, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the indices and distances of the `count` graphs nearest to graph `index`, which is excluded."""
        distances = self.compute_distances(self.points[index])
        order = np.argsort(distances, kind="stable")
        nearest = order[order != index][:count]
        return nearest, distances[nearest]


@dataclass(frozen=True, eq=False)
class Projection:
    method: str
    points: np.ndarray  # [graphs, 2]
    faithfulness: float  # see `compute_neighbor_recall`
    axes: np.ndarray | None = None  # PCA's linear map

    @limit_threads()
    def transform_points(self, index: EmbeddingIndex, embeddings: np.ndarray) -> np.ndarray:
        """Project new `embeddings`: exactly for PCA, and by interpolation between nearest neighbors for UMAP."""
        points = index.standardize_embeddings(embeddings)
        return _interpolate_points(index.points, self.points, points) if self.axes is None else points @ self.axes


@limit_threads()
def compute_projection(index: EmbeddingIndex, method: str, previous: Projection | None = None) -> Projection:
    """Project by `method` "pca" or "umap", initialized from `previous` and rotated to match it."""
    axes = _compute_principal_axes(index.points)
    points = index.points @ axes
    if method == "umap":
        learning_rate = 1.0
        if previous and previous.method == "umap":
            # The better `previous` still fits, the lower the learning rate, since SGD noise alone moves points.
            recall_ratio = compute_neighbor_recall(index.points, previous.points) / max(previous.faithfulness, 0.01)
            if recall_ratio > 0.55:  # otherwise the PCA initialization gives a better projection
                points, learning_rate = previous.points, max(4 * (1 - min(recall_ratio, 1)) ** 2, 0.03)
        points = _project_with_umap(index.points, points, learning_rate)
        points -= points.mean(0)
    rotation = orthogonal_procrustes(points, previous.points)[0] if previous else _compute_principal_axes(points)
    rotation = (rotation / (points.std() or 1)).astype(np.float32)
    points = points @ rotation
    recall = compute_neighbor_recall(index.points, points)
    return Projection(method, points, recall, axes @ rotation if method == "pca" else None)


def compute_neighbor_recall(original: np.ndarray, projected: np.ndarray) -> float:
    """Return the fraction of nearest neighbors in `projected` that are nearest, or tied, in `original`."""
    rows, count = _sample_indices(len(original), RECALL_SAMPLE_SIZE), min(NEIGHBOR_COUNT, len(original) - 1)
    radius = _find_neighbors(original, original[rows], count + 1)[0][:, -1:]
    neighbors = _find_neighbors(projected, projected[rows], count + 1)[1][:, 1:]
    return float((np.linalg.norm(original[neighbors] - original[rows, None], axis=2) <= radius * 1.001 + 1e-6).mean())


def _compute_principal_axes(centered: np.ndarray) -> np.ndarray:
    """Return the two directions of greatest variance; the second is zero if there is only one dimension."""
    return np.pad(np.linalg.eigh(centered.T @ centered)[1][:, ::-1], ((0, 0), (0, 1)))[:, :2]


def _project_with_umap(original: np.ndarray, initial_points: np.ndarray, learning_rate: float) -> np.ndarray:
    rows = _sample_indices(len(original), LANDMARK_COUNT)
    # UMAP requires each point to be its own first neighbor, which a search does not guarantee for duplicates.
    distances, neighbors = NearestNeighbors(n_neighbors=min(14, len(rows) - 2)).fit(original[rows]).kneighbors()
    distances = np.pad(distances, ((0, 0), (1, 0))).astype(np.float32)
    neighbors = np.column_stack([np.arange(len(rows)), neighbors]).astype(np.int32)
    jitter = np.random.default_rng(0).normal(0, 1e-3, (len(rows), 2))  # UMAP cannot separate coincident points
    initial_points = (initial_points[rows] + jitter).astype(np.float32)
    landmarks = UMAP.compute_layout(neighbors, distances, initial_points, learning_rate)
    if len(rows) == len(original):
        return landmarks
    points = _interpolate_points(original[rows], landmarks, original)
    points[rows] = landmarks
    return points


def _interpolate_points(original: np.ndarray, projected: np.ndarray, queries: np.ndarray) -> np.ndarray:
    distances, neighbors = _find_neighbors(original, queries, min(4, len(original)))
    weights = 1 / (distances + 1e-6) ** 4
    return ((projected[neighbors] * weights[..., None]).sum(1) / weights.sum(1)[:, None]).astype(np.float32)


def _find_neighbors(points: np.ndarray, queries: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    return NearestNeighbors(n_neighbors=count).fit(points).kneighbors(queries)


def _sample_indices(count: int, max_count: int) -> np.ndarray:
    return np.sort(np.random.default_rng(0).permutation(count)[:max_count])
