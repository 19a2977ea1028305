"""Batch norm over merged rows, as fused loops with a hand-derived gradient."""

from typing import Any

import numpy as np

from graphcl_core.backends.cpu.autograd import ForwardResult
from graphcl_core.backends.cpu.merging import LayerGraph
from graphcl_core.data.csr import compile_kernel, unsigned

Array = np.ndarray
BLOCK_SIZE = 32  # rows that are summed in single precision


def apply_weighted_norm(
    layer: LayerGraph, norm: Any, floor: float, states: Array, scale: Array, shift: Array, bias: Array
) -> ForwardResult:
    """Batch norm in training mode, on the CPU, view by view, where row i stands for `layer.counts[i]` equal nodes.

    It reads `max(states + bias, floor)`: with a floor of 0, that is the end of a layer and the ReLU after it.
    That equals `max(states, floor − bias) + bias`, and a bias outside changes only the running mean.
    """
    inputs = (np.ascontiguousarray(states), floor - bias, scale, layer.counts, layer.view_ptr)
    momentum = 1 - (1 - norm.momentum) ** layer.view_copies  # an update for each view
    running = (norm.running_mean.numpy(), norm.running_var.numpy(), momentum, norm.eps)
    result = np.empty(states.shape, states.dtype)
    moments = _normalize(*inputs, shift, bias, *running, result)
    return result, lambda gradient: (gradient, *_normalize_backward(*inputs, moments, gradient))


@compile_kernel
def _sum_columns(states: Array, floor: Array, center: Array, weights: Array, gradient: Array | None) -> Array:
    """Σ t and Σ t × (state − center), where t is the gradient or, without one, weight × (state − center).

    Short blocks are summed in single precision, which is fast, and their totals in double.
    """
    width = states.shape[1]
    sums, plain_sums, product = np.zeros((2, width)), np.zeros_like(center), np.zeros_like(center)
    for start in range(0, len(states), BLOCK_SIZE):
        for row in range(unsigned(start), unsigned(min(start + BLOCK_SIZE, len(states)))):
            weight = np.float32(weights[row])
            for k in range(width):
                deviation = max(states[row, k], floor[k]) - center[k]
                term = weight * deviation if gradient is None else gradient[row, k]
                plain_sums[k] += term
                product[k] += term * deviation
        for k in range(width):
            sums[0, k] += plain_sums[k]
            sums[1, k] += product[k]
            plain_sums[k] = product[k] = 0
    return sums


@compile_kernel
def _compute_moments(states: Array, floor: Array, weights: Array) -> tuple:
    """Mean and variance, centered on the first row; or on the mean, if that row is an outlier and loses precision."""
    mean = np.maximum(states[0], floor).astype(np.float64)
    for _ in range(2):
        center = mean.astype(states.dtype)
        shift, square = _sum_columns(states, floor, center, weights, None) / weights.sum()
        mean, variance = center + shift, np.maximum(square - shift**2, 0)
        if (shift**2 <= 100 * variance).all():
            break
    return mean, variance


@compile_kernel
def _normalize(
    states: Array,
    floor: Array,
    scale: Array,
    counts: Array,
    views: Array,
    shift: Array,
    bias: Array,
    running_mean: Array,
    running_variance: Array,
    momentum: float,
    epsilon: float,
    result: Array,
) -> Array:
    """Return each view's means, inverse standard deviations and node count."""
    width = states.shape[1]
    moments = np.empty((len(views) - 1, 3, width))
    factor, offset = np.empty(width, states.dtype), np.empty(width, states.dtype)
    for view in range(len(views) - 1):
        rows = slice(views[view], views[view + 1])
        view_states, weights, out = states[rows], counts[rows], result[rows]
        (means, variances), nodes = _compute_moments(view_states, floor, weights), weights.sum()
        for k in range(width):
            mean, variance = means[k], variances[k]
            inverse = 1 / np.sqrt(variance + epsilon)
            moments[view, 0, k], moments[view, 1, k], moments[view, 2, k] = mean, inverse, nodes
            factor[k], offset[k] = scale[k] * inverse, shift[k] - scale[k] * inverse * mean
            running_mean[k] += momentum * (mean + bias[k] - running_mean[k])
            running_variance[k] += momentum * (variance * nodes / max(nodes - 1, 1) - running_variance[k])
        for row in range(len(view_states)):
            for k in range(width):
                out[row, k] = max(view_states[row, k], floor[k]) * factor[k] + offset[k]
    return moments


@compile_kernel
def _normalize_backward(
    states: Array,
    floor: Array,
    scale: Array,
    counts: Array,
    views: Array,
    moments: Array,
    gradient: Array,
) -> tuple:
    """Turn `gradient` into that of `states`, in place. Return the gradients of the scale, shift and bias."""
    width = states.shape[1]
    grad_scale, grad_shift, grad_bias = np.zeros_like(scale), np.zeros_like(scale), np.zeros_like(scale)
    factor, slope, offset = np.empty_like(grad_scale), np.empty_like(grad_scale), np.empty_like(grad_scale)
    for view in range(len(views) - 1):
        rows = slice(views[view], views[view + 1])
        view_states, weights, grad = states[rows], counts[rows], gradient[rows]
        center = moments[view, 0].astype(states.dtype)
        sums = _sum_columns(view_states, floor, center, weights, grad)
        for k in range(width):
            mean, inverse, nodes = moments[view, 0, k], moments[view, 1, k], moments[view, 2, k]
            covariance = (sums[1, k] - (mean - center[k]) * sums[0, k]) * inverse
            grad_scale[k] += covariance
            grad_shift[k] += sums[0, k]
            # Each node also changed the view's mean and variance.
            factor[k] = scale[k] * inverse
            slope[k] = factor[k] * covariance * inverse / nodes
            offset[k] = factor[k] * sums[0, k] / nodes - slope[k] * mean
        for row in range(len(view_states)):
            weight = np.float32(weights[row])
            for k in range(width):
                grad_state = grad[row, k] * factor[k] - weight * (view_states[row, k] * slope[k] + offset[k])
                grad[row, k] = grad_state * np.float32(view_states[row, k] > floor[k])
                grad_bias[k] += grad[row, k]
    return grad_scale, grad_shift, grad_bias
