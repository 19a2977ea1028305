"""The base class of augmentations that are written with networkx."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from graphcl_core.augmentations.base import Augmentation
from graphcl_core.data import Graphs, View

if TYPE_CHECKING:
    import networkx as nx


@dataclass(frozen=True)
class NetworkxAugmentation(Augmentation):
    """A subclass implements `edit` for one networkx graph at a time, which is easier than `apply` but slower."""

    def edit(self, graph: nx.Graph, rng: np.random.Generator) -> nx.Graph | None:
        """Remove nodes; remove, add or reweight edges; or mask a node with `graph.nodes[node].clear()`."""
        raise NotImplementedError(f"{type(self).__name__} needs an `edit(self, graph, rng)` method.")

    def apply(self, graphs: Graphs, rng: np.random.Generator) -> View:
        indexed = replace(graphs, node_names=np.arange(graphs.num_nodes))
        original_records = graphs.node_features.to_records()
        kept: dict[int, dict[str, Any]] = {}
        edges: dict[tuple[int, ...], float] = {}
        for graph in indexed.to_networkx():
            original_nodes, result = set(graph), self.edit(graph, rng)
            result = graph if result is None else result
            if not original_nodes.issuperset(result):
                raise ValueError(f"{type(self).__name__} added or renamed nodes; a view can only keep or remove them.")
            kept |= result.nodes.items()
            for *edge, weight in result.edges(data="weight", default=1):
                edges[tuple(edge if graphs.directed else sorted(edge))] = weight
        if any(record and record != original_records[node] for node, record in kept.items()):
            raise ValueError(f"{type(self).__name__} changed node features; use View.edit(features=...) for that.")
        pairs, weights = list(map(tuple, graphs.edges.tolist())), graphs.edge_weights
        if weights is not None:
            weights = np.array([edges.get(pair, weight) for pair, weight in zip(pairs, weights, strict=True)])
        return View.edit(
            graphs,
            drop_nodes=[node not in kept for node in range(graphs.num_nodes)],
            drop_edges=[pair not in edges for pair in pairs],
            weights=None if np.array_equal(weights, graphs.edge_weights) else weights,  # type: ignore[arg-type]
            add_edges=sorted(edges),
            mask_nodes=[node for node, record in kept.items() if original_records[node] and not record],
        )
