"""Converts adjacency matrices to graphs. Entry [i, j] is the weight of the edge from node i to node j."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import sparse

from graphcl_core import Graphs
from graphcl_core.data import Columns, counts_to_ptr
from graphcl_lab.data.limits import check_limit
from graphcl_lab.data.options import ReaderOptions
from graphcl_lab.data.read_result import ReadLog, ReadResult
from graphcl_lab.data.tables import headers
from graphcl_lab.data.tables.column_parsing import to_strings
from graphcl_lab.data.tables.joins import drop_duplicate_rows, find_join_key, take_rows
from graphcl_lab.data.tables.table_reader import Table

if TYPE_CHECKING:
    import networkx as nx

INDEX_FEATURE, NAME_FEATURE = "matrix row", "matrix row name"  # models store these names
MAX_SHARED_NODE_COUNT = 1024  # a model encodes no more categories
CHUNK_EDGE_COUNT = 2**20  # bounds the temporary arrays of `Graphs.from_edges`
RELATIVE_TOLERANCE, ABSOLUTE_TOLERANCE = 1e-3, 1e-6  # of symmetry; the second is a fraction of the largest weight
type Array = np.ndarray | sparse.sparray | sparse.spmatrix


@dataclass
class Matrix:
    """The non-zero entries off the diagonal. An undirected matrix lists each pair of nodes once."""

    size: int
    edges: np.ndarray
    weights: np.ndarray
    directed: bool
    missing_count: int = 0
    node_names: Sequence[str] | None = None

    def to_networkx(self) -> nx.Graph:
        import networkx as nx

        graph = nx.empty_graph(self.size, nx.DiGraph if self.directed else nx.Graph)
        graph.add_weighted_edges_from(zip(*self.edges.T.tolist(), self.weights.tolist(), strict=True))
        return nx.relabel_nodes(graph, dict(enumerate(self.node_names or ())))


@dataclass
class MatrixSet:
    """The matrices of one source. An invalid matrix is represented by its error, so that it keeps its position."""

    items: Sequence[Matrix | ValueError]
    names: Sequence[str] | None = None
    frame: pd.DataFrame | None = None  # one row per item
    notes: list[str] = field(default_factory=list)

    @classmethod
    def concat(cls, parts: Sequence[MatrixSet]) -> MatrixSet:
        """Each of `parts` must have names."""
        frames = [pd.DataFrame(index=part.names) if part.frame is None else part.frame for part in parts]
        return cls(
            [item for part in parts for item in part.items],
            [name for part in parts for name in part.names or ()],
            pd.concat(frames) if any(part.frame is not None for part in parts) else None,
            [note for part in parts for note in part.notes][:3],
        )


def is_symmetric(entries: np.ndarray, transposed: np.ndarray) -> bool:
    """Compare entries with their mirror images, allowing for rounding."""
    tolerance = ABSOLUTE_TOLERANCE * np.abs(entries).max(initial=0)
    return bool((np.abs(entries - transposed) <= tolerance + RELATIVE_TOLERANCE * np.abs(entries)).all())


def parse_matrix(array: Array, subject: str, node_names: Sequence[str] | None = None) -> Matrix:
    """NaN is no edge. If one triangle is entirely NaN, the other one holds undirected edges."""
    if array.ndim != 2 or array.shape[0] != array.shape[1] or not array.shape[0] or array.dtype.kind not in "biuf":
        raise ValueError(
            f"{subject} must be a square matrix of real numbers, or a stack of them; got {array.dtype} "
            f"{list(array.shape)}. For an edge list, use a table with the columns source and target."
        )
    check_limit(size := array.shape[0], "nodes", subject)
    if isinstance(array, np.ndarray):
        check_limit(int(np.count_nonzero(array)) // 2, "edge rows", subject)
        rows, columns = array.nonzero()
        values = array[rows, columns]
    else:
        (rows, columns), values = (entries := array.tocoo()).coords, entries.data
    is_kept = rows != columns
    rows, columns, values = rows[is_kept].astype(np.int64), columns[is_kept], values[is_kept].astype(float)
    if (invalid := np.flatnonzero(np.abs(values) > np.finfo(np.float32).max)).size:
        raise ValueError(
            f"{subject} has {values[invalid[0]]:g} in row {rows[invalid[0]] + 1}, column {columns[invalid[0]] + 1} "
            "(counting from 1). A weight must be finite; write 0 for no edge."
        )
    keys, pair_index = np.unique(np.minimum(rows, columns) * size + np.maximum(rows, columns), return_inverse=True)
    triangles = np.bincount(2 * pair_index + (rows > columns), values, 2 * len(keys)).reshape(-1, 2).T
    is_omitted = np.isnan(triangles).sum(1) == size * (size - 1) // 2
    triangles = triangles[~is_omitted] if is_omitted.sum() == 1 else triangles
    missing_count, triangles = int(np.isnan(triangles).sum()), np.nan_to_num(triangles)
    edges = np.column_stack(np.divmod(keys, size)).astype(np.int32)
    if directed := not is_symmetric(triangles[0], triangles[-1]):
        edges = np.concatenate([edges, edges[:, ::-1]])
    weights = (triangles.ravel() if directed else triangles.mean(0)).astype(np.float32)
    return Matrix(size, edges[weights != 0], weights[weights != 0], directed, missing_count, node_names)


def parse_matrices(
    arrays: Sequence[Array] | np.ndarray, names: Sequence[str] | None = None, node_names: Sequence[str] | None = None
) -> MatrixSet:
    check_limit(len(arrays), "graphs", "The set of matrices")
    entry_count = sum(np.count_nonzero(array) if isinstance(array, np.ndarray) else array.nnz for array in arrays)
    check_limit(int(entry_count) // 2, "edge rows", "The set of matrices")
    check_limit(sum(array.shape[0] for array in arrays if array.ndim), "nodes", "The set of matrices")
    items: list[Matrix | ValueError] = []
    for index, array in enumerate(arrays):
        try:
            items.append(parse_matrix(array, f"Matrix {names[index] if names else index}", node_names))
        except ValueError as error:
            items.append(error.with_traceback(None))
    return MatrixSet(items, names)


def convert_matrices(
    source: MatrixSet, nodes: Table | None, options: ReaderOptions, log: ReadLog, locations: Sequence[str] = ()
) -> ReadResult:
    """`locations` has the file of each item, for the record of skipped ones."""
    names = np.array(source.names or [str(index) for index in range(len(source.items))], object)
    is_valid = np.array([isinstance(item, Matrix) for item in source.items])
    if not (matrices := [item for item in source.items if isinstance(item, Matrix)]):
        raise ValueError(str(source.items[0]))
    for index in np.flatnonzero(~is_valid).tolist():
        log.add_skipped((locations or names)[index], str(source.items[index]), names[index], index)
    check_limit(len(matrices), "graphs", "The set of matrices")
    check_limit(sum(matrix.size for matrix in matrices), "nodes", "The set of matrices")
    check_limit(sum(len(matrix.edges) for matrix in matrices), "edge rows", "The set of matrices")
    log.add_note("Read as adjacency matrices: 0 is no edge, and the diagonal is dropped")
    log.notes += source.notes
    if missing_count := sum(matrix.missing_count for matrix in matrices):
        log.add_note(f"Missing matrix entries, read as no edge ({missing_count:,})")
    directed = any(matrix.directed for matrix in matrices)
    if directed and not options.directed and _are_triangles_of_symmetric_matrices(matrices):
        log.add_note("Only one triangle is filled, so edges are undirected (--directed reads them from row to column)")
        matrices, directed = [replace(matrix, directed=False) for matrix in matrices], False
    chunk_index = np.cumsum([len(matrix.edges) for matrix in matrices]) // CHUNK_EDGE_COUNT
    chunks = np.split(np.arange(len(matrices)), np.flatnonzero(np.diff(chunk_index)) + 1)
    graphs = Graphs.concat([_pack_matrices([matrices[index] for index in chunk], directed) for chunk in chunks])
    info = {"kind": "graphs"} | ({"stack_size": len(names)} if source.names is None else {})
    graphs = _add_node_identity(replace(graphs, names=names[is_valid], info=info), matrices, options, log)
    frame = None if source.frame is None else source.frame.set_axis(names)[is_valid]
    node_frame = nodes and _join_node_table(nodes, graphs, matrices, log)
    return ReadResult(graphs, log, frame, node_frame, use_structure=True)


def _are_triangles_of_symmetric_matrices(matrices: list[Matrix]) -> bool:
    """Tractography tools leave one triangle 0. An acyclic graph may do so too, but it is sparse or unweighted."""
    edge_count = sum(len(matrix.edges) for matrix in matrices)
    upper_count = sum(int((matrix.edges[:, 0] < matrix.edges[:, 1]).sum()) for matrix in matrices)
    is_dense = edge_count > sum(matrix.size**2 for matrix in matrices) / 4
    is_triangular = upper_count in (0, edge_count) and all(matrix.directed for matrix in matrices)
    return is_triangular and is_dense and any((matrix.weights != 1).any() for matrix in matrices)


def _pack_matrices(matrices: list[Matrix], directed: bool) -> Graphs:
    sizes = np.array([matrix.size for matrix in matrices])
    edges, weights = [], []
    for matrix, start in zip(matrices, counts_to_ptr(sizes).tolist(), strict=False):
        for step in (1, -1) if directed and not matrix.directed else (1,):
            edges.append(matrix.edges[:, ::step] + start)
            weights.append(matrix.weights)
    return Graphs.from_edges(sizes, np.concatenate(edges), weights=np.concatenate(weights), directed=directed)


def _add_node_identity(graphs: Graphs, matrices: list[Matrix], options: ReaderOptions, log: ReadLog) -> Graphs:
    """Name the nodes. If all matrices describe the same nodes, as connectomes do, identity is the default feature.

    Binary matrices without names usually list their nodes in arbitrary order, which would make the feature noise.
    """
    columns = {INDEX_FEATURE: graphs.node_names}
    if any(matrix.node_names for matrix in matrices):
        names = [str(name) for matrix in matrices for name in matrix.node_names or range(matrix.size)]
        graphs = replace(graphs, node_names=np.array(names, object))
        if not all(name.isdecimal() for name in set(names)):
            columns[NAME_FEATURE] = graphs.node_names
    selected = headers.find_columns(columns, options.features)
    may_be_aligned = NAME_FEATURE in columns or graphs.edge_weights is not None
    if may_be_aligned and not options.features and not options.has_node_items and len(graphs) > 1:
        name = list(columns)[-1]
        count = len(pd.unique(columns[name]))
        if count <= MAX_SHARED_NODE_COUNT and graphs.sizes.min() >= count * (0.75 if name == NAME_FEATURE else 1):
            selected = [name]
            log.add_note(
                f"The matrices share their nodes, so {name!r} is a node feature. "
                "If the nodes do not correspond, use --features structure or none"
            )
    features = {name: columns[name].astype(str) for name in selected}
    return replace(graphs, node_features=Columns.of(graphs.num_nodes, features)) if features else graphs


def add_index_column(table: Table, count: int, column: str, subject: str) -> Table:
    """Key `table` on the indices of `count` unnamed items: by its own numbering from 0 or 1, or else by position."""
    first = pd.to_numeric(to_strings(table.frame.iloc[:, 0]), errors="coerce")
    is_key = table.frame.shape[1] > 1 and first.is_unique
    for base in (0, 1) if is_key else ():
        # Unless the first or the last index occurs, the base is unknown.
        if first.isin(range(base, count + base)).all() and first.isin([base * count]).any():
            return replace(table, frame=table.frame.iloc[:, 1:].assign(**{column: first.astype(int) - base}))
    if len(table.frame) != count:
        raise ValueError(
            f"{table.name} has {len(table.frame):,} rows for {count:,} {subject}, which have no names. "
            "Give one row for each, in the same order."
        )
    return replace(table, frame=table.frame.assign(**{column: range(count)}))


def _join_node_table(table: Table, graphs: Graphs, matrices: list[Matrix], log: ReadLog) -> pd.DataFrame:
    if headers.match_columns(table.frame, headers.GRAPH_NAMES):
        raise ValueError(f"{table.name} has a graph column, but one node table must describe all matrices alike.")
    if any(matrix.node_names for matrix in matrices):
        preferred = headers.match_columns(table.frame, (*headers.NODE_NAMES, "label"))
        table, key, _ = find_join_key(table, [graphs.node_names], preferred, "node")
    else:
        table = add_index_column(table, int(graphs.sizes.max()), key := "\0node", "nodes")
    frame = drop_duplicate_rows(table.frame.assign(**{key: to_strings(table.frame[key])}), [key], table.name)
    log.add_note(f"Nodes are described by {table.name}")
    return take_rows(frame.drop(columns=key), pd.Index(frame[key]).get_indexer(graphs.node_names.astype(str)))
