"""Summarizes a data set and the changes that its reader made."""

from typing import Any

import numpy as np
import pandas as pd

from graphcl_core import Graphs
from graphcl_core.data import Nodes
from graphcl_lab.data.formatting import format_list
from graphcl_lab.data.node_items import get_node_items, to_nodes
from graphcl_lab.data.read_result import DROPPED_EDGE_MESSAGES
from graphcl_lab.data.tables.column_parsing import format_cell

MAX_LISTED_CLASSES = 20
MAX_LISTED_SKIPS = 25
NODE_LEVEL_NOTE = "Level: node, with a vector for each node (--ego HOPS makes a graph of each node's neighborhood)"


def _select_items(graphs: Graphs) -> Graphs:
    return to_nodes(graphs) if len(graphs) == 1 and graphs.labels is None and get_node_items(graphs) else graphs


def describe(graphs: Graphs) -> dict[str, Any]:
    """Return the counts, labels and reader notes of `graphs` as JSON values. A single graph has node labels."""
    items = _select_items(graphs)
    info, labels, graphs = graphs.info | items.info, items.labels, graphs.whole
    has_label = np.zeros(0, bool) if labels is None else ~pd.isna(labels).reshape(len(items), -1).all(1)
    counts = pd.Series(labels).value_counts().sort_index() if labels is not None and labels.ndim == 1 else pd.Series()
    return {
        "name": items.title,
        "kind": info.get("kind", "graphs"),
        "graphs": len(graphs),
        "nodes": graphs.num_nodes,
        "edges": graphs.num_edges,
        "directed": graphs.directed,
        "weighted": graphs.edge_weights is not None,
        "skipped": len(info.get("skipped", [])),
        "skipped_rows": info.get("skipped", []),
        **{key: info.get(key, 0) for key in DROPPED_EDGE_MESSAGES},
        "smallest": int(graphs.sizes.min()),
        "largest": int(graphs.sizes.max()),
        "node_features": list(items.node_features.arrays),
        "edge_features": list(graphs.edge_features.arrays),
        "labelled": int(has_label.sum()),
        "classes": {format_cell(key): int(n) for key, n in counts.items()} if len(counts) <= MAX_LISTED_CLASSES else {},
        "label_names": info.get("label_names", []),
        "label_candidates": info.get("label_candidates", []),
        "columns": [name for name, values in items.extras.items() if values.ndim == 1],
        "findings": info.get("findings", {}),
        "notes": info.get("notes", []),
        "credit": info.get("credit"),
    }


def format_edge_usage(graphs: Graphs) -> str:
    """Return one line that states whether the edges have weights, direction and features."""
    weights, features = graphs.whole.edge_weights, graphs.edge_features.arrays
    weighting = "unweighted" if weights is None else "weighted (signed)" if (weights < 0).any() else "weighted"
    direction = "directed" if graphs.directed else "undirected"
    if not graphs.directed and graphs.info.get("asymmetric_rows"):
        direction += " (--directed keeps the direction of the rows)"
    return f"Edges: {weighting}, {direction}" + (f"; features: {format_list(features)}" if features else "")


def format_summary(graphs: Graphs) -> list[str]:
    """Format `describe(graphs)` as lines of text."""
    items = _select_items(graphs)
    summary, graphs, is_node_level = describe(items), graphs.whole, isinstance(items, Nodes)
    classes = ", ".join(f"{name}: {count:,}" for name, count in summary["classes"].items())
    skipped, count = summary["skipped_rows"], f"{len(graphs):,} graph{'s' * (len(graphs) > 1)}"
    label_names = format_list(summary["label_names"], 4)
    labels = f"{'Node labels' if is_node_level else 'Labels'}: {summary['labelled']:,}" + (
        f", from {label_names}" if label_names else ""
    )
    dropped = {key: text for key, text in DROPPED_EDGE_MESSAGES.items() if summary[key]}
    lines = [
        f"{summary['name']}: {count}, {summary['nodes']:,} nodes, {summary['edges']:,} edges"
        + f"; {len(skipped):,} skipped" * bool(skipped),
        format_edge_usage(items),
        NODE_LEVEL_NOTE
        if is_node_level
        else f"Nodes per graph: {summary['smallest']:,} to {summary['largest']:,}, mean {graphs.sizes.mean():.1f}",
        f"Node features: {', '.join(summary['node_features'])}",
        labels + (f" ({classes})" if classes else "") if summary["labelled"] else "No labels",
        summary["columns"] and f"Columns to color or split by: {format_list(summary['columns'])}",
        *(f"{text} ({summary[key]:,})" for key, text in dropped.items() if key not in summary["findings"]),
        *(f"Skipped {_format_row(item['row'])}: {item['reason']}" for item in skipped[:MAX_LISTED_SKIPS]),
        len(skipped) > MAX_LISTED_SKIPS and f"Skipped {len(skipped):,} in all; `graphcl info --json` lists every one",
        *summary["notes"],
        summary["credit"] and f"Source: {summary['credit']}",
    ]
    return [line for line in lines if line]


def _format_row(row: object) -> str:
    """Prefix a row number with "row", but not a file name."""
    return f"row {row}" if isinstance(row, int) or " of " in str(row) else str(row)
