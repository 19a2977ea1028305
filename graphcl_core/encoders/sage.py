"""Mean aggregation with a separate self weight, as in GraphSAGE (Hamilton et al. 2017, arXiv:1706.02216)."""

from collections.abc import Iterable, Iterator
from itertools import cycle
from typing import Annotated

import torch
from torch import Tensor, nn

from graphcl_core.data import GraphBatch
from graphcl_core.encoders.base import Encoder, Layers, Width, build_mlp
from graphcl_core.registry import ENCODERS, Hyperparameter

Readouts = Annotated[
    str, Hyperparameter("Pools node states; mean+max keeps both.", choices=("sum", "mean", "max", "mean+max"))
]


@ENCODERS.register("sage")
class SAGE(Encoder):
    """h_v ← ReLU(BatchNorm(W (h_v ‖ mean_{u ∈ N(v)} h_u)))

    In the first layer, W is an MLP that also reads the mean of a node's edge features. Every layer is pooled.
    """

    title, reads_edge_features = "Mean aggregation", "optional"
    mean_count = 1  # the neighbor means that a layer reads

    def __init__(
        self,
        feature_count: int,
        edge_feature_count: int,
        layers: Layers = 3,
        width: Width = 32,
        readout: Readouts = "mean",
    ) -> None:
        super().__init__()
        input_sizes = [size * (1 + self.mean_count) for size in [feature_count] + [width] * (layers - 1)]
        input_sizes[0] += edge_feature_count
        self.updates = nn.ModuleList(
            [build_mlp(input_sizes[0], width), *(nn.Linear(size, width) for size in input_sizes[1:])]
        )
        self.norms = nn.ModuleList(nn.BatchNorm1d(width) for _ in input_sizes)
        self.readout = readout

    def weigh_edges(self, batch: GraphBatch) -> list[Tensor]:
        """The weights [edges] of each neighbor mean."""
        weights = batch.degrees[:, 0].clamp(min=1e-12).reciprocal()[batch.edge_index[1]]
        return [weights if batch.edge_weight is None else weights * batch.edge_weight]

    def propagate(self, batch: GraphBatch) -> Iterator[Tensor]:
        x, edge_weights = batch.x, self.weigh_edges(batch)
        for layer, (update, norm) in enumerate(zip(self.updates, self.norms, strict=True)):
            inputs = [x, *(batch.aggregate_neighbors(x, weights) for weights in edge_weights)]
            if layer == 0:
                inputs.append(batch.edge_feature_sums / batch.degrees.clamp(min=1))
            x = batch.apply_batch_norm(update(torch.cat(inputs, dim=1)), norm).relu()
            yield from [x] * len(self.readout.split("+"))  # so that node and graph embeddings have equal sizes

    def pool(self, states: Iterable[Tensor], batch: GraphBatch) -> Tensor:
        return torch.cat(list(map(batch.pool_nodes, states, cycle(self.readout.split("+")))), dim=1)
