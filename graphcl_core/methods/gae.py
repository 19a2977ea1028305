"""Graph autoencoder (Kipf and Welling 2016, arXiv:1611.07308)."""

import torch
import torch.nn.functional as F
from torch import Tensor

from graphcl_core.data import GraphBatch
from graphcl_core.methods.base import Method
from graphcl_core.registry import METHODS

TILE_SIZE = 64
MAX_EXACT_NODES = 256  # in a graph; a batch with a larger one samples pairs, whose number is quadratic
SAMPLE_COUNT = 8  # pairs for each node


@METHODS.register("gae")
class GAEMethod(Method):
    """Reconstructs the adjacency matrix: σ(z_u · z_v) predicts whether nodes u and v are adjacent."""

    view_count = 0

    def compute_loss(self, batch: GraphBatch) -> dict[str, Tensor]:
        """Binary cross-entropy over each graph's node pairs: Σ softplus(z_u · z_v) − Σ z_u · z_v over its edges."""
        z = self.head(self.encoder.embed_nodes(batch))
        # A target above 1 would make the loss unbounded, and two opposite edges share a pair of nodes.
        targets = None if batch.edge_weight is None else batch.edge_weight.abs().clamp(max=1) / 2
        edge_terms = (z * batch.aggregate_neighbors(z, targets)).sum(1, keepdim=True)
        draws = torch.rand(SAMPLE_COUNT, len(z), device=z.device)  # always: the trainer seeds steps if the first draws
        is_exact = batch.max_graph_size <= MAX_EXACT_NODES
        pair_terms = 2 * _sum_pair_terms(z, batch) if is_exact else _estimate_pair_terms(z, batch.graph_index, draws)
        losses = batch.pool_nodes(pair_terms - edge_terms)
        return {"loss": (losses / (batch.graph_sizes * (batch.graph_sizes - 1)).clamp(min=1)).mean()}


def _sum_pair_terms(z: Tensor, batch: GraphBatch) -> Tensor:
    """For each node u, Σ softplus(z_u · z_v) over the nodes v > u of its graph.

    Those lie within `max_graph_size` rows of u, so tiles along the diagonal replace the [nodes, nodes] matrix.
    """
    window, padding = TILE_SIZE + batch.max_graph_size, -len(z) % TILE_SIZE + batch.max_graph_size
    tiles = F.pad(z, (0, 0, 0, padding)).unfold(0, window, TILE_SIZE)
    graph_index = F.pad(batch.graph_index, (0, padding), value=-1).unfold(0, window, TILE_SIZE)
    is_pair = torch.triu(graph_index[:, :TILE_SIZE, None] == graph_index[:, None, :], diagonal=1)
    return (F.softplus(tiles[:, :, :TILE_SIZE].mT @ tiles) * is_pair).sum(2).view(-1, 1)[: len(z)]


def _estimate_pair_terms(z: Tensor, graph_index: Tensor, draws: Tensor) -> Tensor:
    """For each node u, an unbiased estimate of Σ softplus(z_u · z_v) over the other nodes v of its graph."""
    starts = torch.searchsorted(graph_index, graph_index)
    sizes = torch.searchsorted(graph_index, graph_index, right=True) - starts
    offsets = 1 + (draws * (sizes - 1)).long()
    partners = starts + (torch.arange(len(z), device=z.device) - starts + offsets) % sizes
    terms = torch.stack([F.softplus((z * z.index_select(0, rows)).sum(1)) for rows in partners])
    return (terms.mean(0) * (sizes - 1))[:, None]
