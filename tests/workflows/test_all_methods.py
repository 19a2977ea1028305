"""Every method, at each of its levels, in compare, sweep, recommend, embed and reproduce."""

import json
from dataclasses import replace

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import graphcl_lab as lab
from graphcl_core import Estimator, Graphs, Nodes
from graphcl_core.data import Columns
from graphcl_lab.execution.scheduler import build_untrained_model
from graphcl_lab.workflows.level import prepare_training
from graphcl_lab.workflows.sweep import list_methods

SETTINGS = {"epochs": 1, "width": 4, "layers": 1}
OPTIONS = SETTINGS | {"workers": 0, "progress": False}
METHOD_LEVELS = [  # test_descriptors.py covers the method that requires molecules
    (name, level)
    for level in ("graph", "node")
    for name, item in list_methods(level).items()
    if not item.requires_molecules
]


@pytest.fixture(scope="module")
def datasets(small):
    """Each has a given split, so that a score takes one fit of the probe."""
    labels, extras = np.arange(60) // 30, {"split": np.array(["train", "train", "valid", "test"] * 15, dtype=object)}
    graph = Graphs.of([nx.planted_partition_graph(2, 30, 0.3, 0.02, seed=0)])
    features = Columns.of(60, {"x": np.random.default_rng(0).normal(labels[:, None], size=(60, 4))})
    nodes = Nodes.from_graphs(replace(graph, node_features=features), labels=labels, extras=extras)
    return {"graph": replace(small[:60], extras=extras), "node": nodes}


@pytest.fixture(autouse=True)
def use_two_control_seeds(monkeypatch):
    monkeypatch.setattr("graphcl_lab.execution.scheduler.UNTRAINED_SEED_COUNTS", {"linear": 2})


def forbid_training(monkeypatch):
    monkeypatch.setattr(Estimator, "fit_epochs", lambda *_, **__: pytest.fail("A model was trained."))


@pytest.mark.parametrize(("method", "level"), METHOD_LEVELS)
def test_a_sweep_resumes_without_training(datasets, monkeypatch, method, level):
    first = lab.sweep(datasets[level], "settings", method=method, seeds=1, **OPTIONS).to_dict()
    assert (first["method"], first["level"], first["failures"]) == (method, level, {})
    assert ("no_augmentation" in first["controls"]) == bool(list_methods(level)[method].view_count)
    forbid_training(monkeypatch)
    assert lab.sweep(datasets[level], "settings", method=method, seeds=1, **OPTIONS).to_dict() == first


@pytest.mark.parametrize(("method", "level"), METHOD_LEVELS)
def test_the_untrained_control_equals_the_method_before_training(datasets, method, level):
    graphs, model = prepare_training(datasets[level], method=method, width=4)
    expected = clone(model).set_params(epochs=0).fit_transform(graphs)
    np.testing.assert_array_equal(build_untrained_model(model).fit_transform(graphs), expected)


def test_methods_with_one_encoder_share_its_control_and_need_no_views(datasets):
    axes = {"method": ["graphcl", "infograph", "mvgrl"]}
    plans = lab.plan_sweep(datasets["graph"], axes=axes, encoder="gin", **SETTINGS).plans
    assert [plan.axes["method"] for plan in plans] == axes["method"]
    assert plans[0].training_free_controls == plans[1].training_free_controls != plans[2].training_free_controls


@pytest.mark.parametrize(
    ("workflow", "level", "options", "message"),
    [
        ("sweep", "graph", {"method": "infograph", "study": "pairs"}, "infograph has no views"),
        ("sweep", "node", {"method": "dgi", "augmentations": ["edge_drop"]}, "these methods do: bgrl"),
        ("sweep", "graph", {"method": "bgrl", "ordered": True}, "order has no effect"),
        ("sweep", "graph", {"method": "graphmae", "axes": {"loss": ["triplet"]}}, "no setting .loss."),
        ("sweep", "graph", {"axes": {"level": ["node"]}}, "cannot be an axis"),
        ("recommend", "graph", {"method": "joao"}, "joao has no views"),
        ("compare", "graph", {"methods": ["graphcl", "grace"]}, "embeds nodes"),
        ("compare", "graph", {"methods": ["gae", "infomax"], "temperature": 0.5}, "temperature has no effect"),
        ("compare", "graph", {"methods": "all", "lr": -1}, "lr must be"),
    ],
)
def test_an_invalid_combination_is_refused_before_training(datasets, monkeypatch, workflow, level, options, message):
    forbid_training(monkeypatch)
    with pytest.raises(ValueError, match=message):
        getattr(lab, workflow)(datasets[level], **options, **OPTIONS)


def test_all_reports_what_does_not_apply_and_runs_the_rest(datasets):
    result = lab.compare(datasets["node"], "all", seeds=2, mask_rate=0.3, tune={"strength": [0.1]}, **OPTIONS)
    assert result.table["method"].tolist() == list(list_methods("node")) and result.table["mean"].notna().all()
    assert result.notes == ["The setting mask_rate does not apply to bgrl, cca_ssg, dgi, grace, which ran without it."]
    result = lab.compare({"a": datasets["node"]}, "all", seeds=2, tune={"mask_rate": [0.3]}, **OPTIONS)
    assert result.table["method"].tolist() == ["graphmae"] and "Not run: dgi: mask_rate has no effect" in repr(result)


def test_the_leaderboard_and_its_latex_agree_with_the_runs(datasets):
    names = ["graphcl", "infograph", "simgrace", "gae"]
    data = {"given_1%": datasets["graph"], "R&D": replace(datasets["graph"], extras={})}
    result = lab.compare(data, names, seeds=2, **OPTIONS)
    rows, latex = json.loads(json.dumps(result.to_dict(), allow_nan=False))["rows"], result.to_latex()
    for row in rows:
        runs = result.sweeps[row["data"]].runs.query("method == @row['method']")
        assert row["mean"] == pytest.approx(runs["score"].mean()) == row["untrained"] + row["gain"]
        assert row["rank"] == 1 + sum(r["mean"] > row["mean"] + 1e-6 for r in rows if r["data"] == row["data"])
        assert row["mean_rank"] == np.mean([r["rank"] for r in rows if r["method"] == row["method"]])
        seconds = [lab.RunStore()[key].history["seconds"].sum() for key in runs["run"]]
        assert row["seconds"] == pytest.approx(np.median(seconds))
        (line,) = (line for line in latex.splitlines() if line.startswith(f"{row['method']} &"))
        score, untrained = line.split(" & ")[1 + 2 * list(data).index(row["data"]) :][:2]
        assert f"{row['mean']:.1f}" in score and f"{row['std']:.1f}" in score and untrained == f"{row['untrained']:.1f}"
        assert ("textbf" in score) == (row["rank"] == 1)
    (caption,) = (line for line in latex.splitlines() if line.startswith(r"\caption"))
    for text in (r"given\_1\%: ", "the split in column", r"R\&D: ", "5-fold", "standard deviation over 2 seeds"):
        assert text in caption
    assert len(result.differences) == 2 * (6 + 4) and " − " not in repr(result)


def test_recommend_searches_views_that_keep_every_node(datasets):
    result = lab.recommend(datasets["node"], method="cca_ssg", strengths=[0.2], **OPTIONS)
    assert result.flag.startswith("--method cca_ssg --views ") and result.to_dict()["level"] == "node"
    assert set(result.search["second"]) == {"edge_drop:0.2", "feature_mask:0.2", "edge_drop:0.2+feature_mask:0.2"}
    fallback = lab.recommend(datasets["node"].drop_labels(), **OPTIONS)
    assert fallback.rule_of_thumb and fallback.views == type(fallback.model)().views


def test_clusters_are_written_and_ignore_labels(datasets, tmp_path):
    result = lab.embed(datasets["node"], tmp_path / "a.csv", method="dgi", clusters=3, **SETTINGS)
    unlabeled = lab.embed(datasets["node"].drop_labels(), run=result, clusters=3)
    assert pd.read_csv(tmp_path / "a.csv")["cluster"].tolist() == unlabeled.clustering.assignments.tolist()
    assert [result.to_dict()[key] for key in ("method", "level")] == ["dgi", "node"] and "3 clusters" in repr(result)
    with pytest.raises(ValueError, match="only the vectors"):
        lab.embed(datasets["node"], tmp_path / "a.npy", clusters=3)


def test_published_scores_appear_only_for_their_data(datasets):
    options = {"methods": "graphmae", "seeds": 1, "epochs": 1, "width": 4, "workers": 0, "progress": False}
    graphs = datasets["graph"][:40]
    graphs = replace(graphs, node_features=Columns.of(graphs.num_nodes, {"constant": np.ones(graphs.num_nodes)}))
    named = [replace(graphs, info={"title": "IMDB-BINARY"}), replace(datasets["node"], info={"title": "Cora"})]
    result = lab.reproduce.methods(named, **options)
    imdb, cora = (row for row in result.rows if row["method"] == "graphmae")
    assert (imdb["paper"], imdb["difference"], cora["paper"]) == (75.52, imdb["mean"] - 75.52, None)
    assert result.sweeps["IMDB-BINARY, degree"].run(0).model().node_encoding_.names == ["degree"]
    assert result.to_dict()["means"][0]["data"] == ["IMDB-BINARY"] and "not Cora with its public" in repr(result)
