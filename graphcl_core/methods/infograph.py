"""InfoGraph (Sun et al. 2020, arXiv:1908.01000)."""

import torch
from torch import Tensor

from graphcl_core.data import GraphBatch
from graphcl_core.encoders import Encoder
from graphcl_core.losses import compute_jensen_shannon
from graphcl_core.methods.base import Method
from graphcl_core.methods.modules import ResidualHead
from graphcl_core.registry import METHODS


@METHODS.register("infograph")
class InfoGraphMethod(Method):
    """Tells a graph's own nodes from those of the batch's other graphs. It needs no augmentation."""

    defaults = {"lr": 0.001}
    view_count, has_node_head = 0, True

    def __init__(self, encoder: Encoder, embedding_size: int) -> None:
        super().__init__(encoder, embedding_size)
        self.head, self.node_head = ResidualHead(embedding_size), ResidualHead(embedding_size)

    def compute_loss(self, batch: GraphBatch) -> dict[str, Tensor]:
        states = list(self.encoder.propagate(batch))
        scores = self.node_head(torch.cat(states, dim=1)) @ self.head(self.encoder.pool(states, batch)).T
        return {"loss": compute_jensen_shannon(scores, batch.graph_index)}
