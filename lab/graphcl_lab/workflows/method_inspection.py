"""What a method without chosen views does to one graph or neighborhood, from one step of its own code."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import torch
from scipy.special import expit

from graphcl_core import Estimator, Graphs, Nodes, View
from graphcl_core.data import FeatureEncoder
from graphcl_core.registry import METHODS
from graphcl_lab.data.neighborhoods import Neighborhood
from graphcl_lab.workflows.training_step import TrainingStep, list_training_views, run_step, to_array, use_model

BATCH_SIZE = 32  # the graph is encoded with others, so that batch norm has statistics as in training
MAX_FEATURES, MAX_NODES = 24, 20  # in a table of reconstructions


@dataclass(frozen=True, eq=False)
class Overlay:
    """A value for each node or each edge, or NaN. A sequential scale starts at 0, and the others diverge."""

    name: str
    values: np.ndarray
    limits: tuple[float, float] = (0, 1)
    is_on_edges: bool = False
    is_sequential: bool = False


@dataclass(frozen=True, eq=False)
class Drawing:
    """`view` of the graph, or of item `index` if that is another. `categories` replace those of some nodes."""

    title: str
    caption: str
    view: View
    overlay: Overlay | None = None
    index: int | None = None
    categories: dict[int, object] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Inspection:
    """The figure below `drawings` shows `tables` of equal shape, or else the `history` of some metrics."""

    drawings: list[Drawing]
    figure_title: str = ""
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    history: dict[str, str] = field(default_factory=dict)  # labels by metric name


@dataclass(frozen=True, eq=False)
class Subject:
    """`graph`, whose nodes are the rows `nodes` of the batch of `step`. At graph level, the batch is `members`."""

    graph: Graphs
    nodes: np.ndarray
    step: TrainingStep
    members: Graphs
    indices: np.ndarray  # of `members` in the data set
    seed: int

    def draw(self, title: str, caption: str, overlay: Overlay | None = None) -> Drawing:
        return Drawing(title, caption, View.edit(self.graph), overlay)


def inspect_method(graphs: Graphs, index: int, model: Estimator, seed: int) -> Inspection:
    """Run one training step of the fitted `model`, without its update, on a batch that holds item `index`."""
    neighborhood = Neighborhood.from_item(graphs, index) if isinstance(graphs, Nodes) else None
    graph, name = neighborhood.graph if neighborhood else graphs[index], METHODS.find_name(model.method)
    if name == "joao":
        return _inspect_joao(graph, model, np.random.default_rng(seed))
    if name not in INSPECTORS or graph.directed != model.connectivity_.directed:
        rng, views = np.random.default_rng(seed), list_training_views(model.method_, ())
        context = neighborhood.in_batch.graph if neighborhood else graph
        sampled = [
            neighborhood.restrict(view(context, rng)) if neighborhood else view(graph, rng) for view in views[:2]
        ]
        return Inspection([Drawing("Input", "What the method's loss is given.", view) for view in sampled])
    if neighborhood:
        members, indices, nodes = neighborhood.in_batch.graph, np.array([index]), neighborhood.in_batch.nodes
    else:
        others = np.random.default_rng(seed).permutation(np.delete(np.arange(len(graphs)), index))
        indices = np.array([index, *others[: BATCH_SIZE - 1]])
        members, nodes = graphs[indices].drop_labels(), np.arange(graph.num_nodes)
    step = run_step(model, members, [members], seed)
    with use_model(model, seed):
        return INSPECTORS[name](Subject(graph, nodes, step, members, indices, seed))


def _inspect_joao(graph: Graphs, model: Estimator, rng: np.random.Generator) -> Inspection:
    first, second = model.method_.configure_views(())
    choice = rng.choice(len(second.parts), p=second.probabilities)  # type: ignore[attr-defined]
    labels = {f"probability_{view.name}": view.name.replace("_", " ").capitalize() for view in second.parts}  # type: ignore[attr-defined]
    view, label = second.parts[choice], [*labels.values()][choice]  # type: ignore[attr-defined]
    caption = f"In the next epoch, JOAO draws this augmentation with probability {second.probabilities[choice]:.0%}."  # type: ignore[attr-defined]
    drawings = [
        Drawing("View 1", "The first view is always the graph itself.", first(graph, rng)),
        Drawing(f"View 2: {label}", caption, view(graph, rng)),
    ]
    return Inspection(drawings, "The probability of each augmentation", history=labels)


def _inspect_adgcl(subject: Subject) -> Inspection:
    count, results = subject.graph.num_edges, subject.step.results
    learned = expit(to_array(results["compute_edge_logits"][0][:count]))
    sampled = to_array(results["sample_edge_weights"][0][:count])
    limits = (learned.min(initial=1), learned.max(initial=0)) if count else (0, 1)
    drawings = [
        subject.draw(
            "Learned edge weights",
            "A second network learns which edges to weaken so that the two views disagree the most.",
            Overlay("Probability of keeping", learned, limits, is_on_edges=True),
        ),
        subject.draw(
            "One sampled view",
            "Each message is multiplied by its edge's weight. The other view is the graph itself.",
            Overlay("Weight", sampled, is_on_edges=True),
        ),
    ]
    return Inspection(drawings, "The fraction of the edge weight that is dropped", history={"dropped": "Dropped"})


def _inspect_graphmae(subject: Subject) -> Inspection:
    graph, step = subject.graph, subject.step
    rows, predictions, targets = step.results["reconstruct"][0]
    positions = pd.Index(rows.cpu().numpy()).get_indexer(subject.nodes)
    masked, positions = np.flatnonzero(positions >= 0), positions[positions >= 0]
    predictions, targets = (to_array(torch.nn.functional.normalize(item[positions])) for item in (predictions, targets))
    cosines = np.full(graph.num_nodes, np.nan)
    cosines[masked] = (predictions * targets).sum(1)
    features = _list_features(step.model.node_encoding_, targets.shape[1])
    caption, categories = "The decoder sees only the states of a masked node's unmasked neighbors.", {}
    name = next(iter(graph.node_features.categories), None)
    slots = [slot for slot, (column, value) in enumerate(features) if column == name and value is not None]
    if name and slots and len(masked) and not step.method.center_targets:
        categories = {
            node: features[slots[slot]][1]
            for node, slot in zip(masked.tolist(), predictions[:, slots].argmax(1), strict=True)
        }
        correct = sum(graph.node_features[name][node] == value for node, value in categories.items())
        caption += f" Each is drawn with its predicted {name}: {correct} of {len(masked)} are right."
    text = f"Of the masked nodes, {step.method.replace_rate:.0%} get a random node's features, and the rest a token."
    drawings = [
        Drawing("Masked input", text, View.edit(graph, mask_nodes=masked)),
        Drawing("Reconstruction", caption, View.edit(graph), Overlay("Cosine", cosines, (-1, 1)), None, categories),
    ]
    names = [column if value is None else f"{column} {value}" for column, value in features]
    tables = _tabulate(targets, predictions, [f"Node {node}" for node in graph.node_names[masked]], names)
    return Inspection(drawings, "The masked nodes' features as unit vectors, since the loss is a cosine", tables)


def _list_features(encoding: FeatureEncoder, count: int) -> list[tuple[str, object]]:
    """Return the name and the category, or None, of each of GraphMAE's `count` targets."""
    features = [(name, value) for name, values in encoding.categories.items() for value in values]
    for name, (shifts, _) in encoding.scales.items():
        features += [(name if len(shifts) == 1 else f"{name}[{index}]", None) for index in range(len(shifts))]
    features += [(f"has {name}", None) for name in encoding.indicators] + [("mask", None)] * encoding.reserved
    return features + [(f"degree bin {index}", None) for index in range(count - len(features))]


def _tabulate(
    targets: np.ndarray, predictions: np.ndarray, rows: list[str], names: list[str]
) -> dict[str, pd.DataFrame]:
    """Keep the first rows, and the columns in which their targets are largest."""
    tables = {"Target": targets[:MAX_NODES], "Prediction": predictions[:MAX_NODES]}
    magnitudes = np.abs(np.nan_to_num(tables["Target"])).sum(0)
    columns = np.sort(np.argsort(-magnitudes, kind="stable")[: min(np.count_nonzero(magnitudes), MAX_FEATURES)])
    labels = [names[column] for column in columns]
    return {key: pd.DataFrame(table[:, columns], rows[:MAX_NODES], labels) for key, table in tables.items() if rows}


def _inspect_descriptors(subject: Subject) -> Inspection:
    from graphcl_lab.data.descriptors import DESCRIPTOR_NAMES  # imports RDKit

    targets = to_array(subject.step.method.targets[:1])
    predictions = to_array(subject.step.results["head"][0][:1, : targets.shape[1]])
    drawing = subject.draw("Input", "The encoder reads the whole molecule, and a head predicts its RDKit descriptors.")
    tables = _tabulate(targets, predictions, [""], list(DESCRIPTOR_NAMES))
    return Inspection([drawing], "This molecule's most unusual descriptors, standardized over one batch", tables)


def _inspect_simgrace(subject: Subject) -> Inspection:
    step, encoder = subject.step, subject.step.model.encoder_
    noisy = copy.deepcopy(encoder)
    noisy.load_state_dict(step.results["perturb_state"][0], strict=False)
    clean, perturbed = (item.embed_nodes(step.batch)[subject.nodes] for item in (encoder, noisy))
    overlay = Overlay("Cosine with the clean state", to_array(torch.cosine_similarity(clean, perturbed)), (-1, 1))
    caption = "A copy of the encoder with noisy weights reads the same graph. The colors show each node's change."
    first = subject.draw("Through the encoder", "The graph itself is never augmented.")
    return Inspection([first, subject.draw("Through noisy weights", caption, overlay)])


def _inspect_node_scores(subject: Subject) -> Inspection:
    nodes, graphs = (subject.step.results[name][0] for name in ("node_head", "head"))
    probabilities, name = expit(to_array(nodes @ graphs[0])), "Probability of membership"
    own = Overlay(name, probabilities[subject.nodes])
    other = Overlay(name, probabilities[subject.members.graph_of_node == 1])
    caption = "Another graph's nodes against the same vector. Training lowers these scores."
    return Inspection(
        [
            subject.draw("Positives", "Each node against its own graph's vector. Training raises these scores.", own),
            Drawing("Negatives", caption, View.edit(subject.members[1]), other, int(subject.indices[1])),
        ]
    )


def _inspect_mvgrl(subject: Subject) -> Inspection:
    batch, node = subject.step.batch, subject.seed % subject.graph.num_nodes
    impulse = (torch.arange(len(batch.x), device=batch.x.device) == node).to(batch.x.dtype)[:, None]
    branches = subject.step.method.list_branches(batch)
    weights = [np.abs(to_array(view.convolve(impulse))[subject.nodes, 0]) for _, view in branches]
    name = f"Weight of node {subject.graph.node_names[node]}"
    first, second = (Overlay(name, item, (0, np.max(weights)), is_sequential=True) for item in weights)
    return Inspection(
        [
            subject.draw("Adjacency", "In one layer of the first encoder, a node reaches only its neighbors.", first),
            subject.draw("Diffusion", "In one layer of the second, it reaches farther by random walks.", second),
        ]
    )


def _inspect_dgi(subject: Subject) -> Inspection:
    scores = subject.step.results["compute_scores"][0]
    real, corrupted = (Overlay("Probability of being real", expit(to_array(item[subject.nodes]))) for item in scores)
    caption = "The same edges, and each node has another's features. Training lowers these scores."
    return Inspection(
        [
            subject.draw("Real", "Each node against the whole graph's mean. Training raises these scores.", real),
            subject.draw("Shuffled features", caption, corrupted),
        ]
    )


def _inspect_gae(subject: Subject) -> Inspection:
    graph, z = subject.graph, subject.step.results["head"][0][subject.nodes]
    sources, targets = graph.edges.T.astype(int)
    overlay = Overlay("Predicted probability", expit(to_array((z[sources] * z[targets]).sum(1))), is_on_edges=True)
    first = subject.draw("Edges", "The dot product of two nodes' vectors predicts whether they are adjacent.", overlay)
    if graph.directed or graph.num_nodes > 1000:
        return Inspection([first])
    pairs = np.column_stack(np.triu_indices(graph.num_nodes, 1))
    likeliest = pairs[np.argsort(-to_array(z @ z.T)[*pairs.T])[: graph.num_edges]]
    is_missed = ~np.isin(sources * len(z) + targets, likeliest @ [len(z), 1])
    view = View.edit(graph, drop_edges=is_missed, add_edges=likeliest)
    return Inspection([first, Drawing("Reconstruction", f"The {graph.num_edges:,} most probable pairs.", view)])


INSPECTORS: dict[str | None, Callable[[Subject], Inspection]] = {
    "adgcl": _inspect_adgcl,
    "graphmae": _inspect_graphmae,
    "descriptors": _inspect_descriptors,
    "simgrace": _inspect_simgrace,
    "infograph": _inspect_node_scores,
    "infomax": _inspect_node_scores,
    "mvgrl": _inspect_mvgrl,
    "dgi": _inspect_dgi,
    "gae": _inspect_gae,
}
