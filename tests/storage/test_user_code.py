"""A run with a user's code is reused only while all that the code depends on is unchanged."""

import copy
import os
import subprocess
import sys
import threading
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import graphcl_lab as lab
from graphcl_core import Augmentation, GraphCL, View
from graphcl_core.runtime import PygUnavailableError
from graphcl_lab.course import doctor
from graphcl_lab.storage.cache_keys import compute_method_digest
from graphcl_lab.storage.user_code import compute_object_digest


def read_rate():
    """Through the environment, so that no constant in the code names the file."""
    return float(Path(os.environ["RATE_FILE"]).read_text())


class Linear(nn.Module):
    def __init__(self, feature_count, transform=None):
        super().__init__()
        self.linear, self.transform = nn.Linear(feature_count, 4), transform or nn.Identity()

    def forward(self, x, edge_index):
        return self.transform(self.linear(x))


class DropoutReadInForward(Linear):
    def forward(self, x, edge_index):
        return nn.functional.dropout(self.linear(x), read_rate(), self.training)


class LateDropout(Linear):
    def __init__(self, feature_count):
        super().__init__(feature_count)
        self._rate, self.step, self.scale = read_rate(), 0, torch.ones(4)

    def forward(self, x, edge_index):
        self.step += 1
        return nn.functional.dropout(self.linear(x) * self.scale, self._rate, self.training and self.step > 50)


def build_frozen(feature_count):
    return Linear(feature_count, nn.Linear(4, 4).requires_grad_(read_rate() > 0.3))


class DropFromLargeGraphs(Augmentation):
    def apply(self, graphs, rng):
        rate = float(Path("rate.txt").read_text())
        return View.edit(graphs, drop_edges=rng.random(graphs.num_edges) < rate * (graphs.sizes.max() > 1000))


MODELS = {
    "dropout": GraphCL(encoder=lambda feature_count: Linear(feature_count, nn.Dropout(read_rate()))),
    "momentum": GraphCL(encoder=lambda feature_count: Linear(feature_count, nn.BatchNorm1d(4, momentum=read_rate()))),
    "read in forward": GraphCL(encoder=DropoutReadInForward),
    "effect after the sample's steps": GraphCL(encoder=LateDropout),
    "frozen layer": GraphCL(encoder=build_frozen),
    "effect outside the sample": GraphCL((DropFromLargeGraphs(), DropFromLargeGraphs())),
}


@pytest.fixture
def rate_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RATE_FILE", "rate.txt")
    return tmp_path / "rate.txt"


@pytest.mark.parametrize("name", MODELS)
def test_digest_changes_with_a_file_that_the_code_reads(name, small, rate_file):
    digests = []
    for rate in ("0.1", "0.5", "0.1"):
        rate_file.write_text(rate)
        digests.append(compute_method_digest(small, MODELS[name]))
    assert digests[0] == digests[2] != digests[1]


def test_changed_dropout_rate_retrains(small, rate_file):
    for rate in ("0.1", "0.5"):
        rate_file.write_text(rate)
        actual = lab.embed(small, recipe="basic", encoder=DropoutReadInForward, epochs=1).vectors
        np.testing.assert_array_equal(actual, GraphCL(encoder=DropoutReadInForward, epochs=1).fit_transform(small))


@pytest.mark.slow
def test_unchanged_pyg_encoder_is_reused_by_a_new_process_that_prints_no_warning(tmp_path):
    (tmp_path / "sage.py").write_text(
        "from torch_geometric.nn.models import GraphSAGE\n"
        "class Sage(GraphSAGE):\n"
        "    names = {'a', 'b', 'c', 'd'}\n"
        "    def __init__(self, feature_count): super().__init__(feature_count, 4, 2, dropout=0.2)\n"
    )
    (tmp_path / "x.csv").write_text("smiles\nCC\nCO\nCCN\n")
    arguments = ["embed", "x.csv", "-o", "x.npy", "--encoder", "sage:Sage", "--epochs", "1"]
    for hash_seed in "12":
        environment = os.environ | {"PYTHONHASHSEED": hash_seed}
        command = [sys.executable, "-m", "graphcl_lab.cli", *arguments]
        result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert (result.returncode, result.stderr) == (0, "")
    assert len(lab.RunStore().table()) == 1


CELL = """
import abc, dataclasses, enum, functools, numba, numpy as np, torch
SCALE, NAMES, TABLE, WEIGHTS = 101, {"a", "b"}, np.array([102]), torch.tensor([103])
class Mode(enum.Enum):
    FAST = 104
@functools.cache
def get_cached(): return 105
@numba.njit
def get_compiled(): return 106
def bind(value): return lambda: value
get_bound = bind(107)
class Base[T](abc.ABC):
    def __len__(self): return 108
@dataclasses.dataclass(frozen=True)
class Loss(Base[int]):
    margin: float = 109
    @property
    def weight(self): return 110
    @staticmethod
    def shift(offset=111, *, factor=112): return offset
    @torch.no_grad()
    def __call__(self, x: OnlyForTypeChecking):
        return [SCALE, NAMES, TABLE, WEIGHTS, Mode.FAST, get_cached(), get_compiled(), get_bound(), Loss, 113]
"""


def run_cell(source, file_name="cell"):
    exec(compile(source, file_name, "exec"), namespace := {"__name__": "__main__"})
    return namespace["Loss"]()


def test_object_digest_ignores_source_location_and_use():
    first, second = run_cell(CELL), run_cell("\n\n" + CELL, "another cell")
    expected = compute_object_digest(first)
    copy.copy(first), type(first).__annotations__
    assert compute_object_digest(first) == compute_object_digest(second) == expected


def test_object_digest_changes_with_every_constant():
    sources = [CELL, CELL.replace('"b"', '"c"'), *(CELL.replace(str(number), "0") for number in range(101, 114))]
    assert len({compute_object_digest(run_cell(source)) for source in sources}) == len(sources)


def test_object_digest_covers_an_imported_user_module(tmp_path, monkeypatch):
    (tmp_path / "user_constants.py").write_text("RATE = 0.1\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(sys.modules, "user_constants", module := import_module("user_constants"))
    before = compute_object_digest(lambda: module.RATE)
    assert compute_object_digest(lambda: module.RATE) == before
    module.RATE = 0.2
    assert compute_object_digest(lambda: module.RATE) != before


def test_unpicklable_object_is_always_retrained(small):
    lock = threading.Lock()
    model = GraphCL(encoder=lambda feature_count: lock and Linear(feature_count))
    assert compute_method_digest(small, model) != compute_method_digest(small, model)


def test_user_defined_pyg_layer_has_a_stable_digest(small):
    from torch_geometric.nn import GCNConv, MessagePassing

    class Convolution(MessagePassing):
        def __init__(self, feature_count):
            super().__init__()
            self.inner = GCNConv(feature_count, 4)

        def forward(self, x, edge_index):
            return self.propagate(edge_index, x=self.inner(x, edge_index))

    model = GraphCL(encoder=Convolution)
    assert compute_method_digest(small, model) == compute_method_digest(small, model)


def test_forward_may_have_annotations_that_cannot_be_resolved(small):
    class Annotated(Linear):
        def forward(self, x: OnlyForTypeChecking, edge_index):  # noqa: F821
            return self.linear(x)

    model = GraphCL(encoder=Annotated, epochs=0)
    assert compute_method_digest(small, model) == compute_method_digest(small, model)
    assert model.fit_transform(small).shape == (len(small), 4)


@pytest.fixture
def broken_pyg(monkeypatch):
    """Raises where PyG 2.8.1 does under Python 3.15."""

    def eval_type(*_):
        raise TypeError("_eval_type() missing 1 required positional argument: 'type_params'")

    monkeypatch.setattr("torch_geometric.inspector.eval_type", eval_type)


@pytest.mark.parametrize("command", ["train", "sweep", "recommend"])
@pytest.mark.parametrize("statement", ["build = lambda count: GCNConv(count, 4)", "layer = GCNConv(1, 4)"])
def test_unusable_pyg_layers_get_one_message(run_cli, broken_pyg, command, statement, tmp_path, monkeypatch):
    (tmp_path / "uses_pyg.py").write_text(f"from torch_geometric.nn import GCNConv\n{statement}\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "uses_pyg", raising=False)
    result = run_cli(command, "communities", "--encoder", "uses_pyg:build", "--workers", 0)
    (line,) = result.stderr.splitlines()
    assert result.exit_code == 1 and line.startswith("Error: PyTorch Geometric") and "Python 3.14" in line


def test_unusable_pyg_layers_are_reported_by_doctor_and_do_not_hide_other_errors(broken_pyg, small):
    finding = next(finding for finding in doctor.run_checks() if finding.name == "PyG")
    assert not finding.ok and "cannot construct its layers" in finding.detail
    with pytest.raises(ZeroDivisionError):
        GraphCL(encoder=lambda _: 1 / 0).fit(small)
    with pytest.raises(PygUnavailableError):
        GraphCL(encoder=lambda count: sys.modules["torch_geometric"].nn.GCNConv(count, 4)).fit(small)
    assert GraphCL(encoder=Linear, epochs=1).fit_transform(small).shape == (len(small), 4)
