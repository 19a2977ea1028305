"""Graph diffusion (Gasteiger et al. 2019, arXiv:1911.05485), by the push algorithm of Andersen et al. 2006."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from graphcl_core.augmentations.base import Augmentation
from graphcl_core.augmentations.sampling import sample_counts
from graphcl_core.data import Graphs, View, compile_kernel
from graphcl_core.registry import AUGMENTATIONS, Hyperparameter

Teleport = Annotated[float, Hyperparameter("PageRank's probability of a restart.", minimum=0.01, maximum=0.99)]
TOLERANCE = 0.01  # of a score, which bounds the work for each edge by 1 / (TOLERANCE × teleport)


@AUGMENTATIONS.register("diffusion")
@dataclass(frozen=True)
class Diffusion(Augmentation):
    """Adds up to `strength` times as many edges as a graph has: the pairs with the highest personalized PageRank.

    Prior: nodes that many short paths connect are related, even without an edge.
    """

    teleport: Teleport = 0.2

    def apply(self, graphs: Graphs, rng: np.random.Generator) -> View:
        counts = sample_counts(graphs.edge_counts, self.strength, rng)
        pairs, scores = list_candidate_pairs(*graphs.adjacency, self.teleport, TOLERANCE)
        pairs = pairs if graphs.directed else np.sort(pairs, axis=1)
        order = np.lexsort((rng.random(len(pairs)), -scores, graphs.graph_of_node[pairs[:, 0]]))
        pairs = pairs[order]
        pairs = pairs[np.sort(np.unique(pairs.view(np.int64), return_index=True)[1])]
        graph_index = graphs.graph_of_node[pairs[:, 0]]
        ranks = np.arange(len(pairs)) - np.searchsorted(graph_index, graph_index)
        return replace(View.edit(graphs), added_edges=pairs[ranks < counts[graph_index]])


@compile_kernel
def list_candidate_pairs(ptr: np.ndarray, neighbors: np.ndarray, teleport: float, tolerance: float) -> tuple:
    """For each node u, its best non-neighbors v, at most as many as it has neighbors, and PageRank_u(v) / degree(v)."""
    node_count, degrees = len(ptr) - 1, np.diff(ptr)
    pairs, scores, count = np.empty((len(neighbors), 2), np.int32), np.empty(len(neighbors)), 0
    residuals, totals, visited = np.zeros(node_count), np.zeros(node_count), np.empty(node_count, np.int64)
    for source in np.flatnonzero(degrees):
        visited[0], residuals[source], totals[source] = source, 1, 1
        visited_count, has_pushed = 1, True
        while has_pushed:
            has_pushed = False
            for node in visited[:visited_count]:
                if residuals[node] * degrees[source] >= tolerance * degrees[node]:
                    share, residuals[node], has_pushed = (1 - teleport) * residuals[node] / degrees[node], 0, True
                    for neighbor in neighbors[ptr[node] : ptr[node + 1]]:
                        if totals[neighbor] == 0:
                            visited[visited_count] = neighbor
                            visited_count += 1
                        residuals[neighbor] += share
                        totals[neighbor] += share
        totals[source] = totals[neighbors[ptr[source] : ptr[source + 1]]] = 0
        nodes = visited[:visited_count]
        values = teleport * totals[nodes] / degrees[nodes]
        for index in np.argsort(-values)[: degrees[source]]:
            if values[index] > 0:
                pairs[count, 0], pairs[count, 1], scores[count] = source, nodes[index], values[index]
                count += 1
        totals[nodes] = residuals[nodes] = 0
    return pairs[:count], scores[:count]
