"""Timing and Markdown output that the benchmarks share."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator

GRAPHCL = (sys.executable, "-m", "graphcl_lab.cli")


def time_call(function: Callable[[], object]) -> float:
    start_time = time.perf_counter()
    function()
    return time.perf_counter() - start_time


def run_process(*arguments: object, directory: str | None = None, **environment: str) -> tuple[float, str]:
    """Return the seconds and the output of a process, which gets an empty run store."""
    with tempfile.TemporaryDirectory() as runs:
        environment, start_time = os.environ | {"GRAPHCL_RUNS": runs} | environment, time.perf_counter()
        process = subprocess.run(
            list(map(str, arguments)), capture_output=True, text=True, env=environment, cwd=directory
        )
        seconds = time.perf_counter() - start_time
    if process.returncode:
        raise RuntimeError(f"{arguments} failed:\n{process.stderr}")
    return seconds, process.stdout


def time_epochs(trainings: Iterable[Iterator[object]], epoch_count: int) -> list[float]:
    """Return each training's median seconds for an epoch after its first. The trainings alternate."""
    trainings = list(trainings)
    rounds = [[time_call(training.__next__) for training in trainings] for _ in range(epoch_count + 1)]
    return [statistics.median(seconds) for seconds in zip(*rounds[1:], strict=True)]


def print_header(*headings: str) -> None:
    print(f"\n| {' | '.join(headings)} |\n{'|---' * len(headings)}|")


def print_row(*cells: object) -> None:
    print(f"| {' | '.join(map(_format_cell, cells))} |", flush=True)


def format_ratio(ratio: float) -> str:
    return f"{ratio:.{1 + (ratio < 2)}f}×"


def _format_cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if value >= 10 else f"{value:.2g}"
    return "" if value is None else str(value)
