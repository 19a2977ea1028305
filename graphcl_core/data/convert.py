"""Conversion between packed graphs and edge rows, networkx or PyTorch Geometric."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, issparse, vstack

from graphcl_core.data.attributes import (
    PYG_COLUMN_PATTERN,
    WEIGHT,
    get_weight,
    has_few_levels,
    is_grouping_name,
    is_identifier,
    list_layout_attributes,
    list_weight_attributes,
)
from graphcl_core.data.csr import counts_to_ptr, ptr_to_index
from graphcl_core.data.edges import check_indices
from graphcl_core.data.feature_encoder import FeatureEncoder
from graphcl_core.runtime import import_pyg

FEATURE_TYPES = (str, int, float, list, tuple, np.generic, np.ndarray)  # and tensors, which have `detach`


def to_label_array(labels: Any) -> np.ndarray:
    """Through pandas, so that a missing text label does not become the class "nan"."""
    array = np.asarray(labels) if hasattr(labels, "ndim") else pd.DataFrame(list(labels)).to_numpy()
    return array[:, 0] if array.ndim == 2 and array.shape[1] == 1 else array


def to_graph_list(graphs: Any) -> list[Any]:
    if hasattr(graphs, "to_data_list"):
        return graphs.to_data_list()
    if getattr(graphs, "ndim", 1) == 2 and graphs.shape[1] == 1:  # one column of a table
        graphs = np.asarray(graphs)[:, 0]
    is_single = hasattr(graphs, "adj") or hasattr(graphs, "edge_stores") or isinstance(graphs, str)
    items = [graphs] if is_single else list(graphs)
    if not items:
        raise ValueError("There are no graphs.")
    return items


def read_networkx(
    graphs: Iterable[Any],
    labels: Any,
    features: str | Sequence[str] | None,
    names: Any,
    edge_features: str | Sequence[str] | None,
    weight: str | None,
) -> dict[str, Any]:
    """Arguments for `Graphs.from_edges`."""
    graphs = to_graph_list(graphs)
    node_names: list[Any] = []
    nodes, edges, edge_values = [], list[tuple[int, ...]](), []
    directed = any(hasattr(graph, "succ") for graph in graphs)
    for graph in graphs:
        if not hasattr(graph, "adj"):
            raise ValueError(f"Expected Graphs, networkx graphs or PyG graphs, but got {type(graph).__name__}.")
        node_index = {node: len(node_names) + index for index, node in enumerate(graph)}
        node_names += node_index
        nodes += graph.nodes.values()
        for source, target, attributes in graph.edges(data=True):
            edges.append((node_index[source], node_index[target]))
            edge_values.append(attributes)
            if directed and not graph.is_directed():
                edges.append(edges[-1][::-1])
                edge_values.append(attributes)
    graph_values, sizes = [graph.graph for graph in graphs], np.array([len(graph) for graph in graphs])
    label_names = [labels] if isinstance(labels, str) else []
    if label_names:
        labels = _gather_attributes(graph_values, label_names, "graph")[labels]
    grouping_names = {key for record in graph_values for key in record if is_grouping_name(key)} - {*label_names}
    extras = _gather_attributes(graph_values, sorted(grouping_names), "graph")
    weight_keys = [weight] if weight else []
    weight_keys = list_weight_attributes(edge_values) if weight == WEIGHT else weight_keys
    is_weighted = any(key in attributes for key in weight_keys for attributes in edge_values)
    node_ids, graph_index = np.fromiter(node_names, object), ptr_to_index(counts_to_ptr(sizes))
    if features is None:
        features = _list_feature_names(nodes, graph_index, node_ids)
    if edge_features is None:
        edge_graph_index = graph_index[[source for source, _ in edges]]
        edge_features = [key for key in _list_feature_names(edge_values, edge_graph_index) if key not in weight_keys]
    return {
        "sizes": sizes,
        "weights": [get_weight(attributes, weight_keys) for attributes in edge_values] if is_weighted else None,
        "directed": directed,
        "edges": np.array(edges, np.int32),
        "node_features": _gather_attributes(nodes, features, "node"),
        "edge_features": _gather_attributes(edge_values, edge_features, "edge"),
        "node_names": node_ids,
        "extras": {name: to_label_array(values) for name, values in extras.items()},
        "info": {"label_names": label_names} if label_names else {},
        "names": _resolve_names(names, [graph.name for graph in graphs]),
        "labels": labels,
    }


def _gather_attributes(records: list[dict[str, Any]], keys: str | Sequence[str], owner: str) -> dict[str, Any]:
    if not all(isinstance(key, str) for key in keys):
        raise ValueError(
            f"Give the names of {owner} attributes, not their values; nx.set_{owner}_attributes sets them."
        )
    columns: dict[str, Any] = {
        key: [record.get(key) for record in records] for key in ([keys] if isinstance(keys, str) else keys)
    }
    for key, values in columns.items():
        if records and all(value is None for value in values):
            raise ValueError(f"No {owner} has the attribute {key!r}; the first has {list(records[0])}.")
        if owner != "graph" and PYG_COLUMN_PATTERN.fullmatch(key):  # here the integers are coordinates
            columns[key] = [float(value) if isinstance(value, int | np.integer) else value for value in values]
        elif owner != "graph" and pd.api.types.infer_dtype(values) in ("floating", "mixed-integer-float"):
            numbers = np.array(values, float)
            columns[key] = pd.Categorical(numbers) if has_few_levels(numbers) else values
    return columns


def _list_feature_names(
    records: list[dict[str, Any]], graph_index: np.ndarray, ids: np.ndarray | None = None
) -> list[str]:
    """The attributes of any record that hold numbers, text or vectors, apart from identifiers and layout."""
    keys = dict.fromkeys(key for record in records for key in record if isinstance(key, str))
    names, layout = [], list_layout_attributes(keys)
    for key in keys:
        values = np.fromiter((record.get(key) for record in records), object)
        types = set(map(type, values)) - {type(None)}
        is_supported = types and all(issubclass(item, FEATURE_TYPES) or hasattr(item, "detach") for item in types)
        if is_supported and key not in layout and not is_identifier(key, values, graph_index, ids):
            names.append(key)
    return names


def _resolve_names(given: Any, found: list[Any]) -> Any:
    return given if given is not None else [name or index for index, name in enumerate(found)]


def read_pyg(graphs: Iterable[Any], labels: Any, names: Any) -> dict[str, Any]:
    """Arguments for `Graphs.from_edges`."""
    import torch

    graphs = to_graph_list(graphs)
    if any(graph.edge_index is None and hasattr(graph, "adj_t") for graph in graphs):
        raise ValueError("These graphs keep their edges in `adj_t`. Use ToSparseTensor(remove_edge_index=False).")
    sizes = np.array([graph.num_nodes or 0 for graph in graphs])

    def concatenate_attribute(key: str) -> dict[str, np.ndarray]:
        parts: list[Any] = [getattr(graph, key, None) for graph in graphs]
        if all(part is None for part in parts):
            return {}
        if any(part is None for part in parts):
            raise ValueError(f"Some of these graphs have `{key}` and some do not.")
        if any(issparse(part) or part.layout != torch.strided for part in parts):
            matrix = vstack(list(map(_to_scipy, parts)), "csr")
            return {key: matrix if len(graphs) == 1 and key == "x" else matrix.toarray()}
        values = torch.cat([part for part in parts if part.numel()] or parts).numpy(force=True)
        if (
            values.ndim == 2 and values.dtype.kind in "iu" and key in ("x", "edge_attr")
        ):  # category indices, as `from_smiles` and OGB give
            return {f"{key}{index}": column for index, column in enumerate(values.T)}
        return {key: values}

    if labels is None and all(graph.y is not None for graph in graphs):
        targets = [np.atleast_1d(torch.as_tensor(graph.y).numpy(force=True)) for graph in graphs]
        per_node = sizes.max() > 1 and all(size in (len(y), y.size) for y, size in zip(targets, sizes, strict=True))
        labels = None if per_node else np.stack([y.ravel() for y in targets])
    has_positions = all(getattr(getattr(graph, "pos", None), "shape", ())[1:] in ((2,), (3,)) for graph in graphs)
    positions = concatenate_attribute("pos") if has_positions else {}
    starts = counts_to_ptr(sizes)
    edges = np.concatenate([_read_edge_index(graph, index) + starts[index] for index, graph in enumerate(graphs)])
    weights = concatenate_attribute("edge_weight").get("edge_weight")
    keys, reversed_keys = edges @ [starts[-1], 1], edges @ [1, starts[-1]]
    order, reversed_order = np.argsort(keys), np.argsort(reversed_keys)
    is_symmetric = np.array_equal(np.unique(keys), np.unique(reversed_keys))
    if is_symmetric and weights is not None and np.array_equal(keys[order], reversed_keys[reversed_order]):
        is_symmetric = np.allclose(weights[order], weights[reversed_order], atol=0)
    return {
        "sizes": sizes,
        "edges": edges,
        "weights": None if weights is None else weights.ravel(),
        "directed": not is_symmetric,
        "node_features": concatenate_attribute("x") | positions,
        "edge_features": concatenate_attribute("edge_attr"),
        "names": _resolve_names(names, [getattr(graph, "name", None) for graph in graphs]),
        "labels": labels,
    }


def _to_scipy(matrix: Any) -> csr_array:
    if issparse(matrix):
        return csr_array(matrix)
    matrix = matrix.detach().cpu().to_sparse_coo().coalesce()
    return csr_array((matrix.values().numpy(), tuple(matrix.indices().numpy())), tuple(matrix.shape))


def _read_edge_index(graph: Any, index: int) -> np.ndarray:
    if graph.edge_index is None or not graph.edge_index.numel():
        return np.empty((0, 2), np.int64)
    if graph.edge_index.ndim != 2 or len(graph.edge_index) != 2:
        shape = list(graph.edge_index.shape)
        raise ValueError(f"The edge_index of graph {index} must have the shape [2, edges]; got {shape}. Transpose it.")
    return check_indices(graph.edge_index.numpy(force=True).T, graph.num_nodes, f"An edge of graph {index}")


def write_networkx(graphs: Any) -> list[Any]:
    import networkx as nx

    names = graphs.node_names.tolist()
    nodes = list(zip(names, graphs.node_features.to_records(), strict=True))
    records = graphs.edge_features.to_records()
    if graphs.edge_weights is not None:
        records = [
            item | {"weight": weight} for item, weight in zip(records, graphs.edge_weights.tolist(), strict=True)
        ]
    edges = [(names[u], names[v], record) for (u, v), record in zip(graphs.edges.tolist(), records, strict=True)]
    result = [(nx.DiGraph if graphs.directed else nx.Graph)(name=name) for name in graphs.names]
    for graph, node_range, edge_range in zip(result, pairwise(graphs.node_ptr), pairwise(graphs.edge_ptr), strict=True):
        graph.add_nodes_from(nodes[slice(*node_range)])
        graph.add_edges_from(edges[slice(*edge_range)])
    return result


def write_pyg(graphs: Any, node_encoding: FeatureEncoder, edge_encoding: FeatureEncoder) -> list[Any]:
    import torch

    data_class, copies = import_pyg().data.Data, 1 if graphs.directed else 2
    x = torch.from_numpy(node_encoding.encode(graphs.node_features)).to(torch.get_default_dtype())
    edge_attr = torch.from_numpy(edge_encoding.encode(graphs.edge_features)).to(x.dtype)
    weights = None if graphs.edge_weights is None else torch.from_numpy(graphs.edge_weights).to(x.dtype)
    labels = graphs.labels
    if labels is not None and labels.dtype.kind not in "biuf":
        labels = pd.factorize(labels.ravel(), sort=True)[0].reshape(labels.shape)
    result = []
    for index, (start, end) in enumerate(pairwise(graphs.node_ptr.tolist())):
        rows = slice(*graphs.edge_ptr[index : index + 2])
        edges = torch.from_numpy(graphs.edges[rows].T - start).long()
        result.append(
            data_class(
                x=x[start:end],
                edge_index=torch.cat([edges, edges.flip(0)][:copies], dim=1),
                edge_attr=edge_attr[rows].repeat(copies, 1) if edge_attr.shape[1] else None,
                edge_weight=None if weights is None else weights[rows].repeat(copies),
                y=None if labels is None else torch.tensor(labels[index : index + 1]),
                name=graphs.names[index],
            )
        )
    return result
