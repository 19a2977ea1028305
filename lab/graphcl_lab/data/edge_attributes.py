"""Selects and parses the edge attributes that become weights and features."""

import re
from collections.abc import Container
from contextlib import suppress

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from graphcl_core.data import WEIGHT, WEIGHT_SYNONYM_PATTERN, Columns, is_identifier
from graphcl_lab.data.features import Feature, is_legacy_reading, parse_feature
from graphcl_lab.data.formatting import format_list
from graphcl_lab.data.options import NONE, ReaderOptions
from graphcl_lab.data.read_result import ReadLog
from graphcl_lab.data.tables import headers
from graphcl_lab.data.tables.column_parsing import has_vectors, parse_column, to_strings

# Unlike the other synonyms, these are not names of a property of the whole graph, such as its label.
WEIGHT_NAMES = (WEIGHT, "weights", "edgeweight", "w", "wt", "strength")
ENDPOINT_ATTRIBUTE_PATTERN = re.compile(r"(source|target|from|to|src|dst)[\W_]", re.IGNORECASE)
EDGE_IDENTIFIERS = ("key", "eid")
MIN_TIMESTAMP = 10**8


def is_weight_name(name: str) -> bool:
    return headers.normalize_name(name) in WEIGHT_NAMES


def could_be_weights(values: np.ndarray, sizes: np.ndarray) -> bool:
    """Whether the unnamed `values` of the edge rows of graphs with `sizes` nodes can safely be read as weights.

    A weight of 0 removes its edge, which is only certain to be intended if the rows list all pairs of nodes.
    """
    if values.dtype.kind not in "iuf" or not np.isfinite(values).all() or (values >= MIN_TIMESTAMP).all():
        return False
    return bool(values.all() or len(values) >= (sizes * (sizes - 1) // 2).sum())


def find_weight_column(
    attributes: pd.DataFrame,
    graph_columns: Container[str],
    unnamed_column: str | None,
    sizes: np.ndarray,
    is_edge_list: bool,
    options: ReaderOptions,
) -> str | None:
    """`graph_columns` are constant within each graph, and `unnamed_column` is the third of a headerless list."""
    if options.weight_column == NONE or is_legacy_reading(options):
        return None
    if options.weight_column:
        return headers.require_column(attributes, options.weight_column, "weight_column", "The edge list")
    labels = headers.find_columns(attributes, options.label)
    columns = [name for name in attributes if name not in labels and not has_vectors(attributes[name])]
    synonyms = [name for name in columns if WEIGHT_SYNONYM_PATTERN.fullmatch(headers.normalize_name(name))]
    unnamed = [name for name in columns if name == unnamed_column or headers.normalize_name(name) == "value"]
    candidates = [
        name
        for name in (*sorted(synonyms, key=unnamed.__contains__), *unnamed)
        if not (name in graph_columns or ENDPOINT_ATTRIBUTE_PATTERN.match(name))
    ]
    for name in (*headers.match_columns(columns, WEIGHT_NAMES), *candidates):
        values = _parse_numbers(attributes[name], options, strict=False)
        if values.dtype == object:
            if options.weighted:
                parse_column(attributes[name], options)  # raises if these are numbers with an invalid cell
        elif (values := values[np.isfinite(values)]).size and not is_edge_list:
            if values.all() or headers.normalize_name(name) == WEIGHT:  # as in `Graphs.from_networkx`
                return name
        elif values.size:
            is_fractional = (values % 1).any() and values.min() < MIN_TIMESTAMP  # so 0 is not a category code
            if name not in unnamed or is_fractional or could_be_weights(values, sizes):
                return name
    return None


def parse_weights(
    column: pd.Series, allows_missing: np.ndarray | bool, options: ReaderOptions, log: ReadLog
) -> np.ndarray:
    """A missing weight is 1 in the rows where `allows_missing` is true, and an error in the others."""
    weights = np.array([None]) if has_vectors(column) else _parse_numbers(column, options, strict=options.weighted)
    if weights.dtype == object and not pd.isna(column).all():
        raise ValueError(f"The weights in column {column.name!r} must be numbers. Choose another with --weight-column.")
    is_missing = ~np.isfinite(weights := weights.astype(float))
    if options.weighted and (rows := column.index[is_missing & np.logical_not(allows_missing)]).size:
        raise ValueError(
            f"Column {column.name!r} has no weight in row {format_list(rows)}. Fill in each weight (0 means no edge), "
            "or ignore the weights with --unweighted."
        )
    log.add_finding("missing_weights", "Edges without a weight, read as weight 1", column.index[is_missing])
    return np.where(is_missing, 1, weights)


def _parse_numbers(column: pd.Series, options: ReaderOptions, strict: bool) -> np.ndarray:
    if isinstance(column.dtype, pd.StringDtype) and options.decimal != "comma":
        with suppress(ValueError):  # `parse_column` hashes the cells, which is slow if nearly all are distinct
            if np.isfinite(numbers := column.astype("float64[pyarrow]").to_numpy(float, na_value=np.nan)).all():
                return numbers
    return parse_column(column, options, strict)


def select_edge_features(
    attributes: pd.DataFrame,
    graph_index: np.ndarray,
    excluded: Container[str | None],
    options: ReaderOptions,
    log: ReadLog,
) -> dict[str, Feature]:
    """Return `options.edge_features`, or else all informative `attributes` that are not `excluded` or identifiers."""
    if options.edge_features or is_legacy_reading(options):
        names = [name for name in options.edge_features if name != NONE]
        columns = {name: headers.require_column(attributes, name, "edge_features", "The edge list") for name in names}
        return {name: parse_feature(attributes[column], options) for name, column in columns.items()}
    features, unused = {}, []
    for name in attributes.columns.drop(headers.find_columns(attributes, options.label)):
        if name in excluded:
            continue
        try:
            features[name] = _parse_default_feature(attributes[name], graph_index, options)
        except ValueError as error:
            unused.append(f"{name} ({error})")
    if unused:
        log.add_note(f"Not used as edge features: {format_list(unused)}")
    return features


def _parse_default_feature(column: pd.Series, graph_index: np.ndarray, options: ReaderOptions) -> Feature:
    """Raise ValueError with the reason if `column` is not a feature by default."""
    name = str(column.name)
    if ENDPOINT_ATTRIBUTE_PATTERN.match(name):  # it could also be that node's label
        raise ValueError("a node attribute")
    if not has_vectors(column):
        cells = column if infer_dtype(column) in ("integer", "floating") else to_strings(column)
        if cells.isna().all() or (cells == cells.iloc[0]).all():
            raise ValueError("the same for all edges")
    if isinstance(values := parse_feature(column, options), list):
        Columns.of(len(column), {name: values})  # raises for vectors of unequal length
    elif headers.normalize_name(name) in EDGE_IDENTIFIERS or is_identifier(name, values, graph_index):
        raise ValueError("an identifier")
    return values
