"""Batches whose operations run as compiled kernels, and whose tensors are built only if they are read."""

from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from graphcl_core.backends.cpu.autograd import call_with_autograd
from graphcl_core.backends.cpu.batch_norm import apply_weighted_norm
from graphcl_core.backends.cpu.kernels import Array, Links, locate_maxima, scatter_tensor, scatter_weighted
from graphcl_core.backends.cpu.merging import LayerGraph, build_layers, build_unmerged_layer
from graphcl_core.data import GraphBatch, Graphs, InputSpec
from graphcl_core.data.csr import compile_kernel, unsigned
from graphcl_core.data.wl_hash import factorize_hashes, hash_features
from graphcl_core.loader import ViewLoader


class CpuBatch(GraphBatch):
    """One row for each node."""

    is_modified = False  # whether `x` or `edge_weight` differs from `graphs`
    has_scaled_edges = False

    def __init__(self, graphs: Graphs, spec: InputSpec, view_count: int, ids: Any, has_equal_views: bool) -> None:
        self.graphs, self.spec, self.view_count, self.has_equal_views = graphs, spec, view_count, has_equal_views
        self.graph_count, self.graph_ids = len(graphs), torch.as_tensor(ids)
        self.view_starts = graphs.node_ptr[: -1 : len(graphs) // view_count]

    @classmethod
    def collate(
        cls, graphs: Graphs, spec: InputSpec, view_count: int = 1, graph_ids: Any = (), has_equal_views: bool = False
    ) -> Self:
        return cls(graphs, spec, view_count, graph_ids, has_equal_views)

    x = cached_property(lambda self: self.spec.encode_nodes(self.graphs.node_features))
    _messages = cached_property(lambda self: self.spec.encode_messages(self.graphs))
    edge_index = cached_property(lambda self: self._messages[0])
    edge_attr = cached_property(lambda self: self._messages[1])
    edge_weight = cached_property(lambda self: None if self.spec.connectivity.is_trivial else self._messages[2])
    graph_index = cached_property(lambda self: self.spec.to_tensor(self.graphs.graph_of_node))
    view_sizes = cached_property(lambda self: np.diff(self.view_starts, append=self.graphs.num_nodes).tolist())
    graph_sizes = cached_property(lambda self: self.spec.to_tensor(self.graphs.sizes[:, None].astype(float)))

    @cached_property
    def layer(self) -> LayerGraph:
        return build_unmerged_layer(self.graphs, self.view_starts, self.edge_arrays[0])

    @property
    def pooling_links(self) -> Links:
        return self.graphs.graph_of_node, self.layer.row_of_node

    def aggregate_neighbors(self, x: Tensor, edge_weight: Tensor | None = None, include_self: bool = False) -> Tensor:
        weight = self.edge_weight if edge_weight is None and self.has_scaled_edges else edge_weight
        if weight is not None:
            sums = scatter_weighted(x, weight, (self.edge_index[1].numpy(), self.edge_index[0].numpy()))
            return sums + x if include_self else sums
        (targets, sources), row_count = self.layer.links, len(self.layer.counts)
        start = 0 if include_self else row_count
        weights = None if self.layer.link_weights is None else self.layer.link_weights[start:]
        return scatter_tensor(x, (targets[start:], sources[start:]), row_count, weights)

    def convolve(self, x: Tensor) -> Tensor:
        if self.has_scaled_edges:
            return super().convolve(x)
        return scatter_tensor(x, self.layer.links, len(x), self._normalized_weights)

    @cached_property
    def _normalized_weights(self) -> Array:
        (targets, sources), scales = self.layer.links, (self.degrees[:, 0] + 1).rsqrt().numpy()
        weights = scales[targets] * scales[sources]
        return weights if self.layer.link_weights is None else weights * self.layer.link_weights

    def apply_weight(self, x: Tensor, weight: Tensor) -> Tensor:
        if not x.is_sparse:
            return super().apply_weight(x, weight)
        rows, columns = x._indices().numpy()  # unlike `indices()`, it does not require sorted entries
        return scatter_tensor(weight.T, (rows, columns), len(x), x._values().numpy())

    def with_features(self, x: Tensor) -> Self:
        _ = self.layer, self.degrees  # computed once, for both batches
        result = super().with_features(x)
        result.is_modified = True
        return result

    def scale_edges(self, factors: Tensor) -> GraphBatch:
        scaled, result = super().scale_edges(factors), self.with_features(self.x)
        result.has_scaled_edges, result.edge_weight, result.edge_attr = True, scaled.edge_weight, scaled.edge_attr
        result.degrees, result.edge_feature_sums = scaled.degrees, scaled.edge_feature_sums
        return result

    def apply_batch_norm(self, x: Tensor, norm: nn.Module) -> Tensor:
        if type(norm) is not nn.BatchNorm1d:
            return super().apply_batch_norm(x, norm)
        if not norm.training:
            return norm(x)
        forward = partial(apply_weighted_norm, self.layer, norm, -np.inf)
        return call_with_autograd(forward, x, norm.weight, norm.bias, torch.zeros_like(norm.bias))

    def sum_nodes(self, x: Tensor) -> Tensor:
        return scatter_tensor(x, self.pooling_links, self.graph_count)

    def max_nodes(self, x: Tensor) -> Tensor:
        return x.gather(0, torch.from_numpy(locate_maxima(x.detach().numpy(), self.pooling_links, self.graph_count)))

    @cached_property
    def degrees(self) -> Tensor:
        weights = self.edge_arrays[0]
        degrees = (
            self.graphs.degrees[:, None].astype(np.float32)
            if weights is None
            else self._sum_at_nodes(np.abs(weights)[:, :, None])
        )
        return self.spec.to_tensor(degrees[self.layer.first_node])

    @cached_property
    def edge_feature_sums(self) -> Tensor:
        return self.spec.to_tensor(self.edge_arrays[1].take(self.layer.first_node, 0))

    @cached_property
    def edge_arrays(self) -> tuple[Array | None, Array]:
        """The weights of each edge's messages, and the sum of their attributes at each node."""
        if self.spec.connectivity.is_trivial and not self.spec.edge_encoding.width:
            return None, np.empty((self.graphs.num_nodes, 0), np.float32)
        weights, attributes = self.spec.encode_edges(self.graphs)
        return None if weights is None else weights.numpy(), self._sum_at_nodes(attributes.numpy())

    def _sum_at_nodes(self, values: Array) -> Array:
        return _sum_at_endpoints(values, self.graphs.edges, self.graphs.num_nodes)


def can_merge(batch: GraphBatch) -> bool:
    return isinstance(batch, CpuBatch) and not batch.is_modified


class MergedBatch(CpuBatch):
    """For one pass through an encoder. Each aggregation moves on to the next layer, which has its own rows."""

    _layers: Iterator[LayerGraph]

    @classmethod
    def wrap(cls, batch: GraphBatch) -> Self:
        assert isinstance(batch, CpuBatch)
        graphs, spec = batch.graphs, batch.spec
        merged = cls(graphs, spec, batch.view_count, batch.graph_ids, batch.has_equal_views)
        colors = hash_features(graphs.node_features, spec.node_encoding.names)
        groups, copies = factorize_hashes(colors), batch.view_count if batch.has_equal_views else 1
        weights, edge_sums = merged.edge_arrays
        merged.x = spec.encode_nodes(graphs.node_features.take(groups[1]))
        merged._layers = build_layers(
            graphs,
            batch.view_starts[::copies],
            copies,
            colors,
            groups,
            weights,
            edge_sums if edge_sums.shape[1] else None,
        )
        return merged

    def advance_layer(self) -> LayerGraph:
        self.layer = next(self._layers)
        for name in ("degrees", "edge_feature_sums"):
            vars(self).pop(name, None)
        return self.layer

    def aggregate_neighbors(self, x: Tensor, edge_weight: Tensor | None = None, include_self: bool = False) -> Tensor:
        if edge_weight is not None or not include_self:
            raise ValueError(
                "A color identifies only the sum over a node and its neighbors, with the weights of the data."
            )
        self.advance_layer()
        return super().aggregate_neighbors(x, include_self=True)


class CpuLoader(ViewLoader):
    batch_class = CpuBatch


@compile_kernel
def _sum_at_endpoints(values: Array, edges: Array, node_count: int) -> Array:
    """`values` is [edges, sides, width], as from `ConnectivityEncoder.encode`."""
    sums, last_side = np.zeros((node_count, values.shape[2]), values.dtype), values.shape[1] - 1
    for row in range(len(edges)):
        u, v = unsigned(edges[row, 0]), unsigned(edges[row, 1])
        for column in range(values.shape[2]):
            sums[u, column] += values[row, 0, column]
            sums[v, column] += values[row, last_side, column]
    return sums
