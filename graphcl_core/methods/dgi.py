"""Deep Graph Infomax (Veličković et al. 2019, arXiv:1809.10341)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from graphcl_core.data import GraphBatch
from graphcl_core.encoders import Encoder
from graphcl_core.methods.base import NODE_DEFAULTS, Method
from graphcl_core.registry import METHODS


@METHODS.register("dgi")
class DGIMethod(Method):
    """Tells the graph's nodes from those of a copy with shuffled features, by their agreement with the graph's mean."""

    defaults = NODE_DEFAULTS | {"layers": 1, "width": 512, "activation": "prelu", "epochs": 200}
    levels, view_count = ("node",), 0

    def __init__(self, encoder: Encoder, embedding_size: int) -> None:
        super().__init__(encoder, embedding_size)
        self.head, self.discriminator = nn.Identity(), nn.Linear(embedding_size, embedding_size, bias=False)
        self.offset = nn.Parameter(torch.zeros(1))

    def compute_scores(self, batch: GraphBatch) -> tuple[Tensor, Tensor]:
        """Each target node's log-odds of being real, with its own features and with shuffled ones."""
        shuffled = batch.x.index_select(0, torch.randperm(len(batch.x), device=batch.x.device))
        real, corrupted = self.encoder(batch), self.encoder(batch.with_features(shuffled))
        direction = self.discriminator(real.mean(0).sigmoid())
        return real @ direction + self.offset, corrupted @ direction + self.offset

    def compute_loss(self, batch: GraphBatch) -> dict[str, Tensor]:
        real_scores, corrupted_scores = self.compute_scores(batch)
        return {"loss": (F.softplus(-real_scores).mean() + F.softplus(corrupted_scores).mean()) / 2}
