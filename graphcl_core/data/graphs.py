"""A data set of graphs, packed in flat arrays."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from graphcl_core.data import convert
from graphcl_core.data.columns import Columns
from graphcl_core.data.csr import build_adjacency, counts_to_ptr, gather_segments, ptr_to_index, take_edges
from graphcl_core.data.edges import simplify_edges
from graphcl_core.data.feature_encoder import FeatureEncoder

if TYPE_CHECKING:
    import networkx as nx
    from torch_geometric.data import Data

type GraphSource = Graphs | nx.Graph | Data | Iterable[Graphs | nx.Graph | Data | str]
CONSTANT = "constant"  # the only feature of graphs without node attributes
MOLECULE_READER = "graphcl_lab.data.model_molecules"  # resolved late, since the core needs no reader otherwise
UNLABELED_INFO_KEYS: tuple[str, ...] = ("title", "kind", "reading", "source", "input_paths", "node_feature_edits")


@dataclass(frozen=True, eq=False, repr=False)
class Graphs:
    """Simple graphs, optionally weighted or directed, with node indices that run through the whole set.

    Graph g owns nodes `node_ptr[g]:node_ptr[g + 1]` and rows `edge_ptr[g]:edge_ptr[g + 1]` of `edges`.
    Build one with `from_networkx`, `from_pyg` or `from_edges`.
    """

    node_ptr: np.ndarray
    edge_ptr: np.ndarray
    edges: np.ndarray  # int32 [edges, 2]: each edge once; its source first or, if undirected, its lower node
    node_features: Columns
    edge_features: Columns
    node_names: np.ndarray
    names: np.ndarray
    labels: np.ndarray | None = None  # [graphs] or [graphs, tasks]; a missing value is None or NaN
    extras: dict[str, np.ndarray] = field(default_factory=dict)  # other columns for each graph, such as its SMILES
    info: dict[str, Any] = field(default_factory=dict)  # metadata of the set, such as what the reader skipped
    edge_weights: np.ndarray | None = None  # float32 [edges]; None is 1 for every edge
    directed: bool = False

    @classmethod
    def from_edges(
        cls,
        sizes: ArrayLike,
        edges: ArrayLike,
        *,
        weights: ArrayLike | None = None,
        directed: bool = False,
        node_features: Mapping[str, Any] | None = None,
        edge_features: Mapping[str, Any] | None = None,
        node_names: ArrayLike | None = None,
        names: Iterable | None = None,
        labels: Iterable | None = None,
        extras: Mapping[str, np.ndarray] | None = None,
        info: Mapping[str, Any] | None = None,
    ) -> Graphs:
        """Pack graphs of `sizes` nodes. `edges` is [rows, 2] in any order, and `weights` has one number for each row.

        Self-loops and rows of weight 0 are dropped, and repeated edges get their mean weight; `info` counts these.
        """
        node_ptr = counts_to_ptr(np.asarray(sizes, dtype=np.int64))
        count, nodes = len(node_ptr) - 1, int(node_ptr[-1])
        if count == 0:
            raise ValueError("There are no graphs.")
        if (empty := np.flatnonzero(np.diff(node_ptr) < 1)).size:
            raise ValueError(f"Graph {empty[0]} (counting from 0) has no nodes. Leave it out.")
        simple, first_rows, weights, counts = simplify_edges(edges, node_ptr, directed, weights, bool(edge_features))
        row_count = np.size(edges) // 2
        names = np.array([str(name) for name in (range(count) if names is None else names)], dtype=object)
        labels = None if labels is None else convert.to_label_array(labels)
        for name, values in {"names": names, "labels": labels, **(extras or {})}.items():
            if values is not None and len(values) != count:
                raise ValueError(f"There are {count} graphs but {len(values)} {name}.")
        if node_names is None:
            node_names = (np.arange(nodes) - node_ptr[ptr_to_index(node_ptr)]).astype(np.int32)
        return cls(
            node_ptr,
            np.searchsorted(simple[:, 0], node_ptr),
            simple,
            Columns.of(nodes, node_features or {CONSTANT: np.ones(nodes)}),
            Columns.of(row_count, edge_features).take(first_rows) if edge_features else Columns(len(simple)),
            np.asarray(node_names),
            names,
            labels,
            dict(extras or {}),
            {**counts, **(info or {})},
            None if weights is None or (weights == 1).all() else weights,
            bool(directed),
        )

    @classmethod
    def from_networkx(
        cls,
        graphs: Iterable[nx.Graph],
        labels: Iterable | None = None,
        features: str | Sequence[str] | None = None,
        names: Iterable | None = None,
        edge_features: str | Sequence[str] | None = None,
        weight: str | None = "weight",
    ) -> Graphs:
        """`features` and `edge_features` name attributes: by default all but identifiers and the `weight`.

        Floats and lists are numbers, and text and booleans categories. An edge without a `weight` has weight 1.
        """
        return cls.from_edges(**convert.read_networkx(graphs, labels, features, names, edge_features, weight))

    @classmethod
    def from_pyg(cls, graphs: Iterable[Data], labels: Iterable | None = None, names: Iterable | None = None) -> Graphs:
        """Read `x`, `edge_index`, `edge_attr`, `edge_weight` and `y`. An asymmetric `edge_index` is directed."""
        return cls.from_edges(**convert.read_pyg(graphs, labels, names))

    @classmethod
    def of(
        cls,
        graphs: GraphSource,
        features: Sequence[str] | None = None,
        edge_features: Sequence[str] | None = None,
        weighted: bool = True,
        reading: Mapping[str, Any] | None = None,
    ) -> Graphs:
        """Take a `Graphs`, or a sequence of `Graphs`, networkx graphs, PyG graphs, SMILES or RDKit molecules.

        `reading` is a model's `reader_options_`, which determine how molecules are normalized.
        """
        if isinstance(graphs, Graphs):
            return graphs
        items = convert.to_graph_list(graphs)
        if all(isinstance(item, Graphs) for item in items):
            return items[0].concat(items)
        if all(isinstance(item, str) or hasattr(item, "GetNumAtoms") for item in items):
            return resolve_name(f"{MOLECULE_READER}:read_smiles")(items, features, edge_features, reading)
        if all(hasattr(item, "edge_index") for item in items):
            return cls.from_pyg(items)
        features = features and [name for name in features if name != CONSTANT]
        weight = "weight" if weighted else None
        return cls.from_networkx(items, features=features, edge_features=edge_features, weight=weight)

    @classmethod
    def concat(cls, parts: Sequence[Graphs]) -> Graphs:
        if len(parts) == 1:
            return parts[0]
        if directed := any(part.directed for part in parts):
            parts = [part.with_direction(True) for part in parts]
        is_weighted = any(part.edge_weights is not None for part in parts)
        starts = counts_to_ptr(np.array([part.num_nodes for part in parts])).tolist()
        labels = [part.labels for part in parts if part.labels is not None]
        shared_keys = [key for key in parts[0].extras if all(key in part.extras for part in parts)]
        return cls(
            counts_to_ptr(np.concatenate([part.sizes for part in parts])),
            counts_to_ptr(np.concatenate([part.edge_counts for part in parts])),
            np.concatenate([part.edges + start for part, start in zip(parts, starts, strict=False)]),
            Columns.concat([part.node_features for part in parts]),
            Columns.concat([part.edge_features for part in parts]),
            np.concatenate([part.node_names for part in parts]),
            np.concatenate([part.names for part in parts]),
            np.concatenate(labels) if len(labels) == len(parts) else None,
            {key: np.concatenate([part.extras[key] for part in parts]) for key in shared_keys},
            parts[0].info | ({"input_paths": paths} if (paths := cls.merge_input_paths(parts)) else {}),
            np.concatenate([part.get_weights() for part in parts]) if is_weighted else None,
            directed,
        )

    @staticmethod
    def merge_input_paths(parts: Iterable[Graphs]) -> tuple[str, ...]:
        distinct = {id(part.input_paths): part.input_paths for part in parts}  # selections share their tuple
        if len(distinct) == 1:  # as for the views of a batch, whose source may have 100,000 files
            return next(iter(distinct.values()))
        return tuple(dict.fromkeys(path for paths in distinct.values() for path in paths))

    def to_networkx(self) -> list[nx.Graph]:
        """Nodes keep their names and features, and edges their "weight"; a masked node has no attributes."""
        return convert.write_networkx(self)

    def to_pyg(self) -> list[Data]:
        """PyG `Data` with one-hot categories in `x`; a masked node is a row of zeros."""
        return convert.write_pyg(self, *map(FeatureEncoder.from_all_values, (self.node_features, self.edge_features)))

    def get_weights(self) -> np.ndarray:
        return np.ones(self.num_edges, np.float32) if self.edge_weights is None else self.edge_weights

    def with_direction(self, directed: bool) -> Graphs:
        """An undirected edge becomes two directed ones; two opposite edges become one with their mean weight."""
        if directed == self.directed:
            return self
        rows = np.tile(np.arange(self.num_edges), 1 + directed)
        pairs = np.concatenate([self.edges, self.edges[:, ::-1]]) if directed else self.edges
        weights = None if self.edge_weights is None else self.edge_weights[rows]
        edges, first_rows, weights, _ = simplify_edges(pairs, self.node_ptr, directed, weights, return_rows=True)
        features, edge_ptr = self.edge_features.take(rows[first_rows]), np.searchsorted(edges[:, 0], self.node_ptr)
        return replace(
            self, edge_ptr=edge_ptr, edges=edges, edge_features=features, edge_weights=weights, directed=directed
        )

    def average_nodes(self, values: np.ndarray) -> np.ndarray:
        """[graphs, width]: the mean of each graph's rows of `values`, without the missing ones."""
        sums, counts = (
            np.add.reduceat(item, self.node_ptr[:-1]) for item in (np.nan_to_num(values), 1.0 - np.isnan(values))
        )
        return (sums / counts.clip(1)).astype(values.dtype)

    def list_chunks(self, size: int) -> list[np.ndarray]:
        """Consecutive graph indices, in runs of about `size` nodes plus edges."""
        chunk_index = (self.node_ptr + self.edge_ptr)[:-1] // size
        return np.split(np.arange(len(self)), np.flatnonzero(np.diff(chunk_index)) + 1)

    def drop_labels(self) -> Graphs:
        """A copy without labels, so that training cannot read them."""
        return replace(self, labels=None, info={key: self.info[key] for key in UNLABELED_INFO_KEYS if key in self.info})

    def __len__(self) -> int:
        return len(self.node_ptr) - 1

    def __iter__(self) -> Iterator[Graphs]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: Any) -> Graphs:
        """Select by index, slice, list of indices or boolean mask."""
        indices = np.atleast_1d(self._indices[index])
        node_ptr, nodes = gather_segments(self.node_ptr, indices)
        edge_ptr, edges = take_edges(self.edges, self.edge_ptr, indices, node_ptr[:-1] - self.node_ptr[indices])
        has_edge_values = self.edge_features.arrays or self.edge_weights is not None
        rows = gather_segments(self.edge_ptr, indices)[1] if has_edge_values else None
        return Graphs(
            node_ptr,
            edge_ptr,
            edges,
            self.node_features.take(nodes),
            Columns(len(edges)) if rows is None else self.edge_features.take(rows),
            self.node_names[nodes],
            self.names[indices],
            None if self.labels is None else self.labels[indices],
            {key: values[indices] for key, values in self.extras.items()},
            self.info,
            None if self.edge_weights is None else self.edge_weights[rows],
            self.directed,
        )

    def __repr__(self) -> str:
        return f"Graphs({len(self):,} graphs, {self.num_nodes:,} nodes, {self.num_edges:,} edges)"

    @property
    def title(self) -> str:
        return str(self.info.get("title", "graphs"))

    @property
    def has_molecules(self) -> bool:
        """Whether the graphs were read from SMILES or an SDF file."""
        return self.info.get("kind") == "molecules"

    @property
    def whole(self) -> Graphs:
        """The graphs that hold the items' edges: these or, for `Nodes`, their graph."""
        return self

    @property
    def input_paths(self) -> tuple[str, ...]:
        """The files that these graphs were read from, which no output may replace."""
        return self.info.get("input_paths", ())

    @property
    def num_nodes(self) -> int:
        return int(self.node_ptr[-1])

    @property
    def num_edges(self) -> int:
        return len(self.edges)

    @property
    def sizes(self) -> np.ndarray:
        """Nodes in each graph."""
        return self.node_ptr[1:] - self.node_ptr[:-1]

    @property
    def edge_counts(self) -> np.ndarray:
        return self.edge_ptr[1:] - self.edge_ptr[:-1]

    @cached_property
    def graph_of_node(self) -> np.ndarray:
        return ptr_to_index(self.node_ptr)

    @cached_property
    def degrees(self) -> np.ndarray:
        """The number of edges at each node, in either direction."""
        return np.bincount(self.edges.ravel(), minlength=self.num_nodes)

    @cached_property
    def adjacency(self) -> tuple[np.ndarray, np.ndarray]:
        """(ptr, neighbors): node v's neighbors, in either direction, are `neighbors[ptr[v]:ptr[v + 1]]`."""
        return build_adjacency(self.edges, self.num_nodes)

    @cached_property
    def _indices(self) -> np.ndarray:
        return np.arange(len(self))
