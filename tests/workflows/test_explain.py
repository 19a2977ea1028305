import json
from dataclasses import replace
from xml.etree import ElementTree

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import graphcl_lab as lab
from graphcl_lab.figures import theme
from graphcl_lab.figures.importance import render_importance
from graphcl_lab.workflows import explain as explain_module

SETTINGS = {"recipe": "basic", "epochs": 1, "width": 8, "layers": 2, "progress": False}
SVG = "{http://www.w3.org/2000/svg}"


@pytest.fixture(scope="module")
def predictor_path(tmp_path_factory):
    """The tasks are whether a chain has a nitro group, and its number of oxygen atoms."""
    directory, generator = tmp_path_factory.mktemp("explain"), np.random.default_rng(0)
    rows = []
    for index in range(60):
        parts = list(generator.choice(["C", "C", "C(C)", "C(O)", "C(F)", "C(N)"], generator.integers(5, 10)))
        parts.insert(generator.integers(len(parts)), "C([N+](=O)[O-])" if index % 2 else "C")
        smiles = "C" + "".join(parts)
        rows.append({"smiles": smiles, "nitro": ["no", "yes"][index % 2], "oxygen": smiles.count("O") + 0.5})
    options = {"label": ["nitro", "oxygen"], "using": "tanimoto_kernel", "runs": directory}
    probe = lab.Probe(split="random")
    lab.predict(pd.DataFrame(rows), save_predictor=directory / "nitro.predictor", probe=probe, **options, **SETTINGS)
    return directory / "nitro.predictor"


@pytest.fixture
def molecules(tmp_path):
    rows = ["<b>&,CCC(F)CC([N+](=O)[O-])CC(O)CC", "broken,C1CC", "=plain,CCC(F)CC(O)CC", "methane,C"]
    (path := tmp_path / "new.csv").write_text("\n".join(["name,smiles", *rows]))
    return path


def test_command_finds_the_planted_motif(run_cli, predictor_path, molecules, tmp_path):
    flags = ["-o", tmp_path / "out.csv", "--figure", tmp_path / "out.svg", "--json"]
    report = json.loads(run_cli("explain", molecules, "--predictor", predictor_path, *flags).stdout)
    nitro, plain, methane = report["graphs"]
    assert set(np.argsort(nitro["node_importance"])[-3:]) == {6, 7, 8}
    assert [nitro["target"], plain["target"]] == ["score(nitro = yes)", "score(nitro = no)"]
    assert methane["node_importance"] == [0] and report["skipped"] == 1
    predictor = lab.Predictor.load(predictor_path)
    assert nitro["output"] == pytest.approx(predictor.compute_outputs(predictor.read(molecules))[0, 1])

    table = pd.read_csv(tmp_path / "out.csv")
    assert table["element"][6:9].tolist() == ["N", "O", "O"] and table["name"].iloc[-2] == "'=plain"
    np.testing.assert_allclose(table["importance"], np.hstack([item["node_importance"] for item in report["graphs"]]))
    texts = [element.text for element in ElementTree.parse(tmp_path / "out.svg").iter(f"{SVG}text")]
    assert {"<b>&", "N⁺", "raises", "lowers"} <= set(texts)


def test_class_and_task_select_the_output(predictor_path, molecules):
    def compute_importance(**options):
        (item,) = lab.explain(molecules, predictor=predictor_path, only="<b>&", **options).explanations
        return item.importance

    np.testing.assert_allclose(compute_importance(target_class="no"), -compute_importance(), atol=1e-6)
    hydroxyl_oxygen, fluorine = compute_importance(task="oxygen")[[11, 3]]
    assert hydroxyl_oxygen > 0 > fluorine - hydroxyl_oxygen


def test_drawing_encodes_sign_and_magnitude_and_keeps_the_top_node(predictor_path, molecules):
    result = lab.explain(molecules, predictor=predictor_path, only="<b>&")
    assert "&lt;b&gt;&amp;" in result._repr_html_() and "<b>" not in result._repr_html_()
    importance = np.zeros(400)
    importance[[398, 399]] = -1, 4
    explanation = replace(result.explanations[0], graph=lab.load([nx.path_graph(400)]), importance=importance)
    circles = ElementTree.fromstring(render_importance(explanation)).iter(f"{SVG}circle")
    fills = {item[0].text: (item.get("fill"), item.get("fill-opacity")) for item in circles if len(item)}
    assert len(fills) == 250
    assert [fills["Node 398: -1"], fills["Node 399: +4"]] == [(theme.LOSS_COLOR, "0.25"), (theme.GAIN_COLOR, "1.00")]


def test_invalid_arguments_get_one_message(run_cli, predictor_path, molecules, monkeypatch):
    monkeypatch.setattr(explain_module, "MAX_GRAPH_WORK", 100)
    for arguments, message in {
        ("--task", "mass"): "one of nitro, oxygen",
        ("--class", "maybe"): "one of no, yes",
        ("--task", "oxygen", "--class", "no"): "has no classes",
        ("--only", "absent"): "names no graph",
        ("--figure", "out.jpg"): "ends in .html",
        ("-o", molecules): "would overwrite the input",
        (): "too large to explain",
    }.items():
        result = run_cli("explain", molecules, "--predictor", predictor_path, *arguments)
        assert result.exit_code == 1 and message in result.stderr, result.stderr


def test_output_does_not_replace_the_predictor(predictor_path, molecules, tmp_path):
    (tmp_path / "link.svg").symlink_to(predictor_path)
    with pytest.raises(ValueError, match="would overwrite the input"):
        lab.explain(molecules, predictor=predictor_path, figure=tmp_path / "link.svg")


def test_node_level_predictor_is_rejected(predictor_path, molecules):
    predictor = lab.Predictor.load(predictor_path)
    node_predictor = replace(predictor, encoder=lab.embed(nx.path_graph(5), **SETTINGS).model)
    with pytest.raises(ValueError, match="--ego HOPS"):
        lab.explain(molecules, predictor=node_predictor)


def test_motif_annotation_of_a_tu_archive_is_not_a_feature(tmp_path):
    (directory := tmp_path / "TOY").mkdir()
    parts = {"A": "1,2 2,1 3,4 4,3", "graph_indicator": "1 1 2 2", "edge_labels": "5 5 5 5", "edge_gt": "1 1 0 0"}
    for name, rows in parts.items():
        (directory / f"TOY_{name}.txt").write_text(rows.replace(" ", "\n"))
    graphs = lab.load(directory)
    assert graphs.edge_features.to_records() == [{"type": 5}] * 2 and graphs.edge_weights is None
