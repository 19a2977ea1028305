"""`encoders/gin.py` in training mode, with a hand-derived gradient.

A fused layer reuses its buffers, and multiplies by its first weight before it sums over neighbors and edges. Both
operations are linear, so their order is free, and there are fewer rows before the sum.
"""

from functools import partial
from typing import Any

import numpy as np
from torch import Tensor, nn

from graphcl_core.backends.cpu.autograd import ForwardResult, call_with_autograd
from graphcl_core.backends.cpu.batch import MergedBatch, can_merge
from graphcl_core.backends.cpu.batch_norm import apply_weighted_norm
from graphcl_core.backends.cpu.kernels import Array, add_rows, apply_bias_relu, matmul, relu_backward, scatter_rows
from graphcl_core.data import GraphBatch
from graphcl_core.encoders.gin import GIN


class FusedGIN(GIN):
    def forward(self, batch: GraphBatch) -> Tensor:
        if not (can_merge(batch) and all(norm.training for norm in self.norms)):
            return super().forward(batch)
        return call_with_autograd(partial(forward_gin, self, batch), *self.parameters())


def forward_gin(gin: GIN, graph_batch: GraphBatch, *weights: Array) -> ForwardResult:
    """`weights` are `gin.parameters()`: 4 for each MLP, then 2 for each norm, then 1 for each edge layer."""
    batch, depth = MergedBatch.wrap(graph_batch), len(gin.norms)
    x, pooled, saved = batch.x.numpy(), [], []
    for index, norm in enumerate(gin.norms):
        positions = [*range(4 * index, 4 * index + 4), 4 * depth + 2 * index, 4 * depth + 2 * index + 1]
        positions += [6 * depth + index] * (len(weights) > 6 * depth)
        x, backward_layer = _forward_layer(batch, norm, index > 0, x, *[weights[item] for item in positions])
        pooled.append(scatter_rows(x, batch.pooling_links, batch.graph_count))
        saved.append((positions, batch.pooling_links[::-1], backward_layer))
    shape, sizes = x.shape, 1 if gin.readout == "sum" else batch.graph_sizes.numpy()

    def backward(grad_output: Array) -> list[Any]:
        grad: Any = np.zeros(shape, grad_output.dtype)
        grad_weights: dict[int, Array | None] = {}
        for index, (positions, links, backward_layer) in reversed(list(enumerate(saved))):
            add_rows(grad_output[:, index * shape[1] : (index + 1) * shape[1]] / sizes, links, grad, None)
            grad, *grad_layer = backward_layer(grad)
            grad_weights.update(zip(positions, grad_layer, strict=True))
        return [grad_weights[position] for position in range(len(weights))]

    return np.concatenate(pooled, axis=1) / sizes, backward


def _forward_layer(
    batch: MergedBatch, norm: nn.Module, needs_grad_input: bool, x: Array, *weights: Array
) -> ForwardResult:
    weight1, bias1, weight2, bias2, scale, shift, *edge_weights = weights
    layer, input_count = batch.advance_layer(), len(x)
    edge_sums = batch.edge_feature_sums.numpy() if edge_weights else None
    if edge_weights:  # the edge features' embeddings pass through `weight1` as additional rows
        x = np.vstack([x, edge_weights[0].T])
    products = matmul(x, weight1.T)
    hidden = scatter_rows(products, layer.links, len(layer.counts), layer.link_weights)
    apply_bias_relu(hidden, bias1, edge_sums, products[input_count:])
    output, backward_norm = apply_weighted_norm(layer, norm, 0, matmul(hidden, weight2.T), scale, shift, bias2)

    def backward(grad: Any) -> list[Array | None]:
        grad, grad_scale, grad_shift, grad_bias2 = backward_norm(grad)
        grad_weight2, grad = matmul(grad.T, hidden), matmul(grad, weight2)
        sums = relu_backward(grad, hidden, edge_sums)
        grad = scatter_rows(grad, layer.links[::-1], len(x), layer.link_weights)
        grad[input_count:] = sums[1:]
        grad_input = matmul(grad[:input_count], weight1) if needs_grad_input else None
        grad_edges = [matmul(sums[1:], weight1).T] if edge_weights else []
        return [grad_input, matmul(grad.T, x), sums[0], grad_weight2, grad_bias2, grad_scale, grad_shift, *grad_edges]

    return output, backward
