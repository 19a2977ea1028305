"""GraphCL (You et al. 2020, arXiv:2010.13902)."""

from collections.abc import Callable

import torch
from torch import Tensor

from graphcl_core.augmentations import NodeDrop, Subgraph
from graphcl_core.data import GraphBatch
from graphcl_core.encoders import Encoder
from graphcl_core.losses import compute_logits, compute_ranks
from graphcl_core.methods.base import Method
from graphcl_core.registry import METHODS


@METHODS.register("graphcl")
class GraphCLMethod(Method):
    """Trains two augmented views of each graph to agree after the encoder and a projection head."""

    defaults = {"views": (NodeDrop(0.2), Subgraph(0.2)), "loss": "nt_xent"}

    def __init__(self, encoder: Encoder, embedding_size: int, loss: Callable[[Tensor, Tensor], Tensor]) -> None:
        super().__init__(encoder, embedding_size)
        self.loss = loss

    def compute_loss(self, batch: GraphBatch) -> dict[str, Tensor]:
        embeddings = self.encoder(batch)  # the first view of every graph, then the second
        z1, z2 = self.head(embeddings).chunk(2)
        with torch.no_grad():  # unlike the loss, the positive's rank is comparable between settings
            rank = compute_ranks(compute_logits(z1, z2, temperature=1)).mean()
        return {"loss": self.loss(z1, z2), "rank": rank}
