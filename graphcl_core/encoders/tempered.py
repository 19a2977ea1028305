"""A GIN in which neither hubs nor large graphs dominate."""

from collections.abc import Iterable, Iterator

import torch
from torch import Tensor, nn

from graphcl_core.data import GraphBatch
from graphcl_core.encoders.base import Encoder, Layers, Readout, Width, build_mlp
from graphcl_core.registry import ENCODERS

DEGREE_BINS, MAX_LOG_DEGREE = 24, 6.0


@ENCODERS.register("tempered")
class TemperedGIN(Encoder):
    """h_v ← ReLU(BatchNorm(MLP((h_v + Σ_{u ∈ N(v)} h_u) / √(d_v + 1))))

    The first layer also reads the edge features, and the log degree interpolated over bins. The graph embedding is
    the asinh of every layer's pooled states, which is linear near 0 and logarithmic beyond.
    """

    title, reads_edge_features = "Tempered GIN", "optional"

    def __init__(
        self,
        feature_count: int,
        edge_feature_count: int,
        layers: Layers = 3,
        width: Width = 32,
        readout: Readout = "sum",
    ) -> None:
        super().__init__()
        input_sizes = [edge_feature_count + DEGREE_BINS + feature_count] + [width] * (layers - 1)
        self.mlps = nn.ModuleList(build_mlp(size, width) for size in input_sizes)
        self.norms = nn.ModuleList(nn.BatchNorm1d(width) for _ in input_sizes)
        self.readout = readout

    def propagate(self, batch: GraphBatch) -> Iterator[Tensor]:
        x = batch.x
        for layer, (mlp, norm) in enumerate(zip(self.mlps, self.norms, strict=True)):
            x = batch.aggregate_neighbors(x, include_self=True) * (batch.degrees + 1).rsqrt()
            if layer == 0:
                position = batch.degrees.log1p().clamp(max=MAX_LOG_DEGREE) * (DEGREE_BINS - 1) / MAX_LOG_DEGREE
                bins = (1 - (position - torch.arange(DEGREE_BINS, device=x.device)).abs()).relu()
                x = torch.cat([batch.edge_feature_sums, bins, x], dim=1)
            x = batch.apply_batch_norm(mlp(x), norm).relu()
            yield x

    def pool(self, states: Iterable[Tensor], batch: GraphBatch) -> Tensor:
        return super().pool(states, batch).asinh()
