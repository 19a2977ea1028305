import json
import shutil
from dataclasses import replace
from itertools import product
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import safetensors.numpy

import graphcl_lab as lab
from graphcl_lab.prediction import candidates, serialization
from graphcl_lab.workflows import predictor as predictor_module

STORED = Path(__file__).parents[1] / "storage/stored/predictor-1"
FAST_SETTINGS = {"epochs": 1, "width": 8, "layers": 1, "progress": False, "workers": 1}
RINGS = ["c1ccccc1", "c1ccncc1", "C1CCCCC1", "C1CCOC1", "c1ccsc1", "C1CC1", "C1CCNCC1", "c1cncnc1", "C1CCC1", "c1ccoc1"]
SMILES = [chain + ring for ring, chain in product(RINGS, ["C", "CCC", "CCCCC", "OC", "OCCC", "OCC(O)C"])]
PEPTIDE = "N" + "C(CC(C)C)C(=O)NC(CO)C(=O)N" * 10
NEW_SMILES = ["CCCCc1ccccc1", "OCCc1ccncc1", PEPTIDE]


def build_table():
    return pd.DataFrame({"structure": SMILES, "label": ["yes" if text[0] == "O" else "no" for text in SMILES]})


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    directory = tmp_path_factory.mktemp("predictor")
    options = {"smiles_column": "structure", "as_written": True, "runs": directory / "runs", **FAST_SETTINGS}
    return lab.predict(build_table(), save_predictor=directory / "saved", **options), directory / "saved"


def test_result_names_its_model_and_what_the_embeddings_added(trained):
    fields = json.loads(json.dumps(trained[0].to_dict(), allow_nan=False))
    assert {"embeddings", "tanimoto_kernel", "descriptor_trees", *fields["controls"]} < fields["candidates"].keys()
    assert fields["model"].split(" + ") == list(fields["weights"]) and sum(fields["weights"].values()) == pytest.approx(
        1
    )
    assert fields["score"] == 100 * (trained[0].table["label"] == trained[0].table["prediction"]).mean() > 90
    assert fields["embedding_gain"] == fields["score"] - fields["score_without_embeddings"]
    assert "finetuned" in fields["excluded"] and "split by scaffold" in fields["protocol"]


def test_command_labels_new_data_as_the_predictor_in_memory_does(trained, run_cli, tmp_path):
    result, path = trained
    frame = pd.DataFrame(
        {"structure": ["oops", *NEW_SMILES, "CC(=O)[O-].[Na+]"], "smiles": "C", "plate": [1, 1, 2, 2, 2]}
    )
    frame.to_csv(new := tmp_path / "new.csv", index=False)
    report = json.loads(run_cli("predict", new, "-o", tmp_path / "out.csv", "--predictor", path, "--json").stdout)
    assert (report["score"], report["model"], report["candidates"]) == (result.score, result.model, result.candidates)
    actual, graphs = pd.read_csv(tmp_path / "out.csv"), result.predictor.read(frame)
    assert graphs.sizes[-1] == 5 and actual["label"].isna().all() and actual["prediction"].isna().tolist()[:2] == [1, 0]
    expected = result.predictor.tabulate(graphs)
    assert actual["prediction"][1:].tolist() == expected["prediction"].tolist()
    np.testing.assert_allclose(actual["uncertainty"][1:], expected["uncertainty"], rtol=1e-12)


def test_image_predictor_tries_the_pixels_and_rejects_another_size(small):
    result = lab.predict(small[:45], using="pixel_kernel", recipe="basic", **FAST_SETTINGS)
    assert result.score > 90 and result.controls["raw_pixels"] > 90
    with pytest.raises(ValueError, match="images of 8 × 8 pixels"):
        result.predictor.compute_outputs(replace(small, extras={"image": small.extras["image"][:, :4]}))


def test_uncertainty_grows_outside_the_domain(trained):
    table = lab.predict(NEW_SMILES, predictor=trained[0].predictor).table
    assert table["in_domain"].tolist() == [True, True, False] and table["prediction"][:2].tolist() == ["no", "yes"]
    assert table["uncertainty"][:2].max() < 0.2 and table["uncertainty"][2] > 0.45


def test_a_molecule_with_a_new_element_is_outside_the_domain(trained):
    table = lab.predict(["CCCCCc1ccccc1", "CCCCCc1ccccc1[SeH]"], predictor=trained[0].predictor).table
    assert table["in_domain"].tolist() == [True, False]


def test_outputs_do_not_depend_on_the_batch(trained, monkeypatch):
    predictor, graphs = trained[0].predictor, trained[0].embedded.graphs[::12]
    expected = predictor.compute_outputs(graphs)
    monkeypatch.setattr(predictor_module, "BATCH_SIZE", 2)
    np.testing.assert_allclose(predictor.compute_outputs(graphs), expected, atol=1e-5)


def test_shuffled_labels_score_at_chance(small):
    labels = np.random.default_rng(0).permutation(np.arange(len(small)) % 2)
    result = lab.predict(replace(small, labels=labels), recipe="basic", **FAST_SETTINGS)
    assert 35 < result.score < 62 and result.table["uncertainty"].mean() > 0.4


def test_labeled_rows_outside_the_scored_sample_get_held_out_predictions(small, monkeypatch):
    monkeypatch.setattr("graphcl_lab.evaluation.protocol.MAX_SCORED_GRAPHS", 40)
    labels = np.random.default_rng(0).permutation(np.arange(len(small)) % 2)
    table = lab.predict(replace(small, labels=labels), using="count_trees", recipe="basic", **FAST_SETTINGS).table
    assert 0.3 < (table["prediction"] == labels).mean() < 0.7


def test_test_labels_of_a_given_split_change_neither_the_model_nor_a_prediction():
    sizes, parts = np.arange(40) + 3, np.array(["train", "train", "valid", "test"] * 10)
    graphs = replace(lab.load([nx.path_graph(size) for size in sizes]), extras={"split": parts})
    first, second = (
        lab.predict(replace(graphs, labels=np.where(parts == "test", sign * sizes, sizes) / 7), **FAST_SETTINGS)
        for sign in (1, -1)
    )
    assert first.to_dict()["weights"] == second.to_dict()["weights"] and second.score < 0.9 < first.score
    pd.testing.assert_frame_equal(first.table.drop(columns="label"), second.table.drop(columns="label"))


@pytest.mark.parametrize("name", ["molecules", "graphs", "nodes"])
def test_stored_predictors_give_the_stored_predictions(name):
    """The files are never regenerated. Each of the first two blends all candidates."""
    (source,) = STORED.glob(f"{name}-input*")
    actual = lab.predict(source, predictor=STORED / f"{name}.safetensors").table.filter(regex="predic|uncer|domain")
    expected = pd.read_csv(STORED / f"{name}-expected.csv")[actual.columns]
    pd.testing.assert_frame_equal(actual, expected, check_dtype=False, rtol=1e-3, atol=1e-4)


def rewrite_header(path, **changes):
    with safetensors.safe_open(path, "numpy") as file:
        header = json.loads(file.metadata()[serialization.HEADER_KEY]) | changes
    return safetensors.numpy.save(safetensors.numpy.load_file(path), {serialization.HEADER_KEY: json.dumps(header)})


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda path: path.read_bytes()[:-100], "is corrupt, or is not a predictor"),
        (lambda path: path.read_bytes()[:-100] + bytes(range(100)), "checksum does not match"),
        (lambda path: b"smiles,label\n", "is corrupt, or is not a predictor"),
        (lambda path: rewrite_header(path, format=serialization.FORMAT + 1), "from a newer GraphCL Lab"),
        (lambda path: (STORED.parent / "format-2/48c80f74c835/model.safetensors").read_bytes(), "holds an encoder"),
    ],
)
def test_an_unreadable_file_gets_a_clear_message(trained, tmp_path, edit, message):
    (tmp_path / "edited").write_bytes(edit(trained[1]))
    with pytest.raises(ValueError, match=message):
        lab.Predictor.load(tmp_path / "edited")


def test_a_predictor_is_an_input_and_takes_no_training_options(trained, tmp_path):
    path = shutil.copy(trained[1], tmp_path / "predictor.csv")
    for options, message in [
        ({"output": path}, "would overwrite the input"),
        ({"save_predictor": path}, "would overwrite the input"),
        ({"epochs": 2, "using": "counts"}, "takes no epochs, using"),
    ]:
        with pytest.raises(ValueError, match=message):
            lab.predict(NEW_SMILES, predictor=path, **options)
    with pytest.raises(ValueError, match="data of the kind that it was trained on"):
        lab.predict([nx.path_graph(3)] * 2, predictor=path)


def test_large_sets_get_landmarks_and_one_fit_for_all_tasks(monkeypatch):
    monkeypatch.setattr(candidates, "MAX_LANDMARKS", 20)
    monkeypatch.setattr(candidates, "MAX_EXACT_PATTERNS", 4)
    labels = np.tile([[float(text[0] == "O")] for text in SMILES], 20)
    labels[np.random.default_rng(0).random(labels.shape) < 0.2] = np.nan
    result = lab.predict(replace(lab.load(SMILES), labels=labels), using="tanimoto_kernel", **FAST_SETTINGS)
    (model,) = result.predictor.members["tanimoto_kernel"][-1].models
    assert model.weights.shape == (20, 20) and result.score > 90
