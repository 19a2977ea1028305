"""Deep Graph Infomax (Veličković et al. 2019, arXiv:1809.10341) on a batch of graphs, as in the GraphCL paper."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from graphcl_core.data import GraphBatch
from graphcl_core.encoders import Encoder, build_mlp
from graphcl_core.methods.base import Method
from graphcl_core.registry import METHODS


@METHODS.register("infomax")
class InfomaxMethod(Method):
    """Tells a graph's own nodes from those of the batch's other graphs, with the Jensen-Shannon estimator."""

    view_count = 0

    def __init__(self, encoder: Encoder, embedding_size: int) -> None:
        super().__init__(encoder, embedding_size)
        self.node_head = build_mlp(embedding_size, embedding_size)

    def compute_loss(self, batch: GraphBatch) -> dict[str, Tensor]:
        states = list(self.encoder.propagate(batch))
        logits = self.node_head(torch.cat(states, dim=1)) @ self.head(self.encoder.pool(states, batch)).T
        is_member = batch.graph_index[:, None] == torch.arange(batch.graph_count, device=logits.device)
        positives, negatives = is_member * batch.node_mask, ~is_member * batch.node_mask
        positive_loss = (F.softplus(-logits) * positives).sum() / positives.sum()
        negative_loss = (F.softplus(logits) * negatives).sum() / negatives.sum()
        return {"loss": positive_loss + negative_loss - 2 * math.log(2)}
