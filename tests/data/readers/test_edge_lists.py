"""Weights, direction and edge features of edge lists, and the notations of the programs that write them."""

import io

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import graphcl_lab as lab
from graphcl_core import Graphs
from graphcl_lab.data import limits
from graphcl_lab.data.summary import format_edge_usage, format_summary


def get_weights(graphs, index=0):
    graph = graphs[index].to_networkx()[0]
    key = tuple if graphs.directed else sorted
    return {"".join(key((u, v))): round(weight, 6) for u, v, weight in graph.edges(data="weight", default=1)}


def generate_graphs(seed):
    """Three directed graphs with signed weights, on the nodes "1", "2" and so on. Each has a pair of opposite edges."""
    generator, graphs = np.random.default_rng(seed), []
    for size in generator.integers(3, 7, 3):
        graph = nx.compose(nx.cycle_graph(size, nx.DiGraph), nx.gnp_random_graph(size, 0.3, generator, directed=True))
        graph.add_edge(1, 0)
        for attributes in graph.edges.values():
            attributes["weight"] = int(generator.integers(-40, 40)) / 4 + 0.0625
        graphs.append(nx.relabel_nodes(graph, lambda node: str(node + 1)))
    return graphs


def format_layouts(graphs, separator):
    """Return the files and the reader options of each layout."""
    frames = [nx.to_pandas_edgelist(graph) for graph in graphs]
    frame = pd.concat([part.assign(graph=index) for index, part in enumerate(frames)], ignore_index=True)
    starts = np.cumsum([0, *map(len, graphs)])
    gephi = frame.assign(type="Directed", id=frame.index).rename(columns=str.title)

    def format_frame(frame, **options):
        return frame.to_csv(**{"sep": separator, "index": False, "decimal": ".,"[separator == ";"]} | options)

    return {
        "one table": ({"edges.csv": "Survey 2020\n\n" + format_frame(frame.iloc[:, ::-1])}, {"directed": True}),
        "Gephi": ({"edges.csv": format_frame(gephi)}, {}),
        "headerless": (
            {f"{n}.txt": format_frame(part, header=False) for n, part in enumerate(frames)},
            {"directed": True},
        ),
        "networkx": (
            {f"{n}.edgelist": "\n".join(nx.generate_edgelist(graph, separator)) for n, graph in enumerate(graphs)},
            {"directed": True},
        ),
        "TU": (
            {
                "T_A.txt": format_frame(
                    frame[["source", "target"]].astype(int).add(starts[frame.graph], axis=0), header=False
                ),
                "T_edge_attributes.txt": frame.weight.to_csv(index=False, header=False),
                "T_graph_indicator.txt": "".join(f"{n}\n" * len(graph) for n, graph in enumerate(graphs, 1)),
            },
            {},
        ),
    }


@pytest.mark.parametrize("layout", ["one table", "Gephi", "headerless", "networkx", "TU"])
@settings(max_examples=3, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(seed=st.integers(0, 10**6), separator=st.sampled_from(",;\t |"))
def test_weighted_directed_graphs_round_trip(write_file, layout, seed, separator):
    graphs = generate_graphs(seed)
    files, options = format_layouts(graphs, separator)[layout]
    actual, expected = lab.load(write_file("set", files), **options), Graphs.from_networkx(graphs)
    assert actual.directed and not actual.edge_features.arrays and actual.sizes.tolist() == expected.sizes.tolist()
    for graph, expected_graph in zip(actual.to_networkx(), expected.to_networkx(), strict=True):
        graph = nx.relabel_nodes(graph, lambda node: str(node + 1)) if layout == "TU" else graph
        assert graph.adj == expected_graph.adj


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("Source,Target,WEIGHT\na,b,-0.5\nb,c,2\n", {}, {"ab": -0.5, "bc": 2}),
        ("from;to;tie strength\na;b;0,5\nb;c;2\n", {}, {"ab": 0.5, "bc": 2}),
        ("u,v,count,x\na,b,3,1\nb,c,2,4\n", {"weight_column": "x"}, {"ab": 1, "bc": 4}),
        ("u,v,weight\na,b,0\nb,c,2\n", {"weight_column": "none", "edge_features": "none"}, {"ab": 1, "bc": 1}),
        ("u,v,weight\na,a,inf\nb,b,\na,b,2\n", {}, {"ab": 2}),
        ("u,v,weight\na,b,\nb,c,\n", {}, {"ab": 1, "bc": 1}),
        ("a b 3\nb c 2\n", {}, {"ab": 3, "bc": 2}),
        ("a b 1700000000\nb c 1700000500\n", {}, {"ab": 1, "bc": 1}),
        ("a b 0\nb c 2\n", {}, {"ab": 1, "bc": 1}),
        ("a b 0\nb c 2\na c 1\n", {}, {"bc": 2, "ac": 1}),
        ("a b {'weight': np.float64(0.3)}\nb c {}\n", {}, {"ab": 0.3, "bc": 1}),
        ("0,1,0.1\n1,0,0.9\n", {}, {"01": 0.5}),
        ("0,1,0.1\n1,0,0.9\n", {"directed": True}, {"01": 0.1, "10": 0.9}),
        ("Source,Target,Type\nb,a,Directed\nb,c,Undirected\n", {}, {"ba": 1, "bc": 1, "cb": 1}),
        ("Source,Target,Type\nb,a,Directed\n", {"directed": False}, {"ab": 1}),
        ("% asym posweighted\nb a 2\n", {}, {"ba": 2}),
        ('"from" "to" "weight"\n"1" "a" "b" 2\n"2" "b" "c" 3\n', {}, {"ab": 2, "bc": 3}),
        ("from to\n1 a b\n2 b c\n", {}, {"ab": 1, "bc": 1}),
        ("Person A,Person B\na,b\nb,c\n", {}, {"ab": 1, "bc": 1}),
        ("from_city\tto_city\tw\na\tb\t2\n", {}, {"ab": 2}),
        ("person1 person2\na b\n", {}, {"ab": 1}),
        ("userA,userB\nuserC,userD\n", {}, {"userAuserB": 1, "userCuserD": 1}),
        ("1 01\n01 0\n", {}, {"011": 1, "001": 1}),
        ("1.000e+00 2.000e+00 5.000e-01\n", {}, {"12": 0.5}),
        ("source,target\n1.0,1.1\n1.1,1.0\n", {}, {"1.01.1": 1}),
    ],
)
def test_edges_and_weights_are_read(write_file, text, options, expected):
    assert get_weights(lab.load(write_file("edges.txt", text), **options)) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("source,target,weight\na,b,0.5\nb,c,\n", "no weight in row 3.*--unweighted"),
        ("source,target,weight\na,b,0.5\nb,c,high\n", "'high' in row 3"),
        ("0 1 2\n0 2 3\n0 3 1\n9 1 2\n", "--graph-column 1 or --weight-column 3"),
        ("1,2,about 0.5\n2,3,1.5\n3,4,2.5\n", "'about 0.5' in row 1"),
        ("New York Boston {}\n", "Row 1 .* not two nodes"),
        ("%% ring\n5 5 5\n1 2\n2 3\n", "5 entries, and 2 rows"),
        ("%% ring\n2 2 1\n1 3\n", "does not exist"),
        ("source,target,weight\n1,2,0,5\n2,3,0,7\n", "more cells"),
    ],
)
def test_ambiguous_or_invalid_edge_list_is_rejected(write_file, text, message):
    with pytest.raises(ValueError, match=message):
        lab.load(write_file("edges.txt", text))


def test_summary_reports_weights_and_direction(write_file):
    path = write_file("a.csv", "source,target,weight\na,b,0.1\nb,a,0.9\na,c,0\nb,c,0\n")
    graphs = lab.load(path)
    summary, lines = lab.describe(graphs), format_summary(graphs)
    expected = {"nodes": 3, "edges": 1, "weighted": True, "directed": False, "zero_weights": 2, "averaged_weights": 1}
    assert {key: summary[key] for key in expected} == expected
    assert lines[1].startswith("Edges: weighted, undirected (--directed") and any("their mean (1)" in x for x in lines)
    assert format_edge_usage(lab.load(path, directed=True)) == "Edges: weighted, directed"
    assert format_edge_usage(lab.load(write_file("b.txt", "a b\nb a\n"))) == "Edges: unweighted, undirected"


def test_edge_features_exclude_identifiers_and_graph_attributes(write_file):
    path = write_file(
        "a.csv",
        ",graph,source,target,id,weight,bond,source_class,year,value\n0,g,a,b,7,2,single,x,2020,0.5\n"
        "1,g,b,c,8,2,double,y,2020,0.5\n2,h,a,b,9,3,single,x,2020,1.5\n",
    )
    graphs = lab.load(path)
    assert list(graphs.edge_features.arrays) == ["bond"]
    assert graphs.edge_weights.tolist() == [2, 2, 3] and graphs.labels.tolist() == [0.5, 1.5]
    assert list(lab.load(path, ego=1).edge_features.arrays) == ["bond"]
    assert not lab.load(path, edge_features="none").edge_features.arrays
    assert lab.load(path, edge_features="weight").edge_features["weight"].tolist() == [2, 2, 3]
    assert lab.load(path, label="weight").edge_weights is None


def test_files_may_differ_in_weight_column_and_direction(write_file):
    files = {"1.csv": "Source,Target,Type,Weight\nb,a,Directed,2\n", "2.csv": "source,target,weight\na,b,3\n"}
    graphs = lab.load(write_file("set", files | {"3.csv": "source,target\na,b\n"}))
    assert [get_weights(graphs, index) for index in range(3)] == [{"ba": 2}, {"ab": 3, "ba": 3}, {"ab": 1, "ba": 1}]


def test_integer_ids_written_as_floats_match_the_node_table(write_file):
    nodes = write_file("nodes.csv", "id,kind\n1.0,x\n2.0,y\n4.0,y\n")
    graphs = lab.load(write_file("a.csv", "source,target\n1,2.0\n2,3.0\n3,1.0\n4,\n"), nodes=nodes)
    assert dict(zip(graphs.node_names, graphs.degrees, strict=True)) == {"1": 2, "2": 2, "3": 2, "4": 0}
    assert graphs.node_features["kind"].tolist() == ["x", "y", "y", None] and not graphs.info["self_loops"]


@pytest.mark.parametrize(("delimiter", "data"), [(" ", True), (" ", False), (",", ["weight"]), ("\t", True)])
def test_tuple_nodes_are_read(write_file, delimiter, data):
    graph, stream = nx.grid_2d_graph(3, 3), io.BytesIO()
    nx.set_edge_attributes(graph, 0.5, "weight")
    nx.write_edgelist(graph, stream, delimiter=delimiter, data=data)
    graphs = lab.load(write_file("grid.txt", stream.getvalue()))
    assert set(graphs.node_names) == set(map(str, graph)) and graphs.get_weights().tolist() == [0.5 if data else 1] * 12


@pytest.mark.parametrize("comment", ["%% ring\n", "%%MatrixMarket matrix coordinate pattern symmetric\n%\n", ""])
def test_size_line_gives_the_node_count(write_file, comment):
    graphs = lab.load(write_file("ring.edges", f"{comment}7 7 5\n1 2\n2 3\n3 4\n4 5\n5 1\n"))
    assert graphs.degrees.tolist() == [2, 2, 2, 2, 2, 0, 0] and graphs.edge_weights is None


@pytest.mark.parametrize("rows", ["a,b,2\nc,,\nTotal,,2\n", "1,2.0,2\n3,,\nExported in May\n"])
def test_footer_is_not_an_isolated_node(write_file, rows):
    graphs = lab.load(write_file("a.csv", "source,target,weight\n" + rows))
    assert graphs.degrees.tolist() == [1, 1, 0] and [item["row"] for item in graphs.info["skipped"]] == [4]


def test_ids_that_differ_in_case_are_distinct_and_reported(write_file):
    graphs = lab.load(write_file("a.csv", "graph,source,target\nG,Ann,ann\ng,Ann,Bob\n"))
    notes = [note.split(": ")[1] for note in graphs.info["notes"] if "letter case" in note]
    assert graphs.sizes.tolist() == [2, 2] and notes == ["G, g", "Ann, ann"]


def test_structural_features_count_opposite_edges_once():
    graph = nx.gnp_random_graph(12, 0.4, seed=0, directed=True)
    actual = lab.load(graph, features="structure").node_features
    np.testing.assert_allclose(actual["clustering"], list(nx.clustering(graph.to_undirected()).values()), rtol=1e-6)


def test_row_limit_is_checked_before_parsing(write_file, monkeypatch):
    monkeypatch.setitem(limits.LIMITS, "edge rows", 1000)
    assert lab.load(write_file("a.txt", "# comment\nsource target\n" + "1 2\n" * 1000)).num_edges == 1
    with pytest.raises(ValueError, match="limit of 1,000 edge rows"):
        lab.load(write_file("a.txt", b"1 2\n" * 1010 + b"\xff"))
