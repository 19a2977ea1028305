"""Reads in-memory objects: networkx and PyG graphs, DataFrames, SMILES, RDKit molecules, matrices and images."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
from scipy import sparse

from graphcl_core import Graphs
from graphcl_core.data import Nodes, to_graph_list
from graphcl_lab.data.node_items import FEATURE_EDITS, get_node_items, read_pyg_node_frame, restore_node_frame
from graphcl_lab.data.options import ReaderOptions
from graphcl_lab.data.read_result import ReadLog, ReadResult
from graphcl_lab.data.readers import arrays, graph_files, matrices, matrix_tables, molecules, networks
from graphcl_lab.data.readers.matrices import Array, MatrixSet
from graphcl_lab.data.tables import headers
from graphcl_lab.data.tables.column_parsing import to_strings
from graphcl_lab.data.tables.table_reader import Table


def _is_array(source: object, min_ndim: int = 2) -> bool:
    is_dense = hasattr(source, "__array__") and not isinstance(source, pd.DataFrame)
    return (is_dense or sparse.issparse(source)) and getattr(source, "ndim", 0) >= min_ndim


def _to_array(source: Any) -> Array:
    if hasattr(source, "detach"):  # a torch tensor
        source = source.detach().cpu()
        if str(source.layout) != "torch.strided":
            source = source.to_sparse_coo().coalesce()
            return sparse.coo_array((source.values().numpy(), tuple(source.indices().numpy())), tuple(source.shape))
    return source if sparse.issparse(source) else np.asarray(source)


def read_object(source: object, options: ReaderOptions, nodes: Table | None) -> ReadResult:
    if isinstance(source, Graphs):
        if FEATURE_EDITS in source.info:
            info = {key: value for key, value in source.info.items() if key != FEATURE_EDITS}
            source = replace(source, node_features=Nodes.select_features(source), info=info)
        label_names = get_node_items(source).get("info", {}).get("label_names", ())
        return ReadResult(source, node_frame=restore_node_frame(source, options), node_label_names=label_names)
    if _is_array(source):
        return arrays.convert_arrays(
            arrays.parse_array(_to_array(source), "The array", options), nodes, options, ReadLog()
        )
    if isinstance(source, pd.DataFrame):
        return _read_matrix_frames([source], ["graph"], options, nodes) or _read_frame(
            Table.from_frame(source), options, nodes
        )
    if isinstance(source, Mapping) and source.keys() & {"links", "edges"}:
        network = graph_files.build_network([graph_files.parse_node_link(source, "The dict")], ["graph"])
        return networks.convert_network(network, nodes, options, ReadLog())
    if isinstance(source, Mapping) and any(_is_array(value, 3) for value in source.values()):
        named_arrays = {str(key): _to_array(value) for key, value in source.items()}
        return arrays.convert_arrays(
            arrays.parse_named_arrays(named_arrays, "The dict", options), nodes, options, ReadLog()
        )
    if isinstance(source, Mapping):
        return _read_list(to_graph_list(list(source.values())), list(map(str, source)), options, nodes)
    if not isinstance(source, Iterable) and not hasattr(source, "__getitem__"):
        raise ValueError(f"Expected a name, a path, a table or a list of graphs, but got {type(source).__name__}.")
    return _read_list(to_graph_list(source), None, options, nodes)


def _read_matrix_frames(
    frames: list[pd.DataFrame], names: list[str] | None, options: ReaderOptions, nodes: Table | None
) -> ReadResult | None:
    """Return None unless every one of `frames` is an adjacency matrix."""
    tables = []
    for frame in frames:
        if not (table := matrix_tables.find_frame_matrix(frame, "The DataFrame", options)):
            return None
        tables.append(table)
    if all(table.could_be_edge_list for table in tables):
        if all(table.is_likely_matrix for table in tables):
            raise matrix_tables.build_ambiguity_error("The DataFrame")
        return None
    return matrices.convert_matrices(MatrixSet([table.matrix for table in tables], names), nodes, options, ReadLog())


def _read_frame(table: Table, options: ReaderOptions, nodes: Table | None) -> ReadResult:
    """Read edges, molecules, or a column of networkx graphs with graph attributes in the other columns."""
    frame = table.frame
    for column in frame:
        if len(frame) and all(isinstance(cell, nx.Graph) for cell in frame[column]):
            candidates = [headers.normalize_name(options.name_column)] if options.name_column else headers.RECORD_NAMES
            name_columns = headers.match_columns(frame, candidates)[:1]
            names = to_strings(frame[name_columns[0]]).tolist() if name_columns else None
            result = _read_list(frame[column].tolist(), names, options, nodes)
            return replace(result, graph_frame=frame.drop(columns=[column, *name_columns]))
    return _read_tables([table], ["graph"], options, nodes)


def _read_list(items: list[Any], keys: list[str] | None, options: ReaderOptions, nodes: Table | None) -> ReadResult:
    names = keys or [str(index) for index in range(len(items))]
    if any(isinstance(item, str) or hasattr(item, "GetNumAtoms") for item in items):
        smiles = list(map(molecules.to_smiles, items))
        frame = pd.DataFrame({"smiles": smiles} | ({"name": keys} if keys else {}))
        return _read_tables([Table("The list", frame)], [], options, nodes)
    if all(isinstance(item, pd.DataFrame) for item in items):
        result = _read_matrix_frames(items, keys, options, nodes)
        return result or _read_tables([Table.from_frame(item) for item in items], names, options, nodes)
    if all(map(_is_array, items)):
        source = arrays.parse_array_list(list(map(_to_array, items)), keys, options)
        return arrays.convert_arrays(source, nodes, options, ReadLog())
    if all(isinstance(item, nx.Graph) for item in items):
        names = keys or [str(item.name or name) for item, name in zip(items, names, strict=True)]
        return _read_networkx(items, names, options, nodes)
    graphs = Graphs.of(items)
    result = ReadResult(replace(graphs, names=np.array(keys, object)) if keys else graphs)
    if (options.has_node_items or len(graphs) == 1) and hasattr(items[0], "edge_index"):
        result.node_frame = frame = read_pyg_node_frame(items, result.log)
        result.node_label_names = [] if frame is None else [name for name in frame if name.startswith("label")]
    return result


def _read_tables(tables: list[Table], names: list[str], options: ReaderOptions, nodes: Table | None) -> ReadResult:
    if not all(len(table.frame) for table in tables):
        raise ValueError("The table has no rows of data.")
    log = ReadLog()
    if len(tables) == 1 and (column := molecules.find_smiles_column(tables[0], options)):
        return molecules.read_molecules(molecules.build_molecule_frame(tables[0], column, options), options, log)
    parts = [networks.read_edge_list(table, name, options, log) for table, name in zip(tables, names, strict=True)]
    return networks.convert_network(networks.concat_networks(parts, names), nodes, options, log)


def _read_networkx(graphs: list[nx.Graph], names: list[str], options: ReaderOptions, nodes: Table | None) -> ReadResult:
    if empty_names := [name for graph, name in zip(graphs, names, strict=True) if not len(graph)]:
        raise ValueError(f"Graph {empty_names[0]} has no nodes. Remove it.")
    # Without a node table to join, nodes are identified by index, since 1 and "1" are different nodes.
    parsed = [graph_files.parse_networkx(graph, use_index=nodes is None) for graph in graphs]
    result = networks.convert_network(graph_files.build_network(parsed, names), nodes, options, ReadLog())
    node_names = np.fromiter((node for graph in graphs for node in graph), object)
    if len(node_names) == result.graphs.num_nodes:
        result.graphs = replace(result.graphs, node_names=node_names)
    # A constant feature, as in `Graphs.from_networkx`, so that `model.transform` accepts the same list.
    return replace(result, use_structure=False)
