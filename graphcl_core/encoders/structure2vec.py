"""The encoder of the paper's adversarial experiments (Dai et al. 2016, arXiv:1603.05629)."""

from collections.abc import Iterator

from torch import Tensor, nn

from graphcl_core.data import GraphBatch
from graphcl_core.encoders.base import Encoder, Layers, Readout, Width
from graphcl_core.registry import ENCODERS


@ENCODERS.register("structure2vec")
class Structure2Vec(Encoder):
    """Mean-field updates h_v ← ReLU(W Σ_{u ∈ N(v)} h_u + U x_v), `layers` times with the same weights."""

    def __init__(
        self,
        feature_count: int,
        edge_feature_count: int,
        layers: Layers = 3,
        width: Width = 32,
        readout: Readout = "sum",
    ) -> None:
        super().__init__()
        self.input_linear, self.neighbor_linear = nn.Linear(feature_count, width), nn.Linear(width, width)
        self.layers, self.readout = layers, readout

    def propagate(self, batch: GraphBatch) -> Iterator[Tensor]:
        inputs = self.input_linear(batch.x)
        x = inputs.relu()
        for _ in range(self.layers):
            x = (self.neighbor_linear(batch.aggregate_neighbors(x)) + inputs).relu()
        yield x
