"""Attacks that add one edge inside a connected component, which preserves the number of components."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from graphcl_core import Estimator, Graphs, View
from graphcl_core.runtime import set_torch_threads
from graphcl_lab.evaluation.finetune import predict_outputs
from graphcl_lab.evaluation.finetune_config import FinetuneConfig

type AttackMasks = dict[str, np.ndarray]  # by attack, the graphs that remain correctly classified
ATTACKS = ("Unattacked", "RandSampling", "GradArgmax", "Exhaustive")


@dataclass(frozen=True)
class AttackConfig(FinetuneConfig):
    """Fine-tunes as usual, then attacks the test graphs."""

    def compute_details(self, model: Estimator, graphs: Graphs, targets: np.ndarray) -> dict[str, object]:
        labels = targets.argmax(1)
        masks, pairs, predictions = run_attacks(model, graphs, labels)
        details: dict[str, object] = {"withstood": {name: mask.astype(int).tolist() for name, mask in masks.items()}}
        graph = graphs.graph_of_node[pairs[:, 0]]
        for pair in np.flatnonzero((predictions != labels[graph]) & masks["Unattacked"][graph])[-1:]:
            edge = pairs[pair] - graphs.node_ptr[graph[pair]]
            details["fooled"] = {"graph": int(graph[pair]), "edge": edge.tolist(), "answer": int(predictions[pair])}
        return details


def list_candidate_pairs(graphs: Graphs) -> np.ndarray:
    """Return [pairs, 2], ordered by graph: all pairs of nodes within one component, adjacent or not."""
    adjacency = coo_array((np.ones(graphs.num_edges), graphs.edges.T), shape=(graphs.num_nodes,) * 2)
    component = connected_components(adjacency, directed=False)[1]
    ranges = zip(graphs.node_ptr[:-1], graphs.sizes, strict=True)
    pairs = np.concatenate([start + np.transpose(np.triu_indices(size, 1)) for start, size in ranges])
    return pairs[component[pairs[:, 0]] == component[pairs[:, 1]]]


def add_edge_per_copy(graphs: Graphs, pairs: np.ndarray) -> Graphs:
    """Return, for each of `pairs`, a copy of its graph with that edge added."""
    graph = graphs.graph_of_node[pairs[:, 0]]
    copies = graphs[graph]
    return View.edit(copies, add_edges=pairs + (copies.node_ptr[:-1] - graphs.node_ptr[graph])[:, None]).graphs


def run_attacks(model: Estimator, graphs: Graphs, labels: np.ndarray) -> tuple[AttackMasks, np.ndarray, np.ndarray]:
    """Return the mask of each attack, the candidate pairs, and the predicted class after adding each pair."""
    pairs = list_candidate_pairs(graphs)
    graph = graphs.graph_of_node[pairs[:, 0]]
    chunks = np.array_split(pairs, len(pairs) // 20_000 + 1)
    predictions = np.concatenate(
        [predict_outputs(model, add_edge_per_copy(graphs, chunk)).argmax(1) for chunk in chunks]
    )

    def argmin_by_graph(keys: np.ndarray) -> np.ndarray:
        order = np.lexsort((keys, graph))
        return order[np.unique(graph[order], return_index=True)[1]]

    is_new = ~np.isin(pairs @ [graphs.num_nodes, 1], graphs.edges @ np.array([graphs.num_nodes, 1]))
    steepest = []
    for target, gradient in enumerate(compute_edge_gradients(model, graphs, pairs) * is_new):
        steepest += [pair for pair in argmin_by_graph(gradient) if gradient[pair] < 0 and labels[graph[pair]] != target]
    sampled = argmin_by_graph(np.random.default_rng(model.seed).random(len(pairs)))
    is_correct, is_adversarial = predict_outputs(model, graphs).argmax(1) == labels, predictions != labels[graph]
    masks = {}
    for name, indices in zip(ATTACKS, ([], sampled, steepest, range(len(pairs))), strict=True):
        indices = np.asarray(indices, int)
        masks[name] = is_correct & (np.bincount(graph[indices], is_adversarial[indices], len(graphs)) == 0)
    return masks, pairs, predictions


def compute_edge_gradients(model: Estimator, graphs: Graphs, pairs: np.ndarray) -> np.ndarray:
    """Return [classes, pairs]: the gradient of each class's loss with respect to the weight of a new edge."""
    batch, candidates = model.batch(graphs), torch.from_numpy(pairs).to(model.device_).T
    weights = batch.x.new_zeros(len(pairs), requires_grad=True)
    batch.edge_weight = torch.cat([batch.x.new_ones(batch.edge_index.shape[1]), weights, weights])
    batch.edge_index = torch.cat([batch.edge_index, candidates, candidates.flip(0)], dim=1)
    batch.edge_attr = F.pad(batch.edge_attr, (0, 0, 0, 2 * len(pairs)))
    with set_torch_threads(model.thread_count):
        losses = -model.method_.project(model.encoder_(batch)).sum(0)
        return torch.stack([torch.autograd.grad(loss, weights, retain_graph=True)[0] for loss in losses]).cpu().numpy()
