"""Sweeps in real processes: killed, concurrent, and on a Dask cluster."""

import json
import multiprocessing
import os
import random
import subprocess
import sys
import threading
import time
from concurrent.futures import Future
from contextlib import ExitStack
from unittest.mock import Mock

import joblib
import pandas as pd
import psutil
import pytest

import graphcl_lab as lab
from graphcl_core import Augmentation, GraphCL, NodeDrop, View
from graphcl_lab.execution.executors import LocalExecutor
from graphcl_lab.workflows.train_run import build_control_sweep

AUGMENTATION_SOURCE = """
from graphcl_core import Augmentation, Method, View
class AlignMethod(Method):
    def compute_loss(self, batch):
        z1, z2 = self.head(self.encoder(batch)).chunk(2)
        return {"loss": (z1 - z2).square().mean() + (z1.std(0) - 1).square().mean()}
class Leaves(Augmentation):
    def apply(self, graphs, rng):
        return View.edit(graphs, drop_nodes=(graphs.degrees < 4) & (rng.random(graphs.num_nodes) < self.strength))
"""
SWEEP_COMMAND = (
    "sweep communities --augmentations node_drop,user_views:Leaves:0.5 --epochs 3 --width 8 --seeds 2 --json"
)


def start_sweep(directory, *flags):
    (directory / "user_views.py").exists() or (directory / "user_views.py").write_text(AUGMENTATION_SOURCE)
    command = [sys.executable, "-m", "graphcl_lab.cli", *SWEEP_COMMAND.split(), "--runs", "runs", *flags]
    return psutil.Popen(command, cwd=directory, stdout=subprocess.PIPE, text=True)


def read_result(process):
    output = process.communicate(timeout=300)[0]
    assert process.returncode == 0
    return json.loads(output)


def wait_until(condition):
    deadline = time.monotonic() + 240
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def list_stored_runs(directory):
    return {file: file.stat().st_mtime_ns for file in directory.glob("runs/[0-9a-f]*/run.json")}


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    result = read_result(start_sweep(tmp_path_factory.mktemp("serial"), "--workers", "0"))
    assert not result["failures"]
    return result


def test_killed_sweep_resumes_in_two_processes_that_share_its_store(expected, tmp_path):
    sweep, run_count = start_sweep(tmp_path, "--workers", "2"), random.Random(0).randint(1, 5)
    wait_until(lambda: len(list_stored_runs(tmp_path)) >= run_count)
    workers = sweep.children(recursive=True)
    sweep.kill()
    wait_until(lambda: not any(map(is_alive, workers)))
    sweep.communicate()
    before = list_stored_runs(tmp_path)
    assert len(workers) >= 2 and len(before) < 12
    assert [read_result(process) for process in [start_sweep(tmp_path, "--workers", "1") for _ in range(2)]] == [
        expected
    ] * 2
    assert before.items() <= list_stored_runs(tmp_path).items() and len(list_stored_runs(tmp_path)) == 12


@pytest.mark.slow
@pytest.mark.parametrize("method", ["bgrl", "user_views:AlignMethod"])
def test_dask_cluster_that_loses_a_worker_gives_the_same_scores(method, tmp_path, tmp_path_factory):
    from distributed import Client

    expected = read_result(start_sweep(tmp_path_factory.mktemp("local"), "--workers", "0", "--method", method))
    assert not expected["failures"] and expected["method"].endswith(method.rpartition(":")[2])
    cluster_directory, address_file = tmp_path / "cluster", tmp_path / "scheduler.json"
    cluster_directory.mkdir()
    with ExitStack() as stack:

        def start_dask(*arguments):
            shared = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
            command = [sys.executable, "-m", "dask", *arguments, *shared, "--scheduler-file", str(address_file)]
            process = stack.enter_context(subprocess.Popen(command, cwd=cluster_directory))
            stack.callback(process.kill)
            return process

        start_dask("scheduler", "--port", "0")
        workers = [start_dask("worker", "--nthreads", "1", "--no-nanny") for _ in range(2)]
        with Client(scheduler_file=str(address_file), timeout=120) as client:
            client.wait_for_workers(2, timeout=120)
            sweep = start_sweep(tmp_path, "--scheduler", client.scheduler.address, "--method", method)
        wait_until(lambda: len(list_stored_runs(tmp_path)) >= 2)
        workers[0].kill()
        assert len(list_stored_runs(tmp_path)) < 12 and read_result(sweep) == expected
    assert not list(cluster_directory.rglob("run.json"))


def test_worker_crash_fails_only_one_run(small):
    class Crash(NodeDrop):
        def apply(self, graphs, rng):
            if len(graphs) > 100 and self.strength > 0.4:
                os._exit(1)
            return super().apply(graphs, rng)

    options = {"strengths": [0.5, 0.1], "augmentations": [Crash()], "seeds": 1, "epochs": 1, "progress": False}
    table = lab.sweep(small, "strength", workers=1, **options).table
    assert "died" in table["error"][0] and pd.notna(table["score"][1])


@pytest.mark.slow
def test_job_is_retried_after_loky_replaces_a_worker_that_has_grown(small, tmp_path):
    pid_file, options = tmp_path / "pids", {"seeds": 1, "epochs": 1, "workers": 1, "device": "cpu"}

    class LeakMemory(Augmentation):
        def apply(self, graphs, rng):
            if multiprocessing.parent_process():
                if not pid_file.exists():
                    sys.leaked_bytes = b"x" * 400_000_000
                    time.sleep(1.1)  # loky checks memory once per second
                with pid_file.open("a") as file:
                    print(os.getpid(), file=file)
            return View.edit(graphs)

    result = lab.sweep(small, "strength", augmentations=[LeakMemory()], strengths=[0.1, 0.2], **options)
    assert result.finished and not result.failures
    assert len(set(pid_file.read_text().split())) == 2


def test_threaded_cluster_leaves_a_notebook_class_bound_to_its_globals(small):
    from distributed import Client

    exec(AUGMENTATION_SOURCE, notebook := {"__name__": "__main__"})
    with Client(processes=False, n_workers=1, threads_per_worker=1, dashboard_address=None) as client:
        result = lab.sweep(small, augmentations=[notebook["Leaves"]()], seeds=1, epochs=1, client=client)
    assert not result.failures and notebook["Leaves"].apply.__globals__ is notebook


def test_background_sweep_stops_on_exception_and_keeps_finished_runs(small, tmp_path):
    before, sweep = threading.active_count(), lab.plan_sweep(small, seeds=500, epochs=1)
    with pytest.raises(KeyboardInterrupt), sweep.run_in_background(1):
        wait_until(lambda: len(list_stored_runs(tmp_path)) >= 2)
        raise KeyboardInterrupt
    assert not sweep.result.finished and threading.active_count() <= before
    assert next(lab.plan_sweep(small, seeds=500, epochs=1).updates()).done == sweep.result.done


def test_background_sweep_finishes_after_its_block_and_submits_each_job_once(small, tmp_path, monkeypatch):
    submitted, submit = [], LocalExecutor.submit
    monkeypatch.setattr(
        LocalExecutor, "submit", lambda executor, job: submitted.append(job.key) or submit(executor, job)
    )
    sweep = build_control_sweep(small, GraphCL(device="cpu"), workers=2)
    with sweep.run_in_background(1, progress=False):
        wait_until(lambda: submitted)
    assert sweep.result.finished and len(submitted) == len(set(submitted)) == sweep.result.done
    serial = build_control_sweep(small, GraphCL(device="cpu"), runs=tmp_path / "serial", workers=0)
    assert sweep.result.controls == serial.finish(progress=False).controls


@pytest.mark.skipif(sys.platform != "linux" or joblib.cpu_count() < 2, reason="needs a fork and an idle core")
def test_train_scores_its_controls_while_it_trains(tmp_path):
    flags = ["train", "communities", "--width", "8", "--epochs", "1000000", "--device", "cpu", "--runs", "runs"]
    graphs, model = lab.load("communities"), GraphCL(width=8, device="cpu")
    concurrent = build_control_sweep(graphs, model)
    arguments = [sys.executable, "-m", "graphcl_lab.cli", *flags]
    with psutil.Popen(arguments, cwd=tmp_path, stderr=subprocess.DEVNULL) as command:
        try:
            wait_until(lambda: next(concurrent.updates()).finished)
            children = command.children(recursive=True)
        finally:
            command.kill()
    wait_until(lambda: not any(map(is_alive, children)))
    serial = build_control_sweep(graphs, model, runs=tmp_path / "serial", workers=0).finish(progress=False)
    assert concurrent.result.controls == serial.controls


def test_terminated_sweep_writes_no_warning_or_progress_bar_to_a_pipe(tmp_path):
    """The warnings would be about fork() in a multi-threaded process, and about leaked semaphores."""
    arguments = ["sweep", "communities", "--epochs", "1", "--seeds", "500", "--workers", "1"]
    command = [sys.executable, "-W", "default", "-m", "graphcl_lab.cli", *arguments]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as sweep:
        wait_until(lambda: list_stored_runs(tmp_path) or sweep.poll() is not None)
        sweep.terminate()
        assert sweep.communicate(timeout=120)[1].strip() == "Aborted!"


@pytest.mark.parametrize("trigger", ["stop", "deadline"])
def test_stop_and_deadline_interrupt_the_wait_for_a_job_that_never_completes(small, trigger):
    sweep, executor = lab.plan_sweep(small, seeds=1), Mock(capacity=1, submit=lambda job: Future())
    start_time = time.monotonic()
    if trigger == "stop":
        threading.Timer(0.5, sweep.stop).start()
    *_, result = sweep.updates(executor, deadline=start_time + (0.5 if trigger == "deadline" else 60))
    assert result.done == 0 and time.monotonic() < start_time + 30
    executor.close.assert_called_once()
