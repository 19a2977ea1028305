"""The applicability domain: how far a graph is from the training graphs, relative to held-out training graphs."""

from dataclasses import dataclass, replace

import numpy as np

from graphcl_core import Graphs
from graphcl_lab.prediction.steps import FeatureCache, Steps

DOMAIN_QUANTILE = 0.98  # of each distance, among held-out graphs
MIN_SIMILARITY = 0.05  # so that a molecule without any known substructure has a finite distance
NEW_ELEMENT_NOVELTY = 2.0


@dataclass(frozen=True, eq=False)
class Domain:
    """Two distances, since each misses cases: between standardized embeddings, and 1 / Tanimoto similarity - 1.

    A graph's novelty is the largest ratio of a distance to its limit, so the domain is a novelty of at most 1. A
    molecule with an element that no training molecule has is outside it, since one atom moves neither distance much.
    """

    embeddings: Steps
    std: np.ndarray
    vectors: np.ndarray  # of the training graphs, divided by `std`
    similarity: Steps  # empty where there is no kernel
    limits: np.ndarray
    elements: list[str] | None = None  # of the training molecules

    @classmethod
    def fit(
        cls,
        cache: FeatureCache,
        embeddings: Steps,
        std: np.ndarray,
        similarity: Steps,
        landmarks: np.ndarray,
        folds: np.ndarray,
    ) -> tuple[Domain, np.ndarray]:
        """Return the domain of the graphs in `cache`, and each one's novelty relative to the other `folds`."""
        domain = cls(embeddings, std, (cache.compute(embeddings) / std).astype(np.float32), similarity, np.ones(1))
        distances, minima = np.zeros((len(folds), 1 + bool(similarity))), np.zeros(len(folds))
        for fold in range(folds.max() + 1):
            rows = folds == fold
            distances[rows, 0] = _find_neighbors(domain.vectors[~rows], domain.vectors[rows], 1)[0][:, 0]
            minima[rows] = _compute_min_novelty(cache.graphs[rows], _list_elements(cache.graphs[~rows]))
            if similarity:
                distances[rows, 1] = _to_distances(cache.compute(similarity)[np.ix_(rows, ~rows[landmarks])])
        limits = np.quantile(distances, DOMAIN_QUANTILE, axis=0, method="higher")
        limits = np.where(limits > 1e-3, limits, 1)  # less is rounding error
        domain = replace(domain, limits=limits, elements=_list_elements(cache.graphs))
        return domain, np.maximum((distances / limits).max(1), minima)

    def locate(self, cache: FeatureCache) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each graph's nearest training graph, the distance to its embedding, and the graph's novelty."""
        vectors = (cache.compute(self.embeddings) / self.std).astype(np.float32)
        distances, nearest = (array[:, 0] for array in _find_neighbors(self.vectors, vectors, 1))
        columns = [distances, *([_to_distances(cache.compute(self.similarity))] if self.similarity else [])]
        novelty = (np.column_stack(columns) / self.limits).max(1)
        return nearest, distances, np.maximum(novelty, _compute_min_novelty(cache.graphs, self.elements))

    def find_nearest_others(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each training graph's nearest other training graph, and the distance to it."""
        distances, neighbors = _find_neighbors(self.vectors, self.vectors, 2)
        rows = np.arange(len(neighbors))
        index = rows, (neighbors[:, 0] == rows).astype(int)
        return neighbors[index], distances[index]


def _list_elements(graphs: Graphs) -> list[str] | None:
    columns = graphs.node_features
    if not graphs.has_molecules or "element" not in columns.categories:
        return None
    return [columns.categories["element"][code] for code in np.unique(columns.arrays["element"]) if code >= 0]


def _compute_min_novelty(graphs: Graphs, elements: list[str] | None) -> np.ndarray:
    if elements is None or "element" not in (columns := graphs.node_features).categories:
        return np.zeros(len(graphs))
    is_new = np.append(~np.isin(columns.categories["element"], elements), False)  # code -1 reads the last entry
    return NEW_ELEMENT_NOVELTY * np.logical_or.reduceat(is_new[columns.arrays["element"]], graphs.node_ptr[:-1])


def _find_neighbors(vectors: np.ndarray, queries: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    from sklearn.neighbors import NearestNeighbors

    return NearestNeighbors(n_neighbors=count).fit(vectors.astype(float)).kneighbors(queries.astype(float))


def _to_distances(similarities: np.ndarray) -> np.ndarray:
    return 1 / similarities.max(1, initial=MIN_SIMILARITY) - 1
