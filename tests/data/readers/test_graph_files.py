import json
from dataclasses import replace

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import graphcl_lab as lab
from graphcl_core import GraphCL, Graphs

WRITERS = {
    "graphml": lambda graph: "\n".join(nx.generate_graphml(graph)),
    "gexf": lambda graph: "\n".join(nx.generate_gexf(graph)),
    "gml": lambda graph: "\n".join(nx.generate_gml(graph)),
    "json": lambda graph: json.dumps(nx.node_link_data(graph)),
    "cyjs": lambda graph: json.dumps(nx.cytoscape_data(graph)),
    "net": lambda graph: "\n".join(nx.generate_pajek(convert_to_text(graph))),
}


def convert_to_text(graph):
    """networkx writes only text attributes to Pajek files."""
    graph = graph.copy()
    for attributes in (*graph.nodes.values(), *(attributes for *_, attributes in graph.edges(data=True))):
        attributes |= {key: str(value) for key, value in attributes.items() if key != "weight"}
    return graph


def build_typed_graph(rng, graph_class):
    graph, names = graph_class(), rng.permutation(list("abcdefgh")).tolist()
    for name in names:
        attributes = {"color": str(rng.choice(["red", "Red", "blue"])), "active": bool(rng.integers(2))}
        attributes |= {"age": int(rng.integers(90)), "type": int(rng.integers(3)), "mass": rng.normal() * 1e-6}
        graph.add_node(name, **{key: value for key, value in attributes.items() if rng.random() > 0.1})
    for index, (u, v) in enumerate(nx.gnm_random_graph(8, 12, int(rng.integers(999)), graph.is_directed()).edges):
        attributes = {"relation": "xyz"[index % 3], "length": rng.random(), "paid": index % 2 == 0}
        graph.add_edge(names[u], names[v], weight=rng.normal(), **attributes)
    return graph


@settings(max_examples=3)
@given(st.integers(0, 999), st.tuples(*[st.sampled_from([nx.Graph, nx.DiGraph, nx.MultiDiGraph])] * 2))
def test_graphs_embed_alike_from_every_format(tmp_path_factory, seed, classes):
    rng = np.random.default_rng(seed)
    originals = [build_typed_graph(rng, graph_class) for graph_class in classes]
    model = GraphCL(epochs=0, width=8).fit(originals)
    expected = model.transform(originals)
    sources = {"objects": originals}
    for suffix, write in WRITERS.items():
        sources[suffix] = tmp_path_factory.mktemp(suffix)
        for index, graph in enumerate(originals):
            (sources[suffix] / f"{index}.{suffix}").write_text(write(graph))
    for name, source in sources.items():
        graphs = lab.load(source)
        fitted = GraphCL(epochs=0, width=8).initialize(graphs)
        assert (fitted.node_encoding_, fitted.edge_encoding_) == (model.node_encoding_, model.edge_encoding_), name
        assert fitted.connectivity_ == model.connectivity_, name
        np.testing.assert_allclose(model.transform(graphs), expected, rtol=1e-4, atol=1e-4, err_msg=name)


def list_edges(graphs):
    return sorted(graphs.to_networkx()[0].edges(data="weight", default=1))


MIXED_EDGES = [("a", "b", -2), ("b", "c", 3), ("c", "b", 3)]
MIXED_FILES = {
    "a.graphml": '<graphml><key id="w" for="edge" attr.name="weight" attr.type="double"><default>3</default></key>'
    '<graph edgedefault="undirected"><edge source="a" target="b" directed="true"><data key="w">-2</data></edge>'
    '<edge source="b" target="c"/></graph></graphml>',
    "a.gexf": '<gexf><graph defaultedgetype="directed"><edges><edge source="a" target="b" weight="-2"/>'
    '<edge source="b" target="c" type="mutual" weight="3"/></edges></graph></gexf>',
    "a.gml": 'graph [ directed 1 node [ id 0 label "a" ] node [ id 1 label "b" ] node [ id 2 label "c" ] edge [ '
    "source 0 target 1 value -2 ] edge [ source 1 target 2 value 3 ] edge [ source 2 target 1 value 3 ] ]",
    "a.json": '{"options": {"type": "mixed"}, "edges": [["a", "b", -2], '
    '{"source": "b", "target": "c", "undirected": true, "attributes": {"weight": 3}}]}',
    "a.net": '% title\n*Vertices 3\n1 "a" 0.1 0.2 ic Red\n2 b\n3 "c"\n\n*Arcs\n1 2 -2 c Blue\n*Edges\n2 3 3\n',
    "matrix.net": "*vertices 3\n1 a\n2 b\n3 c\n*matrix\n0 -2 0\n0 0 3\n0 3 0\n",
}


@pytest.mark.parametrize("name", MIXED_FILES)
def test_signed_weights_and_mixed_direction_are_kept(write_file, name):
    graphs = lab.load(write_file(name, MIXED_FILES[name]))
    assert graphs.directed and list_edges(graphs) == MIXED_EDGES and not graphs.edge_features.arrays


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("*Vertices 2\n*Edges\n1 3\n", "Line 3 .* from 1 to 2"),
        ("*Vertices 2\n*Partition p\n1\n", r"section \*partition"),
        ("*Vertices 999999999\n", "too short"),
    ],
)
def test_invalid_pajek_file_is_rejected(write_file, text, message):
    with pytest.raises(ValueError, match=message):
        lab.load(write_file("a.net", text))


def test_edge_options_apply_to_loaded_graphs():
    edges, features = [(0, 1), (1, 0), (1, 2), (0, 2), (2, 3)], {"kind": list("xxyyy")}
    graphs = Graphs.from_edges([4], edges, weights=[1, 7, -5, 2, 0], directed=True, edge_features=features)
    assert list_edges(lab.load(graphs, directed=False)) == [(0, 1, 4), (0, 2, 2), (1, 2, -5)]
    assert list_edges(lab.load(graphs, directed=False, strongest=1, weighted=False)) == [(0, 1, 1), (1, 2, 1)]
    assert lab.load(graphs.with_direction(False), directed=True).num_edges == 6
    assert not lab.load(graphs, edge_features="none").edge_features.arrays
    with pytest.raises(ValueError, match="no weights"):
        lab.load(replace(graphs, edge_weights=None), strongest=1)


def test_declared_types_match_the_text_of_a_node_table(write_file):
    rows = [("true", "[1.0, 2]"), ("True", "3|4"), ("1", "5,6"), ("FALSE", "")]
    nodes = "".join(
        f'<node id="{index}"><attvalues><attvalue for="0" value="{flag}"/><attvalue for="1" value="{vector}"/>'
        "</attvalues></node>"
        for index, (flag, vector) in enumerate(rows)
    )
    gexf = (
        '<gexf><graph><attributes class="node"><attribute id="0" title="flag" type="boolean"/>'
        f'<attribute id="1" title="vector" type="listfloat"/></attributes><nodes>{nodes}</nodes></graph></gexf>'
    )
    table = write_file("nodes.csv", 'id,flag,vector\n0,TRUE,"[1.0, 2]"\n1,1,[3. 4.]\n2,true,"(5, 6)"\n3,False,\n')
    edges = pd.DataFrame({"source": [0], "target": [1]})
    for graphs in (lab.load(write_file("a.gexf", gexf)), lab.load(edges, nodes=table)):
        assert graphs.node_features["flag"].tolist() == [True, True, True, False]
        np.testing.assert_equal(graphs.node_features["vector"], [[1, 2], [3, 4], [5, 6], [np.nan] * 2])


@pytest.mark.parametrize("features", [{"2": "O", "0": "C", "1": "N"}, ["C", "N", "O"]])
def test_graph2vec_features_are_read(write_file, features):
    graphs = lab.load(write_file("a.json", json.dumps({"edges": [[0, 1], [1, 2]], "features": features})))
    (graph,) = graphs.to_networkx()
    assert dict(graph.nodes(data="feature")) == {"0": "C", "1": "N", "2": "O"} and graph.degree["1"] == 2


def test_cytoscape_identifiers_are_not_features(write_file):
    nodes = [
        {"data": {"id": str(suid), "SUID": suid, "value": suid, "shared_name": f"n{suid}", "selected": suid == 8}}
        for suid in (7, 8, 9)
    ]
    edges = [{"data": {"id": f"e{suid}", "SUID": suid + 9, "source": "7", "target": str(suid)}} for suid in (8, 9)]
    elements = [item | {"classes": f"c{index % 2}"} for index, item in enumerate([*nodes, *edges])]
    for document in ({"elements": elements}, elements, {"elements": {"nodes": nodes, "edges": edges}}):
        graphs = lab.load(write_file("a.cyjs", json.dumps(document)))
        assert graphs.num_edges == 2 and not graphs.edge_features.arrays
        assert "log degree" in graphs.node_features.arrays
