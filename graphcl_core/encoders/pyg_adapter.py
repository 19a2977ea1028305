"""Adapters between `Encoder` and the calling convention of PyTorch Geometric."""

import inspect
from annotationlib import Format
from collections.abc import Callable, Iterator

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from graphcl_core.data import ConnectivityEncoder, GraphBatch
from graphcl_core.encoders.base import Encoder, Readout
from graphcl_core.runtime import check_pyg_failure


class PygEncoder(Encoder):
    """Runs the PyG module from a user's `factory(feature_count)`, once for each view.

    The module gets `x` and `edge_index`, and `batch`, `edge_attr` and `edge_weight` if its `forward` names them. It
    returns one row for each graph, or one for each node, which is then pooled.
    """

    reads_edge_features = "optional"

    def __init__(self, factory: Callable[[int], nn.Module], feature_count: int, readout: Readout = "sum") -> None:
        super().__init__()
        try:
            self.module, self.readout = factory(feature_count), readout
        except Exception as error:
            check_pyg_failure(error)
            raise
        # FORWARDREF: an annotation may name something that is imported for type checking only.
        signature = inspect.signature(self.module.forward, annotation_format=Format.FORWARDREF)
        self.keywords = signature.parameters.keys() & {"batch", "edge_attr", "edge_weight"}

    def forward(self, batch: GraphBatch) -> Tensor:
        if batch.target_rows is not None:
            return super().forward(batch)
        output = self._run_module(batch)
        return output if len(output) == batch.graph_count else batch.pool_nodes(output, self.readout)

    def propagate(self, batch: GraphBatch) -> Iterator[Tensor]:
        if len(output := self._run_module(batch)) != len(batch.x):
            raise ValueError("This needs node embeddings, but the encoder returns one row for each graph.")
        yield output

    def _run_module(self, batch: GraphBatch) -> Tensor:
        outputs, start = [], 0
        for size in batch.view_sizes:
            graph_index = batch.graph_index[start : start + size]
            edge_mask = (batch.edge_index[0] >= start) & (batch.edge_index[0] < start + size)
            edge_attr = batch.edge_attr[edge_mask] if batch.edge_attr.shape[1] else None
            weights = None if batch.edge_weight is None else batch.edge_weight[edge_mask]
            available = {"batch": graph_index - graph_index[0], "edge_attr": edge_attr, "edge_weight": weights}
            options = {name: available[name] for name in self.keywords}
            outputs.append(
                self.module(batch.x[start : start + size], batch.edge_index[:, edge_mask] - start, **options)
            )
            start += size
        return torch.cat(outputs)


class PygModule(nn.Module):
    """An `Encoder` with PyG's signature, for the `Data` objects from `model.encode_pyg`.

    If the encoder reads edge features, the last columns of `x` hold their sum at each node, which is used when
    `edge_attr` is not given. Pass `edge_attr` after a transform that changes the edges.
    """

    def __init__(self, encoder: Encoder, feature_count: int, connectivity: ConnectivityEncoder, level: str) -> None:
        super().__init__()
        self.encoder, self.feature_count, self.connectivity, self.level = encoder, feature_count, connectivity, level

    def forward(
        self,
        x: Tensor,
        edge_index: Tensor,
        batch: Tensor | None = None,
        edge_attr: Tensor | None = None,
        edge_weight: Tensor | None = None,
    ) -> Tensor:
        x, feature_sums = x[:, : self.feature_count], x[:, self.feature_count :]
        if edge_weight is None and self.connectivity.weighted:
            raise ValueError("This model reads edge weights. Pass edge_weight=data.edge_weight.")
        if edge_attr is None and feature_sums.shape[1] and "edge_attr" in getattr(self.encoder, "keywords", ()):
            raise ValueError("This encoder reads each edge's features. Pass edge_attr=data.edge_attr.")
        features = x.new_zeros(edge_index.shape[1], feature_sums.shape[1]) if edge_attr is None else edge_attr
        weights, attributes = self.connectivity.encode(edge_weight, features)
        if self.connectivity.directed:
            edge_index, attributes, weights = self.connectivity.list_messages(edge_index, weights, attributes)
        else:  # `edge_index` has both directions already
            attributes, weights = attributes[:, 0], None if weights is None else weights[:, 0]
        batch = edge_index.new_zeros(len(x)) if batch is None else batch
        graph_batch = GraphBatch(x, edge_index, attributes, batch, int(batch.max()) + 1, [len(x)], weights)
        if edge_attr is None:
            graph_batch.edge_feature_sums += F.pad(feature_sums, (0, self.connectivity.width))
        if self.level == "node":
            graph_batch.target_rows = torch.arange(len(x), device=x.device)
        return self.encoder(graph_batch)
