import random
import subprocess
import sys

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks
from threadpoolctl import threadpool_info, threadpool_limits
from torch_geometric.data import Batch
from torch_geometric.nn.models import GraphSAGE

from graphcl_core import GAE, Compose, GraphCL, Graphs, Identity, NodeDrop, OneOf, Subgraph, nt_xent
from graphcl_core.registry import ENCODERS
from graphcl_core.runtime import rng

SMILES = [f"{'C' * length}{group}" for length in range(1, 11) for group in ("O", "c1ccccc1")]


def build_sage(feature_count):
    return GraphSAGE(feature_count, 8, 2, dropout=0.3)


def test_dropped_nodes_are_not_pooled():
    graphs = Graphs.from_networkx([nx.empty_graph(10)] * 2)
    model = GraphCL(epochs=0).fit(graphs)
    np.testing.assert_allclose(model.transform(NodeDrop(0.3)(graphs).graphs), 0.7 * model.transform(graphs), rtol=1e-5)


@pytest.mark.parametrize("encoder", ["gin", build_sage])
def test_a_seed_fixes_a_run_and_the_callers_state_is_unchanged(small, encoder):
    def get_state():
        return torch.get_rng_state().tolist(), torch.get_num_threads(), random.getstate(), np.random.get_state()[2]  # noqa: NPY002

    model, expected_state = GraphCL(epochs=2, encoder=encoder, device="cpu"), get_state()
    expected = clone(model).fit_transform(small)
    assert get_state() == expected_state
    torch.manual_seed(99)
    np.testing.assert_array_equal(clone(model).fit_transform(small), expected)
    assert not np.allclose(clone(model).set_params(seed=1).fit_transform(small), expected)


def test_blas_has_one_thread_in_a_step_and_the_callers_count_between_epochs(small):
    def get_thread_counts():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    def compute_loss(z1, z2):
        in_steps.append(get_thread_counts())
        return nt_xent(z1, z2)

    in_steps = []
    with threadpool_limits(2, "blas"):
        between = [get_thread_counts() for _ in GraphCL(loss=compute_loss, epochs=2, device="cpu").fit_epochs(small)]
    assert between == [{2}, {2}] and in_steps[-2:] == [{1}, {1}]


def test_a_deterministic_step_holds_no_lock(small):
    def compute_loss(z1, z2):
        is_locked.append(rng.TORCH_RNG_LOCK._is_owned())
        return nt_xent(z1, z2)

    is_locked = []
    GraphCL(loss=compute_loss, epochs=4, device="cpu", backend="reference").fit(small)
    assert is_locked == [True, False, False, False]


def test_transform_is_invariant_to_input_order_and_batch_composition(digits):
    model = GraphCL(epochs=1).fit(digits[:50])
    expected = model.transform(digits)
    np.testing.assert_allclose(model.transform(digits[::-7]), expected[::-7], rtol=1e-4, atol=1e-3)
    np.testing.assert_allclose(model.transform(digits[5].to_networkx()), expected[5:6], rtol=1e-4, atol=1e-3)


def test_in_a_pipeline(small):
    pipeline = make_pipeline(GraphCL(epochs=2), RidgeClassifier())
    assert cross_val_score(pipeline, small, small.labels, cv=2).mean() > 0.7
    assert pipeline.fit(small.to_pyg(), small.labels).score(small.to_pyg(), small.labels) > 0.9


@pytest.mark.parametrize("container", [list, np.array, pd.Series, pd.DataFrame])
def test_smiles_at_the_head_of_a_pipeline(container):
    pipeline, labels = make_pipeline(GraphCL(epochs=2), RidgeClassifier()), np.arange(len(SMILES)) % 2
    assert cross_val_score(pipeline, container(SMILES), labels, cv=2, error_score="raise").mean() > 0.7


def test_smiles_keep_their_rows():
    model = GraphCL(epochs=1).fit(SMILES)
    np.testing.assert_allclose(model.transform(["OC", "CCO", "OC"]), model.transform(SMILES)[[0, 2, 0]], atol=1e-4)
    with pytest.raises(ValueError, match="'C1CC'"):
        model.transform(["CCO", "C1CC", "CCN"])


def test_grid_search_over_nested_parameters(small):
    grid = {"graphcl__views__0__strength": [0.1, 0.3], "graphcl__views__1__walk": ["depth"]}
    grid |= {"graphcl__loss__temperature": [0.5], "graphcl__encoder__width": [8]}
    search = GridSearchCV(make_pipeline(GraphCL(epochs=1), RidgeClassifier()), grid, cv=2, error_score="raise")
    best = search.fit(small, small.labels).best_estimator_[0]
    assert best.views == (NodeDrop(search.best_params_["graphcl__views__0__strength"]), Subgraph(0.2, "depth"))
    assert best.method_.loss.temperature == 0.5 and best.embedding_size_ == 24
    assert best.get_params()["views__1__walk"] == "depth"


@pytest.mark.parametrize("estimator", [GraphCL(), GAE(epochs=1)])
@pytest.mark.parametrize(
    "check",
    [
        "check_estimator_cloneable",
        "check_estimator_repr",
        "check_valid_tag_types",
        "check_no_attributes_set_in_init",
        "check_parameters_default_constructible",
        "check_get_params_invariance",
        "check_set_params",
        "check_do_not_raise_errors_in_init_or_set_params",
        "check_mixin_order",
        "check_transformers_unfitted",
    ],
)
def test_scikit_learn_checks_that_need_no_array_input(estimator, check):
    assert getattr(estimator_checks, check)(type(estimator).__name__, estimator) is None


def test_keyword_input_and_pandas_output(small):
    model = clone(GraphCL(epochs=1).set_output(transform="pandas"))
    assert list(model.fit(X=small, y=None).transform(X=small).columns[:2]) == ["e0", "e1"]


@pytest.mark.parametrize("encoder", ["gin", "gcn", build_sage])
def test_float64_default_dtype(digits, encoder, tmp_path):
    GraphCL(epochs=1).fit(graphs := digits[:300]).save(tmp_path)
    expected = GraphCL.load(tmp_path).transform(graphs)
    torch.set_default_dtype(torch.float64)
    try:
        model = GraphCL(encoder=encoder, epochs=2).fit(graphs)
        embeddings, reloaded = model.transform(graphs), GraphCL.load(tmp_path).transform(graphs)
        assert model.project(embeddings).shape == embeddings.shape
    finally:
        torch.set_default_dtype(torch.float32)
    assert embeddings.dtype == np.float32 and model.history_[1]["loss"] < model.history_[0]["loss"]
    np.testing.assert_allclose(reloaded, expected, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("encoder", [*ENCODERS, build_sage])
def test_pyg_module_equals_transform(make_graphs, encoder):
    graphs = make_graphs(["kind", "x", "y"])
    settings = {} if encoder is build_sage else {"width": 8}
    model = GraphCL(encoder=encoder, epochs=1, device="cpu", **settings).fit(graphs)
    module, data = model.to_pyg(), Batch.from_data_list(model.encode_pyg(graphs[5:]))
    for extra in ([], [data.edge_attr]):
        if extra or encoder is not build_sage:
            actual = module(data.x, data.edge_index, data.batch, *extra)
            np.testing.assert_allclose(actual.detach(), model.transform(graphs[5:]), rtol=1e-4, atol=1e-4)
    actual.sum().backward()
    assert next(module.parameters()).grad is not None and next(module.parameters()) is not next(
        model.encoder_.parameters()
    )


def test_save_and_load_without_the_custom_augmentation_and_loss(small, tmp_path):
    class Custom(NodeDrop):
        pass

    class ScaledLoss(torch.nn.Module):
        def __init__(self, initial_scale=1.0):
            super().__init__()
            self.scale = torch.nn.Parameter(torch.tensor(initial_scale))

        def forward(self, z1, z2):
            return nt_xent(z1 * self.scale, z2)

    pool = OneOf(Subgraph(0.1, "depth"), Compose(NodeDrop(0.3, 1)))
    model = GraphCL((pool, Custom()), loss=ScaledLoss, initial_scale=2.0, epochs=1, width=np.int64(8)).fit(small)
    model.save(tmp_path / "model")
    loaded = GraphCL.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.transform(small), model.transform(small))
    assert loaded.views[0] == pool and loaded.history_ == model.history_ and loaded.initial_scale == 2
    with pytest.raises(ValueError, match="loss must be"):
        clone(loaded).fit(small)
    with pytest.raises(ValueError, match="not stored"):
        clone(loaded).set_params(loss=ScaledLoss).fit(small)
    (tmp_path / "model").write_bytes((tmp_path / "model").read_bytes()[:-9])
    with pytest.raises(ValueError, match="damaged"):
        GraphCL.load(tmp_path / "model")


def test_a_custom_encoder_is_loaded_with_its_factory(small, tmp_path):
    model = GraphCL((Identity(), NodeDrop()), encoder=build_sage, epochs=1).fit(small)
    model.save(tmp_path)
    np.testing.assert_array_equal(GraphCL.load(tmp_path, encoder=build_sage).transform(small), model.transform(small))
    with pytest.raises(ValueError, match="encoder=build_sage"):
        GraphCL.load(tmp_path)


@pytest.mark.gpu
def test_a_model_trained_on_a_gpu_loads_on_a_cpu(small, tmp_path):
    model = GraphCL(epochs=2, device="cuda").fit(small)
    model.save(tmp_path)
    actual = GraphCL.load(tmp_path, device="cpu").transform(small)
    np.testing.assert_allclose(actual, model.transform(small), rtol=1e-2, atol=1e-2)


def test_workers_need_only_the_scientific_stack():
    script = """
import importlib, pkgutil, sys
for name in ("rdkit plotly ipywidgets anywidget umap safetensors distributed click platformdirs pooch skimage "
             "pyarrow openpyxl python_calamine PIL").split():
    sys.modules[name] = None
import graphcl_lab as lab, graphcl_core
lab.load("digits")  # the readers of other formats import their libraries
for package in (f"graphcl_lab.{name}" for name in ("evaluation", "storage", "execution")):
    for module in pkgutil.walk_packages(importlib.import_module(package).__path__, package + "."):
        importlib.import_module(module.name)
del sys.modules["safetensors"]  # a run is stored in this format
sweep = lab.sweep(lab.load("digits")[:200], "settings", epochs=1, seeds=1, workers=0, progress=False)
print(len(sweep.table), sweep.failures)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stdout.strip() == "1 {}", result.stderr
