"""Wrong and alternative answers. test_lessons.py checks the printed solutions."""

import networkx as nx
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy.spatial.distance import cdist, pdist

import graphcl_lab as lab
from graphcl_core import (
    Affine,
    AttrMask,
    Augmentation,
    Compose,
    EdgePerturb,
    GraphCL,
    Intensity,
    Jitter,
    Method,
    NodeDrop,
    OneOf,
    Subgraph,
    View,
    nt_xent,
)
from graphcl_lab.course.exercises import EXERCISES
from graphcl_lab.workflows.train_run import fit_and_store


def define_masking(select_nodes, edit="mask_nodes"):
    def apply(self, graphs, rng):
        return View.edit(graphs, **{edit: select_nodes(graphs.degrees, rng, self.strength)})

    return type("MaskHubs", (Augmentation,), {"apply": apply})


def define_method(compute_loss, uses_head=True):
    class VarianceMethod(Method):
        defaults = GraphCL.method.defaults.copy()
        del defaults["loss"]

        def compute_loss(self, batch):
            z = self.encoder(batch)
            return {"loss": compute_loss(*(self.head(z) if uses_head else z).chunk(2))}

    return VarianceMethod


def sample_hubs(degrees, rng, strength):
    return (degrees > 3) & (rng.random(len(degrees)) < strength)


def compute_penalty(z):
    return (1 - z.std(0)).relu().mean()


def compute_variance_loss(z1, z2):
    return F.mse_loss(z1, z2) + compute_penalty(z1) + compute_penalty(z2)


def compute_cosines(z1, z2):
    return F.normalize(z1) @ F.normalize(z2).T


def compute_pair_losses(z, adjacency):
    return F.binary_cross_entropy_with_logits(z @ z.T, adjacency, reduction="none")


def normalize_adjacency(matrix, degrees=None):
    degrees = matrix.sum(1) if degrees is None else degrees
    return matrix / np.sqrt(np.outer(degrees, degrees).clip(1))


def add_self_loops(adjacency):
    return adjacency + np.eye(len(adjacency))


def attach_leaf(index):
    graph = nx.path_graph(40)
    graph.add_edge(index, 40)
    return graph


WRONG_ANSWERS = {
    "1.1": [0.75, 10, 25, 1 / 3, 0.3, 0.26],
    "1.2": [np.zeros((2, 2)), np.zeros((1797, 192), np.float32)],
    "2.1": [
        lambda A, H: A @ H / A.sum(1, keepdims=True).clip(1),
        lambda A, H: (H + A @ H) / A.sum(1, keepdims=True).clip(1),
        lambda A, H: (H + A @ H) / len(A),
        lambda A, H: (H + A @ H / A.sum(1, keepdims=True).clip(1)) / 2,
        lambda A, H: (H + A @ H).mean(0),
    ],
    "2.2": [3, 4, 6],
    "2.3": [
        [nx.cycle_graph(6)] * 2,
        [nx.cycle_graph(6), nx.cycle_graph(7)],
        [nx.path_graph(5), nx.star_graph(4)],
        [nx.cycle_graph(6), nx.disjoint_union(nx.cycle_graph(3), nx.cycle_graph(3))],
        [attach_leaf(15), attach_leaf(17)],  # only a deep GIN separates them
    ],
    "3.1": [Subgraph(0.2), NodeDrop(0.8), Subgraph(0.8, walk="depth"), 0.8, Subgraph],
    "3.2": [
        EdgePerturb(0.1),
        EdgePerturb(0.1, add=False),
        EdgePerturb(remove=False),
        EdgePerturb(0.11, remove=False),
        Compose(EdgePerturb(0.1, remove=False), AttrMask()),
    ],
    "3.3": [
        Compose(NodeDrop(), Subgraph()),
        (NodeDrop(), Subgraph()),
        OneOf(NodeDrop(0.2), Subgraph(0.8)),
        OneOf(NodeDrop(), NodeDrop(), Subgraph()),
    ],
    "4.1": [np.log(128), 4.85, -np.log(127), np.log(127) - 5, np.log2(127), np.log(254)],
    "4.2": [
        nt_xent,
        lambda z1, z2, tau: F.cross_entropy(z1 @ z2.T / tau, torch.arange(len(z1))),
        lambda z1, z2, tau: F.cross_entropy(compute_cosines(z1, z2) * tau, torch.arange(len(z1))),
        lambda z1, z2, tau: F.cross_entropy(compute_cosines(z1, z2).div(tau).softmax(1), torch.arange(len(z1))),
        lambda z1, z2, tau: nt_xent(z1, z2, 0.3, include_positive=True),
        lambda z1, z2, tau: nt_xent(z1, z2, tau, include_positive=True, symmetric=True),
    ],
    "5.1": [
        lambda z, index, count: cdist(z, z)[index].argsort()[:count],
        lambda z, index, count: cdist(z, z)[index].argsort()[1:6],
        lambda z, index, count: cdist(z, z)[index].argsort()[::-1][:count],
        lambda z, index, count: cdist(z, z, "cityblock")[index].argsort()[1 : count + 1],
        lambda z, index, count: np.sort(cdist(z, z)[index].argsort()[1 : count + 1]),
        lambda z, index, count: np.delete(cdist(z, z)[index], index).argsort()[:count],
    ],
    "5.2": [
        lambda z: np.log(np.exp(-2 * cdist(z, z) ** 2).mean()),
        lambda z: np.log(np.exp(-2 * pdist(z)).mean()),
        lambda z: np.log(np.exp(-2 * pdist(z) ** 2).sum()),
        lambda z: np.mean(-2 * pdist(z) ** 2),
    ],
    "5.3": [
        Compose(Affine(), Intensity()),
        Compose(NodeDrop(), Affine()),
        Compose(NodeDrop(), Intensity()),
        Compose(NodeDrop(0.5), Affine(), Intensity()),
        Compose(NodeDrop(), OneOf(Affine(), Intensity())),
        OneOf(NodeDrop(), Affine(), Intensity()),
    ],
    "6.1": [0.75, 0.05, 0.95**15, 1 - 0.95**14, 1 - np.exp(-0.75), 54],
    "6.2": [
        lambda table: table[table["significant"]],
        lambda table: table[table["gain"] > 0],
        lambda table: table[table["gain"] > 2],
        lambda table: table[table["high"] > 0],
        lambda table: table.nlargest(3, "gain"),
        lambda table: table["low"] > 0,
    ],
    "7.1": [
        define_masking(sample_hubs, edit="drop_nodes"),
        define_masking(lambda degrees, rng, strength: degrees > 3),
        define_masking(lambda degrees, rng, strength: sample_hubs(degrees + 1, rng, strength)),
        define_masking(lambda degrees, rng, strength: sample_hubs(degrees, rng, 0.2)),
        define_masking(lambda degrees, rng, strength: sample_hubs(degrees, rng, 1 - strength)),
        define_masking(lambda degrees, rng, strength: sample_hubs(degrees, np.random.default_rng(), strength)),
        define_masking(lambda degrees, rng, strength: sample_hubs(degrees, np.random.default_rng(0), strength)),
    ],
    "7.2": [
        lambda path, graphs: GraphCL.load(path).fit_transform(graphs),
        lambda path, graphs: GraphCL(epochs=0).fit_transform(graphs),
        lambda path, graphs: (model := GraphCL.load(path)).project(model.transform(graphs)),
    ],
    "8.1": [
        lambda z, A: compute_pair_losses(z, A).mean(),
        lambda z, A: compute_pair_losses(z, A).fill_diagonal_(0).mean(),
        lambda z, A: compute_pair_losses(z, A).fill_diagonal_(0).sum(),
        lambda z, A: compute_pair_losses(z, A)[A > 0].mean(),
    ],
    "8.2": [
        lambda graph: list(nx.non_edges(graph)),
        lambda graph: [pair for pair in nx.non_edges(graph) if not nx.has_path(graph, *pair)],
        lambda graph: [(u, v) for u in graph for v in graph if u < v and nx.has_path(graph, u, v)],
        lambda graph: [pair for pair in nx.non_edges(graph) if nx.common_neighbors(graph, *pair)],
    ],
    "9.1": [
        lambda y, x, mask: (1 - F.cosine_similarity(y, x)).square().mean(),
        lambda y, x, mask: (1 - F.cosine_similarity(y, x))[~mask].square().mean(),
        lambda y, x, mask: (1 - F.cosine_similarity(y, x))[mask].mean(),
        lambda y, x, mask: (1 - F.cosine_similarity(y, x))[mask].mean().square(),
        lambda y, x, mask: ((1 - F.cosine_similarity(y, x)).square() * mask).mean(),
        lambda y, x, mask: F.mse_loss(y[mask], x[mask]),
    ],
    "9.2": [
        lambda z: (1 - z.std(1)).relu().mean(),
        lambda z: (1 - z.var(0)).relu().mean(),
        lambda z: (1 - z.std(0)).mean(),
        lambda z: (1 - z.std(0)).abs().mean(),
        lambda z: (1 - z.std(0)).mean().relu(),
        lambda z: (1 - z.std(0)).relu().sum(),
    ],
    "9.3": [
        Method,
        define_method(F.mse_loss),
        define_method(compute_variance_loss, uses_head=False),
        define_method(lambda z1, z2: compute_variance_loss(z1, z2.detach())),
        define_method(lambda z1, z2: compute_penalty(z1) + compute_penalty(z2)),
        define_method(lambda z1, z2: F.mse_loss(z1, z2) + compute_penalty(z1)),
        define_method(lambda z1, z2: F.mse_loss(z1, z2) + 2 * compute_penalty(torch.cat([z1, z2]))),
    ],
    "10.1": [
        lambda A, X: normalize_adjacency(add_self_loops(A)) @ X,
        lambda A, X: normalize_adjacency(add_self_loops(A)) ** 2 @ X,
        lambda A, X: np.linalg.matrix_power(normalize_adjacency(A), 2) @ X,
        lambda A, X: np.linalg.matrix_power(normalize_adjacency(add_self_loops(A), A.sum(1)), 2) @ X,
        lambda A, X: np.linalg.matrix_power(add_self_loops(A) / (A.sum(1, keepdims=True) + 1), 2) @ X,
    ],
    "10.2": [
        lambda edges, labels: (labels[edges[:, 0]] != labels[edges[:, 1]]).mean(),
        lambda edges, labels: (labels[edges[:, 0]] == labels[edges[:, 1]]).sum(),
        lambda edges, labels: (labels[edges[:, 0]] == labels[edges[:, 1]]).sum() / len(labels),
        lambda edges, labels: (labels[:, None] == labels).mean(),
    ],
    "10.3": [999, 1000, 1999, 2000],
}
ALTERNATIVE_ANSWERS = [
    ("2.1", lambda A, H: add_self_loops(A) / add_self_loops(A).sum(1, keepdims=True) @ H),
    ("2.3", (nx.cubical_graph(), nx.circulant_graph(8, [1, 4]))),
    ("3.3", OneOf([Subgraph(), NodeDrop()])),
    ("4.1", 4.84),
    ("5.1", lambda z, index, count: cdist(z, z)[index].argsort()[1 : count + 1].tolist()),
    ("5.3", Compose(Intensity(), Jitter(), Subgraph(0.1))),
    ("6.1", 0.54),
    ("6.2", lambda table: table.query("significant and gain > 0").sort_values("gain")),
    ("7.1", define_masking(sample_hubs)),
    ("7.2", lambda path, graphs: GraphCL.load(path).transform(graphs)),
    ("8.1", lambda z, A: compute_pair_losses(z, A).triu(1).sum() / (len(z) * (len(z) - 1) / 2)),
    ("9.1", lambda y, x, mask: (1 - compute_cosines(y, x).diagonal()[mask]).pow(2).mean()),
    ("9.2", lambda z: (1 - (z.var(0, correction=0) + 1e-4).sqrt()).clamp(min=0).mean()),
    ("9.3", define_method(compute_variance_loss)),
    ("10.1", lambda A, X: np.linalg.matrix_power(normalize_adjacency(add_self_loops(A)), 2) @ X),
]


@pytest.mark.parametrize("exercise", EXERCISES)
def test_invalid_answers_are_rejected_without_an_exception(exercise):
    for answer in [..., None, "text", 0, lambda *arguments: 1 / 0, lambda *arguments: arguments[0]]:
        assert repr(lab.check(exercise, answer)).startswith("Not yet"), answer


@pytest.mark.parametrize("exercise", EXERCISES)
def test_plausible_wrong_answers_are_rejected(exercise):
    assert [index for index, answer in enumerate(WRONG_ANSWERS[exercise]) if lab.check(exercise, answer)] == []


@pytest.mark.parametrize(("exercise", "answer"), ALTERNATIVE_ANSWERS, ids=[name for name, _ in ALTERNATIVE_ANSWERS])
def test_alternative_solutions_are_accepted(exercise, answer):
    assert repr(lab.check(exercise, answer)).startswith("Right")


def test_only_the_embeddings_of_a_trained_run_solve_exercise_1_2(small):
    untrained, _ = fit_and_store(small, GraphCL(epochs=0))
    run, model = fit_and_store(small, GraphCL(epochs=1))
    embeddings = run.embeddings
    assert lab.check("1.2", embeddings)
    wrong_answers = [untrained.embeddings, model.project(embeddings), embeddings[:, :2], embeddings[::-1], model]
    assert not any(lab.check("1.2", answer) for answer in [*wrong_answers, np.zeros_like(embeddings)])


def test_an_unknown_exercise_is_reported_with_the_names_in_lesson_order():
    with pytest.raises(ValueError, match=r"has 1\.1, 1\.2, 2\.1, .* 9\.3, 10\.1, 10\.2, 10\.3\.$"):
        lab.check("11.1", 0)
