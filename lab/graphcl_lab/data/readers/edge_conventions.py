"""What an edge list declares besides its rows: direction, a Matrix Market size line, and footers."""

import re

import numpy as np
import pandas as pd

from graphcl_core.data import check_indices
from graphcl_lab.data.edge_attributes import WEIGHT_NAMES
from graphcl_lab.data.limits import check_limit
from graphcl_lab.data.options import AmbiguousInputError
from graphcl_lab.data.tables import headers
from graphcl_lab.data.tables.column_parsing import factorize_strings, to_floats, to_strings
from graphcl_lab.data.tables.table_reader import SAMPLE_ROW_COUNT, Table

# The comments of SNAP, KONECT and Matrix Market files.
DIRECTED_COMMENT_PATTERN = re.compile(r"^(# *directed\b|% *asym\b|%+ *matrixmarket.* general)", re.I | re.MULTILINE)
DIRECTION_VALUES = {"directed": True, "undirected": False, "mutual": False, "": False}
BOOLEAN_VALUES = {"true": True, "1": True, "yes": True, "false": False, "0": False, "no": False, "": False}
DIRECTION_COLUMNS = {"type": DIRECTION_VALUES, "direction": DIRECTION_VALUES, "directed": BOOLEAN_VALUES}


def pop_direction_column(edges: pd.DataFrame) -> np.ndarray | None:
    """Remove a column such as Gephi's "Type" from `edges`, and return whether it declares each row directed."""
    for name in headers.match_columns(edges, list(DIRECTION_COLUMNS)):
        codes, cells = factorize_strings(edges[name])
        meanings = DIRECTION_COLUMNS[headers.normalize_name(name)]
        if any(cells) and all(cell.lower() in meanings for cell in cells):
            del edges[name]
            return np.array([meanings[cell.lower()] for cell in cells])[codes]
    return None


def expand_size_line(table: Table) -> pd.DataFrame:
    """Replace a first row "nodes nodes edges" by a row without a target for each node, since some may be isolated."""
    frame = table.frame
    first = [] if table.has_header else [str(cell) for cell in frame.iloc[0] if cell != ""]
    if len(first) != 3 or not all(cell.isdecimal() for cell in first):
        return frame
    (node_count, column_count, edge_count), body = map(int, first), frame.iloc[1:]
    is_declared = table.preamble.startswith("%") and (
        "matrixmarket" in table.preamble.lower() or (body.iloc[:, 2] == "").all()
    )
    if not is_declared and not (node_count == column_count and edge_count == len(body) > 0):
        return frame
    if node_count != column_count or edge_count != len(body):
        raise ValueError(
            f"Row {frame.index[0]} of {table.name} declares a {node_count:,} × {column_count:,} matrix with "
            f"{edge_count:,} entries, and {len(body):,} rows follow. The matrix must be square and complete."
        )
    check_limit(node_count, "nodes", table.name)
    indices = np.stack([to_floats(to_strings(body.iloc[:, column]).tolist()) for column in (0, 1)])
    base = int(indices.all())  # the format counts from 1, but some programs count from 0
    if not is_declared and not (indices - base < node_count).all():
        return frame
    check_indices(indices - base, node_count, f"With {base} subtracted from its node numbers, {table.name}")
    nodes = pd.DataFrame({frame.columns[0]: np.arange(base, base + node_count)}, frame.index[:1].repeat(node_count))
    return pd.concat([nodes.astype(str), body.loc[:, (body != "").any()]])


def find_footer_rows(frame: pd.DataFrame, source: str, target: str) -> np.ndarray:
    """Mark the rows without a target whose source is a remark or "Total", as opposed to an isolated node."""
    is_footer = (to_strings(frame[target]) == "").to_numpy(copy=True)
    if is_footer.all() or not is_footer.any():
        return np.zeros(len(frame), bool)
    rows, sample = frame[is_footer], frame[source][~is_footer].head(SAMPLE_ROW_COUNT)
    is_text, is_sample_text = (np.isnan(to_floats(to_strings(ids).tolist())) for ids in (rows[source], sample))
    weights = [to_strings(rows[name]) != "" for name in headers.match_columns(frame, WEIGHT_NAMES)]
    is_footer[is_footer] = is_text & (to_strings(rows[source]) != "") & (np.any(weights, 0) | ~is_sample_text.any())
    return is_footer


def check_first_column_is_a_node(columns: pd.DataFrame) -> None:
    """Reject three headerless `columns` that fit "graph source target" better than "source target weight"."""
    first, second, third = (to_strings(columns[name]) for name in columns)
    if (second == third).mean() > 0.01:
        return
    first_ids, second_ids, third_ids = map(set, (first.unique(), second.unique(), third.unique()))
    edge_overlap, shifted_overlap = (len(ids & second_ids) / len(ids | second_ids) for ids in (first_ids, third_ids))
    if shifted_overlap > edge_overlap or (shifted_overlap > 0.5 and columns.iloc[:, :2].duplicated().mean() > 0.2):
        raise AmbiguousInputError(
            "The edge list has no header, and its columns could be graph, source and target, or source, target and "
            "weight. Add a header, or give --graph-column 1 or --weight-column 3.",
            ["graph_column", "weight_column"],
            [f"column {number}" for number in (1, 2, 3)],
        )
