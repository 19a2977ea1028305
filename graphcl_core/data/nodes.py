"""A data set whose items are the nodes of one graph."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from graphcl_core.data.columns import Columns
from graphcl_core.data.convert import to_label_array
from graphcl_core.data.csr import gather_segments
from graphcl_core.data.graphs import Graphs


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Nodes(Graphs):
    """Nodes of `graph`. Each is held as a graph without edges, so that it has a name, a label and a row in a split.

    A selection keeps the whole `graph`, in which a model embeds it.
    """

    graph: Graphs
    node_ids: np.ndarray  # each item's index in `graph`

    @classmethod
    def from_graphs(cls, graphs: Graphs, **values: Any) -> Nodes:
        """All nodes of `graphs`. `values` are `names`, `labels` or `extras`, with one row for each node."""
        if values.get("labels") is not None:
            values["labels"] = to_label_array(values["labels"])
        if not isinstance(values.get("names", graphs.names), np.ndarray):
            values["names"] = np.fromiter(map(str, values["names"]), object)
        for name in ("names", "labels"):
            if values.get(name) is not None and len(values[name]) != graphs.num_nodes:
                raise ValueError(f"There are {graphs.num_nodes} nodes, but {len(values[name])} {name}.")
        if isinstance(graphs, Nodes):
            return replace(graphs, **values) if values else graphs
        count, features = graphs.num_nodes, cls.select_features(graphs).compress()
        graph = replace(
            graphs,
            node_ptr=np.array([0, count]),
            edge_ptr=np.array([0, graphs.num_edges]),
            node_features=features,
            names=graphs.names[:1],
            labels=None,
            extras={},
            info={},
        )
        if "names" not in values:
            names = np.fromiter(map(str, graphs.node_names), object, count)
            values["names"] = names if len(graphs) == 1 else graphs.names[graphs.graph_of_node] + "/" + names
        return cls(
            node_ptr=np.arange(count + 1),
            edge_ptr=np.zeros(count + 1, np.int64),
            edges=graphs.edges[:0],
            node_features=features,
            edge_features=graphs.edge_features.take(np.arange(0)),
            node_names=graphs.node_names,
            edge_weights=None if graphs.edge_weights is None else graphs.edge_weights[:0],
            directed=graphs.directed,
            graph=graph,
            node_ids=np.arange(count),
            info=values.pop("info", graphs.info),
            **values,
        )

    @staticmethod
    def select_features(graphs: Graphs) -> Columns:
        """The features at node level. A reader records there which attribute is the label, and what replaces it."""
        own, edits = graphs.node_features, graphs.info.get("node_feature_edits")
        if not edits or edits["added"].size != own.size:
            return own
        arrays = {name: array for name, array in own.arrays.items() if name not in edits["dropped"]}
        categories = {name: values for name, values in own.categories.items() if name in arrays}
        return Columns(own.size, arrays | edits["added"].arrays, categories | edits["added"].categories)

    @classmethod
    def concat(cls, parts: Sequence[Graphs]) -> Graphs:
        if not all(isinstance(part, Nodes) and part.graph is parts[0].whole for part in parts):
            raise ValueError("Only nodes of the same graph can form one data set.")
        return parts[0]._attach(Graphs.concat(parts), np.concatenate([part.node_ids for part in parts]))  # type: ignore[attr-defined]

    @property
    def whole(self) -> Graphs:
        return self.graph

    def __getitem__(self, index: Any) -> Nodes:
        return self._attach(super().__getitem__(index), np.atleast_1d(self.node_ids[index]))

    def _attach(self, items: Graphs, node_ids: np.ndarray) -> Nodes:
        return Nodes(*[getattr(items, field.name) for field in fields(Graphs)], graph=self.graph, node_ids=node_ids)

    def __repr__(self) -> str:
        return f"Nodes({len(self):,} of a graph with {self.graph.num_nodes:,} nodes and {self.graph.num_edges:,} edges)"

    def with_direction(self, directed: bool) -> Nodes:
        if directed == self.directed:
            return self
        return replace(self, graph=self.graph.with_direction(directed), directed=directed)

    def take_subgraph(self, node_ids: np.ndarray) -> Graphs:
        """The subgraph of `graph` on the sorted `node_ids`, in time proportional to their edges."""
        graph, (order, ptr) = self.graph, self._edges_by_first_node
        new_index = np.full(graph.num_nodes, -1, np.int32)
        new_index[node_ids] = np.arange(len(node_ids))
        rows = order[gather_segments(ptr, node_ids)[1]]
        rows = rows[new_index[graph.edges[rows, 1]] >= 0]
        return replace(
            graph,
            node_ptr=np.array([0, len(node_ids)]),
            edge_ptr=np.array([0, len(rows)]),
            edges=new_index[graph.edges[rows]],
            node_features=graph.node_features.take(node_ids),
            edge_features=graph.edge_features.take(rows),
            node_names=graph.node_names[node_ids],
            edge_weights=None if graph.edge_weights is None else graph.edge_weights[rows],
        )

    @cached_property
    def _edges_by_first_node(self) -> tuple[np.ndarray, np.ndarray]:
        order = np.argsort(self.graph.edges[:, 0], kind="stable")
        return order, np.searchsorted(self.graph.edges[order, 0], np.arange(self.graph.num_nodes + 1))
