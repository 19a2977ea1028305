"""GraphCL in good, plain PyTorch Geometric: the baseline of the lab's epoch and sweep.

    python benchmarks/pyg_graphcl.py NCI1    # one seed of the 15 pairs of augmentations

It has the sizes of the recipe `basic`, and augments a whole batch at once. It uses the lab only to read the data.
"""

import itertools
import json
import random
import sys
import time
from dataclasses import replace

import torch
from pyg_methods import Baseline, View, augment, compute_nt_xent, keep_nodes
from sklearn.linear_model import RidgeClassifierCV
from sklearn.model_selection import StratifiedShuffleSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import Tensor
from torch_geometric.data import Batch, Data
from torch_geometric.loader import DataLoader

import graphcl_lab as lab
from graphcl_core.data import Columns, Graphs

AUGMENTATIONS = ("identity", "node_drop", "edge_perturb", "attr_mask", "subgraph")
EPOCH_COUNT = 20


def load_graphs(name: str) -> Graphs:
    """Without edge features, which the baselines do not read."""
    graphs = lab.load(name)
    return replace(graphs, edge_features=Columns(graphs.num_edges))


def to_data_list(graphs: Graphs) -> list[Data]:
    return [Data(x=item.x, edge_index=item.edge_index) for item in graphs.to_pyg()]


def sample_subgraphs(batch: Batch) -> View:
    """The paper's subgraph: from a random node, add random neighbors until 80% of a graph's nodes are reached."""
    adjacency: list[list[int]] = [[] for _ in range(batch.num_nodes)]
    for node, neighbor in batch.edge_index.T.tolist():
        adjacency[node].append(neighbor)
    keep = bytearray(batch.num_nodes)
    for first, stop in itertools.pairwise(batch.ptr.tolist()):
        candidates = [random.randrange(first, stop)]
        discovered = {*candidates}
        for _ in range(max(round(0.8 * (stop - first)), 1)):
            if not candidates:
                break
            keep[node := candidates.pop(random.randrange(len(candidates)))] = True
            candidates.extend(neighbor for neighbor in adjacency[node] if neighbor not in discovered)
            discovered.update(adjacency[node])
    return keep_nodes(batch, torch.frombuffer(keep, dtype=torch.bool).to(batch.x.device))


class GraphCL(Baseline):
    lr = 0.01

    def __init__(self, feature_count: int, views: tuple[str, ...] = ("node_drop", "subgraph")) -> None:
        super().__init__(feature_count)
        self.views = views

    def forward(self, batch: Batch) -> Tensor:
        views = [sample_subgraphs(batch) if name == "subgraph" else augment(batch, name) for name in self.views]
        return compute_nt_xent(*(self.head(self.encoder.pool(view, len(batch))) for view in views))

    @torch.no_grad()
    def embed_graphs(self, data: list[Data], device: str) -> Tensor:
        batches = (batch.to(device) for batch in DataLoader(data, 512))
        return torch.cat([self.eval().encoder.pool(augment(batch, "identity"), len(batch)) for batch in batches]).cpu()


def sweep_pairs(name: str, device: str = "cpu") -> dict[str, object]:
    """Train each pair, and score it by a ridge probe on ten samples of 10% of the labels."""
    data, scores = to_data_list(graphs := load_graphs(name)), {}
    probe = make_pipeline(StandardScaler(), RidgeClassifierCV([10 ** (power / 2) for power in range(-2, 7)]))
    splits, start_time = StratifiedShuffleSplit(10, train_size=0.1, random_state=0), time.perf_counter()
    for views in itertools.combinations_with_replacement(AUGMENTATIONS, 2):
        model = GraphCL(data[0].num_features, views)
        list(itertools.islice(model.train_epochs(data, device), EPOCH_COUNT))
        embeddings = model.embed_graphs(data, device).numpy()
        scores[" + ".join(views)] = 100 * cross_val_score(probe, embeddings, graphs.labels, cv=splits).mean()
    return {"seconds": time.perf_counter() - start_time, "accuracy": scores}


if __name__ == "__main__":
    print(json.dumps(sweep_pairs(*sys.argv[1:])))
