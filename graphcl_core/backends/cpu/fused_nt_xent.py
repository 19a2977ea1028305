"""The projection head and `losses/nt_xent.py`, with a hand-derived gradient."""

from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from graphcl_core.backends.cpu.autograd import ForwardResult, call_with_autograd
from graphcl_core.backends.cpu.kernels import Array, apply_bias_relu, matmul, relu_backward
from graphcl_core.data import GraphBatch, compile_kernel
from graphcl_core.methods.graphcl import GraphCLMethod


class FusedLossMethod(GraphCLMethod):
    def compute_loss(self, batch: GraphBatch) -> dict[str, Tensor]:
        metrics: dict[str, Tensor] = {}
        forward = partial(forward_head_and_loss, self.loss, metrics)
        return {"loss": call_with_autograd(forward, self.encoder(batch), *self.head.parameters()), **metrics}


def forward_head_and_loss(
    settings: Any, metrics: dict[str, Tensor], embeddings: Array, *weights: Array
) -> ForwardResult:
    """`settings` is the `NTXent` module. The rank has no gradient, and is stored in `metrics`."""
    weight1, bias1, weight2, bias2 = weights
    apply_bias_relu(hidden := matmul(embeddings, weight1.T), bias1, None, None)
    z = matmul(hidden, weight2.T) + bias2
    lengths = np.sqrt(np.vecdot(z, z)).clip(1e-6)[:, None]
    unit1, unit2 = (units := z / lengths).reshape(2, -1, z.shape[1])
    logits = matmul(unit2, unit1.T)  # one column for each anchor, since sums down columns vectorize
    logits /= settings.temperature
    exponents, margins, rank = _shift_logits(logits, 1 + settings.symmetric, settings.include_positive)
    loss, grad_logits = _compute_loss_and_gradient(np.exp(exponents, out=exponents), margins, settings.temperature)
    metrics["rank"] = torch.from_numpy(np.array(rank, z.dtype))

    def backward(grad_loss: Array) -> list[Array]:
        grad_z = np.concatenate([matmul(grad_logits.T, unit2), matmul(grad_logits, unit1)])
        _normalize_backward(grad_z, units, lengths, grad_loss.item())
        grad = matmul(grad_z, weight2)
        grad_bias1 = relu_backward(grad, hidden, None)[0]
        return [matmul(grad, weight1), matmul(grad.T, embeddings), grad_bias1, matmul(grad_z.T, hidden), grad_z.sum(0)]

    return np.array(loss, z.dtype), backward


@compile_kernel
def _shift_logits(logits: Array, directions: int, include_positive: bool) -> tuple:
    """For each direction, logits minus column maxima, and maxima minus positives; and the mean rank."""
    count, rank = len(logits), 0
    shifted, margins = np.empty((directions, count, count), logits.dtype), np.empty((directions, count), logits.dtype)
    positives = np.diag(logits)
    for a in range(count):
        for b in range(count):
            rank += int(logits[a, b] > positives[b]) - int(logits[a, b] < positives[b])
    for direction in range(directions):
        matrix, maxima = shifted[direction], np.full_like(positives, -np.inf)
        for a in range(count):
            for b in range(count):
                matrix[a, b] = logits[b, a] if direction else logits[a, b]
            if not include_positive:
                matrix[a, a] = -np.inf
            for b in range(count):
                maxima[b] = max(maxima[b], matrix[a, b])
        for a in range(count):
            margins[direction, a] = maxima[a] - positives[a]
            for b in range(count):
                matrix[a, b] -= maxima[b]
    return shifted, margins, rank / (2 * count) + (count + 1) / 2


@compile_kernel
def _compute_loss_and_gradient(weights: Array, margins: Array, temperature: float) -> tuple:
    """A logit's gradient is its fraction of the denominator, minus 1 for a positive."""
    loss, count, grad_logits = 0.0, weights.shape[1], np.zeros_like(weights[0])
    scale = 1 / (margins.size * temperature)
    for direction in range(len(weights)):
        matrix, sums = weights[direction], np.zeros_like(margins[0])
        for a in range(count):
            for b in range(count):
                sums[b] += matrix[a, b]
        for b in range(count):
            loss += margins[direction, b] + np.log(sums[b])
            sums[b] = scale / sums[b]
            grad_logits[b, b] -= scale
        for a in range(count):
            for b in range(count):
                grad_logits[a, b] += matrix[b, a] * sums[a] if direction else matrix[a, b] * sums[b]
    return loss / margins.size, grad_logits


@compile_kernel
def _normalize_backward(gradient: Array, units: Array, lengths: Array, factor: float) -> None:
    """The loss does not depend on a vector's length, so remove the radial part of `gradient`, in place."""
    for row in range(len(units)):
        radial, scale = np.dot(gradient[row], units[row]), gradient.dtype.type(factor / lengths[row, 0])
        for k in range(units.shape[1]):
            gradient[row, k] = (gradient[row, k] - radial * units[row, k]) * scale
