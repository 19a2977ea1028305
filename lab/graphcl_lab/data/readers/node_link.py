"""JSON graphs: node-link data from networkx and D3, and the formats of Cytoscape, graphology and graph2vec."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from graphcl_lab.data.input_files import InputFile
from graphcl_lab.data.options import ReaderOptions
from graphcl_lab.data.readers.networks import NODE, SOURCE, TARGET
from graphcl_lab.data.readers.parsed_graph import DIRECTED, ParsedGraph, Record
from graphcl_lab.data.tables.column_parsing import BOOLEANS, format_cell
from graphcl_lab.data.tables.headers import NODE_NAMES, match_columns

GRAPH2VEC_FEATURE = "feature"  # the attribute's name in karateclub too
CYTOSCAPE_ELEMENT_KEYS = {
    *("data", "group", "position", "renderedPosition", "classes", "style", "css", "scratch"),
    *("selected", "selectable", "locked", "grabbed", "grabbable", "pannable", "removed"),
}
CYTOSCAPE_DOCUMENT_KEYS = ("format_version", "generated_by", "target_cytoscapejs_version", "selected")


def read_json(file: InputFile, options: ReaderOptions) -> Iterator[ParsedGraph]:
    text = file.read_utf8(options.encoding)
    is_jsonl = file.suffix == ".jsonl"
    root = [json.loads(line) for line in text.splitlines() if line.strip()] if is_jsonl else json.loads(text)
    root = root.get("graphs", [root]) if isinstance(root, dict) else root
    if isinstance(root, list) and root and all(isinstance(item, dict) and _is_element(item) for item in root):
        root = [{"elements": root}]
    for document in root if isinstance(root, list) else [root]:
        yield parse_node_link(document, str(file))


def _is_element(item: Record) -> bool:
    """Whether `item` is a Cytoscape node or edge, whose keys other than "data" describe the drawing."""
    return isinstance(item.get("data"), dict) and item.keys() <= CYTOSCAPE_ELEMENT_KEYS


def _group_elements(elements: list[Record]) -> Record:
    """Split Cytoscape's flat list of elements."""
    groups: Record = {"nodes": [], "edges": []}
    for element in elements:
        groups["edges" if {"source", "target"} <= _flatten_record(element).keys() else "nodes"].append(element)
    return groups


def _list_graph2vec_nodes(features: Record | list[object]) -> list[Record]:
    """graph2vec's "features" has a value for each node, by id or by index."""
    items = features.items() if isinstance(features, dict) else enumerate(features)
    return [{"id": node_id, GRAPH2VEC_FEATURE: value} for node_id, value in items]


def _flatten_record(item: object) -> Record:
    if not isinstance(item, dict):
        return {"id": item}
    if _is_element(item):
        item = {key: value for key, value in item["data"].items() if key != "selected"}
    nested = [item[key] for key in ("attributes", "metadata", "data") if isinstance(item.get(key), dict)]
    return {key: value for part in (item, *nested) for key, value in part.items() if not isinstance(value, dict)}


def parse_node_link(document: Any, subject: str) -> ParsedGraph:
    if isinstance(document, dict) and isinstance(elements := document.get("elements"), list):
        document = document | {"elements": _group_elements(elements)}
    parts = [document, *(document.get(key) for key in ("elements", "graph"))] if isinstance(document, dict) else []
    body = next((part for part in parts if isinstance(part, dict) and part.keys() & {"links", "edges"}), {})
    links, items = body.get("links", body.get("edges")), body.get("nodes", [])
    if not items and isinstance(body.get("features"), dict | list):
        items = _list_graph2vec_nodes(body["features"])
    if not isinstance(links, list) or not isinstance(items, list | dict):
        raise ValueError(f'{subject} is not node-link JSON, which has a list of "nodes" and one of "links" or "edges".')
    if isinstance(items, dict):
        items = [_flatten_record(item) | {"id": node_id} for node_id, item in items.items()]
    nodes = list(map(_flatten_record, items))
    keys = match_columns(dict.fromkeys(key for node in nodes for key in node), ("key", *NODE_NAMES, "label"))
    keys.sort(key=lambda key: key != "id")
    id_key = next((key for key in keys if all(key in node for node in nodes)), None)
    edges = []
    for number, link in enumerate(links, 1):
        edge = _parse_pair(link) if isinstance(link, list | tuple) else _flatten_record(link)
        edge.pop("key", None)  # of a multigraph
        for key, is_directed in (("directed", True), ("undirected", False)):
            if isinstance(edge.get(key), bool):
                edge[DIRECTED] = edge.pop(key) == is_directed
        for endpoint, names in ((SOURCE, ("source", "from")), (TARGET, ("target", "to"))):
            edge[endpoint] = next((edge.pop(name) for name in names if name in edge), None)
            if isinstance(link, dict) and isinstance(node := link.get(names[0]), dict):  # after a D3 simulation
                edge[endpoint] = node.get(id_key or "index")
            if edge[endpoint] is None:
                raise ValueError(f"Link {number} of {subject} has no {names[0]}.")
        edges.append(edge)
    ids = {format_cell(node[id_key]) for node in nodes} if id_key else set()
    endpoints = [edge[endpoint] for edge in edges for endpoint in (SOURCE, TARGET)]
    # D3 links refer to nodes by id or by 0-based index.
    are_indices = all(isinstance(endpoint, int) and 0 <= endpoint < len(nodes) for endpoint in endpoints)
    use_index = id_key is None or (are_indices and not ids.issuperset(map(format_cell, endpoints)))
    is_valid = are_indices if use_index else "" not in ids and not ids.isdisjoint(map(format_cell, endpoints))
    if nodes and endpoints and not is_valid:
        raise ValueError(
            f"The links of {subject} have endpoints such as {endpoints[0]!r}, which are neither 0-based node indices "
            'nor node ids. Give every node an "id".'
        )
    for index, node in enumerate(nodes):
        node[NODE] = index if use_index or id_key is None else node.pop(id_key)
    attributes = _flatten_record(document)
    if isinstance(pairs := attributes.pop("data", None), list):  # networkx's Cytoscape export
        attributes |= {pair[0]: pair[1] for pair in pairs if isinstance(pair, list | tuple) and len(pair) == 2}
    attributes |= _flatten_record(document["graph"]) if isinstance(document.get("graph"), dict) else {}
    for key in ("nodes", "links", "edges", "features", "directed", "multigraph", *CYTOSCAPE_DOCUMENT_KEYS):
        attributes.pop(key, None)
    graph_type = document["options"].get("type") if isinstance(document.get("options"), dict) else None  # graphology
    directed = body.get("directed", document.get("directed", graph_type in ("directed", "mixed")))
    return ParsedGraph(nodes, edges, attributes, BOOLEANS.get(str(directed).lower(), False))


def _parse_pair(link: Sequence[object]) -> Record:
    """Parse [source, target], with an optional weight or dict of attributes."""
    edge = dict(zip(("source", "target"), link, strict=False))
    if len(link) != 3:
        return edge
    return (_flatten_record(link[2]) if isinstance(link[2], dict) else {"weight": link[2]}) | edge
