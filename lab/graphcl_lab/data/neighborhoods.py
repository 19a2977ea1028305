"""The neighborhood of one node of a large graph, small enough to draw."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from graphcl_core import Graphs, Nodes, View
from graphcl_core.node_loader import count_node_batches, sample_neighborhoods

HOP_LIMITS = (18, 42)  # the maximum number of nodes at each distance
CONTEXT_TARGET_COUNT = 256


def sample_context(nodes: Nodes, node_ids: np.ndarray, rng: np.random.Generator) -> tuple[Graphs, np.ndarray]:
    """Return a graph such as training augments, and its sorted node ids, which include `node_ids`.

    That is the whole graph or, where training samples neighborhoods, a sample.
    """
    graph = nodes.graph
    if count_node_batches(nodes, 1) == 1:
        return graph, np.arange(graph.num_nodes)
    sampled = sample_neighborhoods(graph, node_ids, rng)
    return nodes.take_subgraph(sampled), sampled


@dataclass(frozen=True, eq=False)
class Context:
    """A graph that contains a neighborhood, whose nodes and edges are its rows `nodes` and `edges`."""

    graph: Graphs
    nodes: np.ndarray
    edges: np.ndarray


@dataclass(frozen=True, eq=False)
class Neighborhood:
    """The nodes within two hops of item `index` of `items`. `graph` has the item's name and label."""

    items: Nodes
    index: int
    node_ids: np.ndarray  # sorted indices in the whole graph
    parents: np.ndarray  # the neighbor through which each node was reached, as an index in `graph`; -1 for the center
    is_complete: bool  # False if HOP_LIMITS left out nodes

    @classmethod
    def from_item(cls, items: Nodes, index: int) -> Neighborhood:
        (ptr, neighbors), rng, is_complete = items.graph.adjacency, np.random.default_rng(index), True
        frontier = [int(items.node_ids[index])]
        parents = {frontier[0]: -1}
        for limit in HOP_LIMITS:
            # Ranked within each parent, so that a hub does not use up the limit.
            candidates = sorted(
                (rank, parent, node)
                for parent in frontier
                for rank, node in enumerate(_sample_items(neighbors[ptr[parent] : ptr[parent + 1]], 2 * limit, rng))
                if node not in parents
            )
            reached: dict[int, int] = {}
            for _, parent, node in candidates:
                reached.setdefault(node, parent)
            frontier, is_complete = list(reached)[:limit], is_complete and len(reached) <= limit
            parents |= {node: reached[node] for node in frontier}
        node_ids, parent_ids = np.array(sorted(parents.items())).T
        return cls(items, index, node_ids, np.where(parent_ids < 0, -1, node_ids.searchsorted(parent_ids)), is_complete)

    @property
    def center(self) -> int:
        return int(self.parents.argmin())

    @cached_property
    def graph(self) -> Graphs:
        rows, labels = [self.index], self.items.labels
        subgraph = self.items.take_subgraph(self.node_ids)
        return replace(subgraph, names=self.items.names[rows], labels=None if labels is None else labels[rows])

    @cached_property
    def in_whole(self) -> Context:
        return self.locate(self.items.graph, np.arange(self.items.graph.num_nodes))

    @property
    def in_batch(self) -> Context:
        """The neighborhood within a graph such as training augments."""
        return self.in_whole if count_node_batches(self.items, 1) == 1 else _sample_batch_context(self)

    def locate(self, graph: Graphs, node_ids: np.ndarray) -> Context:
        """Find the neighborhood in the subgraph `graph` on the sorted `node_ids`, in the order of `take_subgraph`."""
        nodes, is_inside = node_ids.searchsorted(self.node_ids), np.zeros(graph.num_nodes, bool)
        is_inside[nodes] = True
        edges = np.flatnonzero(is_inside[graph.edges[:, 0]] & is_inside[graph.edges[:, 1]])
        return Context(graph, nodes, edges[np.argsort(graph.edges[edges, 0], kind="stable")])

    def restrict(self, view: View, context: Context | None = None) -> View:
        """Return the part of a view of `context.graph` that is a view of `graph`. The default is `in_batch`."""
        context = context or self.in_batch
        nodes, edges, added = context.nodes, context.edges, view.added_edges
        has_features = view.features is view.original.node_features
        return View(
            self.graph,
            view.kept_nodes[nodes],
            view.cut_edges[edges],
            view.masked_nodes[nodes],
            self.graph.node_features if has_features else view.features.take(nodes),
            nodes.searchsorted(added[np.isin(added, nodes).all(1)]).astype(np.int32),
            None if view.weights is None else view.weights[edges],
        )

    def apply_to_item(self, view: View) -> Nodes:
        """Return the item in the whole graph, without the nodes and edges that a view of `graph` removes."""
        if not view.kept_nodes[self.center]:
            raise ValueError(f"removed_nodes holds {self.center}, which is the node that is embedded. Leave it out.")
        whole, removed_ids = self.in_whole, self.node_ids[~view.kept_nodes]
        edited = View.edit(whole.graph, drop_nodes=removed_ids, drop_edges=whole.edges[view.cut_edges])
        node_id = self.node_ids[self.center]
        return Nodes.from_graphs(edited.graphs)[[node_id - np.count_nonzero(removed_ids < node_id)]]


def _sample_items(values: np.ndarray, limit: int, rng: np.random.Generator) -> list[int]:
    return (values if len(values) <= limit else rng.choice(values, limit, replace=False)).tolist()


@lru_cache(maxsize=2)  # a sample is far larger than its neighborhood, of which a layout cache holds hundreds
def _sample_batch_context(neighborhood: Neighborhood) -> Context:
    items, rng = neighborhood.items, np.random.default_rng(neighborhood.index)
    targets = np.concatenate([neighborhood.node_ids, rng.integers(items.graph.num_nodes, size=CONTEXT_TARGET_COUNT)])
    return neighborhood.locate(*sample_context(items, targets, rng))
