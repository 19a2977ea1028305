"""A graph as records of typed attribute values, which every graph file parser produces."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from graphcl_lab.data.readers.networks import NODE, SOURCE, TARGET

if TYPE_CHECKING:
    import networkx as nx

type Record = dict[str, Any]
DIRECTED = "\0directed"


@dataclass
class ParsedGraph:
    nodes: list[Record]  # each has the key NODE
    edges: list[Record]  # each has the keys SOURCE and TARGET, and DIRECTED if it overrides `directed`
    attributes: Record = field(default_factory=dict)
    directed: bool = False


def parse_networkx(graph: nx.Graph, use_index: bool = False) -> ParsedGraph:
    ids = {node: index if use_index else node for index, node in enumerate(graph)}
    nodes = [{**attributes, NODE: ids[node]} for node, attributes in graph.nodes(data=True)]
    edges = [{**attributes, SOURCE: ids[u], TARGET: ids[v]} for u, v, attributes in graph.edges(data=True)]
    return ParsedGraph(nodes, edges, dict(graph.graph), graph.is_directed())
