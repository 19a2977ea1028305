"""GraphML and GEXF, as Gephi, igraph, yEd, Cytoscape and networkx write them.

They are parsed with ElementTree, because networkx rejects an entire file for a namespace, a mixed edge type or one
ill-typed value, none of which matter here.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from graphcl_lab.data.features import is_legacy_reading
from graphcl_lab.data.input_files import InputFile
from graphcl_lab.data.options import ReaderOptions
from graphcl_lab.data.readers.networks import NODE, SOURCE, TARGET
from graphcl_lab.data.readers.parsed_graph import DIRECTED, ParsedGraph, Record
from graphcl_lab.data.tables.column_parsing import BOOLEANS

NUMBER_TYPE_PATTERN = re.compile(r"int|integer|long|short|byte|float|double|biginteger|bigdecimal")


def _parse_xml(file: InputFile) -> Element:
    root = ElementTree.fromstring(file.read().lstrip())  # detects the encoding, and fetches no external entity
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    return root


def _parse_endpoints(edge: Element, file: InputFile) -> Record:
    if not (edge.get("source") and edge.get("target")):
        raise ValueError(f"An edge of {file} lacks its source or target: {edge.attrib}.")
    return {SOURCE: edge.get("source"), TARGET: edge.get("target")}


def _parse_value(text: str | None, declared_type: str) -> object:
    """Convert `text` to the declared type. An ill-typed value stays text, which the column's parser reports."""
    if not (text := (text or "").strip()):
        return None
    if declared_type == "boolean":
        return BOOLEANS.get(text.lower(), text)
    if declared_type.startswith("list"):  # GEXF 1.2 separates items by "|", "," or ";", and 1.3 adds brackets
        items = re.split(r"[|,;]", text.strip("[]"))
        return [_parse_value(item.strip(" '\""), declared_type.removeprefix("list")) for item in items]
    if NUMBER_TYPE_PATTERN.fullmatch(declared_type):
        with suppress(ValueError):
            return int(text) if text.isdecimal() else float(text)
    return text


def _parse_declarations(
    elements: list[Element], name_key: str, type_key: str, options: ReaderOptions
) -> tuple[dict[str, tuple[str, str]], Record]:
    """Return the name and type of each attribute id, and the default of each name that has one."""
    declarations, defaults = {}, {}
    for element in elements:
        key = element.get("id", "")
        name, declared_type = element.get(name_key) or key, element.get(type_key, "").lower()
        declared_type = "" if is_legacy_reading(options) else declared_type
        declarations[key] = name, declared_type
        if (default := _parse_value(element.findtext("default"), declared_type)) is not None:
            defaults[name] = default
    return declarations, defaults


def read_graphml(file: InputFile, options: ReaderOptions) -> Iterator[ParsedGraph]:
    root = _parse_xml(file)
    keys = root.findall("key")
    declarations, _ = _parse_declarations(keys, "attr.name", "attr.type", options)
    domains = {tag: [key for key in keys if key.get("for", "all") in (tag, "all")] for tag in ("graph", "node", "edge")}
    defaults = {tag: _parse_declarations(items, "attr.name", "attr.type", options)[1] for tag, items in domains.items()}

    def parse_data(element: Element) -> Record:
        record = dict(defaults[element.tag])
        for item in element.findall("data"):
            if len(item) == 0:
                name, declared_type = declarations.get(key := item.get("key", ""), (key, ""))
                record[name] = _parse_value(item.text, declared_type)
            elif label := item.findtext(".//NodeLabel"):  # yEd stores node names in its graphics elements
                record.setdefault("label", label)
        if directed := element.get("directed"):
            record[DIRECTED] = BOOLEANS.get(directed.lower())
        return record

    for graph in root.findall("graph"):
        if graph.find(".//hyperedge") is not None:
            raise ValueError(f"{file} has hyperedges. Replace each by a node joined to its members.")
        nodes = [parse_data(node) | {NODE: node.attrib["id"]} for node in graph.iter("node")]
        edges = [parse_data(edge) | _parse_endpoints(edge, file) for edge in graph.iter("edge")]
        attributes = {"name": graph.get("id")} | parse_data(graph)
        yield ParsedGraph(nodes, edges, attributes, graph.get("edgedefault", "").lower() == "directed")


def read_gexf(file: InputFile, options: ReaderOptions) -> Iterator[ParsedGraph]:
    def parse_records(graph: Element, tag: str) -> Iterator[tuple[Element, Record]]:
        declared = graph.findall(f"attributes[@class='{tag}']/attribute")
        declarations, defaults = _parse_declarations(declared, "title", "type", options)
        for element in graph.iter(tag):
            record = defaults | {key: element.get(key) for key in ("label", "kind") if element.get(key)}
            if weight := element.get("weight"):
                record["weight"] = _parse_value(weight, "float")
            if tag == "edge" and (edge_type := element.get("type")):
                if edge_type.lower() in ("directed", "undirected", "mutual"):
                    record[DIRECTED] = edge_type.lower() == "directed"
                else:  # networkx writes an attribute named "type" here
                    record["type"] = edge_type
            for value in element.findall("attvalues/attvalue"):  # a dynamic attribute keeps its last value
                name, declared_type = declarations.get(key := value.get("for") or value.get("id", ""), (key, ""))
                record[name] = _parse_value(value.get("value"), declared_type)
            yield element, record

    for graph in _parse_xml(file).findall("graph"):
        nodes = [record | {NODE: node.attrib["id"]} for node, record in parse_records(graph, "node")]
        edges = [record | _parse_endpoints(edge, file) for edge, record in parse_records(graph, "edge")]
        yield ParsedGraph(nodes, edges, {}, graph.get("defaultedgetype", "").lower() == "directed")
