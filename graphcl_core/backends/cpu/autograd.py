"""Connects NumPy code with a hand-derived gradient to autograd. On small arrays, NumPy calls cost less than torch's."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

# `backward(grad_output)` may modify `grad_output` in place, but not the arrays saved by the forward pass.
type Backward = Callable[[np.ndarray], Sequence[np.ndarray | None]]
type ForwardResult = tuple[np.ndarray, Backward]


def call_with_autograd(forward: Callable[..., ForwardResult], *inputs: Tensor) -> Tensor:
    return _NumpyFunction.apply(forward, *inputs)


class _NumpyFunction(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, forward: Callable[..., ForwardResult], *inputs: Tensor) -> Tensor:
        result, ctx.run_backward = forward(*[tensor.numpy() for tensor in inputs])
        return torch.from_numpy(result)

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        gradients = ctx.run_backward(grad_output.numpy().copy())  # autograd may share `grad_output` between nodes
        return None, *[None if array is None else torch.from_numpy(array) for array in gradients]
