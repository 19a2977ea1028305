import json

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import graphcl_lab as lab

WRITERS = {
    "graphml": lambda graph: "\n".join(nx.generate_graphml(graph)),
    "gexf": lambda graph: "\n".join(nx.generate_gexf(graph)),
    "gml": lambda graph: "\n".join(nx.generate_gml(graph)),
    "json": lambda graph: json.dumps(nx.node_link_data(graph, edges="links")),
    "edgelist": lambda graph: "\n".join(nx.generate_edgelist(graph)),
}
EDGE_ROWS = st.lists(st.tuples(*[st.sampled_from(["7", "007", "NA", "a b", "é", "1.5"])] * 3), min_size=1, max_size=30)


def get_edge_set(graph):
    return {frozenset(map(str, edge)) for edge in graph.edges()}


@given(EDGE_ROWS)
def test_edge_list_matches_networkx(rows):
    graphs = lab.load(pd.DataFrame(rows, columns=["Graph ID", "From", "To"]))
    expected = {name: nx.Graph([(u, v) for key, u, v in rows if key == name]) for name, _, _ in rows}
    assert graphs.names.tolist() == list(expected)
    for actual, graph in zip(graphs.to_networkx(), expected.values(), strict=True):
        graph.remove_edges_from(list(nx.selfloop_edges(graph)))
        assert list(actual) == list(graph) and get_edge_set(actual) == get_edge_set(graph)
        assert dict(actual.nodes(data="clustering")) == pytest.approx(nx.clustering(graph))
        assert dict(actual.nodes(data="log degree")) == pytest.approx({v: np.log1p(d) for v, d in graph.degree})
    findings = graphs.info.get("findings", {})
    assert findings.get("self_loops", []) == [n for n, (_, u, v) in enumerate(rows) if u == v]
    assert findings.get("repeated_edges", []) == [
        n for n, row in enumerate(rows) if row in rows[:n] and row[1] != row[2]
    ]


@pytest.mark.parametrize("suffix", WRITERS)
def test_reads_networkx_exports(write_file, suffix):
    graph = nx.karate_club_graph()
    (actual,) = lab.load(write_file(f"club.{suffix}", WRITERS[suffix](graph))).to_networkx()
    assert get_edge_set(actual) == get_edge_set(graph) and len(actual) == 34
    if suffix != "edgelist":
        assert dict(actual.nodes) == {str(node): {"club": club} for node, club in graph.nodes(data="club")}


PATH_EDGES = {frozenset("ab"), frozenset("bc")}
GEPHI_KEYS = "".join(f'<key id="{key}" for="node" attr.name="{key}"/>' for key in ("x", "y", "r", "g", "b", "size"))
GEPHI_DATA = "".join(f'<data key="{key}">3</data>' for key in ("x", "y", "r", "g", "b", "size"))
THIRD_PARTY_EXPORTS = {
    "snap.txt": "# Directed graph\n# Nodes: 3 Edges: 2\n# FromNodeId\tToNodeId\na\tb\nb\tc\n",
    "konect.txt": "% sym unweighted\n% 2 3 3\na b 1 99\nb c 1 98\n",
    "numpy.txt": "# weight source target\n1 a b\n2 b c\n",
    "titled.txt": "A small test network\n\na b\nb c\n",
    "mixed.txt": "a\tb\nb  c\n",
    "bare.csv": "a,b\nb,c\n",
    "gephi.csv": "Source,Target,Type,Id,Label,Weight\na,b,Undirected,0,,1\nb,c,Undirected,1,,2\n",
    "r.csv": '"","from","to"\n"1","a","b"\n"2","b","c"\n',
    "igraph.gml": 'Creator "igraph"\nVersion 1\ngraph\n[\n directed 1\n'
    'node [ id 0 name "a" w NaN ] node [ id 1 name "b" ]'
    'node [ id 2 name "c" note "two\nlines [é]" ] edge [ source 0 target 1 c 1e-05 ] edge [ source 0 target 1 c Inf ]\n'
    "edge [ source 2 target 1 ] ]",
    "gephi.graphml": f'<graphml>{GEPHI_KEYS}<graph edgedefault="undirected"><node id="a">{GEPHI_DATA}</node>'
    '<node id="b"/><node id="c"/><edge source="a" target="b" directed="true"/><edge source="b" target="c"/>'
    "</graph></graphml>",
    "gephi.gexf": '<gexf xmlns="http://gexf.net/1.3"><graph mode="dynamic"><nodes><node id="0" label="a"/><node id="1" '
    'label="b"/><node id="2" label="c"/></nodes><edges><edge source="0" target="1" type="mutual"/>'
    '<edge source="1" target="2" start="2001"/></edges></graph></gexf>',
    "d3 by position.json": '{"nodes": [{"id": "a"}, {"id": "b"}, {"id": "c"}], "links": [{"source": 0, "target": 1}, '
    '{"source": 1, "target": 2}]}',
    "d3 by name.json": '{"nodes": [{"name": "a"}, {"name": "b"}, {"name": "c"}], '
    '"links": [{"source": "a", "target": "b"}, '
    '{"source": {"name": "b"}, "target": {"name": "c"}}]}',
    "cytoscape.cyjs": json.dumps(nx.cytoscape_data(nx.path_graph("abc"))),
}


@pytest.mark.parametrize("name", THIRD_PARTY_EXPORTS)
def test_reads_third_party_exports(write_file, name):
    graphs = lab.load(write_file(name, THIRD_PARTY_EXPORTS[name]))
    assert get_edge_set(graphs.to_networkx()[0]) == PATH_EDGES and graphs.num_nodes == 3
    assert not {"x", "r", "name", "label"} & set(graphs.node_features.arrays)


def test_nodes_named_source_and_target_are_not_a_header(write_file):
    assert lab.load(write_file("flow.txt", "a b\nb c\nsource target\nsource a\n")).num_edges == 4


def test_columns_are_selected_by_name_or_number(write_file):
    path = write_file("a.csv", "day,buyer,seller,sum\nMon,a,b,5.5\nMon,b,c,1\nTue,,,2\nTue,a,c,2\n")
    graphs = lab.load(path, source_column="Buyer", target_column="seller", graph_column="day", edge_features="sum")
    assert graphs.names.tolist() == ["Mon", "Tue"] and graphs.edge_features["sum"].tolist() == [5.5, 1, 2]
    assert graphs.info["skipped"] == [{"row": 4, "reason": "no buyer or seller in a.csv"}]
    assert lab.load(write_file("b.txt", "1 5 6\n1 6 7\n2 5 6\n"), graph_column=1).sizes.tolist() == [3, 2]


EDGES = "graph,source,target,weight\ng1,a,b,1\ng1,b,c,1\ng2,a,b,2\ng3,a,c,1\n"
NODES = "graph,id,kind,height\ng2,b,x,1.5\ng1,a,y,2.5\ng1,alone,x,3.5\ng4,a,y,1\n"
LABELS = "Graph,outcome\ng3,bad\ng9,bad\ng1,good\n"


def test_node_and_label_tables_are_joined_by_name(write_file, tmp_path):
    directory = write_file(
        "set", {"edges.csv": EDGES, "nodes.csv": NODES, "labels.csv": LABELS, "README.txt": "Hello there"}
    )
    with pd.ExcelWriter(tmp_path / "set.xlsx") as workbook:
        for name in ("nodes", "edges", "labels"):
            pd.read_csv(directory / f"{name}.csv").to_excel(workbook, sheet_name=name.title(), index=False)
    tables = {"nodes": directory / "nodes.csv", "labels": pd.read_csv(directory / "labels.csv")}
    for graphs in (lab.load(directory), lab.load(directory / "edges.csv", **tables), lab.load(tmp_path / "set.xlsx")):
        assert graphs.names.tolist() == ["g1", "g2", "g3", "g4"] and graphs.sizes.tolist() == [4, 2, 2, 1]
        assert graphs.labels.tolist() == ["good", None, "bad", None]
        first, second, *_ = graphs.to_networkx()
        assert first.nodes["a"] == {"kind": "y", "height": 2.5} and second.nodes["a"] == {}
        assert len(graphs.info["findings"]["unmatched_labels"]) == 1


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ("graph,label\ng1,a\ng1,b\n", "Rows 2, 3 .* conflicting values for 'g1'"),
        ("graph,label\nx,a\n", "names no graph"),
    ],
)
def test_invalid_label_table_is_rejected(write_file, labels, message):
    with pytest.raises(ValueError, match=message):
        lab.load(write_file("edges.csv", EDGES), labels=write_file("labels.csv", labels))


def test_label_table_header_is_optional(write_file):
    graphs = lab.load(
        write_file("edges.csv", EDGES), labels=write_file("labels.csv", "g2,red\ng1,green\ng3,blue\n"), label="2"
    )
    assert graphs.labels.tolist() == ["green", "red", "blue"]


def test_conflicting_labels_for_one_graph_are_rejected(write_file):
    with pytest.raises(ValueError, match="'x' in row 2 and 'y' in row 3"):
        lab.load(write_file("a.csv", "graph,source,target,label\n1,a,b,x\n1,b,c,y\n2,a,b,x\n3,a,b,y\n"))


def test_graph_label_in_the_node_table_is_not_a_feature(write_file):
    nodes = write_file("nodes.csv", "graph,id,diagnosis,kind\ng1,a,ill,x\ng1,b,ill,y\ng2,a,well,y\ng2,b,well,x\n")
    graphs = lab.load(write_file("edges.csv", EDGES), nodes=nodes)
    assert list(graphs.node_features.arrays) == ["kind"] and graphs.labels.tolist() == ["ill", "well", None]


def test_real_world_files_have_the_expected_counts(real_data):
    for name, expected in json.loads((real_data / "wild" / "expected.json").read_text()).items():
        summary = lab.describe(lab.load(real_data / "wild" / name, as_written=True))
        assert {key: summary[key] for key in ("graphs", "nodes", "edges", "skipped")} == {"skipped": 0} | expected, name


@pytest.mark.parametrize("domain", ['for="node"', 'for="all"', ""])
def test_graphml_default_applies_in_every_domain_that_includes_nodes(tmp_path, domain):
    (path := tmp_path / "g.graphml").write_text(
        f'<graphml><key id="k" {domain} attr.name="kind"><default>plain</default></key><graph><node id="a"/>'
        '<node id="b"><data key="k">odd</data></node><edge source="a" target="b"/></graph></graphml>'
    )
    assert lab.load(path).node_features["kind"].tolist() == ["plain", "odd"]
