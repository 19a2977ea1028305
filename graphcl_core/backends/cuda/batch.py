"""Batches that are padded to one shape, so that a step can be replayed. Their features stay on the device.

A padding row belongs to an extra graph, and a padding edge is a self-loop on the last padding row.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from graphcl_core.data import Columns, GraphBatch, Graphs, InputSpec, View
from graphcl_core.data.csr import compile_kernel
from graphcl_core.data.wl_hash import factorize_hashes, hash_features

ROW = "row"


@dataclass(frozen=True)
class BatchCapacity:
    """The number of graphs in one view of a batch, and the most nodes and edges that it may have."""

    graphs: int
    nodes: int
    edges: int

    @classmethod
    def measure(cls, views: Sequence[Graphs], batches: np.ndarray) -> BatchCapacity:
        nodes = max(view.sizes[batches].sum(1).max() for view in views) + 1
        edges = max(view.edge_counts[batches].sum(1).max() for view in views) + 1
        return cls(batches.shape[1], int(nodes), int(edges))


def _index_distinct_rows(columns: Columns) -> tuple[np.ndarray, Columns]:
    """The first occurrence of each distinct row, and a column with each row's index among those."""
    indices, first_rows, _ = factorize_hashes(hash_features(columns))
    return first_rows, Columns(len(indices), {ROW: indices}, {ROW: ()})


class DeviceFeatureTable:
    """The distinct encoded feature rows of `graphs`, on the device. `indexed` has row indices as its features."""

    def __init__(self, graphs: Graphs, spec: InputSpec) -> None:
        self.spec, self.max_graph_size = spec, int(graphs.sizes.max())
        first_nodes, node_rows = _index_distinct_rows(graphs.node_features)
        # Row 0 is zeros, for masked nodes, added edges and padding.
        self.node_table = F.pad(spec.encode_nodes(graphs.node_features.take(first_nodes)), (0, 0, 1, 0))
        has_values = spec.edge_encoding.width or not spec.connectivity.is_trivial
        columns = graphs.edge_features.arrays | {ROW: graphs.get_weights()[:, None]}
        first_edges, edge_rows = _index_distinct_rows(Columns(graphs.num_edges, columns) if has_values else Columns(0))
        distinct = replace(
            graphs, edge_features=graphs.edge_features.take(first_edges), edge_weights=columns[ROW][first_edges, 0]
        )
        weights, attributes = spec.encode_edges(distinct)
        self.weight_table = None if weights is None else F.pad(weights, (0, 0, 1, 0))
        self.edge_table = F.pad(attributes, (0, 0, 0, 0, 1, 0))
        edge_rows = edge_rows if has_values else Columns(0)
        self.indexed = replace(
            graphs,
            node_features=node_rows,
            edge_features=edge_rows,
            node_names=node_rows.arrays[ROW],
            edge_weights=None,
        )

    def index_view(self, view: View) -> Graphs:
        """`view.graphs` with row indices as features. The view must not have replaced any features."""
        return replace(view, original=self.indexed, features=self.indexed.node_features).graphs

    def split_views(self, view_count: int) -> list[Graphs]:
        """For a table that was built from concatenated views."""
        return [self.indexed[rows] for rows in np.arange(len(self.indexed)).reshape(view_count, -1)]

    def build_layouts(self, views: Sequence[Graphs], batches: np.ndarray, capacity: BatchCapacity) -> Tensor:
        """int32 [batches, views, length], copied to the device asynchronously. A `PaddedBatch` reads one batch."""
        shape = (len(batches), len(views), capacity.graphs + 2 * capacity.nodes + 3 * capacity.edges)
        layouts = torch.empty(shape, dtype=torch.int32, pin_memory=self.spec.device.type == "cuda")
        for index, view in enumerate(views):
            edge_rows = view.edge_features.arrays.get(ROW, np.empty(0, np.int32))
            arrays = (view.node_ptr, view.edge_ptr, view.edges, view.node_features.arrays[ROW], edge_rows)
            _fill_layouts(*arrays, batches, index, capacity.nodes, capacity.edges, layouts.numpy())
        return layouts.to(self.spec.device, non_blocking=True)


class PaddedBatch(GraphBatch):
    """Its tensors are derived from `layout` on first use, and so inside a captured step."""

    def __init__(self, layout: Tensor, table: DeviceFeatureTable, capacity: BatchCapacity) -> None:
        self.layout, self.table, self.capacity, self.max_graph_size = layout, table, capacity, table.max_graph_size
        self.graph_count, self.view_sizes = len(layout) * capacity.graphs, [capacity.nodes] * len(layout)

    @classmethod
    def collate(
        cls, graphs: Graphs, spec: InputSpec, view_count: int = 1, graph_ids: Any = (), has_equal_views: bool = False
    ) -> PaddedBatch:
        views = (table := DeviceFeatureTable(graphs, spec)).split_views(view_count)
        capacity = BatchCapacity.measure(views, indices := np.arange(len(views[0]))[None])
        batch = cls(table.build_layouts(views, indices, capacity)[0], table, capacity)
        batch.graph_ids = spec.to_tensor(np.asarray(graph_ids, np.int64))
        return batch

    @cached_property
    def _parts(self) -> dict[str, Tensor]:
        graphs, nodes, edges = self.capacity.graphs, self.capacity.nodes, self.capacity.edges
        sizes = {
            "ids": graphs,
            "node_rows": nodes,
            "graph_index": nodes,
            "low": edges,
            "high": edges,
            "edge_rows": edges,
        }
        parts = self.layout.long().split([*sizes.values()], dim=1)
        return dict(zip(sizes, parts, strict=True))

    x = cached_property(lambda self: self.table.node_table.index_select(0, self._parts["node_rows"].flatten()))
    edge_index = cached_property(lambda self: self._messages[0])
    edge_attr = cached_property(lambda self: self._messages[1])
    edge_weight = cached_property(lambda self: self._messages[2])
    graph_index = cached_property(lambda self: self._parts["graph_index"].flatten())
    graph_ids = cached_property(lambda self: self._parts["ids"][0])
    node_mask = cached_property(lambda self: (self.graph_index < self.graph_count).to(self.x.dtype)[:, None])

    @cached_property
    def _messages(self) -> tuple[Tensor, Tensor, Tensor | None]:
        table, rows = self.table, self._parts["edge_rows"].flatten()
        edges = torch.stack([self._parts["low"].flatten(), self._parts["high"].flatten()])
        weights = None if table.weight_table is None else table.weight_table[rows]
        return table.spec.connectivity.list_messages(edges, weights, table.edge_table[rows])

    def apply_batch_norm(self, x: Tensor, norm: Any) -> Tensor:
        """Padding rows are excluded from the statistics, and their output is zero."""
        if not (type(norm) in {nn.BatchNorm1d} and norm.training):
            return super().apply_batch_norm(x, norm) * self.node_mask
        mask, weights, bessel_correction = self._norm_factors
        views = x.view(len(self.layout), -1, x.shape[1])
        mean = (views * weights).sum(1, keepdim=True)
        centered = (views - mean) * mask
        variance = (centered.square() * weights).sum(1, keepdim=True)
        with torch.no_grad():
            for view_mean, view_variance in zip(mean, variance * bessel_correction, strict=True):
                norm.running_mean.lerp_(view_mean[0], norm.momentum)
                norm.running_var.lerp_(view_variance[0], norm.momentum)
        return (mask * norm.bias).addcmul(centered, norm.weight * (variance + norm.eps).rsqrt()).flatten(0, 1)

    @cached_property
    def _norm_factors(self) -> tuple[Tensor, Tensor, Tensor]:
        mask = self.node_mask.view(len(self.layout), -1, 1)
        counts = mask.sum(1, keepdim=True)
        return mask, mask / counts, counts / (counts - 1).clamp(min=1)

    def sum_nodes(self, x: Tensor) -> Tensor:
        return x.new_zeros(self.graph_count + 1, x.shape[1]).index_add_(0, self.graph_index, x)[:-1]


@compile_kernel
def _fill_layouts(
    node_ptr: np.ndarray,
    edge_ptr: np.ndarray,
    edges: np.ndarray,
    node_rows: np.ndarray,
    edge_rows: np.ndarray,
    batches: np.ndarray,
    view: int,
    node_capacity: int,
    edge_capacity: int,
    layouts: np.ndarray,
) -> None:
    count, first_row = batches.shape[1], view * node_capacity
    for step in range(len(batches)):
        out = layouts[step, view]
        out[:count] = batches[step]
        features, graph_index = out[count : count + 2 * node_capacity].reshape(2, node_capacity)
        low, high, edge_features = out[count + 2 * node_capacity :].reshape(3, edge_capacity)
        row, entry = 0, 0
        for slot, graph in enumerate(batches[step]):
            shift = first_row + row - node_ptr[graph]
            for node in range(node_ptr[graph], node_ptr[graph + 1]):
                features[row], graph_index[row] = node_rows[node] + 1, view * count + slot
                row += 1
            for edge in range(edge_ptr[graph], edge_ptr[graph + 1]):
                low[entry], high[entry] = edges[edge, 0] + shift, edges[edge, 1] + shift
                edge_features[entry] = edge_rows[edge] + 1 if len(edge_rows) else 0
                entry += 1
        features[row:], graph_index[row:] = 0, layouts.shape[1] * count
        low[entry:] = high[entry:] = first_row + node_capacity - 1
        edge_features[entry:] = 0
