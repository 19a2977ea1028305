"""A model reads new data, and its own source, with the weights and direction that it was trained with."""

import json

import numpy as np
import pandas as pd
import pytest
import safetensors.torch

import graphcl_lab as lab
from graphcl_core.serialization import read_model
from graphcl_lab.data.hashing import compute_data_digest
from graphcl_lab.workflows.trained_models import load_training_data

SETTINGS = {"epochs": 1, "width": 4, "layers": 1, "backend": "reference", "device": "cpu", "progress": False}
OPTIONS = [{}, {"directed": True}, {"weighted": False}, {"strongest": 1}]


@pytest.fixture
def source(tmp_path):
    rng = np.random.default_rng(0)
    rows = [(f"g{graph}", *pair) for graph in range(6) for pair in [(0, 1), (2, 1), (2, 3), (3, 0), (0, 2), (3, 4)]]
    table = pd.DataFrame(rows, columns=["graph", "source", "target"]).assign(weight=rng.integers(0, 5, len(rows)))
    table.to_csv(path := tmp_path / "edges.csv", index=False)
    return path


def test_edge_options_are_stored_with_the_model_and_change_the_digest(source, tmp_path):
    results = [lab.embed(source, **options, **SETTINGS) for options in OPTIONS]
    assert len({compute_data_digest(result.graphs) for result in results}) == len(OPTIONS)
    for result in results:
        result.model.save(path := tmp_path / "model.safetensors")
        np.testing.assert_allclose(lab.embed(source, run=path).vectors, result.vectors, atol=1e-5)


def test_a_model_without_a_connectivity_encoding_keeps_edges_of_weight_zero(source):
    run = lab.embed(source, weight_column="none", edge_features="none", **SETTINGS).run
    header, weights = read_model(run.directory)
    del header["connectivity"]
    content = safetensors.torch.save(weights, {"graphcl": json.dumps(header | {"reading": {}})})
    (run.directory / "model.safetensors").write_bytes(content)
    run.record["data"] |= {"reading": {}, "source": {"data": str(source), "options": {}}}
    np.testing.assert_allclose(lab.embed(source, run=run).vectors, run.embeddings, atol=1e-5)
    assert load_training_data(run, run.model("cpu"), {}).num_edges == 36 > lab.load(source).num_edges
