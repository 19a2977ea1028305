"""The names, labels and columns of nodes, which a loaded graph carries in its `info` until it becomes `Nodes`."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, issparse

from graphcl_core import Graphs
from graphcl_core.data import CONSTANT, Columns, Nodes, is_grouping_name
from graphcl_lab.data.formatting import format_list
from graphcl_lab.data.load_arguments import LOAD_ARGUMENTS
from graphcl_lab.data.options import ReaderOptions
from graphcl_lab.data.read_result import ReadLog
from graphcl_lab.data.tables.column_parsing import to_strings
from graphcl_lab.data.tables.headers import find_columns, normalize_name

NODE_ITEMS = "node_items"  # the key in `Graphs.info` of the arguments for `Nodes.from_graphs`
FEATURE_EDITS = "node_feature_edits"  # the key that `Nodes.select_features` reads
MASK_PATTERN = re.compile("(train|val|valid|validation|test)mask")


def get_level(graphs: Graphs) -> str:
    """What the items of `graphs` are: "graph" or "node"."""
    return "node" if isinstance(graphs, Nodes) else "graph"


def format_ids(node_names: np.ndarray) -> np.ndarray:
    """Node names as strings, also where they are tuples, as in a networkx grid."""
    return np.fromiter(map(str, node_names), object, len(node_names))


def get_node_items(graphs: Graphs) -> dict[str, Any]:
    """A concatenation or a view inherits the `info` of another graph, whose items do not apply to it."""
    items = graphs.info.get(NODE_ITEMS, {})
    return items if len(items.get("names", ())) == graphs.num_nodes else {}


def to_nodes(graphs: Graphs) -> Nodes:
    if isinstance(graphs, Nodes):
        return graphs
    items = get_node_items(graphs)
    info = {key: value for key, value in graphs.info.items() if not key.startswith(("node_", "label_"))}
    if "skipped" in info:  # a skipped graph has no position among the nodes
        info["skipped"] = [{"row": item["row"], "reason": item["reason"]} for item in info["skipped"]]
        info.pop("graphs_read", None)
    nodes = Nodes.from_graphs(graphs, **items | {"info": info | items.get("info", {})})
    if graphs in LOAD_ARGUMENTS:
        LOAD_ARGUMENTS[nodes] = LOAD_ARGUMENTS[graphs]
    return nodes


def to_graph(nodes: Nodes) -> Graphs:
    """The inverse of `to_nodes`."""
    if not np.array_equal(nodes.node_ids, np.arange(nodes.graph.num_nodes)):
        raise ValueError("Reader options apply to a whole graph, and this is a selection of its nodes. Load it first.")
    items = {"names": nodes.names, "labels": nodes.labels, "extras": nodes.extras, "info": nodes.info}
    return replace(nodes.graph, info=nodes.info | {NODE_ITEMS: items})


def restore_node_frame(graphs: Graphs, options: ReaderOptions) -> pd.DataFrame | None:
    """Return the label, the grouping columns and the requested columns of the nodes of a graph that is loaded again."""
    if not (items := get_node_items(graphs)):
        return None
    extras, labels = items["extras"], items["labels"]
    if labels is not None:
        labels = labels.reshape(graphs.num_nodes, -1)
        extras = extras | dict(zip(items["info"].get("label_names") or ["label"], labels.T, strict=False))
    requested = find_columns(extras, [*options.label, *options.features])
    if labels is not None and not options.label and options.labels is None:
        requested += items["info"].get("label_names") or ["label"]
    return pd.DataFrame({name: extras[name] for name in extras if name in requested or is_grouping_name(name)})


def read_pyg_node_frame(graphs: Sequence[Any], log: ReadLog) -> pd.DataFrame | None:
    """Return `y` and the split masks of PyG `graphs`, where they have one row for each node."""
    columns: dict[str, np.ndarray] = {}
    for key in ("y", "train_mask", "val_mask", "valid_mask", "test_mask"):
        parts: list[Any] = [getattr(graph, key, None) for graph in graphs]
        if all(np.shape(part)[:1] == (graph.num_nodes,) for part, graph in zip(parts, graphs, strict=True)):
            values = np.concatenate([part.numpy(force=True) if hasattr(part, "detach") else part for part in parts])
            values = values.reshape(len(values), -1)
            if key == "y" and values.shape[1] > 1:
                columns |= {f"label {index}": column for index, column in enumerate(values.T, 1)}
                continue
            if values.shape[1] > 1:
                log.add_note(f"{key} holds {values.shape[1]} splits, of which the first is used")
            columns["label" if key == "y" else key] = values[:, 0]
    return pd.DataFrame(columns) if columns else None


def merge_split_masks(nodes: pd.DataFrame) -> pd.DataFrame:
    """Replace PyG's `train_mask`, `val_mask` and `test_mask` with the column "split", unless there is one."""
    parts = {name: match[1] for name in nodes if (match := MASK_PATTERN.fullmatch(normalize_name(name)))}
    if not parts:
        return nodes
    masks = np.column_stack([to_strings(nodes[name]).str.lower().isin(["true", "1"]) for name in parts])
    if overlap_count := np.count_nonzero(masks.sum(1) > 1):
        raise ValueError(f"{overlap_count:,} nodes are in several of {format_list(parts)}. Put each in one at most.")
    split = np.where(masks.any(1), np.array([*parts.values()], object)[masks.argmax(1)], "")
    nodes = nodes.drop(columns=list(parts))
    return nodes if find_columns(nodes, ["split"]) else nodes.assign(split=split)


def is_feature_matrix(value: object) -> bool:
    return getattr(value, "ndim", 0) == 2 and not isinstance(value, pd.DataFrame)


def add_feature_matrix(graphs: Graphs, matrix: Any) -> Graphs:
    """Add `matrix`, dense or sparse, as the feature "x". Row i describes the node whose id is i."""
    matrix = csr_array(matrix) if issparse(matrix) else np.asarray(matrix)
    rows = pd.Index(np.arange(matrix.shape[0]).astype(str)).get_indexer(format_ids(graphs.node_names))
    if (rows < 0).any():
        raise ValueError(
            f"nodes is a matrix of {matrix.shape[0]:,} rows, so node ids must be 0 to {matrix.shape[0] - 1}; got "
            f"{format_list(graphs.node_names[rows < 0], 3)}. Pass a DataFrame with a column of node ids."
        )
    existing, added = graphs.node_features, Columns.of(len(rows), {"x": matrix[rows]})
    arrays = {name: array for name, array in existing.arrays.items() if name != CONSTANT}
    arrays["x"] = added.arrays["x"] if len(graphs) == 1 else added.get_dense("x")
    return replace(graphs, node_features=Columns(len(rows), arrays, existing.categories))
