"""The base class and shared hyperparameters of the encoders."""

from collections.abc import Iterable, Iterator
from typing import Annotated, ClassVar, Literal

import torch
from torch import Tensor, nn

from graphcl_core.data import GraphBatch
from graphcl_core.registry import Hyperparameter

Layers = Annotated[int, Hyperparameter("Rounds of message passing.", minimum=1)]
Width = Annotated[int, Hyperparameter("The size of a node's state in each layer.", minimum=1)]
Readout = Annotated[
    str, Hyperparameter("Pools node states; the sum keeps the graph's size.", choices=("sum", "mean", "max"))
]


def build_mlp(input_size: int, width: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(input_size, width), nn.ReLU(inplace=True), nn.Linear(width, width))


class Encoder(nn.Module):
    """Maps a `GraphBatch` to embeddings. A subclass implements `propagate`.

    Its constructor takes `feature_count` and `edge_feature_count`, then its hyperparameters.
    """

    title: ClassVar[str] = ""  # in menus, if not the class name
    reads_edge_features: ClassVar[Literal["never", "optional", "required"]] = "never"
    reads_coordinates: ClassVar[bool] = False  # if so, the third argument lists their columns in `batch.x`
    reads_sparse_features: ClassVar[bool] = False  # whether `batch.x` may be a sparse tensor
    readout = "sum"
    feature_count: int  # set by the estimator

    def propagate(self, batch: GraphBatch) -> Iterator[Tensor]:
        """Yield the node states [nodes, width] of each layer that is part of the embedding."""
        raise NotImplementedError(f"{type(self).__name__} needs a `propagate(self, batch)` method.")

    def pool(self, states: Iterable[Tensor], batch: GraphBatch) -> Tensor:
        """The graph embeddings for the `states` from `propagate`."""
        pooled = [batch.pool_nodes(x, self.readout) for x in states]
        return pooled[0] if len(pooled) == 1 else torch.cat(pooled, dim=1)

    def forward(self, batch: GraphBatch) -> Tensor:
        """[graphs, embedding size] or, at node level, [target nodes, embedding size]."""
        return self.pool(self.propagate(batch), batch)

    def embed_nodes(self, batch: GraphBatch) -> Tensor:
        """Node embeddings, [nodes, embedding size]."""
        return torch.cat(list(self.propagate(batch)), dim=1)
