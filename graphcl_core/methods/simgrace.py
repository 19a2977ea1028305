"""SimGRACE (Xia et al. 2022, arXiv:2202.03104)."""

from collections.abc import Callable
from typing import Annotated

import torch
from torch import Tensor
from torch.func import functional_call

from graphcl_core.data import GraphBatch
from graphcl_core.encoders import Encoder
from graphcl_core.methods.base import Method
from graphcl_core.registry import METHODS, Hyperparameter

Perturbation = Annotated[float, Hyperparameter("Noise on each weight tensor, in its standard deviations.", minimum=0)]


@METHODS.register("simgrace")
class SimGRACEMethod(Method):
    """Perturbs the encoder instead of the data: a copy with noisy weights gives the second view."""

    defaults = {"loss": "nt_xent", "symmetric": False}
    view_count = 0

    def __init__(
        self,
        encoder: Encoder,
        embedding_size: int,
        loss: Callable[[Tensor, Tensor], Tensor],
        perturbation: Perturbation = 1.0,
    ) -> None:
        super().__init__(encoder, embedding_size)
        self.loss, self.perturbation = loss, perturbation

    def perturb_state(self) -> dict[str, Tensor]:
        """The encoder's noisy weights. The buffers are copied, so that the noisy pass leaves batch norm's unchanged."""
        state = {name: buffer.clone() for name, buffer in self.encoder.named_buffers()}
        for name, weight in self.encoder.named_parameters():
            deviation = weight.std() if weight.numel() > 1 else 0
            state[name] = weight + self.perturbation * deviation * torch.randn_like(weight)
        return state

    def compute_loss(self, batch: GraphBatch) -> dict[str, Tensor]:
        with torch.no_grad():
            anchors = self.head(functional_call(self.encoder, self.perturb_state(), (batch,)))
        return {"loss": self.loss(anchors, self.head(self.encoder(batch)))}
