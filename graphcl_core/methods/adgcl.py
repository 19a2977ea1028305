"""AD-GCL: adversarial graph augmentation (Suresh et al. 2021, arXiv:2106.05819)."""

from collections.abc import Callable
from typing import Annotated

import torch
from torch import Tensor, nn
from torch.optim import AdamW, Optimizer

from graphcl_core.data import GraphBatch
from graphcl_core.encoders import Encoder
from graphcl_core.methods.base import Method
from graphcl_core.methods.modules import copy_with_new_weights
from graphcl_core.registry import METHODS, Hyperparameter

DropPenalty = Annotated[float, Hyperparameter("The augmenter's cost of dropping edges.", minimum=0)]


@METHODS.register("adgcl")
class ADGCLMethod(Method):
    """A second network learns which edges to drop so that the views disagree, and the encoder resists it.

    The encoder minimizes the loss L. The augmenter maximizes L − `drop_penalty` × the fraction of edges dropped.
    Both take their step from one backward pass, in which the gradient of L is reversed at the edge weights.
    """

    defaults = {"loss": "nt_xent", "lr": 0.001}
    view_count, needs_batch_operations = 0, True

    def __init__(
        self,
        encoder: Encoder,
        embedding_size: int,
        loss: Callable[[Tensor, Tensor], Tensor],
        drop_penalty: DropPenalty = 5.0,
    ) -> None:
        super().__init__(encoder, embedding_size)
        self.loss, self.drop_penalty = loss, drop_penalty
        self.augmenter = copy_with_new_weights(encoder)
        self.endpoint_linear, self.edge_linear = nn.Linear(embedding_size, 64), nn.Linear(64, 1)

    def compute_edge_logits(self, batch: GraphBatch) -> Tensor:
        """The log-odds of keeping each edge. `edge_index` lists all edges in one direction, and then in the other."""
        states = self.endpoint_linear(self.augmenter.embed_nodes(batch))
        sources, targets = batch.edge_index[:, : batch.edge_index.shape[1] // 2]
        return self.edge_linear((states.index_select(0, sources) + states.index_select(0, targets)).relu_())[:, 0]

    def sample_edge_weights(self, logits: Tensor) -> Tensor:
        """A differentiable relaxation of keeping each edge with probability sigmoid(logit)."""
        return (logits + torch.rand_like(logits).logit(eps=1e-4)).sigmoid()

    def compute_loss(self, batch: GraphBatch) -> dict[str, Tensor]:
        weights = self.sample_edge_weights(self.compute_edge_logits(batch)).repeat(2)
        view = batch.scale_edges(2 * weights.detach() - weights)  # equals `weights`, with the opposite gradient
        loss = self.loss(self.head(self.encoder(batch)), self.head(self.encoder(view)))
        graph_index = batch.graph_index[batch.edge_index[0]]
        edge_counts = graph_index.bincount(minlength=batch.graph_count)
        dropped = ((1 - weights) / edge_counts[graph_index]).sum() / edge_counts.count_nonzero().clamp(min=1)
        return {"loss": loss + self.drop_penalty * dropped, "contrast": loss, "dropped": dropped}

    def configure_optimizers(self, lr: float, weight_decay: float) -> list[Optimizer]:
        players = [self.encoder, self.head], [self.augmenter, self.endpoint_linear, self.edge_linear]
        if isinstance(self.loss, nn.Module):
            players[0].append(self.loss)
        return [AdamW(nn.ModuleList(item).parameters(), lr, weight_decay=weight_decay, fused=True) for item in players]
