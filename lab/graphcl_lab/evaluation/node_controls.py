"""The training-free baselines of node level: the features that an encoder reads, as they are and propagated."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse

from graphcl_core import Graphs
from graphcl_core.data import REVERSE_WEIGHT, ConnectivityEncoder, FeatureEncoder, Nodes
from graphcl_core.runtime import limit_threads
from graphcl_lab.evaluation.splits import Features, to_dense

RAW_FEATURES, PROPAGATED_FEATURES = "raw_features", "propagated_features"
MAX_DENSE_CELLS = 2**27  # of a feature matrix; a larger sparse one is reduced before it is propagated
MIN_REDUCED_WIDTH, MAX_REDUCED_WIDTH = 32, 256


def build_propagation_matrix(graph: Graphs) -> sparse.csr_array:
    """Â = D^-½ (A + I) D^-½, with the weights and direction of the edges as a GCN reads them."""
    (first, second), shape = graph.edges.T, (graph.num_nodes,) * 2
    connectivity = ConnectivityEncoder.fit(graph, REVERSE_WEIGHT, adds_attributes=False)
    encoded, _ = connectivity.encode(torch.tensor(graph.get_weights()), torch.empty(graph.num_edges, 0))
    weights = graph.get_weights()[:, None] if encoded is None else encoded.numpy()
    matrix = sparse.csr_array((weights[:, 0], (first, second)), shape)
    matrix += sparse.csr_array((weights[:, -1], (second, first)), shape)
    matrix += sparse.eye_array(graph.num_nodes, dtype=np.float32)
    scale = sparse.diags_array(abs(matrix).sum(1) ** -0.5)
    return scale @ matrix @ scale


def fit_reduction(features: Features, width: int = MAX_REDUCED_WIDTH) -> np.ndarray:
    """Return the leading right singular vectors of `features`, as [features, width]."""
    from sklearn.decomposition import TruncatedSVD

    with limit_threads():
        return TruncatedSVD(min(width, features.shape[1]), random_state=0).fit(features).components_.T


def reduce_features(features: Features) -> np.ndarray:
    with limit_threads():
        return features @ fit_reduction(features)


@dataclass(frozen=True, eq=False)
class NodeFeatures:
    """X or Â²X (Wu et al. 2019), with the feature encoding of the graph that it was fitted to."""

    encoder: FeatureEncoder
    is_propagated: bool
    directed: bool
    reduction: np.ndarray | None = None

    @classmethod
    def fit(cls, name: str, nodes: Nodes) -> NodeFeatures:
        columns, width = nodes.graph.node_features, max(MAX_DENSE_CELLS // nodes.graph.num_nodes, MIN_REDUCED_WIDTH)
        encoder, is_propagated, reduction = FeatureEncoder.fit(columns), name == PROPAGATED_FEATURES, None
        if is_propagated and columns.is_sparse and encoder.width > width:
            reduction = fit_reduction(encoder.encode_sparse(columns), min(width, MAX_REDUCED_WIDTH))
        return cls(encoder, is_propagated, nodes.directed, reduction)

    def transform(self, nodes: Nodes) -> Features:
        graph, columns, encoder = nodes.graph.with_direction(self.directed), nodes.graph.node_features, self.encoder
        features = sparse.csr_matrix(encoder.encode_sparse(columns)) if columns.is_sparse else encoder.encode(columns)
        if not self.is_propagated:
            return features[nodes.node_ids]
        features = features if self.reduction is None else features @ self.reduction
        matrix = build_propagation_matrix(graph)
        return matrix[nodes.node_ids] @ (matrix @ to_dense(features))


def compute_node_features(name: str, nodes: Nodes) -> Features:
    """Return the features of baseline `name`, with one row for each of `nodes`."""
    return NodeFeatures.fit(name, nodes).transform(nodes)
