"""Graph convolutional network (Kipf and Welling 2017, arXiv:1609.02907)."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Annotated

from torch import Tensor, nn

from graphcl_core.data import GraphBatch
from graphcl_core.encoders.base import Encoder, Layers, Readout, Width
from graphcl_core.registry import ENCODERS, Hyperparameter

HiddenWidth = Annotated[int | None, Hyperparameter("The width before the last layer, if it differs.", minimum=1)]
Activation = Annotated[str, Hyperparameter("The nonlinearity; prelu learns its slope.", choices=("relu", "prelu"))]
BatchNorm = Annotated[bool, Hyperparameter("Normalize each layer's output.")]
LinearOutput = Annotated[bool, Hyperparameter("Leave out the last layer's activation.")]
AllLayers = Annotated[bool, Hyperparameter("Embed with every layer's state, not only the last.")]


@ENCODERS.register("gcn")
class GCN(Encoder):
    """h ← BatchNorm(activation(Linear(Â h))), where Â averages over a node and its neighbors."""

    reads_sparse_features = True

    def __init__(
        self,
        feature_count: int,
        edge_feature_count: int,
        layers: Layers = 3,
        width: Width = 32,
        readout: Readout = "sum",
        hidden_width: HiddenWidth = None,
        activation: Activation = "relu",
        batch_norm: BatchNorm = True,
        linear_output: LinearOutput = False,
        all_layers: AllLayers = True,
    ) -> None:
        super().__init__()
        sizes = [hidden_width or width] * (layers - 1) + [width]
        self.linears = nn.ModuleList(nn.Linear(*pair) for pair in pairwise([feature_count, *sizes]))
        for linear in () if batch_norm else self.linears:  # torch's initial biases would outweigh the features
            weight, bias = linear.parameters()
            nn.init.xavier_uniform_(weight)
            nn.init.zeros_(bias)
        self.norms = nn.ModuleList(nn.BatchNorm1d(size) for size in sizes if batch_norm)
        self.activations = nn.ModuleList(
            nn.PReLU(size) if activation == "prelu" else nn.ReLU(inplace=True) for size in sizes
        )
        if linear_output:
            self.activations[-1] = nn.Identity()
        self.readout, self.all_layers = readout, all_layers

    def propagate(self, batch: GraphBatch) -> Iterator[Tensor]:
        x = batch.x
        for layer, (linear, activation) in enumerate(zip(self.linears, self.activations, strict=True)):
            weight, bias = linear.parameters()
            x = batch.apply_weight(x, weight)  # first, so that sparse features stay sparse
            x = self.aggregate(x, batch, layer)
            x = activation(x.add_(bias))
            x = batch.apply_batch_norm(x, self.norms[layer]) if self.norms else x
            if self.all_layers or layer == len(self.linears) - 1:
                yield x

    def aggregate(self, x: Tensor, batch: GraphBatch, layer: int) -> Tensor:
        return batch.convolve(x)
