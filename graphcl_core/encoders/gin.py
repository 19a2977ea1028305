"""Graph isomorphism network (Xu et al. 2019, arXiv:1810.00826), the encoder of the GraphCL paper."""

from collections.abc import Iterator

from torch import Tensor, nn

from graphcl_core.data import GraphBatch
from graphcl_core.encoders.base import Encoder, Layers, Readout, Width
from graphcl_core.registry import ENCODERS


@ENCODERS.register("gin")
class GIN(Encoder):
    """h_v ← BatchNorm(ReLU(MLP(h_v + Σ_{u ∈ N(v)} h_u)))

    The graph embedding concatenates the pooled states of every layer, so its size is `layers` × `width`.
    """

    def __init__(
        self,
        feature_count: int,
        edge_feature_count: int,
        layers: Layers = 3,
        width: Width = 32,
        readout: Readout = "sum",
    ) -> None:
        super().__init__()
        input_sizes = [feature_count] + [width] * (layers - 1)
        self.mlps = nn.ModuleList(
            nn.Sequential(nn.Linear(size, width), nn.ReLU(), nn.Linear(width, width)) for size in input_sizes
        )
        self.norms = nn.ModuleList(nn.BatchNorm1d(width) for _ in input_sizes)
        self.edge_linears = nn.ModuleList(
            nn.Linear(edge_feature_count, size, bias=False) for size in input_sizes if edge_feature_count
        )
        self.readout = readout

    def propagate(self, batch: GraphBatch) -> Iterator[Tensor]:
        x = batch.x
        for layer, (mlp, norm) in enumerate(zip(self.mlps, self.norms, strict=True)):
            x = batch.aggregate_neighbors(x, include_self=True)
            if self.edge_linears:  # the embedding is linear, so it can be applied after the sum over edges
                x = x + self.edge_linears[layer](batch.edge_feature_sums)
            x = batch.apply_batch_norm(mlp(x).relu(), norm)
            yield x


@ENCODERS.register("gine")
class GINE(GIN):
    """GIN in which each message also carries an embedding of its edge's features (Hu et al. 2020)."""

    title, reads_edge_features = "GIN with edges", "required"


@ENCODERS.register("auto")
class AutoGIN(GIN):
    """GINE for graphs with edge features, weights or direction, and GIN for the others."""

    title, reads_edge_features = "Auto", "optional"
