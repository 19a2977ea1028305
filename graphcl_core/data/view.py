"""The edits that an augmentation made. The drawings and the trainer both read this record."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from graphcl_core.data.columns import Columns
from graphcl_core.data.csr import filter_edges
from graphcl_core.data.edges import simplify_edges
from graphcl_core.data.graphs import Graphs


@dataclass(frozen=True, eq=False)
class View:
    """Changes to `original`, in its node and edge indices; `graphs` is the result. Make one with `View.edit`."""

    original: Graphs
    kept_nodes: np.ndarray  # bool [nodes]
    cut_edges: np.ndarray  # bool [edges]: removed explicitly, not with an endpoint
    masked_nodes: np.ndarray  # bool [nodes]
    features: Columns  # before masking
    added_edges: np.ndarray = field(default_factory=lambda: np.empty((0, 2), np.int32))
    weights: np.ndarray | None = None  # [edges], if they were replaced

    @classmethod
    def edit(
        cls,
        graphs: Graphs,
        *,
        drop_nodes: ArrayLike | None = None,
        drop_edges: ArrayLike | None = None,
        add_edges: ArrayLike | None = None,
        mask_nodes: ArrayLike | None = None,
        features: Mapping[str, ArrayLike] | None = None,
        weights: ArrayLike | None = None,
    ) -> View:
        """Give nodes and edges as boolean masks or indices, `add_edges` as pairs, `features` as new numeric columns.

        A graph that would lose every node keeps its first. Added self-loops and duplicates are ignored. `weights`
        replaces the weights of all edges, and an added edge copies the weight of a random edge of its graph.
        """
        kept = ~_to_mask(drop_nodes, graphs.num_nodes)
        starts = graphs.node_ptr[:-1]
        kept[starts] |= ~np.logical_or.reduceat(kept, starts)
        columns = graphs.node_features
        if features:
            new = Columns.of(graphs.num_nodes, features)
            if new.categories or not features.keys() <= columns.numeric_widths.keys():
                raise ValueError(f"`features` can only replace numeric columns with floats; got {list(features)}.")
            categories = {name: values for name, values in columns.categories.items() if name not in features}
            columns = Columns(columns.size, columns.arrays | new.arrays, categories)
        cut, masked = _to_mask(drop_edges, graphs.num_edges), _to_mask(mask_nodes, graphs.num_nodes)
        if weights is not None and (graphs.edge_weights is None or np.shape(weights) != (graphs.num_edges,)):
            raise ValueError("`weights` needs weighted graphs, and one number for each edge.")
        new_weights = None if weights is None else np.asarray(weights, np.float32)
        view = cls(graphs, kept, cut, masked & kept, columns, weights=new_weights)
        if add_edges is None:
            return view
        added = simplify_edges(np.reshape(add_edges, (-1, 2)), graphs.node_ptr, graphs.directed).edges
        is_new = ~np.isin(added.view(np.int64).ravel(), graphs.edges[~cut].view(np.int64))
        return replace(view, added_edges=added[is_new & kept[added].all(1)])

    @property
    def kept_edges(self) -> np.ndarray:
        return ~self.cut_edges & self.kept_nodes[self.original.edges].all(1)

    @property
    def counts(self) -> dict[str, int]:
        return {
            "removed_nodes": int((~self.kept_nodes).sum()),
            "removed_edges": int((~self.kept_edges).sum()),
            "added_edges": len(self.added_edges),
            "masked_nodes": int(self.masked_nodes.sum()),
        } | (
            {}
            if self.weights is None
            else {"reweighted_edges": int((self.weights != self.original.edge_weights).sum())}
        )

    @cached_property
    def graphs(self) -> Graphs:
        original = self.original
        nodes = np.flatnonzero(self.kept_nodes)
        edge_ptr, edges, rows = self._edges
        features = self.features.mask_rows(self.masked_nodes) if self.masked_nodes.any() else self.features
        edge_values = original.edge_features
        return replace(
            original,
            node_ptr=np.searchsorted(nodes, original.node_ptr),
            edge_ptr=edge_ptr,
            edges=edges,
            node_features=features if len(nodes) == features.size else features.take(nodes),
            edge_features=edge_values.take(rows).mask_rows(rows < 0) if edge_values.arrays else Columns(len(edges)),
            node_names=original.node_names[nodes],
            edge_weights=None if original.edge_weights is None else self._compute_weights(rows),
        )

    def get_weights(self) -> np.ndarray:
        """The weights of the original's edges in this view."""
        return self.original.get_weights() if self.weights is None else self.weights

    def _compute_weights(self, rows: np.ndarray) -> np.ndarray:
        """An added edge, whose row is -1, copies an edge that its endpoints select."""
        original, weights = self.original, self.get_weights()
        if not len(self.added_edges):
            return weights[rows]
        added = self.added_edges[np.argsort(original.graph_of_node[self.added_edges[:, 0]], kind="stable")]
        graph = original.graph_of_node[added[:, 0]]
        choice = (added - original.node_ptr[graph, None]) @ [7919, 104_729] % original.edge_counts[graph].clip(1)
        rows = rows.copy()
        rows[rows < 0] = original.edge_ptr[graph] + choice
        return weights.take(rows, mode="clip") if len(weights) else np.ones(len(rows), np.float32)

    @cached_property
    def _edges(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The result's edge_ptr and edges, and each edge's row in the original (-1 if added)."""
        original = self.original
        if self.kept_nodes.all() and not self.cut_edges.any() and not len(self.added_edges):
            return original.edge_ptr, original.edges, np.arange(original.num_edges, dtype=np.int32)
        new_index = np.cumsum(self.kept_nodes, dtype=np.int32) * self.kept_nodes - 1
        ptr, edges, rows = filter_edges(original.edges, original.edge_ptr, ~self.cut_edges, new_index)
        if not len(self.added_edges):
            return ptr, edges, rows
        graph = original.graph_of_node[self.added_edges[:, 0]]
        order = np.argsort(graph, kind="stable")
        graph, added = graph[order], new_index[self.added_edges[order]]
        pairs = np.insert(edges.view(np.int64).ravel(), ptr[graph + 1], added.view(np.int64).ravel())
        new_ptr = ptr + np.searchsorted(graph, np.arange(len(ptr)))
        return new_ptr, pairs.view(np.int32).reshape(-1, 2), np.insert(rows, ptr[graph + 1], -1)

    def then(self, next_view: View) -> View:
        """This view followed by `next_view`, a view of `self.graphs`, as one record against the original."""
        nodes = np.flatnonzero(self.kept_nodes)
        _, edges, rows = self._edges
        kept, cut, masked = self.kept_nodes.copy(), self.cut_edges.copy(), self.masked_nodes.copy()
        kept[nodes] = next_view.kept_nodes
        masked[nodes] |= next_view.masked_nodes
        cut[rows[next_view.cut_edges & (rows >= 0)]] = True
        added = nodes[np.concatenate([edges[next_view.kept_edges & (rows < 0)], next_view.added_edges])].astype(
            np.int32
        )
        features = self.features
        if next_view.features is not self.graphs.node_features:
            rows_of_nodes = np.where(self.kept_nodes, len(kept) + np.cumsum(self.kept_nodes) - 1, np.arange(len(kept)))
            features = (
                next_view.features
                if self.kept_nodes.all()
                else Columns.concat([features, next_view.features]).take(rows_of_nodes)
            )
        weights = self.weights
        if next_view.weights is not None:
            weights = self.get_weights().copy()
            weights[rows[rows >= 0]] = next_view.weights[rows >= 0]
        return View(self.original, kept, cut, masked & kept, features, added, weights)

    def where(self, use_self: np.ndarray, other: View) -> View:
        """This view for the graphs marked in `use_self`, and `other` for the rest."""
        nodes, edges = use_self.repeat(self.original.sizes), use_self.repeat(self.original.edge_counts)
        features = self.features
        if features is not other.features:
            features = Columns.concat([other.features, features]).take(np.arange(len(nodes)) + len(nodes) * nodes)
        self_edges, other_edges = self.added_edges, other.added_edges
        return View(
            self.original,
            np.where(nodes, self.kept_nodes, other.kept_nodes),
            np.where(edges, self.cut_edges, other.cut_edges),
            np.where(nodes, self.masked_nodes, other.masked_nodes),
            features,
            np.concatenate([self_edges[nodes[self_edges[:, 0]]], other_edges[~nodes[other_edges[:, 0]]]]),
            None if self.weights is other.weights else np.where(edges, self.get_weights(), other.get_weights()),
        )


def _to_mask(index: ArrayLike | None, size: int) -> np.ndarray:
    mask = np.zeros(size, bool)
    if index is not None and (index := np.asarray(index)).size:
        if index.dtype == bool and index.shape == mask.shape:
            return index
        mask[index] = True
    return mask
