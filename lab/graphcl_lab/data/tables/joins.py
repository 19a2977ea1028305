"""Joins a table of labels or node attributes to graphs or nodes: by name, never by position."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from graphcl_lab.data.formatting import format_list
from graphcl_lab.data.options import ReaderOptions
from graphcl_lab.data.tables import headers
from graphcl_lab.data.tables.column_parsing import has_vectors, to_strings
from graphcl_lab.data.tables.node_ids import parse_ids
from graphcl_lab.data.tables.table_reader import Table


def find_join_key(
    table: Table, name_lists: Sequence[np.ndarray], preferred: list[str], entity: str, excluded: str | None = None
) -> tuple[Table, str, int]:
    """Return the table, its column that matches the most names, and the index in `name_lists` of those names."""
    columns = [*preferred, *[column for column in table.frame if column != excluded][:1]]
    name_sets = [pd.Index(pd.unique(pd.Series(names, dtype=str))) for names in name_lists]
    match_counts = {}
    for column in dict.fromkeys(columns):
        # The ids "1.0" and "2.0" are integers, unless the names are spelled that way too.
        if not name_sets[0].isin((ids := to_strings(table.frame[column]))[ids.str.contains(".", regex=False)]).any():
            (ids,) = parse_ids(ids)
            if not ids.equals(to_strings(table.frame[column])):
                table = replace(table, frame=table.frame.assign(**{column: ids}))
        for index, names in enumerate(name_sets):
            match_counts[column, index] = int((names.get_indexer(pd.unique(ids)) >= 0).sum())
    key, index = max(match_counts, key=match_counts.__getitem__)
    if not match_counts[key, index]:
        raise ValueError(
            f"{table.name} names no {entity} of the data: its column {key!r} has "
            f"{format_list(to_strings(table.frame[key]), 3)}, and the {entity}s are {format_list(name_sets[0], 3)}. "
            f"Put the {entity}'s name in its first column."
        )
    if table.has_header and not preferred and key in name_sets[index]:  # the detected header is a data row
        frame = pd.concat([pd.DataFrame([list(table.frame)], [1], table.frame.columns), table.frame])
        new_names = {name: f"column {number}" for number, name in enumerate(frame, 1)}
        return replace(table, frame=frame.rename(columns=new_names), has_header=False), new_names[key], index
    return table, key, index


def take_rows(frame: pd.DataFrame, rows: np.ndarray) -> pd.DataFrame:
    """Select `rows` by position. A position of -1 gives a row of missing values with the index label "?"."""
    index = pd.Index(np.append(frame.index.to_numpy(object), "?")[rows]) if len(frame) else rows
    return frame.reset_index(drop=True).reindex(rows).set_axis(index)


def drop_duplicate_rows(frame: pd.DataFrame, keys: list[str], table_name: str) -> pd.DataFrame:
    """Drop exact duplicates, and raise ValueError for rows with equal `keys` but different values."""
    if not frame.duplicated(keys).any():
        return frame
    frame = frame[~frame.astype(str).duplicated()]
    if (conflicts := frame.loc[frame.duplicated(keys, keep=False), keys]).size:
        rows, key = conflicts.index[(conflicts == conflicts.iloc[0]).all(axis=1)], conflicts.iloc[0, -1]
        raise ValueError(f"Rows {format_list(rows)} of {table_name} have conflicting values for {key!r}. Keep one.")
    return frame


def extract_graph_columns(
    frame: pd.DataFrame, graph_index: np.ndarray, count: int, options: ReaderOptions
) -> pd.DataFrame:
    """Return the edge or node columns that are constant within each of `count` graphs but vary between graphs."""
    columns, first_rows = {}, np.zeros(count, int)
    first_rows[graph_index[::-1]] = np.arange(len(graph_index))[::-1]
    requested = headers.find_columns(frame, options.label)
    for name in frame if count > 1 and not options.has_node_items else ():
        if has_vectors(frame[name]):
            continue
        codes, cells = pd.factorize(to_strings(frame[name]).replace("", None))
        filled, first_filled = np.flatnonzero(codes >= 0), np.full(count, -1)
        first_filled[graph_index[filled[::-1]]] = filled[::-1]
        conflicts = filled[codes[filled] != codes[first_filled[graph_index[filled]]]]
        is_label = not options.label and headers.normalize_name(name) in headers.LABEL_NAMES
        if not conflicts.size and (name in requested or (len(cells) > 1 and (is_label or len(frame) > count))):
            columns[name] = np.array([*cells, ""], object)[np.where(first_filled < 0, -1, codes[first_filled])]
        elif conflicts.size and (name in requested or (is_label and len(set(graph_index[conflicts])) <= count / 2)):
            rows = first_filled[graph_index[conflicts[0]]], conflicts[0]
            examples = " and ".join(f"{cells[codes[row]]!r} in row {frame.index[row]}" for row in rows)
            raise ValueError(
                f"A graph has one label, but column {name!r} has {examples}, of the same graph. Correct one of them; "
                f"for node labels use --ego or --level node, for node types --features {name}, and for no labels "
                "--label none."
            )
    return pd.DataFrame(columns, index=frame.index[first_rows] if len(frame) else range(count))
