"""GML and Pajek, the plain-text graph formats."""

import re
from collections.abc import Iterator
from itertools import dropwhile, pairwise

from graphcl_lab.data.features import is_legacy_reading
from graphcl_lab.data.input_files import InputFile
from graphcl_lab.data.options import ReaderOptions
from graphcl_lab.data.readers.networks import NODE, SOURCE, TARGET
from graphcl_lab.data.readers.parsed_graph import DIRECTED, ParsedGraph, Record, parse_networkx

# networkx numbers the nodes and writes their ids as labels. Other writers' labels may be node types.
NETWORKX_GML_PATTERN = re.compile(r'\n  node \[\r?\n    id 0\r?\n    label "')
PAJEK_NUMBER_PATTERN = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
MAX_UNLISTED_VERTICES = 10**6
PAJEK_SHAPES = ("ellipse", "box", "diamond", "triangle", "cross", "empty", "house", "man", "woman")
PAJEK_LAYOUT_PATTERN = re.compile(r"[xy]_fact|s_size|[ibl]c|bw|lr|la|lphi|fos|font|phi|[rqcwpsa]|ap|lp|[hak][12]")


def read_gml(file: InputFile, options: ReaderOptions) -> Iterator[ParsedGraph]:
    import networkx as nx

    text = file.read_utf8(options.encoding).decode()
    # networkx requires single-line tokens, a multigraph declaration, and its own notation for igraph's numbers.
    tokens = re.findall(r'"[^"]*"|#.*|[\[\]]|[^\s\[\]"]+', text)
    non_finite = {"nan": "NAN", "inf": "INF", "+inf": "INF", "-inf": "-INF"}
    tokens = [non_finite.get(token.lower(), token.replace("\n", " ")) for token in tokens if not token.startswith("#")]
    tokens = [re.sub(r"^([-+]?\d+)(?=[eE][-+]?\d+$)", r"\1.0", token) for token in tokens]
    for index, pair in enumerate(pairwise(tokens)):
        if pair == ("graph", "["):
            tokens.insert(index + 2, "multigraph 1")
            break
    try:
        graph = nx.parse_gml(tokens, label=None)
    except (nx.NetworkXError, TypeError, AttributeError) as error:
        reason = re.sub(r" at \(\d+, \d+\)", "", str(error))
        raise ValueError(f"{file} is not valid GML ({reason}). Export it again.") from None
    labels = {node: str(label) for node, label in graph.nodes(data="label") if label is not None}
    if NETWORKX_GML_PATTERN.search(text) and len(set(labels.values())) == len(graph) and not is_legacy_reading(options):
        for attributes in graph.nodes.values():
            del attributes["label"]
        graph = nx.relabel_nodes(graph, labels)
    yield parse_networkx(graph)


def read_pajek(file: InputFile, options: ReaderOptions) -> Iterator[ParsedGraph]:
    """networkx's parser is not used, since it reads only one of the sections *Arcs and *Edges."""
    graph, section, matrix_row = ParsedGraph([], []), "", 0

    def parse_index(token: str) -> int:
        if not (token.isdecimal() and 1 <= int(token) <= len(graph.nodes)):
            raise ValueError(
                f"Line {number} of {file} has {token!r}, not a vertex number from 1 to {len(graph.nodes)}."
            )
        return int(token) - 1

    def add_edge(source: int, target: int, attributes: Record) -> None:
        graph.edges.append(attributes | {SOURCE: source, TARGET: target, DIRECTED: not section.startswith("*edges")})

    for number, line in enumerate(file.read_utf8(options.encoding).decode().splitlines(), 1):
        first, *tokens = [token.strip('"') for token in re.findall(r'"[^"]*"|\S+', line)] or ["%"]
        if first.startswith(("%", "#")):
            continue
        if first.startswith("*"):
            section, matrix_row = first.lower(), 0
            if section == "*vertices":
                if graph.nodes or not (tokens and tokens[0].isdecimal()):
                    raise ValueError(f"Line {number} of {file} must be the only *Vertices line, with the vertex count.")
                if int(tokens[0]) > max(file.size, MAX_UNLISTED_VERTICES):  # or one line could exhaust the memory
                    raise ValueError(f"{file} declares {int(tokens[0]):,} vertices, but is too short to describe them.")
                graph.nodes = [{NODE: index} for index in range(int(tokens[0]))]
        elif section == "*vertices":
            graph.nodes[parse_index(first)] |= (
                {"name": tokens[0], **_parse_pajek_attributes(tokens[1:])} if tokens else {}
            )
        elif section in ("*arcs", "*edges"):
            target, *tokens = tokens or [""]
            weight = {"weight": float(tokens[0])} if tokens and PAJEK_NUMBER_PATTERN.fullmatch(tokens[0]) else {}
            add_edge(parse_index(first), parse_index(target), _parse_pajek_attributes(tokens) | weight)
        elif section in ("*arcslist", "*edgeslist"):
            for token in tokens:
                add_edge(parse_index(first), parse_index(token), {})
        elif section == "*matrix":
            if len(row := [first, *tokens]) != len(graph.nodes) or not all(map(PAJEK_NUMBER_PATTERN.fullmatch, row)):
                raise ValueError(f"Line {number} of {file} must have {len(graph.nodes)} numbers, one for each vertex.")
            source = parse_index(str(matrix_row := matrix_row + 1))
            for column, cell in enumerate(row):
                if float(cell):
                    add_edge(source, column, {"weight": float(cell)})
        elif section not in ("", "*network"):
            raise ValueError(f"{file} has the section {section}, which is not supported. Save only the network.")
    yield graph


def _parse_pajek_attributes(tokens: list[str]) -> Record:
    """Skip the coordinates and shape, or the weight. The remaining `tokens` are pairs of a key and a value."""
    tokens = list(dropwhile(lambda token: PAJEK_NUMBER_PATTERN.fullmatch(token) or token in PAJEK_SHAPES, tokens))
    pairs = zip(tokens[::2], tokens[1::2], strict=False)
    return {"label" if key == "l" else key: value for key, value in pairs if not PAJEK_LAYOUT_PATTERN.fullmatch(key)}
