"""The encoder of the paper's semi-supervised experiments (Chen et al. 2019, arXiv:1905.04579)."""

from collections.abc import Iterable, Iterator

import torch
from torch import Tensor, nn

from graphcl_core.data import GraphBatch
from graphcl_core.encoders.base import Encoder, Layers, Readout, Width
from graphcl_core.registry import ENCODERS


@ENCODERS.register("resgcn")
class ResGCN(Encoder):
    """A linear layer, then `layers` times h ← ReLU(GCN(BatchNorm(h))). The last layer is pooled and transformed.

    As in the paper's code, it has no skip connections.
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
        input_sizes = [feature_count] + [width] * layers
        self.norms = nn.ModuleList(nn.BatchNorm1d(size) for size in input_sizes)
        self.linears = nn.ModuleList(nn.Linear(size, width) for size in input_sizes)
        self.output = nn.Sequential(nn.BatchNorm1d(width), nn.Linear(width, width), nn.ReLU(), nn.BatchNorm1d(width))
        self.readout = readout

    def propagate(self, batch: GraphBatch) -> Iterator[Tensor]:
        x = batch.x
        for layer, (norm, linear) in enumerate(zip(self.norms, self.linears, strict=True)):
            x = batch.apply_batch_norm(x, norm)
            x = linear(batch.convolve(x) if layer else x).relu_()
        yield x

    def pool(self, states: Iterable[Tensor], batch: GraphBatch) -> Tensor:
        return torch.cat([self.output(view) for view in super().pool(states, batch).chunk(len(batch.view_sizes))])
