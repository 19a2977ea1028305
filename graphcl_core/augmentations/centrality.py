"""GCA's drop rates (Zhu et al. 2021, arXiv:2010.14945): what is central is dropped less often."""

from typing import Annotated

import numpy as np

from graphcl_core.data import Graphs
from graphcl_core.registry import Hyperparameter

Centrality = Annotated[
    str, Hyperparameter("Drop central edges and features less often, as GCA.", choices=("none", "degree", "pagerank"))
]
MAX_RATE, DAMPING, PAGERANK_ITERATIONS = 0.7, 0.85, 10


def compute_centrality(graphs: Graphs, centrality: str) -> np.ndarray:
    """Each node's degree or PageRank, in either direction of the edges."""
    if centrality == "degree":
        return graphs.degrees.astype(float)
    sources, targets = graphs.edges.ravel(), graphs.edges[:, ::-1].ravel()
    ranks = np.ones(graphs.num_nodes)
    for _ in range(PAGERANK_ITERATIONS):
        ranks = 1 - DAMPING + DAMPING * np.bincount(targets, (ranks / graphs.degrees.clip(1))[sources], len(ranks))
    return ranks


def compute_drop_rates(importances: np.ndarray, rate: float) -> np.ndarray:
    """rate × (max s − s) / (max s − mean s) for s = log importance; `rate` where that is undefined."""
    rates, is_positive = np.full(importances.shape, rate), importances > 0
    scores = np.log(importances[is_positive])
    if scores.size and np.ptp(scores) > 1e-9:
        rates[is_positive] = rate * (scores.max() - scores) / (scores.max() - scores.mean())
    return np.minimum(rates, max(MAX_RATE, rate))
