"""An edit to a readable file takes effect, and the reference needs no backend."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import graphcl_core
from graphcl_core import GraphBatch, GraphCL, Method
from graphcl_core.encoders.gin import GIN
from graphcl_core.encoders.tempered import TemperedGIN
from graphcl_core.losses import NTXent

# Each edit changes the result only where the parity check's sample cannot show it.
FILE_EDITS = {
    "encoders/gin.py": ("            yield x", "            yield x if batch.graph_count < 20 else x.tanh()"),
    "losses/nt_xent.py": ("(z2).T / temperature", "(z2).T * (5 + len(z1) // 20)"),
    "methods/graphcl.py": ("self.head(embeddings)", "self.head(embeddings * (1 - len(embeddings) // 48))"),
    "augmentations/node_drop.py": ("graphs.sizes - 1)", "1)"),
    "trainer.py": ('metrics["loss"].backward()', '(-metrics["loss"]).backward()'),
}
SCRIPT = """
import importlib, sys, pathlib, shutil, networkx as nx

def compute_losses():
    # The numba kernels stay loaded, since reloading them takes seconds.
    for name in [name for name in sys.modules if name.startswith("graphcl_core") and not name.endswith(KERNELS)]:
        del sys.modules[name]
    importlib.invalidate_caches()
    from graphcl_core import GraphCL
    assert sys.modules["graphcl_core"].__file__.startswith(str(pathlib.Path.cwd()))
    graphs = [nx.barabasi_albert_graph(12 + seed, 1 + seed % 3, seed=seed) for seed in range(24)]
    models = [GraphCL(epochs=2, lr=3e-4, backend=backend, device="cpu") for backend in ("auto", "reference")]
    actual, expected = (model.fit(graphs).history_[-1]["loss"] for model in models)
    assert abs(actual - expected) < 2e-3, (actual, expected)
    return actual, models[0].backend_

KERNELS = ("csr", "wl_hash")
sys.dont_write_bytecode = True
original, backend = compute_losses()
assert backend == "fused step"
for name, (old, new) in EDITS.items():
    source = (path := pathlib.Path("graphcl_core", name)).read_text()
    assert source.count(old) == 1, name
    path.write_text(source.replace(old, new))
    assert abs(compute_losses()[0] - original) > 0.01, name
    path.write_text(source)
shutil.rmtree("graphcl_core/backends")
loss, backend = compute_losses()
assert backend == "reference" and abs(loss - original) < 2e-3
"""


def test_file_edits_take_effect_and_backends_can_be_deleted(tmp_path, small):
    GraphCL(epochs=1, device="cpu").fit(small)  # fills numba's cache, which the copy includes
    shutil.copytree(Path(graphcl_core.__file__).parent, tmp_path / "graphcl_core")
    script = f"EDITS = {FILE_EDITS!r}\n{SCRIPT}"
    result = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def propagate_with_residuals(self, batch):
    x = batch.x
    for layer, mlp in enumerate(self.mlps):
        x = mlp(batch.aggregate_neighbors(x, include_self=True)) + (x if layer else 0)
        yield x


def wrap(owner, name, transform):
    original = getattr(owner, name)
    return owner, name, lambda *arguments, **options: transform(original(*arguments, **options))


PATCHES = {
    "activation": ("gin", nn.ReLU, "forward", lambda self, x: x.tanh()),
    "residuals": ("gin", GIN, "propagate", propagate_with_residuals),
    "centering": ("tempered", *wrap(TemperedGIN, "propagate", lambda states: (x - x.mean(0) for x in states))),
    "loss": ("gin", *wrap(NTXent, "forward", lambda loss: loss * 1.01)),
    "aggregation": ("gin", *wrap(GraphBatch, "aggregate_neighbors", torch.tanh)),
    "optimizer": ("gin", Method, "configure_optimizers", lambda self, *_: [torch.optim.SGD(self.parameters(), 1e-3)]),
}


@pytest.mark.parametrize("name", PATCHES)
def test_run_time_patches_take_effect_in_training_and_in_transform(make_graphs, name, monkeypatch):
    monkeypatch.setattr("graphcl_core.estimator.MIN_BACKEND_SIZE", 0)
    (encoder, *patch), graphs = PATCHES[name], make_graphs(["kind"])

    def fit(backend):
        return GraphCL(encoder=encoder, epochs=2, lr=1e-3, backend=backend, device="cpu").fit(graphs)

    original = fit("auto").history_[-1]["loss"]
    monkeypatch.setattr(*patch)
    model, expected = fit("auto"), fit("reference").history_[-1]["loss"]
    assert model.history_[-1]["loss"] == pytest.approx(expected, abs=1e-3) and abs(expected - original) > 0.01
    embeddings = model.transform(graphs)
    np.testing.assert_allclose(embeddings, model.set_params(backend="reference").transform(graphs), 1e-3, 1e-3)


def test_an_error_in_the_loss_is_raised(small, monkeypatch):
    monkeypatch.setattr(NTXent, "forward", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        GraphCL(epochs=1).fit(small)
