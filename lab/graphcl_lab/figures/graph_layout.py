"""Node positions for drawing. A graph and all its views share one layout, so only the edits differ."""

import base64
import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from PIL import Image
from scipy import sparse
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import cdist

from graphcl_core import Augmentation, Graphs, Nodes, Subgraph, View
from graphcl_core.data import find_coordinates, read_coordinates
from graphcl_lab.data.neighborhoods import Neighborhood
from graphcl_lab.figures.theme import BLUE, CATEGORY_COLORS, DISABLED_COLOR, ORANGE, TEAL, TEXT_COLOR

if TYPE_CHECKING:
    from rdkit import Chem

WIDTH, HEIGHT, MARGIN = 360, 240, 16
FULL_LIMITS, THUMBNAIL_LIMITS = (250, 1200), (110, 400)  # the maximum numbers of nodes and edges drawn
NEGATIVE_ATTRACTION = 0.15  # relative to a positive weight: forces must attract, but positive clusters should show
MAX_SCALE_SAMPLE = 100_000
SEPARATION_STEP_COUNT = 30
HYDROGEN_LABELS = ("", "H", "H₂", "H₃", "H₄")
ELEMENT_COLORS = {"C": TEXT_COLOR, "N": BLUE, "O": ORANGE, "F": TEAL, "Cl": TEAL, "Br": TEAL, "I": TEAL}


@dataclass(frozen=True, eq=False)
class GraphLayout:
    """`nodes` and `edges` are the indices in `graph` of those that are drawn. `xy` has a row for every node."""

    graph: Graphs
    nodes: np.ndarray
    edges: np.ndarray
    xy: np.ndarray
    fill_colors: list[str]
    atom_labels: list[str] = field(default_factory=list)  # empty strings for implicit carbons
    bond_orders: list[int] = field(default_factory=list)
    image_uri: str | None = None  # a background image that fills `size`
    size: tuple[float, float] = (WIDTH, HEIGHT)
    weight_scale: float = 1.0  # the absolute weight of a thick line
    coordinate_scales: np.ndarray | None = None  # canvas units per unit of x and y, if those determine `xy`
    neighborhood: Neighborhood | None = None  # at node level, of which `graph` is the subgraph

    def sample_views(self, augmentations: Sequence[Augmentation], seed: int) -> list[View]:
        return [self.sample_view(augmentation, seed, side) for side, augmentation in enumerate(augmentations)]

    def sample_view(self, augmentation: Augmentation, seed: int, side: int) -> View:
        """Return a view of `graph`. A neighborhood is augmented with the graph around it.

        Each `side` has its own generator, so that two equal augmentations give different views.
        """
        rng, neighborhood = np.random.default_rng([seed, side]), self.neighborhood
        if neighborhood:
            return neighborhood.restrict(augmentation(neighborhood.in_batch.graph, rng))
        return augmentation(self.graph, rng)

    @property
    def has_plain_edges(self) -> bool:
        return self.graph.edge_weights is None and not self.graph.directed

    @property
    def truncation_note(self) -> str | None:
        nodes, edges = self.graph.num_nodes, self.graph.num_edges
        if (len(self.nodes), len(self.edges)) == (nodes, edges):
            is_sampled = self.neighborhood and not self.neighborhood.is_complete
            return f"Part shown: {nodes} of the nodes within two hops" if is_sampled else None
        if len(self.nodes) == nodes and self.graph.edge_weights is not None:
            return f"Part shown: {len(self.edges):,} of {edges:,} edges, strongest first"
        return f"Part shown: {len(self.nodes):,} of {nodes:,} nodes, {len(self.edges):,} of {edges:,} edges"

    @cached_property
    def spacing(self) -> float:
        """The typical distance between neighboring nodes."""
        ends = self.xy[self.graph.edges[self.edges]]
        limit = np.sqrt(self.size[0] * self.size[1] / len(self.nodes))
        return float(min(limit, np.median(np.linalg.norm(ends[:, 0] - ends[:, 1], axis=1)))) if len(ends) else limit


def compute_weight_scale(graphs: Graphs) -> float:
    """Return a high percentile of the absolute weights. Graphs that are drawn with one scale can be compared."""
    if graphs.edge_weights is None or not graphs.num_edges:
        return 1.0
    return float(np.percentile(np.abs(graphs.edge_weights[:: graphs.num_edges // MAX_SCALE_SAMPLE + 1]), 98)) or 1.0


def compute_layout(
    graph: Graphs, limits: tuple[int, int] = FULL_LIMITS, weight_scale: float | None = None
) -> GraphLayout:
    """Lay out one `graph` at its coordinates, as a structural formula, or by a force-directed method."""
    nodes, edges = _sample_subgraph(graph, *limits)
    columns = graph.node_features  # the first categorical column determines the color
    codes = next((columns.arrays[name] for name in columns.categories), np.zeros(graph.num_nodes, int))
    colors = [CATEGORY_COLORS[code % len(CATEGORY_COLORS)] for code in codes.tolist()]
    layout = GraphLayout(
        graph,
        nodes,
        edges,
        np.zeros((graph.num_nodes, 2)),
        colors,
        weight_scale=weight_scale or compute_weight_scale(graph),
    )
    kind, is_complete = graph.info.get("kind"), layout.truncation_note is None
    if kind == "superpixels" and {"x", "y"} <= columns.arrays.keys():
        return _lay_out_superpixels(layout)
    if kind == "molecules" and "smiles" in graph.extras and is_complete:
        return _lay_out_molecule(layout)
    if find_coordinates(columns.numeric_widths):
        points = read_coordinates(columns)[1][:, :2]
        if np.ptp(points[nodes], axis=0).min() > 0:  # false also for a missing value
            return _lay_out_coordinates(layout, points)
    if is_complete and kind != "social" and graph.degrees.max() <= 4 and len(edges) <= 1.25 * len(nodes):
        return _fit_to_canvas(layout, _compute_skeleton_positions(graph))
    layout = _fit_to_canvas(layout, _compute_spring_positions(layout), max_stretch=1.5)
    return layout if layout.has_plain_edges else _separate_nodes(layout)


def create_layout_cache(graphs: Graphs) -> Callable[..., GraphLayout]:
    """Return a cached function from a graph index to its layout. `small=True` applies `THUMBNAIL_LIMITS`.

    The layout of a node is that of its neighborhood.
    """
    scale = compute_weight_scale(graphs.whole)
    if isinstance(graphs, Nodes):
        colors = _color_by_class(graphs)
        lay_out = lru_cache(maxsize=256)(lambda index: _lay_out_neighborhood(graphs, index, colors, scale))
        return lambda index, small=False: lay_out(index)
    get_layout = lru_cache(maxsize=256)(lambda index, limits: compute_layout(graphs[index], limits, scale))
    is_small = (graphs.sizes <= THUMBNAIL_LIMITS[0]) & (graphs.edge_counts <= THUMBNAIL_LIMITS[1])
    return lambda index, small=False: get_layout(index, THUMBNAIL_LIMITS if small or is_small[index] else FULL_LIMITS)


def _sample_subgraph(graph: Graphs, max_nodes: int, max_edges: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the nodes of a connected subgraph, and its spanning tree plus the strongest of its other edges.

    Ties, as among unweighted edges, are broken at random.
    """
    count = graph.num_nodes
    mask = Subgraph(1 - max_nodes / count)(graph, seed=0).kept_nodes if count > max_nodes else np.ones(count, bool)
    edges = np.flatnonzero(mask[graph.edges].all(1))
    if graph.edge_weights is not None:  # weak edges would hide the strong ones
        max_edges = min(max_edges, 2 * int(mask.sum()) + 120)
    if len(edges) > max_edges:
        edges = np.random.default_rng(0).permutation(edges)
        edges = edges[np.argsort(-np.abs(graph.get_weights()[edges]), kind="stable")]
        ranks = np.arange(1, len(edges) + 1)
        tree = minimum_spanning_tree(sparse.csr_matrix((ranks, graph.edges[edges].T), (count, count))).data
        edges = np.sort(edges[np.argsort(~np.isin(ranks, tree), kind="stable")[:max_edges]])
    return np.flatnonzero(mask), edges


def _color_by_class(nodes: Nodes) -> np.ndarray:
    """Return a color for each node of the whole graph: as on the map, those of the most frequent classes differ."""
    colors = np.full(nodes.graph.num_nodes, CATEGORY_COLORS[0], object)
    if nodes.labels is None or nodes.labels.ndim > 1:
        return colors
    labels = pd.Series(nodes.labels).infer_objects()
    if not (pd.api.types.is_numeric_dtype(labels) and labels.nunique() > len(CATEGORY_COLORS)):
        classes = sorted(labels.value_counts().index[: len(CATEGORY_COLORS)], key=lambda v: (isinstance(v, str), v))
        colors[:] = DISABLED_COLOR
        colors[nodes.node_ids] = labels.map(dict(zip(classes, CATEGORY_COLORS, strict=False))).fillna(DISABLED_COLOR)
    return colors


def _lay_out_neighborhood(items: Nodes, index: int, colors: np.ndarray, weight_scale: float) -> GraphLayout:
    """Put each hop on an ellipse around the center, with a node's second hop in its own sector."""
    neighborhood = Neighborhood.from_item(items, index)
    graph, parents = neighborhood.graph, neighborhood.parents
    first_hop, fill_colors = np.flatnonzero(parents == neighborhood.center), colors[neighborhood.node_ids]
    first_hop = first_hop[np.argsort(fill_colors[first_hop], kind="stable")]
    children = [np.flatnonzero(parents == node) for node in first_hop]
    widths = np.array([len(group) + 1.5 for group in children])
    widths *= 2 * np.pi / (widths.sum() or 1)
    angles, radii = np.zeros(graph.num_nodes), np.zeros(graph.num_nodes)
    for node, group, width, end in zip(first_hop, children, widths, widths.cumsum(), strict=True):
        angles[node], radii[node] = end - width / 2, 0.5 if any(map(len, children)) else 0.8
        angles[group], radii[group] = angles[node] + min(width, 4) * (np.linspace(0, 1, len(group) + 2)[1:-1] - 0.5), 1
    half_size = np.array([WIDTH, HEIGHT]) / 2
    xy = half_size + radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)]) * (half_size - MARGIN)
    nodes, edges = _sample_subgraph(graph, *THUMBNAIL_LIMITS)
    return GraphLayout(
        graph, nodes, edges, xy, fill_colors.tolist(), weight_scale=weight_scale, neighborhood=neighborhood
    )


def _lay_out_superpixels(layout: GraphLayout) -> GraphLayout:
    extras, columns = layout.graph.extras, layout.graph.node_features
    pixels = extras["image"][0] if "image" in extras else None
    aspect, uri = (1, None) if pixels is None else (pixels.shape[1] / pixels.shape[0], _encode_png_uri(pixels))
    size = (min(WIDTH, HEIGHT * aspect), min(HEIGHT, WIDTH / aspect))
    xy = (np.column_stack([columns["x"], -columns["y"]]) + 1) / 2 * size
    layout = replace(layout, xy=xy, size=size, fill_colors=[TEXT_COLOR] * len(xy), image_uri=uri)
    return replace(layout, coordinate_scales=np.multiply(size, (0.5, -0.5)))


def _lay_out_coordinates(layout: GraphLayout, points: np.ndarray) -> GraphLayout:
    low, high = points[layout.nodes].min(0), points[layout.nodes].max(0)
    scales = ((np.array([WIDTH, HEIGHT]) - 2 * MARGIN) / (high - low)).min() * np.array([1, -1])
    return replace(layout, xy=(points - (low + high) / 2) * scales + (WIDTH / 2, HEIGHT / 2), coordinate_scales=scales)


def get_element_color(symbol: str) -> str:
    return ELEMENT_COLORS.get(symbol, CATEGORY_COLORS[5])


def _encode_png_uri(pixels: np.ndarray) -> str:
    """The image is translucent, so that the graph remains legible on a light or a dark background."""
    is_grayscale = pixels.ndim == 2
    colors = np.broadcast_to((63, 144, 218), (*pixels.shape, 3)) if is_grayscale else pixels
    alpha = 14 + 0.55 * pixels if is_grayscale else np.full(pixels.shape[:2], 170)
    Image.fromarray(np.dstack([colors, alpha]).astype(np.uint8)).save(buffer := io.BytesIO(), "PNG")
    return f"data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}"


def _lay_out_molecule(layout: GraphLayout) -> GraphLayout:
    from rdkit import Chem

    molecule = Chem.MolFromSmiles(layout.graph.extras["smiles"][0])
    Chem.Kekulize(molecule, clearAromaticFlags=True)
    bonds = [molecule.GetBondBetweenAtoms(u, v) for u, v in layout.graph.edges.tolist()]
    return replace(
        _fit_to_canvas(layout, _compute_atom_positions(molecule)),
        atom_labels=[_format_atom(atom) for atom in molecule.GetAtoms()],
        fill_colors=[get_element_color(atom.GetSymbol()) for atom in molecule.GetAtoms()],
        bond_orders=[int(bond.GetBondTypeAsDouble()) if bond else 1 for bond in bonds],
    )


def _format_atom(atom: Chem.Atom) -> str:
    charge, hydrogen_count = atom.GetFormalCharge(), atom.GetTotalNumHs()
    if atom.GetSymbol() == "C" and atom.GetDegree() and not charge:
        return ""
    return atom.GetSymbol() + HYDROGEN_LABELS[min(hydrogen_count, 4)] + "⁺" * charge + "⁻" * -charge


def _compute_skeleton_positions(graph: Graphs) -> np.ndarray:
    """Lay out `graph` as a carbon skeleton: sparse graphs of low degree are mostly molecules without a SMILES."""
    from rdkit import Chem

    molecule = Chem.RWMol()
    for _ in range(graph.num_nodes):
        molecule.AddAtom(Chem.Atom(6))
    for u, v in dict.fromkeys(map(tuple, np.sort(graph.edges).tolist())):  # a mutual pair is one bond
        molecule.AddBond(u, v, Chem.BondType.SINGLE)
    Chem.SanitizeMol(molecule)
    return _compute_atom_positions(molecule)


def _compute_atom_positions(molecule: Chem.Mol) -> np.ndarray:
    from rdkit.Chem import rdDepictor

    rdDepictor.Compute2DCoords(molecule)
    return molecule.GetConformer().GetPositions()[:, :2]


def _compute_spring_positions(layout: GraphLayout) -> np.ndarray:
    import networkx as nx

    network, nodes = nx.Graph(), layout.nodes.tolist()
    network.add_weighted_edges_from((-1, node, 0.03) for node in nodes)  # a virtual hub keeps components close
    weights = layout.graph.get_weights()[layout.edges]
    magnitudes = np.sqrt(np.abs(weights) / (np.median(np.abs(weights)) or 1)) if len(weights) else weights
    attractions = magnitudes.clip(0.3, 2) * np.where(weights < 0, NEGATIVE_ATTRACTION, 1)
    network.add_weighted_edges_from(
        zip(*layout.graph.edges[layout.edges].T.tolist(), attractions.tolist(), strict=True)
    )
    positions = nx.spring_layout(network, seed=0, iterations=80 if len(nodes) < 60 else 45)
    return np.array([positions[node] for node in nodes])


def _separate_nodes(layout: GraphLayout) -> GraphLayout:
    """Push crowded nodes apart, so that the widths and arrows of the edges between them are visible."""
    xy, points = layout.xy.copy(), layout.xy[layout.nodes]
    min_distance = min(30, 0.6 * np.sqrt(WIDTH * HEIGHT / len(points)))
    for _ in range(SEPARATION_STEP_COUNT):
        distances = np.maximum(cdist(points, points), 0.01)
        forces = 0.3 * np.maximum(min_distance / distances - 1, 0)
        points = points + forces.sum(1, keepdims=True) * points - forces @ points
        points = points.clip(MARGIN, (WIDTH - MARGIN, HEIGHT - MARGIN))
    xy[layout.nodes] = points
    return replace(layout, xy=xy)


def _fit_to_canvas(layout: GraphLayout, points: np.ndarray, max_stretch: float = 1) -> GraphLayout:
    """Rotate the principal axis of `points` to horizontal, and scale them to the canvas, or less for a tiny graph."""
    points = points - points.mean(0)
    points = points @ np.linalg.eigh(points.T @ points)[1][:, ::-1]
    points -= (points.max(0) + points.min(0)) / 2
    extent = np.minimum(np.array([WIDTH, HEIGHT]) - 2 * MARGIN, 45 * len(points))
    xy, scales = np.zeros_like(layout.xy), extent / np.maximum(np.ptp(points, axis=0), 1e-9)
    xy[layout.nodes] = points * np.minimum(scales, max_stretch * scales.min()) + (WIDTH / 2, HEIGHT / 2)
    return replace(layout, xy=xy)
