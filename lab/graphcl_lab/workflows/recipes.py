"""Named settings that follow the kind of data. docs/benchmarks.md gives the data on which each was chosen."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from graphcl_core import Graphs
from graphcl_core.data import Nodes, find_coordinates, read_coordinates
from graphcl_core.registry import LOSSES, list_hyperparameters

RECIPES = ("default", "basic", "paper", "strong")
MAX_SMALL_SET = 5000  # graphs
GEOMETRY_SAMPLE_SIZE, MIN_JOINED_FRACTION = 20, 0.95
PAPER = {"symmetric": False, "encoder": "gin"}
STRONG = {"encoder": "tempered", "layers": 6, "width": 128, "lr": 0.001, "epochs": 10}
# On NCI1, every view that was tried loses information that the untrained encoder has. This only decorrelates.
DECORRELATION = {"loss": "barlow_twins", "views": ("identity", "identity"), "lr": 0.0002, "epochs": 3}

SHAPE_VIEW = "node_drop:0.15+affine:0.15+jitter:0.1"
IMAGE_VIEW = f"{SHAPE_VIEW}+intensity:0.3"
GEOMETRIC = {"encoder": "directional", "width": 64, "batch_size": 64, "lr": 0.003, "schedule": "cosine"}
STRONG_GEOMETRIC = GEOMETRIC | {"layers": 4}
# The epochs are `node_budget` / nodes within these bounds, so that a small set gets enough steps.
GEOMETRIC_EPOCHS = {"default": (1_000_000, 5, 40), "strong": (10_000_000, 20, 200)}

MOLECULAR = {"width": 64, "schedule": "cosine"}
STRONG_MOLECULAR = MOLECULAR | {"width": 128, "layers": 4, "batch_size": 64, "lr": 0.003, "epochs": 30}
MOLECULE_VIEWS = ("fragment_drop:0.5", "identity")


def detect_data_kind(graphs: Graphs | None) -> str | None:
    """Return "images", "molecules" or "coordinates"; or None for other graphs, and for nodes."""
    if graphs is None or isinstance(graphs, Nodes):
        return None
    if graphs.has_molecules:
        return "molecules"
    if not (coordinates := find_coordinates(graphs.node_features.numeric_widths)):
        return None
    if graphs.info.get("kind") == "superpixels":
        return "images"
    # Typed nodes or edges suggest molecules or proteins, whose orientation is arbitrary.
    is_typed = graphs.node_features.categories.keys() - {*coordinates} or graphs.edge_features.arrays
    return "coordinates" if not is_typed and _has_geometric_edges(graphs) else None


def _has_geometric_edges(graphs: Graphs) -> bool:
    """Whether nearly every node with an edge is joined to its nearest node, as in a mesh or a k-NN graph.

    The coordinates of a drawing mostly fail this test. The recipe would learn them instead of the structure.
    """
    is_joined: list[bool] = []
    for graph in graphs[:: -(-len(graphs) // GEOMETRY_SAMPLE_SIZE)].with_direction(False):
        points = np.nan_to_num(read_coordinates(graph.node_features)[1])
        sources, targets = np.concatenate([graph.edges, graph.edges[:, ::-1]]).T
        shortest_edges = np.full(len(points), np.inf)
        np.minimum.at(shortest_edges, sources, np.linalg.norm(points[sources] - points[targets], axis=1))
        nearest_distances = KDTree(points).query(points, k=[2])[0][:, 0]
        is_joined.extend((shortest_edges <= 1.001 * nearest_distances)[graph.degrees > 0])
    return sum(is_joined) > MIN_JOINED_FRACTION * len(is_joined)


def resolve_recipe(recipe: str, graphs: Graphs | None, given: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    """Return the name and the settings of `recipe` for `graphs`, and for the method that the `given` settings imply."""
    if recipe not in RECIPES:
        raise ValueError(f"The recipe must be one of {', '.join(RECIPES)}; got {recipe!r}.")
    if recipe in ("basic", "paper"):
        return recipe, dict(PAPER) if recipe == "paper" else {}
    is_strong, kind = recipe == "strong", detect_data_kind(graphs)
    name = f"strong for {kind}" if is_strong else f"default for {kind}"
    method = given.get("method", "descriptors" if kind == "molecules" and not _sets_contrast(given) else "graphcl")
    if graphs is not None and kind == "molecules" and method in ("descriptors", "graphcl"):
        settings = (STRONG_MOLECULAR if is_strong else MOLECULAR) | {"method": method}
        if method == "graphcl":
            return name, settings | {"views": MOLECULE_VIEWS}
        return name, ({"batch_size": 32} if len(graphs) <= MAX_SMALL_SET else {}) | settings  # for enough steps
    if graphs is not None and kind is not None and method == "graphcl":
        node_budget, min_epochs, max_epochs = GEOMETRIC_EPOCHS[recipe]
        epochs = min(max(node_budget // graphs.num_nodes, min_epochs), max_epochs)
        views = (IMAGE_VIEW if kind == "images" else SHAPE_VIEW,) * 2
        settings = {"views": views, "epochs": epochs, "temperature": 0.5 if len(graphs) <= MAX_SMALL_SET else 0.3}
        if given.get("encoder", "directional") in ("directional", "sage"):  # no other encoder has this readout
            settings["readout"] = "mean+max"
        return name, (STRONG_GEOMETRIC if is_strong else GEOMETRIC) | settings
    if not is_strong:
        return "basic", {}
    return recipe, STRONG | (DECORRELATION if method == "graphcl" and not _sets_contrast(given) else {})


def _sets_contrast(given: Mapping[str, Any]) -> bool:
    """Whether a setting applies only to a method with views and a loss."""
    names = {"views", "loss", *(name for loss in LOSSES.values() for name in list_hyperparameters(loss))}
    return any(name.partition("__")[0] in names for name in given)
