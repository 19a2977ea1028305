"""Registered and user-defined components through the commands."""

import json
import sys

import pytest

import graphcl_lab as lab

SOURCE = """
from graphcl_core import Method

def compute_distance(z1, z2, power=2):
    return (z1 - z2).abs().pow(power).mean()

class ShrinkMethod(Method):
    view_count = 0

    def __init__(self, encoder, embedding_size, scale=1.0):
        super().__init__(encoder, embedding_size)
        self.scale = scale

    def compute_loss(self, batch):
        return {"loss": self.scale * self.encoder(batch).square().mean()}
"""
FAST = ("--epochs", 1, "--width", 4, "--json")


@pytest.fixture
def user_module(tmp_path, monkeypatch):
    (tmp_path / "my_components.py").write_text(SOURCE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    sys.modules.pop("my_components", None)


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--loss barlow_twins --redundancy-weight 2", {"loss": "barlow_twins", "redundancy_weight": 2}),
        ("--one-way --include-positive --schedule cosine", {"symmetric": False, "include_positive": True}),
        ("--loss my_components:compute_distance:power=3", {"loss": "compute_distance", "power": 3}),
        ("--method Infomax --encoder gcn", {"encoder": "gcn"}),
    ],
)
def test_flags_reach_the_stored_run(run_cli, user_module, flags, expected):
    run_id = json.loads(run_cli("embed", "communities", "-o", "out.csv", *flags.split(), *FAST).stdout)["run"]
    assert expected.items() <= lab.RunStore()[run_id].record["settings"].items()


def test_a_run_of_a_custom_method_opens_with_its_class(run_cli, user_module):
    command, method = ("embed", "communities", "-o", "out.csv"), ("--method", "my_components:ShrinkMethod")
    run_id = json.loads(run_cli(*command, *method, *FAST).stdout)["run"]
    assert "method=ShrinkMethod" in run_cli(*command, "--run", run_id).stderr
    assert json.loads(run_cli(*command, "--run", run_id, *method, "--json").stdout)["run"] == run_id


def test_a_sweep_crosses_losses(run_cli):
    flags = ("--study", "settings", "--axis", "loss=nt_xent,barlow_twins", "--seeds", 1, "--workers", 0)
    cells = json.loads(run_cli("sweep", "communities", *flags, *FAST).stdout)["cells"]
    assert {cell["loss"] for cell in cells if cell["score"] > 0} == {"nt_xent", "barlow_twins"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("sweep digits --method gae --study pairs --workers 0", "views"),
        ("train digits --method finetune --workers 0", "probe 'finetune'"),
        ("train digits --method gae --loss barlow_twins --workers 0", "no setting 'loss'"),
    ],
)
def test_a_meaningless_combination_is_refused(run_cli, arguments, message):
    result = run_cli(*arguments.split())
    assert result.exit_code and message in result.stderr
