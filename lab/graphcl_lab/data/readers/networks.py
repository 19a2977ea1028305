"""Converts edge and node tables to `Graphs`. Every network format is read through this module."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from graphcl_core import Graphs
from graphcl_lab.data import edge_attributes
from graphcl_lab.data.features import is_legacy_reading
from graphcl_lab.data.formatting import format_list
from graphcl_lab.data.limits import check_limit
from graphcl_lab.data.options import NONE, AmbiguousInputError, ReaderOptions
from graphcl_lab.data.read_result import ReadLog, ReadResult, has_asymmetric_rows
from graphcl_lab.data.readers import edge_conventions
from graphcl_lab.data.tables import headers
from graphcl_lab.data.tables.column_parsing import to_strings
from graphcl_lab.data.tables.joins import drop_duplicate_rows, extract_graph_columns, find_join_key, take_rows
from graphcl_lab.data.tables.node_ids import factorize_ids, parse_ids
from graphcl_lab.data.tables.table_reader import Table

GRAPH, SOURCE, TARGET, NODE = "\0graph", "\0source", "\0target", "\0node"  # the NUL prevents column name collisions
MAX_HEADERLESS_COLUMNS = 4  # source, target, weight and time


@dataclass
class Network:
    """Graphs as tables. `edges` has GRAPH (an index into `names`), SOURCE and TARGET; `nodes` has GRAPH and NODE.

    Their other columns are attributes. `nodes` need not list the nodes that have edges. A row of `edges` with an
    empty TARGET adds only its node.
    """

    names: list[str]
    edges: pd.DataFrame
    nodes: pd.DataFrame = field(default_factory=lambda: pd.DataFrame({GRAPH: np.zeros(0, int), NODE: ""}))
    graph_frame: pd.DataFrame | None = None
    directed: bool | None = None  # None if the source does not declare it
    is_edge_list: bool = False
    unnamed_columns: list[str] = field(default_factory=list)  # the attributes of an edge list without a header


def add_reverse_edges(edges: pd.DataFrame, is_undirected: np.ndarray | slice = slice(None)) -> pd.DataFrame:
    """Represent the undirected rows of `edges` in a directed graph."""
    reverse = edges[is_undirected].rename(columns={SOURCE: TARGET, TARGET: SOURCE})
    return pd.concat([edges, reverse[reverse[SOURCE] != ""]])


def concat_networks(parts: list[Network], file_names: list[str]) -> Network:
    if len(parts) == 1:
        return parts[0]
    graph_counts = [len(part.names) for part in parts]

    directed = any(part.directed for part in parts)

    def concat_frames(frames: list[pd.DataFrame]) -> pd.DataFrame:
        spellings: dict[str, str] = {}  # "Weight" in one file is "weight" in another
        for index, part in enumerate(frames):
            names = [spellings.setdefault(name.casefold(), name) for name in part]
            if names != list(part) and len(set(names)) == len(names):
                frames[index] = part.set_axis(names, axis=1)
        frame = pd.concat(frames, keys=file_names)
        frame[GRAPH] += np.cumsum([0, *graph_counts[:-1]]).repeat([len(part) for part in frames])
        return frame.set_axis(frame.index.get_level_values(1).astype(str) + " of " + frame.index.get_level_values(0))

    graph_frames = [pd.DataFrame(index=part.names) if part.graph_frame is None else part.graph_frame for part in parts]
    return Network(
        [name for part in parts for name in part.names],
        concat_frames(
            [add_reverse_edges(part.edges) if directed and not part.directed else part.edges for part in parts]
        ),
        concat_frames([part.nodes for part in parts]),
        pd.concat(graph_frames, ignore_index=True).set_axis(np.repeat(file_names, graph_counts)),
        directed or parts[0].directed,
        all(part.is_edge_list for part in parts),
        max((part.unnamed_columns for part in parts), key=len),
    )


def require_endpoint_columns(table: Table, options: ReaderOptions) -> list[str]:
    columns = list(table.frame)
    graph_column = options.graph_column and headers.find_column(columns, options.graph_column)
    others = [column for column in columns if column != graph_column]
    is_positional = not table.has_header and 2 <= len(others) <= MAX_HEADERLESS_COLUMNS
    if is_positional and len(others) == MAX_HEADERLESS_COLUMNS:  # ragged rows indicate an adjacency list
        is_positional = bool((to_strings(table.frame[others[-1]]) != "").all())
    endpoints = (
        others[:2] if is_positional else headers.find_endpoint_columns(columns) or _find_column_pair(table, options)
    )
    for index, name in enumerate(("source", "target")):
        if requested := getattr(options, f"{name}_column"):
            endpoints[index] = headers.require_column(columns, requested, f"{name}_column", table.name)
        elif not endpoints[index]:
            endpoints[index] = next(iter(headers.match_columns(columns, [name])), "")
    if not all(endpoints) or endpoints[0] == endpoints[1]:
        raise AmbiguousInputError(
            f"Which columns of {table.name} hold the graphs? It has: {format_list(columns, 30)}. For molecules give "
            "--smiles-column; for an edge list, --source-column and --target-column"
            + (", or --no-header if that row is an edge." if table.has_header else "."),
            ["smiles_column", "source_column", "target_column"],
            columns,
        )
    return endpoints


def _find_column_pair(table: Table, options: ReaderOptions) -> list[str]:
    """Return the first two columns if they are named like "Person A" and "Person B", or else two empty names."""
    graph = find_graph_column(table, options)
    pair = [name for name in table.frame if name not in (graph, headers.ROW_NAME_COLUMN)][:2]
    is_label_table = graph and table.frame[graph].is_unique  # such as graph, score1 and score2
    return pair if table.has_header and headers.find_pair_stem(pair) and not is_label_table else ["", ""]


def find_graph_column(table: Table, options: ReaderOptions) -> str | None:
    if options.graph_column:
        return headers.find_column(table.frame, options.graph_column)
    return next(iter(headers.match_columns(table.frame, headers.GRAPH_NAMES)), None)


def read_edge_list(table: Table, name: str, options: ReaderOptions, log: ReadLog) -> Network:
    check_limit(len(table.frame), "edge rows", table.name)
    source, target = require_endpoint_columns(table, options)
    if options.graph_column:
        headers.require_column(table.frame, options.graph_column, "graph_column", table.name)
    graph = find_graph_column(table, options)
    graph = None if graph in (source, target) else graph
    frame = edge_conventions.expand_size_line(table)
    if (is_footer := edge_conventions.find_footer_rows(frame, source, target)).any():
        for row in frame.index[is_footer]:
            log.add_skipped(row, f"no {target} in {table.name}")
        frame = frame[~is_footer]
    endpoints = parse_ids(frame[source], frame[target])
    edges = frame.drop(columns=[source, target, graph or source])
    if table.has_header and not headers.find_columns([headers.ROW_NAME_COLUMN], options.edge_features):
        edges = edges.drop(columns=headers.ROW_NAME_COLUMN, errors="ignore")
    unnamed_columns = [] if table.has_header else list(edges)
    graph_ids = {GRAPH: parse_ids(frame[graph])[0]} if graph else {}
    for column, cells in zip((source, target, graph), (*endpoints, *graph_ids.values()), strict=False):
        if (cells == "").all():
            raise ValueError(f"The column {column!r} of {table.name} is empty.")
    if not (has_source := (endpoints[0] != "").to_numpy()).all():
        endpoints = [endpoints[0].where(has_source, endpoints[1].array), endpoints[1].where(has_source, "")]
    edges = edges.assign(**{SOURCE: endpoints[0].array, TARGET: endpoints[1].array}, **graph_ids)
    for key, missing in ({SOURCE: f"{source} or {target}"} | dict.fromkeys(graph_ids, graph)).items():
        if (is_empty := (edges[key] == "").to_numpy()).any():
            for row in edges.index[is_empty]:
                log.add_skipped(row, f"no {missing} in {table.name}")
            edges = edges[~is_empty]
    edges[GRAPH], names = pd.factorize(edges[GRAPH]) if graph else (np.zeros(len(edges), np.int32), [name])
    check_limit(len(names), "graphs", table.name)
    log.add_table(table.frame, table.has_header, source_column=source, target_column=target, graph_column=graph)
    log.add_note(f"Edges join {source} and {target}" + (f", a graph for each {graph}" if graph else ""))

    directed = True if edge_conventions.DIRECTED_COMMENT_PATTERN.search(table.preamble) else None
    if (is_directed := edge_conventions.pop_direction_column(edges)) is not None:
        directed = bool(is_directed.any())
        edges = add_reverse_edges(edges, ~is_directed) if directed else edges
    directed = options.directed or directed
    return Network(list(names), edges, directed=directed, is_edge_list=True, unnamed_columns=unnamed_columns)


def add_node_table(network: Network, table: Table | None, options: ReaderOptions, log: ReadLog) -> Network:
    """Join attributes on the node id and, if `table` has a graph column, on the graph. Isolated nodes are kept."""
    if table is None:
        return network
    endpoints = (network.edges[[GRAPH, end]].set_axis([GRAPH, NODE], axis=1) for end in (SOURCE, TARGET))
    existing = pd.concat([network.nodes[[GRAPH, NODE]], *endpoints])
    existing = existing[existing[NODE] != ""]
    graph = find_graph_column(table, options)
    preferred = [name for name in headers.match_columns(table.frame, (*headers.NODE_NAMES, "label")) if name != graph]
    table, key, _ = find_join_key(table, [existing[NODE]], preferred, "node", excluded=graph)
    nodes = table.frame.drop(columns=[key, graph or key]).assign(**{NODE: to_strings(table.frame[key])})
    if table.has_header:
        nodes = nodes.drop(columns=headers.ROW_NAME_COLUMN, errors="ignore")
    nodes = nodes.assign(**{GRAPH: parse_ids(table.frame[graph])[0]}) if graph else nodes
    nodes, names = nodes[nodes[NODE] != ""], network.names
    if graph:
        graph_names = nodes.pop(GRAPH)
        names = list(dict.fromkeys([*names, *graph_names])) if graph_names.isin(names).any() else names
        if len(network.names) > 1 and not graph_names.isin(names).all():
            raise ValueError(f"Column {graph!r} of {table.name} names none of the graphs ({format_list(names, 3)}).")
        nodes[GRAPH] = pd.Index(names).get_indexer(graph_names).clip(0)
    nodes = drop_duplicate_rows(nodes, [GRAPH, NODE] if graph else [NODE], table.name)
    if not graph and len(names) == 1:
        nodes[GRAPH] = 0
    elif not graph:  # one table describes the nodes of all graphs
        existing = existing.drop_duplicates()
        rows = pd.Index(nodes[NODE]).get_indexer(existing[NODE])
        nodes = nodes.iloc[rows[rows >= 0]].assign(**{GRAPH: existing[GRAPH].to_numpy()[rows >= 0]})
    if len(network.nodes):
        original = network.nodes.drop(columns=nodes.columns.drop([GRAPH, NODE]), errors="ignore")
        nodes = original.merge(nodes, "left", on=[GRAPH, NODE]).set_axis(original.index)
    log.add_note(f"Nodes are described by {table.name}, matched on {key!r}")
    if (graph_frame := network.graph_frame) is not None:
        graph_frame = graph_frame.reset_index(drop=True).reindex(range(len(names)))
    return replace(network, names=names, nodes=nodes, graph_frame=graph_frame)


def _index_nodes(nodes: pd.DataFrame, edges: pd.DataFrame, log: ReadLog) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the node index of each row of `nodes` and then of each edge endpoint; and each node's graph and id.

    Within a graph, the order is that of `nodes`, followed by the order of first appearance in `edges`.
    """
    keys, ids = factorize_ids(pd.concat([nodes[NODE].astype(str), edges[SOURCE], edges[TARGET]], ignore_index=True))
    log.add_case_variants("Node ids", ids)
    keys = keys.astype(np.int64)  # a copy, since pandas may return a read-only view
    keys[: len(nodes)] += nodes[GRAPH].to_numpy(int) * len(ids)
    keys[len(nodes) :] = (keys[len(nodes) :].reshape(2, -1) + edges[GRAPH].to_numpy(int) * len(ids)).T.ravel()
    keys, unique_keys = pd.factorize(keys, size_hint=len(ids))
    order = np.argsort(unique_keys // len(ids), kind="stable")
    graph_index, id_index = np.divmod(unique_keys[order], len(ids))
    return np.argsort(order).astype(np.int32)[keys], graph_index, ids.to_numpy(object)[id_index]


def _extract_graph_frame(
    attributes: pd.DataFrame, graph_index: np.ndarray, graph_count: int, options: ReaderOptions
) -> pd.DataFrame:
    """Return the `attributes` that describe whole graphs, apart from weights and requested features."""
    requested = headers.find_columns(attributes, [*options.edge_features, options.weight_column or ""])
    weights = set(filter(edge_attributes.is_weight_name, attributes)) if options.weight_column is None else set()
    weights -= set(headers.find_columns(attributes, options.label))
    if options.has_node_items:  # they are no features there either
        options = replace(options, ego=None, per_node=False, label=[NONE])
    return extract_graph_columns(attributes.drop(columns=[*requested, *weights]), graph_index, graph_count, options)


def _read_weights(
    column: pd.Series,
    endpoints: np.ndarray,
    graph_index: np.ndarray,
    network: Network,
    options: ReaderOptions,
    log: ReadLog,
) -> np.ndarray:
    """Graph formats omit a weight of 1, but an edge list that has weights for a graph needs all of them."""
    is_loop = endpoints[:, 0] == endpoints[:, 1]
    has_weights = np.bincount(graph_index[column.notna().to_numpy()], minlength=len(network.names)) > 0
    allows_missing = ~has_weights[graph_index[~is_loop]] if network.is_edge_list else True
    weights = np.ones(len(column))  # self-loops are dropped, and the diagonal of a matrix is often NaN or infinite
    weights[~is_loop] = edge_attributes.parse_weights(column[~is_loop], allows_missing, options, log)
    return weights


def convert_network(network: Network, node_table: Table | None, options: ReaderOptions, log: ReadLog) -> ReadResult:
    network = add_node_table(network, node_table, options, log)
    edges, nodes, graph_count = network.edges, network.nodes, len(network.names)
    check_limit(len(edges), "edge rows", "The data set")
    check_limit(graph_count, "graphs", "The data set")
    log.add_case_variants("Graph names", pd.Index(network.names, dtype=str))
    is_edge = (edges[TARGET] != "").to_numpy() | (not network.is_edge_list)
    if not is_edge.all():
        log.add_finding("node_rows", "Rows that name one node and no edge", edges.index[~is_edge].unique())
        edges = edges.assign(**{TARGET: edges[TARGET].where(is_edge, edges[SOURCE].array)})
    node_index, graph_index, node_names = _index_nodes(nodes, edges, log)
    endpoints, sizes = node_index[len(nodes) :].reshape(-1, 2), np.bincount(graph_index, minlength=graph_count)

    attributes = edges.drop(columns=[GRAPH, SOURCE, TARGET])
    has_named_roles = options.source_column or options.graph_column or options.weight_column or options.edge_features
    if network.unnamed_columns and graph_count == 1 and not (has_named_roles or is_legacy_reading(options)):
        edge_conventions.check_first_column_is_a_node(edges[[SOURCE, TARGET, network.unnamed_columns[0]]][is_edge])
    graph_frame = _extract_graph_frame(attributes, edges[GRAPH].to_numpy(), graph_count, options)
    if not is_edge.all():
        attributes, endpoints = attributes[is_edge], endpoints[is_edge]
    unnamed_column = next(iter(network.unnamed_columns), None)
    weight_column = edge_attributes.find_weight_column(
        attributes, graph_frame, unnamed_column, sizes, network.is_edge_list, options
    )
    log.detected["weight_column"] = weight_column
    log.add_candidates(attributes, "weight_column", "edge_features")
    weights, edge_graph_index = None, graph_index[endpoints[:, 0]]
    if weight_column:
        weights = _read_weights(attributes[weight_column], endpoints, edge_graph_index, network, options, log)
        log.add_note(f"Edge weights are read from {weight_column!r} (--weight-column names another column, or none)")
    directed = bool(network.directed) and options.directed is not False and not is_legacy_reading(options)
    graphs = Graphs.from_edges(
        sizes,
        endpoints,
        weights=weights,
        directed=directed,
        edge_features=edge_attributes.select_edge_features(
            attributes, edge_graph_index, {*graph_frame, weight_column}, options, log
        ),
        node_names=node_names,
        names=network.names,
        info={"kind": "graphs"},
    )
    graph_frame = graph_frame.drop(
        columns=list(graph_frame) if options.has_node_items else [weight_column], errors="ignore"
    )
    if weight_column not in (None, "weight"):  # a model reads the same column of new data
        graphs.info["reading"] = {"weight_column": weight_column}
    log.add_dropped_edges(graphs, endpoints, attributes.index, weights)
    if network.directed is None and options.directed is None and has_asymmetric_rows(graphs, len(endpoints)):
        graphs.info["asymmetric_rows"] = True
    if graph_count == 1 and network.is_edge_list and (others := [name for name in attributes if name != weight_column]):
        graphs.info["ignored_columns"] = others
        log.add_note(f"If one of {format_list(others)} identifies the graph, name it with --graph-column")

    node_rows = np.full(graphs.num_nodes, -1)
    node_rows[node_index[: len(nodes)][::-1]] = np.arange(len(nodes))[::-1]
    if len(nodes) and (missing := graphs.node_names[node_rows < 0]).size:
        log.add_note(f"Nodes that only edges name, which have no attributes ({len(missing):,}): {format_list(missing)}")
    if network.graph_frame is not None:
        base = network.graph_frame.drop(columns=list(graph_frame), errors="ignore")
        graph_frame = pd.concat([base, graph_frame.set_axis(base.index)], axis=1) if graph_frame.shape[1] else base
    node_frame = take_rows(nodes.drop(columns=[GRAPH, NODE]), node_rows)
    return ReadResult(graphs, log, graph_frame, node_frame, use_structure=True)
