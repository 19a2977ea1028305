"""A batch of graphs as plain tensors, with the operations that encoders are written in."""

import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data._utils.collate import default_collate_fn_map

from graphcl_core.data.columns import Columns
from graphcl_core.data.connectivity import ConnectivityEncoder
from graphcl_core.data.feature_encoder import FeatureEncoder
from graphcl_core.data.graphs import Graphs

# The extension point that `default_collate` documents. A torch DataLoader then yields `Graphs`.
default_collate_fn_map[Graphs] = lambda items, **_: items[0].concat(items)


@dataclass(frozen=True)
class InputSpec:
    """How a model converts `Graphs` to tensors."""

    node_encoding: FeatureEncoder
    edge_encoding: FeatureEncoder
    connectivity: ConnectivityEncoder
    device: torch.device
    dtype: torch.dtype
    level: str = "graph"
    allows_sparse: bool = False

    def to_tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.device, self.dtype if array.dtype.kind == "f" else torch.int64)

    def encode_nodes(self, features: Columns) -> Tensor:
        if not (self.allows_sparse and features.is_sparse):
            return self.to_tensor(self.node_encoding.encode(features))
        matrix = self.node_encoding.encode_sparse(features).tocoo()
        indices, values = self.to_tensor(np.stack(matrix.coords)), self.to_tensor(matrix.data)
        return torch.sparse_coo_tensor(indices, values, matrix.shape, check_invariants=False)

    def encode_edges(self, graphs: Graphs) -> tuple[Tensor | None, Tensor]:
        """The result of `ConnectivityEncoder.encode`."""
        weights = None if graphs.edge_weights is None else self.to_tensor(graphs.edge_weights)
        return self.connectivity.encode(weights, self.to_tensor(self.edge_encoding.encode(graphs.edge_features)))

    def encode_messages(self, graphs: Graphs) -> tuple[Tensor, Tensor, Tensor | None]:
        """`edge_index`, `edge_attr` and `edge_weight`, with a message in each direction of an edge."""
        return self.connectivity.list_messages(self.to_tensor(graphs.edges).T, *self.encode_edges(graphs))


@dataclass(eq=False, repr=False)
class GraphBatch:
    """One or more views of the same graphs: all graphs of the first view, then all of the second.

    A backend subclasses it and overrides the operations. A message follows an edge from its source to its target.
    """

    x: Tensor  # [nodes, features]
    edge_index: Tensor  # [2, edges]: sources and targets
    edge_attr: Tensor  # [edges, edge features]
    graph_index: Tensor  # [nodes]: each node's graph
    graph_count: int  # over all views
    view_sizes: list[int]  # the number of nodes in each view
    edge_weight: Tensor | None = None  # [edges]; None is 1 for every edge
    graph_ids: Tensor | None = None  # [graphs of one view]: their indices in the training set
    target_rows: Tensor | None = None  # at node level, the rows of the same nodes in each view, view by view

    @classmethod
    def collate(
        cls,
        graphs: Graphs,
        spec: InputSpec,
        view_count: int = 1,
        graph_ids: Any = (),
        has_equal_views: bool = False,  # a hint for backends
    ) -> GraphBatch:
        edge_index, edge_attr, edge_weight = spec.encode_messages(graphs)
        return cls(
            spec.encode_nodes(graphs.node_features),
            edge_index,
            edge_attr,
            spec.to_tensor(graphs.graph_of_node),
            len(graphs),
            graphs.sizes.reshape(view_count, -1).sum(1).tolist(),
            edge_weight,
            spec.to_tensor(np.asarray(graph_ids, np.int64)),
        )

    def aggregate_neighbors(self, x: Tensor, edge_weight: Tensor | None = None, include_self: bool = False) -> Tensor:
        """For each node v, Σ w_uv x_u over its incoming edges, plus x_v if `include_self`.

        `edge_weight` replaces the batch's own weights. The result is differentiable in both arguments.
        """
        sources, targets = self.edge_index
        weights = self.edge_weight if edge_weight is None else edge_weight
        messages = x.index_select(0, sources)
        messages = messages if weights is None else messages * weights[:, None]
        return (x if include_self else torch.zeros_like(x)).index_add(0, targets, messages)

    def convolve(self, x: Tensor) -> Tensor:
        """Â x = Σ_{u ∈ N(v) ∪ {v}} w_uv x_u / √((d_u + 1)(d_v + 1))"""
        scale = (self.degrees + 1).rsqrt()
        return scale * self.aggregate_neighbors(scale * x, include_self=True)

    def apply_weight(self, x: Tensor, weight: Tensor) -> Tensor:
        """x @ weight.T, where `x` may be sparse."""
        return x @ weight.T

    def apply_batch_norm(self, x: Tensor, norm: nn.Module) -> Tensor:
        """Normalize each view with its own statistics, as if the views were encoded one after the other."""
        return torch.cat([norm(view) for view in x.split(self.view_sizes)])

    def pool_nodes(self, x: Tensor, readout: str = "sum") -> Tensor:
        """[graphs, width]: the "sum", "mean" or "max" of each graph's rows of `x`. At node level, the targets."""
        if self.target_rows is not None:
            return x if len(self.target_rows) == len(x) else x.index_select(0, self.target_rows)
        if readout == "max":
            return self.max_nodes(x)
        sums = self.sum_nodes(x)
        return sums if readout == "sum" else sums / self.graph_sizes

    def sum_nodes(self, x: Tensor) -> Tensor:
        return x.new_zeros(self.graph_count, x.shape[1]).index_add(0, self.graph_index, x)

    def max_nodes(self, x: Tensor) -> Tensor:
        maxima = x.new_full((self.graph_count + 1, x.shape[1]), -torch.inf)  # padding rows go to the last graph
        return maxima.scatter_reduce(0, self.graph_index[:, None].expand_as(x), x, "amax")[:-1]

    def select_targets(self, rows: np.ndarray) -> Self:
        """Make this a batch at node level. `rows` must be ascending."""
        self.target_rows = torch.as_tensor(rows, device=self.graph_index.device)
        return self

    def with_features(self, x: Tensor) -> Self:
        """A copy with other node features."""
        result = copy.copy(self)
        result.x = x
        return result

    def scale_edges(self, factors: Tensor) -> GraphBatch:
        """A copy whose messages are multiplied by `factors` [edges], differentiably."""
        weights = factors if self.edge_weight is None else factors * self.edge_weight
        tensors = (self.x, self.edge_index, self.edge_attr * factors[:, None], self.graph_index)
        return GraphBatch(*tensors, self.graph_count, self.view_sizes, weights, self.graph_ids, self.target_rows)

    @cached_property
    def node_mask(self) -> Tensor:
        """[nodes, 1]: 1 for a node, and 0 for a row that a backend added as padding."""
        return torch.ones(len(self.x), 1, dtype=self.x.dtype, device=self.x.device)

    @cached_property
    def degrees(self) -> Tensor:
        """[nodes, 1]: the total absolute weight of each node's incoming edges."""
        return self.aggregate_neighbors(self.node_mask, None if self.edge_weight is None else self.edge_weight.abs())

    @cached_property
    def edge_feature_sums(self) -> Tensor:
        """[nodes, edge features]: the sum of `edge_attr` over each node's incoming edges."""
        sums = self.edge_attr.new_zeros(len(self.x), self.edge_attr.shape[1])
        return sums.index_add(0, self.edge_index[1], self.edge_attr)

    @cached_property
    def graph_sizes(self) -> Tensor:
        """[graphs, 1]: the number of nodes in each graph."""
        return self.sum_nodes(self.node_mask)

    @cached_property
    def max_graph_size(self) -> int:
        """An upper bound on `graph_sizes`."""
        return int(self.graph_sizes.max())
