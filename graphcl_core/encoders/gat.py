"""Graph attention network (Veličković et al. 2018, arXiv:1710.10903)."""

from typing import Annotated

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from graphcl_core.data import GraphBatch
from graphcl_core.encoders.base import Layers, Readout, Width
from graphcl_core.encoders.gcn import GCN, Activation, AllLayers, BatchNorm, HiddenWidth, LinearOutput
from graphcl_core.registry import ENCODERS, Hyperparameter


@ENCODERS.register("gat")
class GAT(GCN):
    """GCN whose average over a node v and its neighbors u has the weights softmax_u(LeakyReLU(a · h_u + b · h_v)).

    Each head averages its own columns. An edge's weight multiplies its exponential.
    """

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
        heads: Annotated[int, Hyperparameter("Attention heads, which share the width.", minimum=1)] = 4,
    ) -> None:
        shape = (layers, width, readout, hidden_width, activation, batch_norm, linear_output, all_layers)
        super().__init__(feature_count, edge_feature_count, *shape)
        sizes = [hidden_width or width] * (layers - 1) + [width]
        if any(size % heads for size in sizes):
            raise ValueError(f"heads must divide the width of each layer; got {heads} and {sizes}.")
        self.attention = nn.ParameterList(torch.randn(heads, size // heads, 2) * size**-0.5 for size in sizes)

    def aggregate(self, x: Tensor, batch: GraphBatch, layer: int) -> Tensor:
        (sources, targets), vectors, outputs = batch.edge_index, self.attention[layer], []
        for head, vector in zip(x.chunk(len(vectors), dim=1), vectors, strict=True):
            as_source, as_target = (head @ vector).T
            own_scores = F.leaky_relu(as_source + as_target, 0.2)
            scores = F.leaky_relu(as_source.index_select(0, sources) + as_target.index_select(0, targets), 0.2)
            maxima = own_scores.detach().scatter_reduce(0, targets, scores.detach(), "amax")
            own_weights, weights = (own_scores - maxima).exp(), (scores - maxima[targets]).exp()
            weights = weights if batch.edge_weight is None else weights * batch.edge_weight
            totals = own_weights.index_add(0, targets, weights.abs())
            output = batch.aggregate_neighbors(head, weights).addcmul_(own_weights[:, None], head) / totals[:, None]
            outputs.append(output if x.requires_grad else head.copy_(output))  # a second copy of x can take gigabytes
        return torch.cat(outputs, dim=1) if x.requires_grad else x
