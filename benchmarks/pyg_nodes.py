"""GRACE, DGI and CCA-SSG in good, plain PyTorch Geometric, at their authors' settings for Cora: the speed baseline."""

from collections.abc import Iterator
from itertools import pairwise, starmap

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.data import Data
from torch_geometric.nn import GCNConv
from torch_geometric.utils import dropout_edge


class NodeBaseline(nn.Module):
    """Full-batch training on dense features."""

    lr = 0.001

    def __init__(self, *sizes: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(starmap(GCNConv, pairwise(sizes)))

    def encode_view(self, graph: Data, edge_drop: float, feature_mask: float) -> Tensor:
        x = graph.x * (torch.rand_like(graph.x[0]) >= feature_mask)
        edge_index, _ = dropout_edge(graph.edge_index, edge_drop)
        return self.layers[1](self.layers[0](x, edge_index).relu(), edge_index)

    def train_epochs(self, graph: Data, device: str) -> Iterator[float]:
        graph, optimizer = graph.clone().to(device), torch.optim.Adam(self.to(device).parameters(), self.lr)
        while True:
            optimizer.zero_grad()
            (loss := self(graph)).backward()
            optimizer.step()
            yield loss.item()


class GRACE(NodeBaseline):
    lr = 0.0005

    def __init__(self, feature_count: int) -> None:
        super().__init__(feature_count, 256, 128)
        self.head = nn.Sequential(nn.ReLU(), nn.Linear(128, 128), nn.ELU(), nn.Linear(128, 128))

    def forward(self, graph: Data) -> Tensor:
        z = [F.normalize(self.head(self.encode_view(graph, *rates))) for rates in ((0.2, 0.3), (0.4, 0.4))]
        losses = []
        for anchors, others in (z, z[::-1]):
            between, within = (torch.exp(anchors @ item.T / 0.4) for item in (others, anchors))
            losses.append((between.sum(1) + within.sum(1) - within.diagonal()).log() - between.diagonal().log())
        return torch.cat(losses).mean()


class DGI(NodeBaseline):
    def __init__(self, feature_count: int) -> None:
        super().__init__(feature_count, 512)
        self.activation, self.discriminator = nn.PReLU(512), nn.Linear(512, 512, bias=False)

    def forward(self, graph: Data) -> Tensor:
        shuffled = graph.x[torch.randperm(graph.num_nodes, device=graph.x.device)]
        real, corrupted = (self.activation(self.layers[0](x, graph.edge_index)) for x in (graph.x, shuffled))
        summary = self.discriminator(real.mean(0).sigmoid())
        return F.softplus(-(real @ summary)).mean() + F.softplus(corrupted @ summary).mean()


class CCASSG(NodeBaseline):
    def __init__(self, feature_count: int) -> None:
        super().__init__(feature_count, 512, 512)

    def forward(self, graph: Data) -> Tensor:
        states = [self.encode_view(graph, 0.4, 0.1) for _ in range(2)]
        z1, z2 = ((item - item.mean(0)) / item.std(0) for item in states)
        identity = torch.eye(512, device=z1.device)
        redundancy = sum(F.mse_loss(z.T @ z / len(z), identity, reduction="sum") for z in (z1, z2))
        return 0.001 * redundancy - (z1 * z2).mean(0).sum()


NODE_BASELINES = {"grace": GRACE, "dgi": DGI, "cca_ssg": CCASSG}
