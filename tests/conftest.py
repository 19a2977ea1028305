import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def isolate_directories(tmp_path, monkeypatch):
    """No test touches the user's runs or cache."""
    monkeypatch.setenv("GRAPHCL_RUNS", str(tmp_path / "runs"))
    monkeypatch.setenv("GRAPHCL_CACHE", str(tmp_path / "cache"))


@pytest.fixture(scope="session", autouse=True)
def fit_few_trees():
    """On tiny data, scikit-learn's overhead for each tree would be most of the time of `predict`."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("graphcl_lab.prediction.candidates.TREE_COUNT", 8)
        patch.setattr("graphcl_lab.prediction.candidates.INNER_TREE_COUNT", 2)
        yield


@pytest.fixture(autouse=True)
def reduce_control_seeds(monkeypatch):
    """The untrained control would take most of the time of a test that trains for one epoch."""
    from graphcl_lab.execution import scheduler

    monkeypatch.setattr(scheduler, "UNTRAINED_SEED_COUNTS", dict.fromkeys(scheduler.UNTRAINED_SEED_COUNTS, 3))


@pytest.fixture(scope="session")
def loopback_server():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.requests.append(self.path)
            body = self.server.files.get(self.path)
            self.send_response(404 if body is None else 200)
            self.send_header("Content-Length", str(len(body or b"")))
            self.end_headers()
            self.wfile.write((body or b"")[: self.server.byte_limit])

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(autouse=True)
def download_server(loopback_server, monkeypatch):
    """Every download goes to this loopback server, which serves `files`, truncated to `byte_limit`."""
    from graphcl_lab.data import catalog

    loopback_server.files, loopback_server.requests, loopback_server.byte_limit = {}, [], None
    loopback_server.url = f"http://127.0.0.1:{loopback_server.server_port}"
    monkeypatch.setattr(catalog, "BASE_URLS", dict.fromkeys(catalog.BASE_URLS, loopback_server.url))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return loopback_server


@pytest.fixture
def single_worker(monkeypatch):
    """Each worker spends seconds on imports, and the other test process occupies the second core."""
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("GRAPHCL_DATA"):
        pytest.skip("GRAPHCL_DATA is not set")
    return Path(os.environ["GRAPHCL_DATA"])


@pytest.fixture(scope="session")
def digits():
    import graphcl_lab as lab

    return lab.load("digits")


@pytest.fixture(scope="session")
def small(digits):
    """120 digits of three classes: enough for a verdict, and quick."""
    return digits[digits.labels < 3][:120]


@pytest.fixture
def run_cli():
    """Runs the command line in this process."""
    from click.testing import CliRunner

    from graphcl_lab.cli import main

    return lambda *arguments: CliRunner().invoke(main, [str(item) for item in arguments], catch_exceptions=False)


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="Also run the tests that are marked slow.")


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: repeats at full size what other tests cover; runs only with --slow")


def pytest_runtest_setup(item):
    if item.get_closest_marker("slow") and not item.config.getoption("--slow"):
        pytest.skip("slow; --slow runs it")
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("no CUDA device")
