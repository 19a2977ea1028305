"""Fine-tuning, the molecular encoder and the paper's SVM, each beside a plain PyG or scikit-learn version."""

import argparse
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from measurement import time_epochs
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.svm import SVC
from torch import Tensor, nn
from torch_geometric.loader import DataLoader
from torch_geometric.nn import GINConv, MessagePassing, global_add_pool, global_mean_pool
from torch_geometric.utils import subgraph

import graphcl_lab as lab
from graphcl_core import GraphCL, Graphs, NodeDrop, nt_xent
from graphcl_core.encoders import build_mlp
from graphcl_lab.evaluation.finetune import finetune_epochs
from graphcl_lab.evaluation.finetune_config import FinetuneConfig
from graphcl_lab.evaluation.protocol import EvaluationProtocol
from graphcl_lab.evaluation.svm import COSTS


class BondConv(MessagePassing):
    def __init__(self, update: nn.Module, bonds: int, width: int) -> None:
        super().__init__()
        self.mlp, self.bonds = update, nn.Linear(bonds, width)

    def forward(self, x: Tensor, edges: Tensor, bonds: Tensor) -> Tensor:
        return self.mlp(x + self.propagate(edges, x=x, bonds=self.bonds(bonds)))

    def message(self, x_j: Tensor, bonds: Tensor) -> Tensor:
        return x_j + bonds


class Plain(nn.Module):
    """The shape of `model`'s encoder."""

    def __init__(self, model: GraphCL, sample: Any, dropout: float) -> None:
        super().__init__()
        self.dropout = nn.Dropout(dropout)
        width, self.wide = model.width, model.encoder == "molecular"
        self.atoms = nn.Linear(sample.num_features, width) if self.wide else nn.Identity()
        self.convs, self.norms = nn.ModuleList(), nn.ModuleList(nn.BatchNorm1d(width) for _ in range(model.layers))
        for size in [width if self.wide else sample.num_features] + [width] * (model.layers - 1):
            wide_mlp = nn.Sequential(nn.Linear(size, 2 * width), nn.ReLU(), nn.Linear(2 * width, width))
            update, bonds = wide_mlp if self.wide else build_mlp(size, width), sample.num_edge_features
            self.convs.append(BondConv(update, bonds, size) if model.edge_encoding_.width else GINConv(update))

    def forward(self, x: Tensor, edges: Tensor, bonds: Tensor, graph: Tensor, count: int) -> Tensor:
        x, pooled = self.atoms(x), []
        for conv, norm in zip(self.convs, self.norms, strict=True):
            x = conv(x, edges, bonds) if isinstance(conv, BondConv) else conv(x, edges)
            x = self.dropout(norm(x).relu()) if self.wide else norm(x.relu())
            pooled += [] if self.wide else [global_add_pool(x, graph, count)]
        return global_mean_pool(x, graph, count) if self.wide else torch.cat(pooled, 1)


def plain_epochs(model: GraphCL, graphs: Graphs, supervised: bool, dropout: float) -> Iterator[None]:
    data, size = graphs.to_pyg(), model.embedding_size_
    top = nn.Sequential(nn.BatchNorm1d(size), nn.Linear(size, 2)) if supervised else build_mlp(size, size)
    encoder = Plain(model, data[0], dropout).to(model.device_)
    optimiser = torch.optim.Adam([*encoder.parameters(), *top.to(model.device_).parameters()], 0.001)

    def dropped(batch: Any) -> Tensor:
        keep = torch.rand_like(batch.x[:, 0]) > 0.2
        edges, bonds = subgraph(keep, batch.edge_index, batch.edge_attr, relabel_nodes=True)
        return top(encoder(batch.x[keep], edges, bonds, batch.batch[keep], len(batch)))

    while True:
        for batch in (part.to(model.device_) for part in DataLoader(data, model.batch_size, shuffle=True)):
            if supervised:
                outputs = top(encoder(batch.x, batch.edge_index, batch.edge_attr, batch.batch, len(batch)))
                loss = F.cross_entropy(outputs, (batch.y.flatten() > 0).long())
            else:
                loss = nt_xent(dropped(batch), dropped(batch))
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
        yield loss.item()


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def race(name: str, data: str, supervised: bool, device: str, dropout: float = 0, **settings: Any) -> None:
    graphs = lab.load(data)
    model = GraphCL((NodeDrop(), NodeDrop()), lr=0.001, epochs=99, device=device, **settings).initialize(graphs)
    labels = np.eye(2)[(graphs.labels > 0).astype(int)]
    ours = (
        finetune_epochs(model, graphs, labels, "multiclass", FinetuneConfig(dropout=dropout), 99)
        if supervised
        else None
    )
    racers = (plain_epochs(model, graphs, supervised, dropout), ours or model.fit_epochs(graphs))
    show(f"{name}, an epoch", data, *time_epochs(racers, 5))


def svm(data: str) -> None:
    graphs, probe = lab.load(data), lab.Probe("svm", split="paper")
    embeddings, task = GraphCL().fit_transform(graphs).astype(float), EvaluationProtocol.from_graphs(graphs, probe)
    lab.score_embeddings(graphs[::20], embeddings[::20], probe)  # loads the compiled solver
    search = GridSearchCV(SVC(), {"C": COSTS}, cv=5)
    theirs, folds = timed(lambda: cross_val_score(search, embeddings, graphs.labels, cv=task.splits, n_jobs=-1))
    ours, score = timed(lambda: lab.score_embeddings(graphs, embeddings, probe))
    expected = 100 * np.average(folds, weights=[len(test) for _, test in task.splits])
    show(f"SVM, a score ({expected:.2f} and {score:.2f})", data, theirs, ours)


def show(name: str, data: str, theirs: float, ours: float) -> None:
    print(f"| {name} | {data} | {theirs:.3g} | {ours:.3g} | {theirs / ours:.1f}× |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    device = parser.parse_args().device
    print("| Work | Data | Plain (s) | Ours (s) | Ratio |\n|---|---|---|---|---|")
    for name in ("PROTEINS", "NCI1"):
        race("Fine-tuning", name, True, device)
    race("GIN with bonds, 3 × 32", "BACE", False, device)
    molecular: dict[str, Any] = {"encoder": "molecular", "layers": 5, "width": 300}
    race("The molecular encoder, 5 × 300", "BACE", False, device, **molecular)
    race("Fine-tuning it", "BACE", True, device, batch_size=32, **molecular)
    race("Fine-tuning it with dropout", "BACE", True, device, dropout=0.5, batch_size=32, **molecular)
    for name in ("PROTEINS", "IMDB-BINARY", "NCI1") if device == "cpu" else ():
        svm(name)
