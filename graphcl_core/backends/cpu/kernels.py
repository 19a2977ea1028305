"""The sparse and dense operations that take most of an encoder's time."""

import numpy as np
import torch
from torch import Tensor, nn

from graphcl_core.backends.cpu.autograd import ForwardResult, call_with_autograd
from graphcl_core.data.csr import compile_kernel, unsigned

Array = np.ndarray
type Links = tuple[Array, Array]  # target rows and source rows


def scatter_tensor(x: Tensor, links: Links, row_count: int, weights: Array | None = None) -> Tensor:
    """`scatter_rows` with a gradient."""

    def forward(rows: Array) -> ForwardResult:
        source_count = len(rows)
        result = scatter_rows(rows, links, row_count, weights)
        return result, lambda grad: [scatter_rows(grad, links[::-1], source_count, weights)]

    return call_with_autograd(forward, x)


def scatter_weighted(x: Tensor, weights: Tensor, links: Links) -> Tensor:
    """`scatter_rows` within the rows of `x`, with a gradient for `weights` too."""
    if not weights.requires_grad:
        return scatter_tensor(x, links, len(x), weights.contiguous().numpy())

    def forward(rows: Array, values: Array) -> ForwardResult:
        rows, values = np.ascontiguousarray(rows), np.ascontiguousarray(values)
        return scatter_rows(rows, links, len(rows), values), lambda grad: [
            scatter_rows(grad, links[::-1], len(rows), values),
            _multiply_rows(grad, rows, links),
        ]

    return call_with_autograd(forward, x, weights)


@compile_kernel
def _multiply_rows(left: Array, right: Array, links: Links) -> Array:
    products = np.empty(len(links[0]), left.dtype)
    for link in range(len(products)):
        products[link] = np.dot(left[links[0][link]], right[links[1][link]])
    return products


def scatter_rows(x: Array, links: Links, row_count: int, weights: Array | None = None) -> Array:
    """`row_count` rows, to which each link adds its weight times `x[source]` at `target`."""
    result = np.zeros((row_count, x.shape[1]), x.dtype)
    add_rows(np.ascontiguousarray(x), links, result, weights)
    return result


@compile_kernel
def add_rows(x: Array, links: Links, result: Array, weights: Array | None) -> None:
    targets, sources = links
    for link in range(len(targets)):
        target, source = unsigned(targets[link]), unsigned(sources[link])
        weight = np.float32(1) if weights is None else weights[link]
        for k in range(x.shape[1]):
            result[target, k] += weight * x[source, k]


@compile_kernel
def locate_maxima(x: Array, links: Links, row_count: int) -> Array:
    """For each target and column, the source whose value in `x` is the largest. Every target needs a link."""
    maxima, rows = np.full((row_count, x.shape[1]), -np.inf, x.dtype), np.zeros((row_count, x.shape[1]), np.int32)
    for link in range(len(links[0])):
        target, source = unsigned(links[0][link]), links[1][link]
        for k in range(x.shape[1]):
            value = x[unsigned(source), k]
            rows[target, k] = source if value > maxima[target, k] else rows[target, k]
            maxima[target, k] = max(value, maxima[target, k])
    return rows.astype(np.int64)


class NumpyDropout(nn.Dropout):
    """NumPy draws the mask several times as fast as torch."""

    def forward(self, x: Tensor) -> Tensor:
        if not (self.training and 0 < self.p < 1):
            return super().forward(x)
        draws = np.random.default_rng(int(torch.randint(2**62, ()))).random(x.shape, np.float32)
        return x * torch.from_numpy((draws >= self.p) * np.float32(1 / (1 - self.p)))


def matmul(left: Array, right: Array) -> Array:
    """NumPy is faster on one thread. On more, its threads would compete with torch's."""
    if torch.get_num_threads() == 1:
        return left @ right
    return (torch.from_numpy(left) @ torch.from_numpy(right)).numpy()


@compile_kernel
def apply_bias_relu(x: Array, bias: Array, edge_sums: Array | None, edge_rows: Array | None) -> None:
    """x ← ReLU(x + edge_sums @ edge_rows + bias)"""
    for row in range(len(x)):
        if edge_sums is not None and edge_rows is not None:
            for feature in range(edge_sums.shape[1]):
                value = edge_sums[row, feature]
                if value:  # mostly 0, and BLAS is slow on a matrix this narrow
                    for k in range(x.shape[1]):
                        x[row, k] += value * edge_rows[feature, k]
        for k in range(x.shape[1]):
            x[row, k] = max(x[row, k] + bias[k], np.float32(0))


@compile_kernel
def relu_backward(grad: Array, output: Array, edge_sums: Array | None) -> Array:
    """Zero `grad` where `output` is 0. Return the gradient of `bias` in row 0, and that of `edge_rows` below it."""
    sums = np.zeros((1 if edge_sums is None else 1 + edge_sums.shape[1], grad.shape[1]), grad.dtype)
    for row in range(len(grad)):
        for k in range(grad.shape[1]):
            grad[row, k] *= np.float32(output[row, k] > 0)
            sums[0, k] += grad[row, k]
        if edge_sums is not None:
            for feature in range(edge_sums.shape[1]):
                value = edge_sums[row, feature]
                if value:
                    for k in range(grad.shape[1]):
                        sums[1 + feature, k] += value * grad[row, k]
    return sums
