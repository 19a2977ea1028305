"""Published scores in percent: those of You et al. 2020, as (mean, standard deviation), and those of later methods."""

from graphcl_core import AttrMask, Augmentation, EdgePerturb, Graphs, NodeDrop, OneOf, Subgraph

UNSUPERVISED = {  # Table 4
    "MUTAG": (86.80, 1.34),
    "PROTEINS": (74.39, 0.45),
    "IMDB-BINARY": (71.14, 0.44),
    "NCI1": (77.87, 0.41),
    "DD": (78.62, 0.40),
    "REDDIT-BINARY": (89.53, 0.84),
    "COLLAB": (71.36, 1.15),
}
WEISFEILER_LEHMAN = {  # Table 4; a kernel on raw counts, where our control takes their logarithm
    "MUTAG": (80.72, 3.00),
    "PROTEINS": (72.92, 0.56),
    "IMDB-BINARY": (72.30, 3.44),
    "NCI1": (80.01, 0.50),
    "REDDIT-BINARY": (68.82, 0.41),
}
SEMI_SUPERVISED_METHODS = ("From scratch", "Augmentation alone", "GAE", "Infomax", "GraphCL")
SEMI_SUPERVISED = {  # Table 3, by data set and label rate
    ("NCI1", 0.01): [(60.72, 0.45), (60.49, 0.46), (61.63, 0.84), (62.72, 0.65), (62.55, 0.86)],
    ("COLLAB", 0.01): [(57.46, 0.25), (58.40, 0.97), (63.20, 0.67), (61.70, 0.77), (64.57, 1.15)],
    ("MNIST", 0.01): [(60.39, 1.95), (67.43, 0.36), (57.58, 2.07), (63.24, 0.78), (83.41, 0.33)],
    ("NCI1", 0.1): [(73.72, 0.24), (73.59, 0.32), (74.36, 0.24), (74.86, 0.26), (74.63, 0.25)],
    ("PROTEINS", 0.1): [(70.40, 1.54), (70.29, 0.64), (70.51, 0.17), (72.27, 0.40), (74.17, 0.34)],
    ("DD", 0.1): [(73.56, 0.41), (74.30, 0.81), (74.54, 0.68), (75.78, 0.34), (76.17, 1.37)],
    ("COLLAB", 0.1): [(73.71, 0.27), (74.19, 0.13), (75.09, 0.19), (73.76, 0.29), (74.23, 0.21)],
    ("REDDIT-BINARY", 0.1): [(86.63, 0.27), (87.74, 0.39), (87.69, 0.40), (88.66, 0.95), (89.11, 0.19)],
    ("REDDIT-MULTI-5K", 0.1): [(51.33, 0.44), (52.01, 0.20), (53.58, 0.13), (53.61, 0.31), (52.55, 0.45)],
    ("MNIST", 0.1): [(79.71, 0.65), (83.99, 2.19), (86.67, 0.93), (83.34, 0.24), (93.11, 0.17)],
}
TRANSFER = {  # Table 5: without pre-training, and GraphCL
    "BBBP": [(65.8, 4.5), (69.68, 0.67)],
    "BACE": [(70.1, 5.4), (75.38, 1.44)],
    "ClinTox": [(58.0, 4.4), (75.99, 2.65)],
    "Tox21": [(74.0, 0.8), (73.87, 0.66)],
    "ToxCast": [(63.4, 0.6), (62.40, 0.57)],
    "HIV": [(75.3, 1.9), (78.47, 1.22)],
    "SIDER": [(57.3, 1.6), (60.53, 0.88)],
    "MUV": [(71.8, 2.5), (69.80, 2.66)],
}
ADVERSARIAL = {  # Table 6, by depth: unattacked, RandSampling, GradArgmax and RL-S2V, without and with pre-training
    2: [(93.20, 94.73), (78.73, 80.68), (69.47, 69.26), (42.93, 42.20)],
    3: [(98.20, 98.33), (92.27, 92.60), (64.60, 89.33), (41.93, 61.66)],
    4: [(98.87, 99.00), (95.13, 97.40), (95.80, 97.00), (70.20, 84.86)],
}
HEATMAP_ROWS = ("identity", "attr_mask", "edge_perturb", "subgraph", "node_drop")  # the columns are in reverse order
HEATMAPS = {  # Figures 2 and S1: the label rate, and the gains over training from scratch
    "NCI1": (0.01, [
        [0.42, 1.25, -2.42, -0.17, -1.44],
        [0.03, 1.20, -0.62, -1.05, -1.14],
        [-1.26, 1.95, -3.07, -1.18, -2.44],
        [1.63, 1.17, 2.10, 1.90, 1.62],
        [0.85, 1.57, -0.86, -0.59, -0.17],
    ]),
    "PROTEINS": (0.1, [
        [2.47, 2.27, 1.01, 1.07, -0.74],
        [2.43, 1.89, 0.85, 1.15, 1.51],
        [1.28, 2.97, 0.71, 1.37, 0.96],
        [2.54, 2.30, 2.20, 2.67, 3.15],
        [2.00, 2.27, 1.62, 1.31, 1.30],
    ]),
    "COLLAB": (0.01, [
        [4.85, 6.17, 3.10, 5.12, -2.64],
        [6.02, 6.54, 4.05, 5.26, 4.61],
        [6.62, 6.43, 0.61, 5.28, 3.53],
        [6.16, 6.56, 7.11, 7.03, 6.27],
        [6.49, 6.10, 5.71, 4.37, 5.64],
    ]),
    "REDDIT-BINARY": (0.1, [
        [1.66, 1.39, 0.85, 0.17, -0.26],
        [1.37, 1.53, 0.47, -0.36, 0.25],
        [1.74, 1.52, 0.97, 0.34, 0.71],
        [1.13, 1.50, 1.25, 1.06, 1.39],
        [1.85, 1.45, 1.66, 1.53, 1.31],
    ]),
    "MNIST": (0.1, [
        [12.65, 13.02, 11.39, -15.07, -5.18],
        [12.00, 12.24, 12.23, -17.12, -6.43],
        [12.47, 12.90, 10.55, 11.63, 11.77],
        [13.23, 12.69, 12.88, 11.90, 12.96],
        [12.46, 12.39, 12.36, 12.06, 12.59],
    ]),
}  # fmt: skip

_MSSGCL = 'Liu et al., "Multi-Scale Subgraph Contrastive Learning", Table 2'
_GRAPHMAE = "github.com/THUDM/GraphMAE, README.md"
_GRAPHSSL = "github.com/Simocop7/graphssl, benchmarks/paper/figures/tab_propagation.tex"
METHOD_DATASETS = ("MUTAG", "PROTEINS", "NCI1", "IMDB-BINARY", "DD", "REDDIT-BINARY", "COLLAB")
GRAPH_METHODS: dict[str, tuple[list[float | None], str]] = {  # the accuracy on each of METHOD_DATASETS, and its source
    "graphcl": ([86.80, 74.39, 77.87, 71.14, 78.62, 89.53, 71.36], _MSSGCL),
    "infograph": ([89.01, 74.44, 76.20, 73.03, 72.85, 82.50, 70.65], _MSSGCL),
    "joao": ([87.35, 74.55, 78.07, 70.21, 77.32, 85.29, 69.50], _MSSGCL),
    "simgrace": ([89.01, 75.35, 79.12, 71.30, 77.44, 89.51, 71.72], _MSSGCL),
    "adgcl": (
        [89.25, 73.59, 69.67, 71.57, 74.49, 85.52, 73.32],
        "Graph-JEPA, arXiv:2309.16014, Table 1 (AD-GCL-FIX, without node labels; NCI1 and COLLAB are unverified)",
    ),
    "mvgrl": ([89.7, None, None, 74.2, None, 84.5, None], _GRAPHMAE),
    "graphmae": ([88.19, 75.30, 80.40, 75.52, None, 88.01, 80.32], _GRAPHMAE),
}
CORA = {  # the accuracy on the public split, and its source
    "grace": (81.9, "github.com/dmlc/dgl, examples/pytorch/grace/README.md"),
    "dgi": (82.3, _GRAPHMAE),
    "cca_ssg": (84.0, _GRAPHMAE),
    "bgrl": (82.7, _GRAPHMAE),
    "graphmae": (84.2, _GRAPHMAE),
    "raw_features": (60.2, _GRAPHSSL),
    "propagated_features": (82.0, _GRAPHSSL),
}
# The node count, the feature count, and the size and degree sum of the training, validation and test sets.
CORA_SIGNATURE = (2708, 1433, [(140, 638), (500, 1948), (1000, 3712)])


def get_heatmap_gain(data: str, first: str, second: str) -> float | None:
    """The paper does not state which axis is the anchor view; this assumes the rows."""
    return HEATMAPS[data][1][HEATMAP_ROWS.index(first)][4 - HEATMAP_ROWS.index(second)] if data in HEATMAPS else None


def list_augmentations(graphs: Graphs, strength: float) -> list[Augmentation]:
    """Return the paper's four augmentations. Its Subgraph keeps 20% of a graph, and 60% of a superpixel graph."""
    subgraph = Subgraph(0.4 if graphs.info.get("kind") == "superpixels" else 0.8)
    return [NodeDrop(strength), subgraph, EdgePerturb(strength), AttrMask(strength)]


def build_augmentation_pool(graphs: Graphs, strength: float) -> Augmentation:
    """Section 4.3: two augmentations for biochemical graphs, three for sparse social ones, four for dense ones."""
    count = 2 if graphs.info.get("kind") != "social" else 3 if graphs.num_edges < 3 * graphs.num_nodes else 4
    return OneOf(list_augmentations(graphs, strength)[:count])
