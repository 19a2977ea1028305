import json
import os
import socket
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock
from urllib.parse import urlparse
from urllib.request import url2pathname

import pandas as pd
import pytest
import torch

from graphcl_lab.cli import main, serve

FAST_FLAGS = ["--epochs", 1, "--width", 8, "--workers", 0]


def test_train_then_list_show_and_delete(run_cli):
    result = run_cli("train", "communities", "--views", "Node-Drop:0.3", "identity", "--json", *FAST_FLAGS)
    trained = json.loads(result.stdout)
    assert trained["metric"] == "accuracy" and trained["seconds_per_epoch"] > 0
    assert trained["score"] > trained["controls"]["majority"] == pytest.approx(100 / 3)
    assert trained["run"] in run_cli("runs").stdout
    record = json.loads(run_cli("runs", "show", trained["run"][:5], "--json").stdout)
    assert record["settings"]["views"][0]["strength"] == 0.3 and record["scores"][0]["value"] == trained["score"]
    assert record["scores"][0]["controls"]["counts"] == trained["controls"]["counts"]
    assert run_cli("runs", "delete", trained["run"], "../..").exit_code == 1
    assert run_cli("runs", "delete", trained["run"]).exit_code == 0
    assert json.loads(run_cli("runs", "--json").stdout) == {"runs": []}


@pytest.mark.parametrize("name", ["MUTAG", pytest.param("PROTEINS", marks=pytest.mark.slow), "IMDB-BINARY"])
def test_sweep_on_real_data(run_cli, real_data, name, tmp_path):
    result = json.loads(run_cli("sweep", name, "--seeds", 1, "--json", "--csv", tmp_path / "a.csv", *FAST_FLAGS).stdout)
    assert len(result["cells"]) == len(pd.read_csv(tmp_path / "a.csv")) == 15 and not result["failures"]
    assert all(cell["score"] > 45 and cell["low"] is None and not cell["significant"] for cell in result["cells"])


def test_compare_parses_method_specifications(run_cli, tmp_path):
    methods = ["--method", "1+1=edge_perturb:0.1:add=false,subgraph", "--method", "encoder=gcn"]
    result = run_cli(
        "compare", "communities", *methods, "--seeds", 2, "--json", "--latex", tmp_path / "a.tex", *FAST_FLAGS
    )
    assert [row["method"] for row in json.loads(result.stdout)["rows"]] == ["1+1", "encoder=gcn"]
    assert "add=False" in run_cli("runs").stdout and r"\toprule" in (tmp_path / "a.tex").read_text()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train digits --views node_drop:20 subgraph", "from 0 to 1"),
        ("train digits --views nodedrip subgraph", "node_drop, subgraph"),
        ("train digits --views no_such_module:Mine subgraph", "Cannot load"),
        ("train digits --views subgraph:0.2:speed=3 subgraph", "speed"),
        ("train digits --probe tree", "linear, knn"),
        ("train digits --label-rate 10", "0.1 for 10%"),
        ("sweep digits --strength -0.1", "from 0 to 1"),
        ("sweep digits --study strength --strengths 0.1,a", "from 0 to 1"),
        ("sweep digits --axis color=red", "no setting 'color'"),
        ("sweep digits --seeds 0", "at least 1"),
        ("sweep digits --csv nowhere/out.csv", "does not exist"),
        ("runs show 123", "no run"),
        *(
            pytest.param(
                f"{command} digits --device cuda",
                "GPU",
                marks=pytest.mark.skipif(torch.cuda.is_available(), reason="has a GPU"),
            )
            for command in ("train", "sweep")
        ),
    ],
)
def test_user_error_gets_one_message(run_cli, command, message):
    result = run_cli(*command.split())
    assert result.exit_code and not result.stdout and message in result.stderr


def test_unreachable_scheduler_is_reported(run_cli):
    import dask
    import distributed  # noqa: F401 (its defaults must be loaded before they are overridden)

    with socket.socket() as unused, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        unused.bind(("127.0.0.1", 0))
        result = run_cli("sweep", "digits", "--scheduler", f"tcp://127.0.0.1:{unused.getsockname()[1]}")
    assert result.exit_code == 1 and "Cannot reach a Dask scheduler" in result.stderr


def test_output_is_utf8_in_any_locale(tmp_path):
    (data := tmp_path / "β.csv").write_text("source,target\na,b\n")
    command = [sys.executable, "-m", "graphcl_lab.cli", "info", data]
    result = subprocess.run(command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert result.stdout.decode().startswith("β: 1 graph")


def test_browser_gets_the_token_through_a_private_file(tmp_path, monkeypatch):
    captured = {}

    def capture_page(url):
        page = Path(url2pathname(urlparse(url).path))
        captured.update(url=url, page=page.read_text(), mode=page.parent.stat().st_mode & 0o777)

    monkeypatch.setattr(Path, "home", lambda: tmp_path)
    monkeypatch.setattr("webbrowser.open", capture_page)
    monkeypatch.setattr(serve, "time", Mock())
    serve._open_in_browser("http://127.0.0.1:1/?token=secret")
    assert "secret" not in captured["url"] and "token=secret" in captured["page"]
    assert (os.name == "nt" or captured["mode"] == 0o700) and not list(tmp_path.glob("graphcl-*"))


def test_importing_the_cli_loads_no_scientific_library():
    script = "import sys, graphcl_lab.cli; print({'torch', 'numpy', 'pandas'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout.strip() == "set()"


def test_info_and_runs_do_not_import_torch(tmp_path):
    (tmp_path / "edges.csv").write_text("source,target\na,b\nb,c\n")
    (tmp_path / "molecules.smi").write_text("CCO\nCCN\n")
    calls = "[main(['info', name], standalone_mode=False) for name in ('digits', 'edges.csv', 'molecules.smi')]"
    calls += "; main(['runs'], standalone_mode=False)"
    script = f"import sys; from graphcl_lab.cli import main; {calls}; sys.exit(3 + ('torch' in sys.modules))"
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True).returncode == 3


def test_sweep_starts_the_fork_server_before_importing_torch():
    stub = "experiment.start_forkserver = lambda _: sys.exit(3 + ('torch' in sys.modules))"
    script = f"import sys; from graphcl_lab.cli import experiment, main; {stub}; main(['sweep', 'digits'])"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 3


def test_an_interrupt_inside_numba_gets_no_traceback(run_cli, monkeypatch):
    def load(*_):
        raise SystemError("returned a result with an exception set") from KeyboardInterrupt()

    monkeypatch.setattr("graphcl_lab.data.load", load)
    result = run_cli("info", "digits")
    assert (result.exit_code, result.stderr.strip()) == (1, "Aborted!")


def test_no_command_has_duplicate_flags():
    for name, command in main.commands.items():
        flags = [flag for parameter in command.params for flag in parameter.opts]
        assert len(flags) == len(set(flags)), name
