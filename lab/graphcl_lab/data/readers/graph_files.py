"""Dispatches a graph file to its parser, and converts parsed graphs to node and edge tables."""

import json
from collections.abc import Callable, Iterable
from xml.etree import ElementTree

import numpy as np
import pandas as pd

from graphcl_core.data import WEIGHT, get_weight, list_layout_attributes, list_weight_attributes
from graphcl_lab.data.input_files import InputFile
from graphcl_lab.data.options import ReaderOptions
from graphcl_lab.data.readers.graph_text import read_gml, read_pajek
from graphcl_lab.data.readers.graph_xml import read_gexf, read_graphml
from graphcl_lab.data.readers.networks import GRAPH, NODE, SOURCE, TARGET, Network
from graphcl_lab.data.readers.node_link import parse_node_link, read_json
from graphcl_lab.data.readers.parsed_graph import DIRECTED, ParsedGraph, Record, parse_networkx
from graphcl_lab.data.tables.column_parsing import format_cell

__all__ = ["READERS", "ParsedGraph", "build_network", "parse_networkx", "parse_node_link", "read_graph_file"]

READERS: dict[str, Callable[[InputFile, ReaderOptions], Iterable[ParsedGraph]]] = {
    **dict.fromkeys((".graphml", ".xml"), read_graphml),
    **dict.fromkeys((".json", ".jsonl", ".cyjs"), read_json),
    **dict.fromkeys((".net", ".pajek"), read_pajek),
    ".gexf": read_gexf,
    ".gml": read_gml,
}


def read_graph_file(file: InputFile, options: ReaderOptions) -> list[ParsedGraph]:
    try:
        graphs = list(READERS[file.suffix](file, options))
    except (ElementTree.ParseError, json.JSONDecodeError, RecursionError, LookupError) as error:
        raise ValueError(f"{file} is not valid {file.suffix[1:].upper()} ({error}). Export it again.") from None
    if not graphs or not all(graph.nodes or graph.edges for graph in graphs):
        raise ValueError(f"{file} has {'a graph with no nodes' if graphs else 'no graph in it'}.")
    return graphs


def build_network(graphs: list[ParsedGraph], names: list[str], locations: list[str] | None = None) -> Network:
    """Rows are numbered within each graph. Nested attributes, such as layout data, are dropped."""

    def build_frame(parts: list[list[Record]], keys: list[str]) -> pd.DataFrame:
        records = [record for part in parts for record in part]
        columns = dict.fromkeys(key for record in records for key in record)
        data = {str(key).strip(): [record.get(key) for record in records] for key in columns if key not in keys}
        data = {key: values for key, values in data.items() if not any(isinstance(value, dict) for value in values)}
        rows = [
            f"{number} of {location}" if len(graphs) > 1 else number
            for part, location in zip(parts, locations or names, strict=True)
            for number in range(1, len(part) + 1)
        ]
        ids = {key: pd.array([format_cell(record[key]) for record in records], str) for key in keys}
        graph_index = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
        return pd.DataFrame(data, index=rows, dtype=object).assign(**ids, **{GRAPH: graph_index})

    directed = any(edge.get(DIRECTED, graph.directed) for graph in graphs for edge in graph.edges or [{}])
    weight_keys = list_weight_attributes([edge for graph in graphs for edge in graph.edges])
    edges = [_list_edges(graph, directed, weight_keys if len(weight_keys) > 1 else []) for graph in graphs]
    edge_frame = build_frame(edges, [SOURCE, TARGET])
    graph_frame = build_frame([[graph.attributes] for graph in graphs], []).set_axis(locations or names)
    return Network(
        names,
        edge_frame.drop(columns=[DIRECTED, "networkx_key", *list_layout_attributes(edge_frame)], errors="ignore"),
        build_frame([graph.nodes for graph in graphs], [NODE]),
        graph_frame.drop(columns=[GRAPH, "name", "mode", "id", "Creator", "Version"], errors="ignore"),
        directed,
    )


def _list_edges(graph: ParsedGraph, directed: bool, weight_keys: list[str]) -> list[Record]:
    """Merge `weight_keys`, which differ between files. In a `directed` set, list undirected edges both ways."""
    edges = graph.edges
    if weight_keys:
        edges = [
            {key: edge[key] for key in edge if key not in weight_keys} | {WEIGHT: get_weight(edge, weight_keys)}
            for edge in edges
        ]
    undirected = [edge for edge in edges if directed and not edge.get(DIRECTED, graph.directed)]
    return edges + [edge | {SOURCE: edge[TARGET], TARGET: edge[SOURCE]} for edge in undirected]
