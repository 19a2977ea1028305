"""Each graph-level method in good, plain PyTorch Geometric, with the lab's default sizes: the speed baseline.

Augmentations act on a whole batch and are approximate, so this is for timing and is no oracle.
"""

import copy
import random
from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.data import Batch, Data
from torch_geometric.loader import DataLoader
from torch_geometric.nn import APPNP, GCNConv, MessagePassing, global_add_pool
from torch_geometric.utils import dropout_edge, scatter, subgraph

WIDTH, SIZE = 32, 96
type View = tuple[Tensor, Tensor, Tensor]  # node features, edge index, graph of each node


class SumConv(MessagePassing):
    """The aggregation of `GINConv`, with optional edge weights."""

    def forward(self, x: Tensor, edge_index: Tensor, weights: Tensor | None = None) -> Tensor:
        return x + self.propagate(edge_index, x=x, weights=weights)

    def message(self, x_j: Tensor, weights: Tensor | None) -> Tensor:
        return x_j if weights is None else x_j * weights[:, None]


def build_mlp(input_size: int, width: int, output_size: int) -> nn.Module:
    return nn.Sequential(nn.Linear(input_size, width), nn.ReLU(), nn.Linear(width, output_size))


class GIN(nn.Module):
    def __init__(self, feature_count: int, conv: nn.Module | None = None) -> None:
        super().__init__()
        self.conv = conv or SumConv()
        self.layers = nn.ModuleList(
            nn.Sequential(build_mlp(size, WIDTH, WIDTH), nn.ReLU(), nn.BatchNorm1d(WIDTH))
            for size in (feature_count, WIDTH, WIDTH)
        )

    def forward(self, x: Tensor, edge_index: Tensor, weights: Tensor | None = None) -> Tensor:
        return torch.cat([x := layer(self.conv(x, edge_index, weights)) for layer in self.layers], dim=1)

    def pool(self, view: View, graph_count: int, weights: Tensor | None = None) -> Tensor:
        return global_add_pool(self(view[0], view[1], weights), view[2], graph_count)


class ResidualHead(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(*[item for _ in range(3) for item in (nn.Linear(SIZE, SIZE), nn.ReLU())])
        self.shortcut = nn.Linear(SIZE, SIZE)

    def forward(self, x: Tensor) -> Tensor:
        return self.layers(x) + self.shortcut(x)


def keep_nodes(batch: Batch, keep: Tensor) -> View:
    return batch.x[keep], subgraph(keep, batch.edge_index, relabel_nodes=True)[0], batch.batch[keep]


def augment(batch: Batch, name: str) -> View:
    x, edge_index, graph = batch.x, batch.edge_index, batch.batch
    if name == "node_drop":
        return keep_nodes(batch, torch.rand_like(x[:, 0]) > 0.2)
    if name == "attr_mask":
        return x * (torch.rand_like(x[:, :1]) > 0.2), edge_index, graph
    if name == "edge_perturb":
        kept = dropout_edge(edge_index, 0.2, force_undirected=True)[0]
        sources = edge_index[0, torch.rand_like(edge_index[0], dtype=x.dtype) < 0.1]
        starts, sizes = batch.ptr[graph[sources]], batch.ptr.diff()[graph[sources]]
        added = torch.stack([sources, starts + (torch.rand_like(sources, dtype=x.dtype) * sizes).long()])
        return x, torch.cat([kept, added, added.flip(0)], dim=1), graph
    if name == "subgraph":  # breadth-first from each graph's first node, until it has 80% of the nodes
        keep = torch.zeros_like(graph, dtype=torch.bool).index_fill(0, batch.ptr[:-1], True)
        while True:
            is_growing = scatter(keep.long(), graph) < 0.8 * batch.ptr.diff()
            frontier = edge_index[1, keep[edge_index[0]] & ~keep[edge_index[1]] & is_growing[graph[edge_index[1]]]]
            if not len(frontier):
                return keep_nodes(batch, keep)
            keep[frontier] = True
    return x, edge_index, graph


def compute_nt_xent(z1: Tensor, z2: Tensor) -> Tensor:
    similarities = (F.normalize(z1) @ F.normalize(z2).T / 0.2).exp()
    return -(similarities.diag() / (similarities.sum(1) - similarities.diag())).log().mean()


def compute_jensen_shannon(nodes: Tensor, graphs: Tensor, graph_index: Tensor) -> Tensor:
    scores = nodes @ graphs.T
    positives = scores.gather(1, graph_index[:, None])
    negatives = (F.softplus(scores).sum() - F.softplus(positives).sum()) / (scores.numel() - len(scores))
    return F.softplus(-positives).mean() + negatives


class Baseline(nn.Module):
    lr = 0.001

    def __init__(self, feature_count: int) -> None:
        super().__init__()
        self.encoder, self.head = GIN(feature_count), build_mlp(SIZE, SIZE, SIZE)

    def project(self, batch: Batch, view: str = "identity") -> Tensor:
        return self.head(self.encoder.pool(augment(batch, view), len(batch)))

    def update_after_step(self) -> None:
        pass

    def update_after_epoch(self, data: list[Data], device: str) -> None:
        pass

    def train_epochs(self, data: list[Data], device: str) -> Iterator[float]:
        optimizer = torch.optim.Adam(self.to(device).parameters(), self.lr)
        while True:
            for batch in DataLoader(data, 128, shuffle=True):
                optimizer.zero_grad()
                (loss := self(batch.to(device))).backward()
                optimizer.step()
                self.update_after_step()
            self.update_after_epoch(data, device)
            yield loss.item()


class InfoGraph(Baseline):
    def __init__(self, feature_count: int) -> None:
        super().__init__(feature_count)
        self.head, self.node_head = ResidualHead(), ResidualHead()

    def forward(self, batch: Batch) -> Tensor:
        nodes = self.encoder(batch.x, batch.edge_index)
        graphs = self.head(global_add_pool(nodes, batch.batch))
        return compute_jensen_shannon(self.node_head(nodes), graphs, batch.batch)


class JOAO(Baseline):
    """One augmentation for each batch, which is cheaper than one for each graph."""

    names = ("node_drop", "edge_perturb", "subgraph", "attr_mask", "identity")

    def forward(self, batch: Batch, view: str | None = None) -> Tensor:
        return compute_nt_xent(self.project(batch), self.project(batch, view or random.choice(self.names[:4])))

    @torch.no_grad()
    def update_after_epoch(self, data: list[Data], device: str) -> None:
        for batch in DataLoader(random.sample(data, max(len(data) // 5, 128)), 128):
            self.losses = [self(batch.to(device), name) for name in self.names]


class SimGRACE(Baseline):
    def __init__(self, feature_count: int) -> None:
        super().__init__(feature_count)
        self.noisy = copy.deepcopy(self.encoder).requires_grad_(False)

    def forward(self, batch: Batch) -> Tensor:
        with torch.no_grad():
            for noisy, weight in zip(self.noisy.parameters(), self.encoder.parameters(), strict=True):
                noisy.copy_(weight + weight.std() * torch.randn_like(weight))
            anchors = self.head(self.noisy.pool(augment(batch, "identity"), len(batch)))
        return compute_nt_xent(anchors, self.project(batch))


class ADGCL(Baseline):
    """With the lab's single backward pass. The authors' alternating steps take about twice as long."""

    def __init__(self, feature_count: int) -> None:
        super().__init__(feature_count)
        self.augmenter, self.edge_mlp = GIN(feature_count), build_mlp(2 * SIZE, 64, 1)

    def forward(self, batch: Batch) -> Tensor:
        nodes, (sources, targets) = self.augmenter(batch.x, batch.edge_index), batch.edge_index
        logits = self.edge_mlp(torch.cat([nodes.index_select(0, sources), nodes.index_select(0, targets)], dim=1))[:, 0]
        weights = (logits + torch.rand_like(logits).logit(eps=1e-4)).sigmoid()
        view = self.encoder.pool(augment(batch, "identity"), len(batch), 2 * weights.detach() - weights)
        dropped = scatter(1 - weights, batch.batch[sources], reduce="mean").mean()
        return compute_nt_xent(self.project(batch), self.head(view)) + 5 * dropped


class MVGRL(InfoGraph):
    def __init__(self, feature_count: int) -> None:
        super().__init__(feature_count)
        self.diffusion_encoder = GIN(feature_count, APPNP(K=8, alpha=0.2))

    def forward(self, batch: Batch) -> Tensor:
        states = [encoder(batch.x, batch.edge_index) for encoder in (self.encoder, self.diffusion_encoder)]
        graphs = [self.head(global_add_pool(nodes, batch.batch)) for nodes in states]
        first, second = (compute_jensen_shannon(self.node_head(states[i]), graphs[1 - i], batch.batch) for i in (0, 1))
        return first + second


class GraphMAE(Baseline):
    def __init__(self, feature_count: int) -> None:
        super().__init__(feature_count)
        self.token, self.bridge = nn.Parameter(torch.zeros(feature_count)), nn.Linear(SIZE, SIZE, bias=False)
        self.decoder = GCNConv(SIZE, feature_count)

    def forward(self, batch: Batch) -> Tensor:
        is_masked = torch.rand_like(batch.x[:, :1]) < 0.5
        states = self.bridge(self.encoder(torch.where(is_masked, self.token, batch.x), batch.edge_index))
        predictions, rows = self.decoder(states * ~is_masked, batch.edge_index), is_masked[:, 0]
        return (1 - F.cosine_similarity(predictions[rows], batch.x[rows])).square().mean()


class BGRL(Baseline):
    def __init__(self, feature_count: int) -> None:
        super().__init__(feature_count)
        self.target, self.head = GIN(feature_count).requires_grad_(False), build_mlp(SIZE, 512, SIZE)

    def forward(self, batch: Batch) -> Tensor:
        views = [augment(batch, name) for name in ("node_drop", "subgraph")]
        online = [self.head(self.encoder.pool(view, len(batch))) for view in views]
        targets = [self.target.pool(view, len(batch)) for view in views]
        return 2 - sum(F.cosine_similarity(online[i], targets[1 - i]).mean() for i in (0, 1))

    @torch.no_grad()
    def update_after_step(self) -> None:
        for target, online in zip(self.target.parameters(), self.encoder.parameters(), strict=True):
            target.lerp_(online, 0.01)


BASELINES = {item.__name__.lower(): item for item in (InfoGraph, JOAO, SimGRACE, ADGCL, MVGRL, GraphMAE, BGRL)}
