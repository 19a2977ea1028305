import gzip
import json
from pathlib import Path

import networkx as nx
import numpy as np
import pytest

import graphcl_lab as lab
from graphcl_lab.data.tables import table_writer


@pytest.mark.parametrize("name", ["set", "set.zip"])
def test_subdirectories_become_classes_and_splits(write_file, name):
    files = {
        "all/train/ring/g10.gml": "\n".join(nx.generate_gml(nx.cycle_graph(5))),
        "all/train/ring/g2.graphml": "\n".join(nx.generate_graphml(nx.cycle_graph(4))),
        "all/test/star/g3.txt": "0 1\n0 2\n",
        "all/test/star/g4.gexf": "<gexf",
        "all/unlabelled/g5.json": json.dumps(nx.node_link_data(nx.path_graph(2), edges="links")),
        "all/train/ring/image.png": "",
        "__MACOSX/all/._g2.graphml": "junk",
    }
    graphs = lab.load(write_file(name, files))
    assert graphs.names.tolist() == ["g3", "g2", "g10", "g5"] and graphs.sizes.tolist() == [3, 4, 5, 2]
    assert graphs.labels.tolist() == ["star", "ring", "ring", None]
    assert graphs.extras["split"].tolist() == ["test", "train", "train", None]
    assert [(item["name"], item["position"]) for item in graphs.info["skipped"]] == [("g4", 1)]


def test_table_among_graph_files_is_the_label_table(write_file):
    files = {f"graphs/p{n}.csv": "from,to\n" + "".join(f"0,{k}\n" for k in range(1, n + 1)) for n in (1, 2, 3)}
    graphs = lab.load(write_file("set", files | {"patients.csv": "File,age\np3.csv,30\np1.csv,55\n"}))
    np.testing.assert_equal(graphs.labels, [55, np.nan, 30])
    assert graphs.sizes.tolist() == [2, 3, 4]


def test_node_tables_are_joined_per_graph(write_file):
    files = {f"{g}/{part}.csv": text for g, kind in (("a", "x"), ("b", "y")) for part, text in
             {"edges": "source,target\n1,2\n", "nodes": f"id,kind\n1,{kind}\n2,z\n"}.items()}  # fmt: skip
    graphs = lab.load(write_file("set", files))
    assert graphs.names.tolist() == ["a", "b"] and graphs.node_features["kind"].tolist() == ["x", "z", "y", "z"]


@pytest.mark.parametrize("name", ["people.csv", "labels.csv"])
def test_table_next_to_a_single_graph_describes_its_nodes(write_file, name):
    directory = write_file("set", {"friends.csv": "from,to\na,b\nb,c\n", name: "id,team\nc,x\nb,y\na,y\n"})
    assert lab.load(directory).labels is None
    graphs = lab.load(directory, ego=1)
    assert dict(zip(graphs.names, graphs.labels, strict=True)) == {"a": "y", "b": "y", "c": "x"}
    assert "team" not in graphs.node_features.arrays


@pytest.mark.parametrize("name", ["set", "set.zip"])
def test_outputs_are_ignored_with_one_header_read_per_table(write_file, monkeypatch, name):
    output = b"name,e0,e1\nCCO,0.5,1.5\n"
    path = write_file(name, {"a.csv": "smiles\nCCO\nCC\n", "b.csv": output, "c.csv.gz": gzip.compress(output)})
    calls, read_header = [], table_writer._read_header
    monkeypatch.setattr(table_writer, "_read_header", lambda *arguments: calls.append(1) or read_header(*arguments))
    graphs = lab.load(path)
    assert len(graphs) == 2 and len(calls) == 3
    assert graphs.info["notes"] == [f"{stem}.csv is an output of GraphCL Lab, and is ignored" for stem in "bc"]
    assert "b.csv" not in {Path(input_path).name for input_path in graphs.input_paths}


@pytest.mark.parametrize(
    "names, splits, labels",
    [
        (["Train/a", "val/b", "test_set/c"], ["Train", "val", "test"], None),
        (["x/train/a", "y/train/b", "x/test/c"], ["train", "train", "test"], ["x", "y", "x"]),
        (["bbbp_train", "bbbp_valid", "bbbp_test"], ["train", "valid", "test"], None),
        (["control/a", "control/b", "test/c"], None, ["control", "control", "test"]),
        (["latest", "train", "contest"], None, None),
    ],
)
@pytest.mark.parametrize("header, row", [("source,target", "0,{}"), ("smiles", "[{}CH4]")])
def test_split_names_in_paths_are_not_classes(write_file, names, splits, labels, header, row):
    files = {
        f"{name}.csv": "\n".join([header, *map(row.format, range(1, size + 2))]) for size, name in enumerate(names)
    }
    graphs = lab.load(write_file("set", files))
    if header == "smiles":
        file_index = [[name.rpartition("/")[2] for name in names].index(stem) for stem in graphs.extras["file"]]
    else:
        file_index = graphs.edge_counts - 1
    for actual, expected in ((graphs.extras.get("split"), splits), (graphs.labels, labels)):
        assert (actual is None) if expected is None else actual.tolist() == [expected[index] for index in file_index]
