"""Selects and parses the node attributes that become features."""

import re
import shlex
import zlib
from dataclasses import replace

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype, is_numeric_dtype
from scipy.sparse import issparse

from graphcl_core import Graphs
from graphcl_core.data import (
    CONSTANT,
    MAX_CATEGORY_CODE,
    PYG_COLUMN_PATTERN,
    Columns,
    has_few_levels,
    is_category_name,
    is_identifier,
    list_layout_attributes,
)
from graphcl_lab.data.formatting import format_list
from graphcl_lab.data.label_leaks import count_required_rows, determines_label, is_label_copy
from graphcl_lab.data.node_items import is_feature_matrix
from graphcl_lab.data.options import NONE, AmbiguousInputError, ReaderOptions
from graphcl_lab.data.read_result import ReadLog
from graphcl_lab.data.structural_features import STRUCTURAL_FEATURES, compute_structural_feature
from graphcl_lab.data.tables import headers
from graphcl_lab.data.tables.column_parsing import has_vectors, parse_booleans, parse_column, parse_vectors, to_strings

STRUCTURE = "structure"  # as `features`: all of STRUCTURAL_FEATURES
MIN_MODE_FRACTION = 0.95  # of the nodes, for an attribute to count as a property of their graphs
MAX_NUMERIC_COLUMNS = 32  # more are stacked into one vector feature, which trains much faster
type Feature = np.ndarray | pd.Categorical | list[object]  # a list has a vector or None per row


def is_legacy_reading(options: ReaderOptions) -> bool:
    """Whether the data is read for a model that was trained when booleans and lists in files were text."""
    return options.reader_version == 1


def parse_feature(column: pd.Series, options: ReaderOptions) -> Feature:
    """The one parser of attribute values, so that the result does not depend on the source's format.

    Text and booleans are categorical, as are integers that are small or named as codes. Other numbers are continuous.
    """
    is_typed = not is_legacy_reading(options)
    if (is_typed or has_vectors(column)) and (vectors := parse_vectors(column)) is not None:
        return vectors
    if infer_dtype(column) == "boolean":
        return pd.Categorical(column)
    values = parse_column(column, options)
    if values.dtype == object and is_typed and (booleans := parse_booleans(values)) is not None:
        return booleans
    if values.dtype == object:  # "1" in a text column must equal the 1 of another file's numeric column
        coded = pd.Categorical(values)
        return coded.rename_categories(lambda text: int(text) if re.fullmatch(r"0|-?[1-9][0-9]{0,14}", text) else text)
    present = values[~np.isnan(values)]
    is_coordinate = is_typed and PYG_COLUMN_PATTERN.fullmatch(str(column.name))
    is_small = (abs(present) <= MAX_CATEGORY_CODE).all() and not is_coordinate
    if present.size and (is_small or is_category_name(str(column.name))) and not (present % 1).any():
        codes, categories = pd.factorize(values, sort=True)
        return pd.Categorical.from_codes(codes, categories.astype(int))
    values = values.astype(float)
    return pd.Categorical(values) if is_typed and not is_coordinate and has_few_levels(values) else values


def find_name_column(nodes: pd.DataFrame, graphs: Graphs, options: ReaderOptions) -> str | None:
    """Return the attribute that holds node names. In Gephi and GML it is "label", which elsewhere means a class."""
    if options.name_column and (options.ego or headers.find_column(nodes, options.name_column)):
        return headers.require_column(nodes, options.name_column, "name_column", "The node list")
    requested = headers.find_columns(nodes, [*options.label, *options.features])
    for column in headers.match_columns(nodes, ("name", "label", "id")):
        names = to_strings(nodes[column])
        pairs = pd.DataFrame({"graph": graphs.graph_of_node, "name": names.to_numpy()})
        pairs = pairs[pairs["name"] != ""]
        is_unique = column not in requested and len(pairs) and pairs.duplicated().mean() < 0.2
        if is_unique and is_identifier(column, names.where(names != ""), graphs.graph_of_node, graphs.node_names):
            return column
    return None


def drop_layout_columns(nodes: pd.DataFrame, options: ReaderOptions, log: ReadLog) -> pd.DataFrame:
    """Drop positions and colors that a visualization tool exported, since they often encode the label."""
    requested = headers.find_columns(nodes, [*options.label, *options.features])
    if dropped := [column for column in list_layout_attributes(nodes) if column not in requested]:
        log.add_note(f"Layout attributes are ignored: {format_list(dropped)}")
    return nodes.drop(columns=dropped)


def _select_defaults(
    graphs: Graphs, nodes: pd.DataFrame, labels: np.ndarray | None, options: ReaderOptions, log: ReadLog
) -> dict[str, Feature]:
    """Return every attribute except identifiers, free text and copies of the `labels`."""
    features, unused, leaking = {}, [], []
    required_count = count_required_rows(labels) if labels is not None and options.has_node_items else 0
    for name in nodes:
        try:
            values = parse_feature(nodes[name], options)
            if isinstance(values, list):
                Columns.of(len(nodes), {name: values})  # raises for vectors of unequal length
        except ValueError as error:
            if isinstance(error, AmbiguousInputError) and not options.features:  # an option resolves it
                raise
            log.add_note(f"{name} is not used as a feature. {error}")
            continue
        if not isinstance(values, list) and is_identifier(name, values, graphs.graph_of_node, graphs.node_names):
            unused.append(f"{name} (an identifier)")
            continue
        if not isinstance(values, list) and pd.isna(values).all():
            unused.append(f"{name} (empty)")
            continue
        is_rare = isinstance(values, pd.Categorical) and _is_nearly_constant(values.codes, required_count)
        if labels is not None and not is_rare and (keys := _align_with_labels(values, graphs, options)) is not None:
            if is_label_copy(keys, labels):
                unused.append(f"{name} (a copy of the label)")
                continue
            leaking += [name] * determines_label(keys, labels)
        features[name] = values
    if leaking and not options.features and not is_legacy_reading(options):
        others = [name for name in features if name not in leaking]
        others = list(_stack_numeric_features({name: features[name] for name in others})) or [STRUCTURE]
        raise AmbiguousInputError(
            f"The node attribute {format_list(list(map(repr, leaking)))} determines the label almost exactly, so it "
            "may be a copy that would leak into the score. Include it by naming it in --features, or exclude it with "
            f"--features {shlex.quote(','.join(others))}",
            ["features"],
            [*others, *leaking],
        )
    if unused:
        log.add_note(f"Not used as features: {format_list(unused)}")
    return _stack_numeric_features(features)


def _is_nearly_constant(codes: np.ndarray, limit: float) -> bool:
    """Whether no code is missing, and fewer than `limit` differ from the most frequent one."""
    return bool(codes.min() >= 0 and len(codes) - np.bincount(codes).max() < limit)


def _align_with_labels(values: Feature, graphs: Graphs, options: ReaderOptions) -> np.ndarray | None:
    """Return a value for each label: the node's own, or else its graph's mode if nearly all nodes have it."""
    if isinstance(values, list):
        array = Columns.of(len(values), {"": values}).arrays[""]
        keys = pd.util.hash_pandas_object(pd.DataFrame(array), index=False).to_numpy().astype(object)
        keys = np.where(np.isnan(array).all(1), None, keys)
    else:
        keys = np.asarray(values)
    if options.has_node_items:
        return keys
    if (
        present := pd.DataFrame({"graph": graphs.graph_of_node, "code": pd.factorize(keys)[0]}).query("code >= 0")
    ).empty:
        return None
    counts = present.groupby(["graph", "code"])["code"].transform("size").sort_values(ascending=False, kind="stable")
    rows = counts.index[~present["graph"][counts.index].duplicated()]
    if counts[rows].sum() < MIN_MODE_FRACTION * len(present):
        return None
    return pd.Series(keys[rows], present["graph"][rows]).reindex(range(len(graphs))).to_numpy()


def _stack_numeric_features(features: dict[str, Feature]) -> dict[str, Feature]:
    scalars = {name: values for name, values in features.items() if not isinstance(values, list)}
    numeric = [name for name, values in scalars.items() if is_numeric_dtype(getattr(values, "categories", values))]
    if len(numeric) <= MAX_NUMERIC_COLUMNS:
        return features
    numeric.sort(key=headers.normalize_name)
    # The checksum in the feature name prevents a saved model from accepting a different set of columns.
    checksum = zlib.crc32(" ".join(map(headers.normalize_name, numeric)).encode())
    columns = [np.asarray(features.pop(name), np.float32) for name in numeric]
    return features | {f"{len(numeric)} numeric columns #{checksum:08x}": np.column_stack(columns)}


def _is_constant(array: np.ndarray) -> bool:
    return not issparse(array) and bool((array == array[0]).all())


def drop_node_features(graphs: Graphs, names: list[str]) -> Graphs:
    existing = graphs.node_features
    arrays = {name: array for name, array in existing.arrays.items() if name not in names}
    categories = {name: values for name, values in existing.categories.items() if name in arrays}
    arrays = arrays or {CONSTANT: np.ones((existing.size, 1), np.float32)}
    return replace(graphs, node_features=Columns(existing.size, arrays, categories))


def add_node_features(
    graphs: Graphs,
    nodes: pd.DataFrame,
    labels: np.ndarray | None,
    use_structure: bool,
    options: ReaderOptions,
    log: ReadLog,
) -> Graphs:
    """Resolve `options.features` among `nodes`, the existing features and the structural ones, or use the defaults."""
    existing = graphs.node_features
    requested = [part for name in options.features for part in (STRUCTURAL_FEATURES if name == STRUCTURE else [name])]
    if not requested:
        defaults = _select_defaults(graphs, nodes, labels, options, log)
        if defaults:
            matrix = {"x": existing.arrays["x"]} if is_feature_matrix(options.nodes) else {}
            graphs = replace(graphs, node_features=Columns.of(existing.size, defaults | matrix))
        if not use_structure or not all(map(_is_constant, graphs.node_features.arrays.values())):
            return graphs
        log.add_note("Nodes without attributes that vary get structural features (--features none gives a constant)")
        requested = list(STRUCTURAL_FEATURES)
    features, defaults = {}, {}
    for name in requested:
        if (column := headers.find_column(nodes, name)) is not None:
            features[name] = parse_feature(nodes[column], options)
        elif (column := headers.find_column(existing.arrays, name)) is not None:
            array, categories = existing.arrays[column], existing.categories.get(column)
            features[name] = array if categories is None else pd.Categorical.from_codes(array, categories)
        elif name in (NONE, CONSTANT):
            features[CONSTANT] = np.ones(existing.size)
        elif name in STRUCTURAL_FEATURES:
            features[name] = compute_structural_feature(graphs, name)
        else:
            defaults = defaults or _select_defaults(graphs, nodes, labels, options, ReadLog())
            available = [*defaults, *(set(existing.arrays) - {CONSTANT}), STRUCTURE, NONE]
            features[name] = defaults[headers.require_column(available, name, "features", "The data's node list")]
    return replace(graphs, node_features=Columns.of(existing.size, features))
