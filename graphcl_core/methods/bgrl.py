"""BGRL: bootstrapped graph latents (Thakoor et al. 2022, arXiv:2102.06514)."""

from typing import Annotated

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from graphcl_core.augmentations import NodeDrop, Subgraph
from graphcl_core.data import GraphBatch
from graphcl_core.encoders import Encoder
from graphcl_core.methods.base import NODE_DEFAULTS, Method, build_node_view
from graphcl_core.methods.modules import copy_with_new_weights
from graphcl_core.registry import METHODS, Hyperparameter

Momentum = Annotated[float, Hyperparameter("How slowly the target follows the encoder.", minimum=0, maximum=1)]


@METHODS.register("bgrl")
class BGRLMethod(Method):
    """Predicts, from one view, what a moving average of the encoder makes of the other. It needs no negatives.

    L = 2 − cos(predictor(online₁), target₂) − cos(predictor(online₂), target₁)
    """

    defaults = {"views": (NodeDrop(0.2), Subgraph(0.2)), "lr": 0.001}
    node_defaults = NODE_DEFAULTS | {"views": (build_node_view(0.5, 0.5),) * 2, "activation": "prelu"}
    node_defaults |= {"batch_norm": True, "momentum": 0.9}
    levels = ("graph", "node")

    def __init__(self, encoder: Encoder, embedding_size: int, momentum: Momentum = 0.99) -> None:
        super().__init__(encoder, embedding_size)
        self.target, self.momentum = copy_with_new_weights(encoder).requires_grad_(False), momentum
        self.head = nn.Sequential(nn.Linear(embedding_size, 512), nn.PReLU(), nn.Linear(512, embedding_size))

    def compute_loss(self, batch: GraphBatch) -> dict[str, Tensor]:
        predictions = self.head(self.encoder(batch))
        with torch.no_grad():
            targets = self.target(batch).roll(len(predictions) // 2, dims=0)  # each row's other view
        return {"loss": 2 - 2 * torch.linalg.vecdot(F.normalize(predictions), F.normalize(targets)).mean()}

    @torch.no_grad()
    def update_after_step(self) -> None:
        for target, online in zip(self.target.parameters(), self.encoder.parameters(), strict=True):
            target.lerp_(online, 1 - self.momentum)
