import json
from dataclasses import replace

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import graphcl_lab as lab

FAST_SETTINGS = {"epochs": 1, "recipe": "basic", "progress": False}


def label_subset(graphs, labels, count):
    is_labeled = np.arange(len(graphs)) % (len(graphs) // count) == 0
    return replace(graphs, labels=np.where(is_labeled, labels.T, np.nan).T, info={})


def test_classes_are_predicted_with_calibrated_uncertainty(digits):
    result = lab.predict(label_subset(digits, digits.labels, 299), **FAST_SETTINGS)
    table = result.table
    unlabeled = table["label"].isna().to_numpy()
    wrong = (table["prediction"] != digits.labels).to_numpy(bool)[unlabeled]
    uncertainty = table["uncertainty"].to_numpy()[unlabeled]
    assert abs(100 * (1 - wrong.mean()) - result.score) < 8 and wrong.mean() < 0.4
    assert abs(uncertainty.mean() - wrong.mean()) < 0.07
    assert uncertainty[wrong].mean() > 2 * uncertainty[~wrong].mean()

    vectors = result.embedded.vectors.astype(float)
    vectors = vectors[:, vectors.std(0) > 1e-5] / vectors.std(0)[vectors.std(0) > 1e-5]
    for row in range(20):
        others = [index for index in np.flatnonzero(~unlabeled) if index != row]
        nearest = min(others, key=lambda index: np.linalg.norm(vectors[index] - vectors[row]))
        assert (table["nearest"][row], table["nearest_label"][row]) == (digits.names[nearest], digits.labels[nearest])


def test_intervals_have_nominal_coverage_and_a_better_control_is_reported(digits):
    targets = digits.edge_counts + np.random.default_rng(0).normal(size=len(digits))
    graphs = label_subset(digits, targets, 299)
    result = lab.predict(graphs, using="embeddings", **FAST_SETTINGS)
    assert 0.83 < np.mean(np.abs(result.table["prediction"] - targets) <= result.table["uncertainty"]) < 0.97
    assert result.better_controls[0] == "counts" and "--using counts" in repr(result)
    assert lab.predict(graphs, using="counts", **FAST_SETTINGS).score == pytest.approx(result.controls["counts"])


def test_labeled_rows_get_out_of_fold_predictions(small):
    noise = np.random.default_rng(0).integers(0, 2, len(small))
    table = lab.predict(replace(small, labels=noise), probe="knn", **FAST_SETTINGS).table
    assert np.mean(table["prediction"] == noise) < 0.7 and table["uncertainty"].mean() > 0.35


def test_multilabel_targets_get_one_prediction_per_task(small):
    labels = np.column_stack([small.labels == 0, small.labels == 1, np.ones(len(small))]).astype(float)
    table = lab.predict(
        replace(label_subset(small, labels, 60), info={"label_names": list("abc")}), **FAST_SETTINGS
    ).table
    assert np.mean(table["prediction b"] == labels[:, 1]) > 0.8 and table["prediction c"].isna().all()


def test_command_reports_label_errors_and_writes_one_row_per_input_row(run_cli, tmp_path):
    graphs = lab.load("chembl")[::8]
    activity = [f"{value}" if row % 2 else "" for row, value in enumerate(graphs.extras["activity"])]
    frame = pd.DataFrame(
        {"ID": graphs.names, "SMILES": graphs.extras["smiles"], "pIC50": activity, "plate": graphs.sizes}
    )
    frame.loc[4, "SMILES"], frame.loc[7, "pIC50"] = "oops", ">10000"
    frame.to_csv(data := tmp_path / "in.csv", index=False)
    command = ("predict", data, "-o", tmp_path / "out.csv", "--epochs", 1)
    assert "Several columns could be the label: pIC50, plate" in run_cli(*command).stderr
    assert "'>10000' in row 9" in run_cli(*command, "--label", "pic50").stderr
    report = json.loads(run_cli(*command, "--label", "pic50", "--censored", "drop", "--json").stdout)
    assert report["metric"] == "r2" and report["labelled"] == 63 and "fingerprint_forest" in report["controls"]
    table = pd.read_csv(tmp_path / "out.csv", dtype={"name": str})
    assert table["name"].tolist() == graphs.names.tolist()
    assert table["prediction"].isna().tolist() == [row == 4 for row in range(128)]


def test_a_class_and_a_number_are_predicted_as_separate_tasks():
    sizes = np.arange(60) % 30 + 2
    table = pd.DataFrame({"graph": range(60), "kind": np.array(list("abc"))[sizes // 11], "length": sizes / 7})
    graphs = lab.load([nx.path_graph(size) for size in sizes], labels=table, label=["kind", "length"])
    predictions = lab.predict(graphs, epochs=0, progress=False).table
    assert (predictions["prediction kind"] == table["kind"]).mean() > 0.6
    np.testing.assert_allclose(predictions["prediction length"], table["length"], atol=0.5)
    scores = lab.train(graphs, epochs=0, progress=False).task_scores
    assert {name: list(score) for name, score in scores.items()} == {"kind": ["accuracy"], "length": ["r2"]}
