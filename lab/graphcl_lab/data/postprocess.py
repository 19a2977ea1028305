"""The last step for every source: select its items, their labels and their features."""

from dataclasses import replace

import numpy as np
import pandas as pd

from graphcl_core import Graphs
from graphcl_core.data import Columns, is_grouping_name
from graphcl_lab.data import features
from graphcl_lab.data.edge_options import apply_edge_options
from graphcl_lab.data.ego_graphs import HOPS_FEATURE, build_ego_graphs
from graphcl_lab.data.formatting import format_list
from graphcl_lab.data.labels import (
    RESERVED_EXTRAS,
    Labels,
    is_label_candidate,
    join_labels,
    parse_extras,
    parse_labels,
    select_labels,
)
from graphcl_lab.data.metadata import build_info, describe_labels
from graphcl_lab.data.node_items import (
    FEATURE_EDITS,
    NODE_ITEMS,
    add_feature_matrix,
    format_ids,
    is_feature_matrix,
    merge_split_masks,
)
from graphcl_lab.data.options import ReaderOptions
from graphcl_lab.data.read_result import ReadLog, ReadResult
from graphcl_lab.data.readers.molecules import log_duplicates
from graphcl_lab.data.tables.column_parsing import to_strings
from graphcl_lab.data.tables.headers import (
    GRAPH_NAMES,
    KEY_NAMES,
    LABEL_NAMES,
    find_column,
    find_columns,
    match_columns,
)
from graphcl_lab.data.tables.joins import extract_graph_columns
from graphcl_lab.data.tables.table_reader import Table

NODE_ID_COLUMN = "node id"


def postprocess_graphs(result: ReadResult, options: ReaderOptions, label_table: Table | None) -> Graphs:
    graphs, log = apply_edge_options(result, options), result.log
    if is_feature_matrix(options.nodes):
        graphs = add_feature_matrix(graphs, options.nodes)
    elif options.nodes is not None and result.node_frame is None:
        raise ValueError("--nodes describes the nodes of an edge list or a graph file, and this data is neither.")
    if options.ego:
        options = replace(options, features=[name for name in options.features if name != HOPS_FEATURE])
    nodes = pd.DataFrame(index=range(graphs.num_nodes)) if result.node_frame is None else result.node_frame
    nodes = features.drop_layout_columns(nodes, options, log)
    log.add_candidates(nodes, "features")
    node_names = graphs.node_names
    if name_column := features.find_name_column(nodes, graphs, options):
        display_names, nodes = to_strings(nodes[name_column]).to_numpy(object), nodes.drop(columns=name_column)
        node_names = np.where(display_names == "", node_names, display_names)

    may_be_nodes = not options.ego and (options.per_node or len(graphs) == 1)
    if may_be_nodes and label_table and _describes_graphs(label_table, graphs):
        label_table, options = None, replace(options, labels=None)
    if len(graphs) == 1 and not options.ego and not _has_graph_items(result, nodes, options, label_table):
        options = replace(options, per_node=True)
    select_items = _select_node_items if options.has_node_items else _select_graph_items
    graphs, labels = select_items(graphs, result, nodes, node_names, options, label_table)
    if (
        name_column
        and not options.ego
        and not pd.DataFrame({0: graphs.graph_of_node, 1: node_names}).duplicated().any()
    ):
        graphs = replace(graphs, node_names=node_names)
    if result.node_frame is not None:
        for name, categories in (graphs.node_features.categories | graphs.edge_features.categories).items():
            log.add_case_variants(f"Values of {name}", pd.Index(list(map(str, categories)), dtype=str))
    return replace(graphs, info=build_info(graphs, result, labels, options))


def _describes_graphs(table: Table, graphs: Graphs) -> bool:
    """Whether a table of labels has one row per graph, as opposed to one per node."""
    if columns := match_columns(table.frame, GRAPH_NAMES):
        return table.frame[columns[0]].is_unique
    keys = to_strings(table.frame.iloc[:, 0])
    return bool(keys.isin(graphs.names).any() and not keys.isin(format_ids(graphs.node_names)).any())


def _has_graph_items(result: ReadResult, nodes: pd.DataFrame, options: ReaderOptions, table: Table | None) -> bool:
    """Whether a single graph is a molecule or an image, or the requested label is that of the whole graph."""
    if result.graphs.info.get("kind") in ("molecules", "superpixels"):
        return True
    if table is not None:
        return False
    if options.labels is not None:
        return len(options.labels) == 1 + sum("position" in item for item in result.log.skipped)
    own = [*result.graphs.extras, *([] if result.graph_frame is None else result.graph_frame)]
    own += [] if result.graphs.labels is None else result.graphs.info.get("label_names", ["label"])
    return bool(find_columns(own, options.label)) and not find_columns(nodes, options.label)


def _join_label_table(
    frame: pd.DataFrame, table: Table | None, name_lists: list[np.ndarray], options: ReaderOptions, log: ReadLog
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return `frame` with the columns of `table`, and the columns among which the label is selected."""
    if table is None or len(frame) < 2:
        return frame, frame
    joined = join_labels(table, name_lists, options, log)
    frame = pd.concat([frame.drop(columns=list(joined), errors="ignore").set_axis(joined.index), joined], axis=1)
    return frame, frame if options.label else joined


def _select_graph_items(
    graphs: Graphs,
    result: ReadResult,
    nodes: pd.DataFrame,
    _node_names: np.ndarray,
    options: ReaderOptions,
    label_table: Table | None,
) -> tuple[Graphs, Labels]:
    log, constants = result.log, pd.DataFrame()
    frame = pd.DataFrame(index=range(1, len(graphs) + 1)) if result.graph_frame is None else result.graph_frame
    if len(graphs) > 1 and nodes.shape[1]:  # an attribute that is constant within each graph may be its label
        candidates = nodes.drop(columns=find_columns(nodes, options.features))
        constants = extract_graph_columns(candidates, graphs.graph_of_node, len(graphs), options)
        frame = frame.assign(**{name: constants[name].to_numpy() for name in constants if name not in frame})
    frame = frame.assign(**{name: graphs.extras[name] for name in find_columns(graphs.extras, options.label)})
    source_rows = frame.index
    frame, label_frame = _join_label_table(frame, label_table, [graphs.names, *result.aliases], options, log)
    labels = _resolve_labels(result, label_frame, label_table, options)
    nodes = nodes.drop(columns=_list_graph_properties(constants, labels, log))
    graphs = features.add_node_features(graphs, nodes, labels.values, result.use_structure, options, log)
    extras = parse_extras(frame.drop(columns=labels.columns, errors="ignore"), options)
    graphs = replace(graphs, labels=labels.values, extras=graphs.extras | extras)
    if graphs.has_molecules and result.graph_frame is not None:
        log_duplicates(graphs, source_rows, log)
    return graphs, labels


def _select_node_items(
    graphs: Graphs,
    result: ReadResult,
    nodes: pd.DataFrame,
    node_names: np.ndarray,
    options: ReaderOptions,
    label_table: Table | None,
) -> tuple[Graphs, Labels]:
    """Give each node a name, a label and extras: as its ego graph's, or else in `info` for `to_nodes`."""
    log, nodes, extras = result.log, merge_split_masks(nodes), {}
    names, ids, frame = format_ids(node_names), format_ids(graphs.node_names), nodes
    name_lists = [ids, names]
    if len(graphs) > 1:
        frame = frame.assign(**_broadcast_grouping_columns(result, nodes))
        names = graphs.names[graphs.graph_of_node] + "/" + names
        name_lists = [names, *name_lists]
    elif node_names is not graphs.node_names and (names != ids).any():
        extras = {NODE_ID_COLUMN: ids}
    frame, label_frame = _join_label_table(frame, label_table, name_lists, options, log)
    labels = _resolve_labels(result, label_frame, label_table, options)
    if leaking := [name for name in options.features if find_column(labels.columns, name)]:
        raise ValueError(
            f"{leaking[0]!r} cannot be both the label and a feature: it would leak into the score. "
            "Remove it from --features, or train a new model with this --label."
        )
    grouping = [name for name in nodes if is_grouping_name(name) and not find_columns([name], options.features)]
    nodes, source = nodes.drop(columns=grouping), graphs
    graphs = features.drop_node_features(graphs, [*labels.columns, *grouping])
    attributes, use_structure = nodes.drop(columns=labels.columns, errors="ignore"), result.use_structure
    graphs = features.add_node_features(
        graphs, attributes, labels.values, use_structure or bool(options.ego), options, log
    )
    frame = frame.drop(columns=labels.columns, errors="ignore")
    if frame.shape[1] > features.MAX_NUMERIC_COLUMNS:  # bag-of-words columns are useless as extras
        frame = frame[list(filter(is_grouping_name, frame))]
    extras |= parse_extras(frame, options)
    if options.ego:
        log.add_note(
            f"Each of the {graphs.num_nodes:,} nodes, joined by {graphs.num_edges:,} edges, became the graph of its "
            f"neighbors within {options.ego} hop{'s' * (options.ego > 1)}, {options.ego_size} nodes at most"
        )
        graphs = build_ego_graphs(graphs, options.ego, options.ego_size)
        return replace(graphs, names=names, labels=labels.values, extras=extras), labels
    if labels.problem:
        log.add_note(f"No label is used. {labels.problem}")
    if len(graphs) == 1 and labels.candidates and labels.columns and not options.features and label_table is None:
        # The label is a guess, and a model of graph level reads the same attribute as a feature.
        graphs = _restore_features(
            graphs, features.add_node_features(source, nodes, None, use_structure, options, ReadLog())
        )
    own_extras = {} if result.graph_frame is None else parse_extras(result.graph_frame, options)
    items = {"names": names, "labels": labels.values, "extras": extras, "info": describe_labels(labels)}
    info = graphs.info | {NODE_ITEMS: items}
    return replace(graphs, extras=graphs.extras | own_extras, info=info), Labels(values=graphs.labels)


def _restore_features(graphs: Graphs, original: Graphs) -> Graphs:
    """Return `original`, with the edits that give it the features of `graphs` at node level."""
    kept = [name for name in original.node_features.arrays if name in graphs.node_features.arrays]
    dropped = [name for name in original.node_features.arrays if name not in kept]
    arrays = {name: array for name, array in graphs.node_features.arrays.items() if name not in kept}
    categories = {name: values for name, values in graphs.node_features.categories.items() if name in arrays}
    edits = {"dropped": dropped, "added": Columns(graphs.num_nodes, arrays, categories)}
    return replace(original, info=original.info | {FEATURE_EDITS: edits})


def _broadcast_grouping_columns(result: ReadResult, nodes: pd.DataFrame) -> dict[str, np.ndarray]:
    """Return the split and the group of each node's graph."""
    columns = result.graphs.extras | ({} if result.graph_frame is None else dict(result.graph_frame.items()))
    names = [name for name in columns if is_grouping_name(name) and name not in nodes]
    return {name: np.asarray(columns[name])[result.graphs.graph_of_node] for name in names}


def _list_graph_properties(constants: pd.DataFrame, labels: Labels, log: ReadLog) -> list[str]:
    """Return the node attributes among `constants`, which have one value in each graph, that are not features.

    Any of them could be the label or another outcome, unless the label comes from elsewhere.
    """
    is_label_elsewhere = labels.values is not None and not find_columns(constants, labels.columns)
    reserved = match_columns(constants, (*KEY_NAMES, *LABEL_NAMES))
    candidates = [name for name in constants if name not in reserved and is_label_candidate(constants[name])]
    if is_label_elsewhere:
        return [name for name in constants if name not in candidates]
    if unused := [name for name in candidates if name not in labels.columns]:
        log.add_note(f"Constant within each graph, so not features unless --features names them: {format_list(unused)}")
    return list(constants)


def _resolve_labels(
    result: ReadResult, frame: pd.DataFrame, label_table: Table | None, options: ReaderOptions
) -> Labels:
    """`frame` has one row per item: a graph or a node."""
    graphs, sequence, noun = result.graphs, options.labels, "nodes" if options.has_node_items else "graphs"
    result.log.add_candidates([*frame, *(name for name in graphs.extras if name not in RESERVED_EXTRAS)], "label")
    if sequence is not None and label_table is None:  # a Python sequence in input order
        values = np.asarray(sequence) if hasattr(sequence, "ndim") else pd.DataFrame(sequence).to_numpy()
        skipped = np.array([item["position"] for item in result.log.skipped if "position" in item and noun == "graphs"])
        if len(values) != len(frame) + len(skipped):
            raise ValueError(f"There are {len(frame) + len(skipped):,} {noun} but {len(values):,} labels.")
        values = np.delete(values, skipped.astype(int), axis=0)
        values, name = values[:, 0] if values.shape[1:] == (1,) else values, getattr(sequence, "name", None)
        labels = Labels(values=values)
        if values.ndim == 1 and pd.api.types.infer_dtype(values) == "string":
            labels = parse_labels(pd.DataFrame({"labels": values}), options, result.log)
        return replace(labels, columns=[] if name is None else [str(name)])
    if graphs.labels is not None and label_table is None and not options.has_node_items:
        label_names = graphs.info.get("label_names", ["label"])
        if not options.label or [find_column(label_names, name) for name in options.label] == label_names:
            return Labels(values=graphs.labels)
    if options.has_node_items and not options.label:  # a requested feature is not a label candidate
        frame = frame.drop(columns=find_columns(frame, options.features))
        options = replace(options, label=find_columns(frame, result.node_label_names))
    labels = select_labels(frame, options, result.log)
    if isinstance(sequence, pd.Series) and sequence.name is not None and labels.columns:  # joined by its index
        labels.columns = [str(sequence.name)]
    return labels
