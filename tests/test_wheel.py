"""A built wheel, used outside the checkout."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pytest
from hatchling.builders.wheel import WheelBuilder

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    directory = tmp_path_factory.mktemp("wheel")
    shutil.unpack_archive(next(WheelBuilder(str(ROOT)).build(directory=str(directory))), directory / "site", "zip")
    # numba's cache is valid for identical source files, and compiling them again would take half a minute.
    for path in ROOT.glob("graphcl_core/**/*.nb[ic]"):
        (target := directory / "site" / path.parent.relative_to(ROOT)).mkdir(exist_ok=True)
        path.copy_into(target)
    return directory / "site"


def start_cli(site, working_directory, *arguments):
    script = f"import graphcl_lab.cli as cli; assert cli.__file__.startswith({str(site)!r}); cli.main()"
    environment = os.environ | {"PYTHONPATH": str(site), "JUPYTER_RUNTIME_DIR": str(working_directory / "jupyter")}
    command = [sys.executable, "-c", script, *arguments]
    return subprocess.Popen(command, cwd=working_directory, env=environment, stdout=subprocess.PIPE, text=True)


def test_wheel_contains_every_package_file_and_notebook(site):
    destinations = {
        "graphcl_core": "graphcl_core",
        "lab/graphcl_lab": "graphcl_lab",
        "notebooks": "graphcl_lab/notebooks",
    }
    for source, destination in destinations.items():
        files = [file.relative_to(ROOT / source) for file in (ROOT / source).rglob("*.*")]
        expected = [file for file in files if not any(part.startswith((".", "__pycache__")) for part in file.parts)]
        assert expected and [file for file in expected if not (site / destination / file).exists()] == []


@pytest.mark.slow
def test_installed_cli_runs_a_sweep(site, tmp_path):
    flags = ["--seeds", "1", "--epochs", "1", "--workers", "1", "--json"]
    assert (
        len(json.loads(start_cli(site, tmp_path, "sweep", "digits", *flags).communicate(timeout=300)[0])["cells"]) == 15
    )


@pytest.mark.parametrize(("command", "expected_text"), [("dashboard", "voila"), ("lab", "jupyterlab")])
def test_installed_cli_starts_the_server(site, tmp_path, command, expected_text):
    with start_cli(site, tmp_path, command, "--no-browser", "--port", "0") as server:
        try:
            url = re.search(r"http://\S+", server.stdout.readline())[0]
            assert expected_text in build_opener(ProxyHandler({})).open(url, timeout=120).read().decode().lower()
        finally:
            server.terminate()
    assert command == "dashboard" or len(list(tmp_path.glob("graphcl-course/[0-9]*.ipynb"))) == 10
