"""MVGRL: contrastive multi-view representation learning (Hassani and Khasahmadi 2020, arXiv:2006.05582)."""

from typing import Any

import torch
from torch import Tensor

from graphcl_core.augmentations.diffusion import Teleport
from graphcl_core.data import GraphBatch
from graphcl_core.encoders import Encoder
from graphcl_core.losses import compute_jensen_shannon
from graphcl_core.methods.base import Method
from graphcl_core.methods.modules import ResidualHead, copy_with_new_weights
from graphcl_core.registry import METHODS

DIFFUSION_STEPS = 8


class DiffusedBatch:
    """`batch` with its adjacency replaced by S = α (I − (1 − α) Â)⁻¹, which is applied as a series and never built."""

    def __init__(self, batch: GraphBatch, teleport: float) -> None:
        self.batch, self.teleport = batch, teleport

    def __getattr__(self, name: str) -> Any:
        return getattr(self.batch, name)

    def convolve(self, x: Tensor) -> Tensor:
        result = x
        for _ in range(DIFFUSION_STEPS):
            result = self.batch.convolve(result).lerp(x, self.teleport)
        return result

    def aggregate_neighbors(self, x: Tensor, edge_weight: Tensor | None = None, include_self: bool = False) -> Tensor:
        if edge_weight is not None:
            raise ValueError("MVGRL replaces the edge weights by a diffusion, so it cannot use attention. Use 'gcn'.")
        return self.convolve(x)


@METHODS.register("mvgrl")
class MVGRLMethod(Method):
    """Contrasts nodes seen through the adjacency with graphs seen through its diffusion, and the reverse.

    Each view has its own encoder. The embedding is the sum of the two projected graph vectors.
    """

    defaults = {"lr": 0.001}
    view_count, needs_batch_operations, has_node_head = 0, True, True

    def __init__(self, encoder: Encoder, embedding_size: int, teleport: Teleport = 0.2) -> None:
        super().__init__(encoder, embedding_size)
        self.diffusion_encoder, self.teleport = copy_with_new_weights(encoder), teleport
        self.head, self.node_head = ResidualHead(embedding_size), ResidualHead(embedding_size)

    def list_branches(self, batch: GraphBatch) -> list[tuple[Encoder, Any]]:
        return [(self.encoder, batch), (self.diffusion_encoder, DiffusedBatch(batch, self.teleport))]

    def compute_loss(self, batch: GraphBatch) -> dict[str, Tensor]:
        nodes, graphs = [], []
        for encoder, view in self.list_branches(batch):
            states = list(encoder.propagate(view))
            nodes.append(self.node_head(torch.cat(states, dim=1)))
            graphs.append(self.head(encoder.pool(states, batch)))
        first, second = (compute_jensen_shannon(nodes[i] @ graphs[1 - i].T, batch.graph_index) for i in (0, 1))
        return {"loss": first + second}

    def embed(self, batch: GraphBatch) -> Tensor:
        first, second = (self.head(encoder(view)) for encoder, view in self.list_branches(batch))
        return first + second

    def project(self, embeddings: Tensor) -> Tensor:
        return embeddings
