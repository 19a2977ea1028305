"""Training-free features of graphs. `fit` fixes the columns, so that `transform` gives the same ones for new data."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import torch
from scipy import sparse

from graphcl_core import GraphBatch, Graphs
from graphcl_core.data import (
    REVERSE_WEIGHT,
    Columns,
    ConnectivityEncoder,
    FeatureEncoder,
    InputSpec,
    hash_edges,
    hash_features,
    hash_splitmix64,
    refine_colors,
)
from graphcl_lab.data.duplicates import SELF_WEIGHT

CHUNK_SIZE = 200_000  # nodes plus edges that are encoded at a time
MAX_ENDPOINT_EDGES = 5_000_000  # each may be a feature of its own, at about 50 bytes
MAX_BINNED_COLUMNS = 3
QUARTILES = (0.25, 0.5, 0.75)
SUBTREE_DEPTH = 3


@dataclass(frozen=True, eq=False)
class CountFeatures:
    """Node count, edge count, mean and maximum degree, and the sum of each encoded node feature.

    Edge features, weights and direction add the mean and standard deviation of their sums at the nodes.
    """

    nodes: FeatureEncoder
    edges: FeatureEncoder
    connectivity: ConnectivityEncoder

    @classmethod
    def fit(cls, graphs: Graphs) -> CountFeatures:
        connectivity = ConnectivityEncoder.fit(graphs, REVERSE_WEIGHT, adds_attributes=True)
        return cls(FeatureEncoder.fit(graphs.node_features), FeatureEncoder.fit(graphs.edge_features), connectivity)

    def transform(self, graphs: Graphs) -> np.ndarray:
        graphs = graphs.with_direction(self.connectivity.directed)
        spec = InputSpec(self.nodes, self.edges, self.connectivity, torch.device("cpu"), torch.float32)
        chunks = graphs.list_chunks(CHUNK_SIZE)
        statistics = [_compute_statistics(GraphBatch.collate(graphs[indices], spec)) for indices in chunks]
        degrees = [2 * graphs.edge_counts / graphs.sizes, np.maximum.reduceat(graphs.degrees, graphs.node_ptr[:-1])]
        return np.column_stack([graphs.sizes, graphs.edge_counts, *degrees, np.concatenate(statistics)])


def _compute_statistics(batch: GraphBatch) -> np.ndarray:
    means = batch.pool_nodes(batch.edge_feature_sums, "mean")
    variances = batch.pool_nodes((batch.edge_feature_sums - means[batch.graph_index]).square(), "mean")
    return torch.cat([batch.pool_nodes(batch.x), means, variances.sqrt()], dim=1).numpy()


@dataclass(frozen=True, eq=False)
class Discretizer:
    """Codes the categorical columns or, without any, up to three numeric ones by quartile."""

    categories: dict[str, list[object]]
    quartiles: dict[str, np.ndarray]  # [3, width]

    @classmethod
    def fit(cls, columns: Columns) -> Discretizer:
        width = sum(array.shape[1] for array in columns.arrays.values() if array.ndim == 2)
        names = columns.arrays if columns.size and not columns.categories and width <= MAX_BINNED_COLUMNS else ()
        quartiles = {name: np.quantile(np.nan_to_num(columns.get_dense(name)), QUARTILES, axis=0) for name in names}
        return cls({name: list(values) for name, values in columns.categories.items()}, quartiles)

    def transform(self, columns: Columns) -> dict[str, np.ndarray]:
        if absent := [name for name in self.categories | self.quartiles if name not in columns.arrays]:
            raise ValueError(f"The model was trained on features {absent}; these graphs have {list(columns.arrays)}.")
        codes = {name: pd.Index(known, object).get_indexer(columns[name]) for name, known in self.categories.items()}
        for name, quartiles in self.quartiles.items():
            numbers = np.nan_to_num(columns[name].astype(np.float32)).reshape(columns.size, quartiles.shape[1])
            codes |= {
                f"{name}[{index}]": np.digitize(numbers[:, index], bins) for index, bins in enumerate(quartiles.T)
            }
        return {name: values.astype(np.int32) for name, values in codes.items()}


@dataclass(frozen=True, eq=False)
class SubtreeCounts:
    """The count of each Weisfeiler-Lehman color in `vocabulary`, and in the last column that of all other colors.

    Colors start from the discretized node features, and edges are told apart by features, weights and direction.
    """

    nodes: Discretizer
    edges: Discretizer
    weights: Discretizer
    directed: bool
    has_endpoint_colors: bool
    vocabulary: np.ndarray
    initial_color_count: int = 0  # the colors of the node features come first

    @classmethod
    def fit(cls, graphs: Graphs) -> SubtreeCounts:
        weights = Columns(0) if graphs.edge_weights is None else _get_weight_column(graphs)
        nodes, edges, weights_ = map(Discretizer.fit, (graphs.node_features, graphs.edge_features, weights))
        empty = cls(nodes, edges, weights_, graphs.directed, graphs.num_edges <= MAX_ENDPOINT_EDGES, np.empty(0))
        blocks = [pd.unique(colors) for colors, _ in empty._iterate_colors(graphs)]
        return replace(empty, vocabulary=pd.unique(np.concatenate(blocks)), initial_color_count=len(blocks[0]))

    def transform(self, graphs: Graphs) -> sparse.csr_matrix:
        index = pd.Index(self.vocabulary)
        counts = sparse.csr_matrix(shape := (len(graphs), len(index) + 1))
        for colors, graph_index in self._iterate_colors(graphs.with_direction(self.directed)):
            columns = index.get_indexer(colors) % shape[1]
            counts += sparse.csr_matrix((np.ones(len(colors)), (graph_index, columns)), shape)
        return counts

    def find_shared_columns(self, counts: sparse.csr_matrix) -> np.ndarray:
        """Return the columns of the initial colors, and of the others that occur in at least two graphs."""
        return np.flatnonzero((counts.getnnz(0) > 1) | (np.arange(counts.shape[1]) < self.initial_color_count))

    def _iterate_colors(self, graphs: Graphs) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield blocks of colors, and the graph of each color. Equal hashes in different blocks are made distinct."""
        for block, (colors, graph_index) in enumerate(self._refine_colors(graphs)):
            yield colors.view(np.int64) + block, graph_index

    def _refine_colors(self, graphs: Graphs) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        edge_columns = self.edges.transform(graphs.edge_features) | self.weights.transform(_get_weight_column(graphs))
        codes = hash_edges(Columns(graphs.num_edges, edge_columns), graphs.directed)
        colors = hash_features(Columns(graphs.num_nodes, self.nodes.transform(graphs.node_features)))
        colors += np.uint64(hash_splitmix64(np.uint64(1)))
        yield colors, graphs.graph_of_node
        if codes is not None:  # with distinct edges most colors are unique, so count the edges and their endpoints too
            edge_colors, graph_of_edge = codes[:, 0].view(np.uint64), graphs.graph_of_node[graphs.edges[:, 0]]
            yield edge_colors, graph_of_edge
            if self.has_endpoint_colors:
                endpoints = colors[graphs.edges] if graphs.directed else np.sort(colors[graphs.edges], axis=1)
                yield edge_colors + (endpoints[:, 0] * np.uint64(SELF_WEIGHT) + endpoints[:, 1]), graph_of_edge
            yield refine_colors(np.ones_like(colors), graphs.edges, SELF_WEIGHT, codes), graphs.graph_of_node
        for _ in range(SUBTREE_DEPTH):
            colors = refine_colors(colors, graphs.edges, SELF_WEIGHT, codes)
            yield colors, graphs.graph_of_node


def _get_weight_column(graphs: Graphs) -> Columns:
    return Columns(graphs.num_edges, {"\0weight": graphs.get_weights()[:, None]})


@dataclass(frozen=True, eq=False)
class MorganCounts:
    """Count fingerprints of the atoms and bonds as they are, edits included."""

    radius: int = 2
    size: int = 2048

    def transform(self, graphs: Graphs) -> sparse.csr_matrix:
        from rdkit import rdBase
        from rdkit.Chem.rdFingerprintGenerator import GetMorganGenerator

        from graphcl_lab.data.rdkit_molecules import build_molecules

        generator = GetMorganGenerator(radius=self.radius, fpSize=self.size)
        with rdBase.BlockLogs():
            rows = [generator.GetCountFingerprint(item).GetNonzeroElements() for item in build_molecules(graphs)]
        counts, bits = [count for row in rows for count in row.values()], [bit for row in rows for bit in row]
        return sparse.csr_matrix((counts, bits, np.cumsum([0, *map(len, rows)])), (len(rows), self.size), np.float32)


@dataclass(frozen=True, eq=False)
class RawPixels:
    """The image of each superpixel graph, scaled to [0, 1]. New images are converted to gray or color as needed."""

    shape: tuple[int, ...]

    @classmethod
    def fit(cls, graphs: Graphs) -> RawPixels:
        return cls(graphs.extras["image"].shape[1:])

    def transform(self, graphs: Graphs) -> np.ndarray:
        if (images := graphs.extras.get("image")) is None or images.shape[1:3] != self.shape[:2]:
            raise ValueError(
                f"The model reads images of {self.shape[0]} × {self.shape[1]} pixels, and this data has none of that "
                "size. Resize the images, or train again with --using embeddings."
            )
        if images.shape[1:] != self.shape:
            images = images.mean(3) if images.ndim == 4 else images[..., None].repeat(self.shape[2], 3)
        return images.reshape(len(graphs), -1) / 255
