"""Exported Python, static HTML, and the commands that write or serve them."""

import json
import linecache
import socket
from dataclasses import replace

import numpy as np
import pytest

import graphcl_lab as lab
from graphcl_core import EdgePerturb, NodeDrop, OneOf, Subgraph
from graphcl_lab.cli.serve import copy_course

INJECTION = "<img src=x onerror=alert(1)></script>'\"\nraise SystemExit"
CELL_SOURCE = """
import numpy as numbers
from graphcl_core import Augmentation, View
SCALE = 0.5
class CustomDrop(Augmentation):
    def apply(self, graphs, rng):
        return View.edit(graphs, drop_nodes=numbers.less(rng.random(graphs.num_nodes), SCALE * self.strength))
"""


def run_script(script, **namespace):
    exec(script, namespace)
    namespace["dashboard"].close()
    return namespace["dashboard"]


def test_exported_python_reproduces_the_state(create_instrument):
    views = (OneOf(NodeDrop(0.1, degree_bias=1), EdgePerturb(add=False)), Subgraph(0.3, walk="depth"))
    original = create_instrument("Dashboard", "communities", views=views, epochs=2, width=8, seed=4)
    original.trainer.train()
    original.state.update(index=9, removed_edges=[2], selection=[3, 4], dice=5, epoch=1, lr=0.003, probe="knn")
    original.map.colour, original.loss.temperature, original.loss.cell = "size", 0.7, (1, 2)
    copy = run_script(original.wait().to_python())
    np.testing.assert_array_equal(copy.embeddings, original.embeddings)
    for name in ("views", "index", "removed_edges", "selection", "dice", "lr", "epochs", "width", "probe"):
        assert getattr(copy, name) == getattr(original, name)
    assert (copy.map.colour, copy.loss.cell, copy.loss.terms.loss) == ("size", (1, 2), original.loss.terms.loss)


def test_export_escapes_user_text_and_includes_a_class_defined_in_a_notebook(create_instrument, small, monkeypatch):
    monkeypatch.setitem(linecache.cache, "<cell>", (len(CELL_SOURCE), None, CELL_SOURCE.splitlines(True), "<cell>"))
    exec(compile(CELL_SOURCE, "<cell>", "exec"), notebook := {"__name__": "__main__"})
    text = np.full(120, INJECTION, object)
    labels, info = (
        np.where(small.labels == 1, INJECTION, "plain").astype(object),
        {"title": INJECTION, "notes": [INJECTION]},
    )
    graphs = replace(small, names=text, labels=labels, extras={INJECTION: text}, info=info)
    original = create_instrument(
        "Dashboard", graphs, views=(notebook["CustomDrop"](0.4), NodeDrop()), index=1, selection=[0]
    )
    original.map.colour = INJECTION
    page = original.wait().to_html(include_plotlyjs=False)
    assert "<img" not in page and page.count("</script>") == 1 and "&lt;img src=x" in page
    copy = run_script(original.to_python(), graphs=graphs)
    assert copy.map.colour == INJECTION and copy.explorer.shown[0].counts == original.explorer.shown[0].counts


def test_report_writes_one_file_from_new_or_stored_runs(run_cli, tmp_path):
    first = run_cli("report", "communities", "-o", tmp_path / "a.html", "--epochs", 1, "--projection", "pca", "--json")
    stored = json.loads(first.stdout)["run"]
    assert run_cli("report", "--run", stored, "-o", tmp_path / "b.html", "--projection", "pca").exit_code == 0
    for name in ("a.html", "b.html"):
        page = (tmp_path / name).read_text()
        assert "PCA of Run 1, epoch 1" in page and "untrained encoder" in page and "<script src" not in page


def test_report_sweeps_molecules_with_a_method_that_has_views(run_cli, tmp_path):
    (path := tmp_path / "molecules.csv").write_text(
        "smiles,label\n" + "".join(f"{'C' * size}{end},{end}\n" for size in range(1, 9) for end in "NO")
    )
    flags = ["--study", "pairs", "--epochs", 1, "--seeds", 1, "--workers", 0, "--projection", "pca", "--json"]
    result = run_cli("report", path, "-o", tmp_path / "report.html", *flags)
    assert result.exit_code == 0, result.stderr
    assert lab.RunStore()[json.loads(result.stdout)["run"]].record["method"] == "graphcl"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["report", "-o", "no/such/directory/a.html"], "does not exist"),
        (["report", "--run", "abc"], "There is no run"),
        (["dashboard", "no/such/file"], "no/such/file"),
    ],
)
def test_invalid_argument_prints_an_error_message(run_cli, arguments, message):
    result = run_cli(*arguments)
    assert result.exit_code and message in result.stderr


def test_port_in_use_is_reported(run_cli, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        result = run_cli("lab", tmp_path / "course", "--port", listener.getsockname()[1])
    assert result.exit_code and "Choose another with --port" in result.stderr


def test_course_is_copied_without_overwriting_edits(tmp_path):
    copy_course(tmp_path)
    (tmp_path / "01_quick_start.ipynb").write_text("my edits")
    (tmp_path / "dashboard.ipynb").unlink()
    copy_course(tmp_path)
    assert (tmp_path / "01_quick_start.ipynb").read_text() == "my edits" and (tmp_path / "dashboard.ipynb").exists()
