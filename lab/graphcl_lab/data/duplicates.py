"""Finds graphs that occur more than once."""

import numpy as np
import pandas as pd

from graphcl_core import Graphs
from graphcl_core.data import Columns, hash_edges, hash_features, refine_colors

SELF_WEIGHT = 0x9E3779B1  # any large odd number: distinguishes a node's color from those of its neighbors


def find_duplicate_groups(graphs: Graphs) -> np.ndarray:
    """Return a group index per graph, equal for graphs that six Weisfeiler-Lehman iterations cannot distinguish.

    They see node and edge features, weights and direction.
    """
    colors = hash_features(graphs.node_features)
    weights = {} if graphs.edge_weights is None else {"\0weight": graphs.edge_weights[:, None]}
    codes = hash_edges(Columns(graphs.num_edges, graphs.edge_features.arrays | weights), graphs.directed)
    for _ in range(6):
        colors = refine_colors(colors, graphs.edges, SELF_WEIGHT, codes)
    return pd.factorize(np.add.reduceat(colors, graphs.node_ptr[:-1]))[0]
