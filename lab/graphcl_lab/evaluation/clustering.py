"""Cluster assignments for embeddings, by k-means. No label is read."""

import warnings
from dataclasses import dataclass
from numbers import Integral

import numpy as np
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import silhouette_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, StandardScaler
from sklearn.utils import gen_batches

from graphcl_core.runtime import limit_threads

AUTO = "auto"
MAX_CLUSTERS, MAX_AUTO_CLUSTERS = 1000, 20
FIT_SIZE = 20_000  # rows that the centroids are fitted to, and that are assigned at a time
SILHOUETTE_SIZE = 3000  # rows; the silhouette takes quadratic time


@dataclass(frozen=True, eq=False)
class Clustering:
    """`assignments` has the cluster of each row; cluster 0 is the largest. `candidates` has each k's silhouette."""

    assignments: np.ndarray
    silhouette: float
    candidates: dict[int, float]

    @property
    def sizes(self) -> list[int]:
        return np.bincount(self.assignments).tolist()

    def describe(self) -> str:
        choice = f"the best silhouette from 2 to {max(self.candidates)}" if self.candidates else "as requested"
        sizes = f"{self.sizes[-1]:,} to {self.sizes[0]:,} rows"
        return (
            f"{len(self.sizes)} clusters ({choice}) of {sizes}, by k-means without labels. "
            f"Silhouette: {self.silhouette:.2f} (1 for well separated clusters, 0 for overlapping ones)"
        )

    def to_dict(self) -> dict[str, object]:
        choice = {"chosen_by": "silhouette" if self.candidates else "request", "candidates": self.candidates}
        return {"count": len(self.sizes), "sizes": self.sizes, "silhouette": self.silhouette, **choice}


def check_cluster_count(clusters: int | str, row_count: int) -> None:
    if (limit := min(row_count - 1, MAX_CLUSTERS)) < 2:
        raise ValueError(f"Clustering needs at least 3 embeddings; got {row_count}.")
    if clusters != AUTO and not (isinstance(clusters, Integral) and 2 <= int(clusters) <= limit):
        raise ValueError(f"clusters must be 'auto' or an integer from 2 to {limit:,}; got {clusters!r}.")


def cluster_embeddings(vectors: np.ndarray, clusters: int | str, seed: int = 0) -> Clustering:
    """Cluster the directions of the standardized `vectors`, since their lengths mostly reflect size or degree."""
    check_cluster_count(clusters, len(vectors))
    rng = np.random.default_rng(seed)
    scaler = make_pipeline(StandardScaler(), Normalizer())
    sample = scaler.fit_transform(vectors[rng.choice(len(vectors), min(len(vectors), FIT_SIZE), replace=False)])
    subsample, random_state = sample[:SILHOUETTE_SIZE], int(rng.integers(2**32))
    # Equal graphs can differ by rounding errors, which are no basis for a cluster.
    distinct_count = len(np.unique(sample.round(3), axis=0))
    if distinct_count < (2 if clusters == AUTO else int(clusters)):
        raise ValueError(f"The embeddings have too few distinct values ({distinct_count}) for clusters={clusters}.")

    def fit_kmeans(rows: np.ndarray, count: int, restart_count: int) -> KMeans:
        return KMeans(count, n_init=restart_count, random_state=random_state).fit(rows)

    def compute_silhouette(kmeans: KMeans) -> float:
        labels = kmeans.labels_[: len(subsample)]
        return float(silhouette_score(subsample, labels)) if len(set(labels)) > 1 else 0.0

    with limit_threads(), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        counts = range(2, min(MAX_AUTO_CLUSTERS, distinct_count, len(sample) - 1) + 1) if clusters == AUTO else ()
        candidates = {count: compute_silhouette(fit_kmeans(subsample, count, 3)) for count in counts}
        kmeans = fit_kmeans(sample, max(candidates, key=candidates.__getitem__) if candidates else int(clusters), 10)
        chunks = [kmeans.predict(scaler.transform(vectors[rows])) for rows in gen_batches(len(vectors), FIT_SIZE)]
    labels = np.concatenate(chunks)
    size_ranks = np.argsort(np.argsort(-np.bincount(labels), kind="stable"))
    return Clustering(size_ranks[labels], compute_silhouette(kmeans), candidates)
