"""GraphCL with GIN and NT-Xent as one autograd node over one flat parameter.

On small graphs, the per-tensor overhead of autograd and of the optimizer is a large part of a step.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from torch import Tensor, nn

from graphcl_core.backends.cpu.autograd import ForwardResult, call_with_autograd
from graphcl_core.backends.cpu.fused_gin import forward_gin
from graphcl_core.backends.cpu.fused_nt_xent import forward_head_and_loss
from graphcl_core.backends.cpu.kernels import Array
from graphcl_core.backends.cpu.optimizer import configure_optimizers
from graphcl_core.data import GraphBatch
from graphcl_core.methods import Method


class FusedStepMethod(Method):
    """The parameters of `method` become views of `vector`."""

    configure_optimizers = configure_optimizers

    def __init__(self, method: Any) -> None:
        nn.Module.__init__(self)
        # Not registered as submodules, since the fused code ignores their mode and setting it takes time.
        self.parts, parameters = (method.encoder, method.loss), list(method.parameters())
        self.vector = nn.utils.parameters_to_vector(parameters).detach()
        nn.utils.vector_to_parameters(self.vector, parameters)
        self.arrays = [parameter.detach().numpy() for parameter in parameters]
        self.vector.requires_grad_(all(parameter.requires_grad for parameter in parameters))

    def parameters(self, recurse: bool = True) -> Iterator[Any]:
        yield self.vector

    def compute_loss(self, batch: GraphBatch) -> dict[str, Tensor]:
        metrics: dict[str, Tensor] = {}

        def forward(_: Array) -> ForwardResult:
            embeddings, backward_gin = forward_gin(self.parts[0], batch, *self.arrays[:-4])
            loss, backward_loss = forward_head_and_loss(self.parts[1], metrics, embeddings, *self.arrays[-4:])

            def backward(grad_loss: Array) -> list[Array]:
                grad_embeddings, *grad_head = backward_loss(grad_loss)
                return [np.concatenate([*backward_gin(grad_embeddings), *grad_head], axis=None)]  # type: ignore[arg-type]

            return loss, backward

        return {"loss": call_with_autograd(forward, self.vector), **metrics}
