"""How the time and memory of every reader, augmentation and method grow, with ten times the graphs or the nodes.

Each measurement is a forked process on one thread. Its memory is the peak above what it held before the work.
"""

import argparse
import ctypes
import multiprocessing
import os
import re
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import psutil
import torch
from measurement import print_header, print_row, time_call
from sample_data import WRITERS, generate_graphs, generate_molecules

import graphcl_lab as lab
from graphcl_core import AUGMENTATIONS, METHODS, get_estimator_class

type Preparation = Callable[[int, int], Callable[[], object]]  # builds the input of a size, and returns the work

NODE_COUNT, LARGE_GRAPH_NODE_COUNT = 30, 3000
GRAPH_COUNTS = {"reader": 150, "augmentation": 4000, "method": 256}
MOLECULAR = ("fragment_drop", "substituent_drop", "descriptors")


def prepare_reader(name: str, *sizes: int) -> Callable[[], object]:
    os.environ["GRAPHCL_CACHE"] = tempfile.mkdtemp()
    return partial(lab.load, WRITERS[name](Path(tempfile.mkdtemp()), *sizes))


def prepare_augmentation(name: str, *sizes: int) -> Callable[[], object]:
    graphs = generate_molecules(*sizes) if name in MOLECULAR else generate_graphs(*sizes, is_weighted=True)
    return lambda: AUGMENTATIONS[name]()(graphs, seed=0).graphs


def prepare_method(name: str, level: str, *sizes: int) -> Callable[[], object]:
    graphs = (generate_molecules if name in MOLECULAR else generate_graphs)(*sizes)
    return partial(get_estimator_class(name)(epochs=1, level=level, threads=1, device="cpu").fit_transform, graphs)


def warm_up(prepare: Preparation, graph_count: int) -> None:
    """Load the modules and the compiled code."""
    prepare(min(graph_count, 8), NODE_COUNT)()


def measure_work(prepare: Preparation, sizes: tuple[int, int]) -> tuple[float, float]:
    """Return seconds and megabytes."""
    warm_up(prepare, sizes[0])  # again, since a forked process first has to map and copy its pages
    work = prepare(*sizes)
    ctypes.CDLL(None).malloc_trim(0)  # or the work would reuse the memory that its preparation freed
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    initial_bytes, seconds = psutil.Process().memory_info().rss, time_call(work)
    peak_kilobytes = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]
    return seconds, (1024 * int(peak_kilobytes) - initial_bytes) / 1e6


def print_growth(title: str, prepare: Preparation, graph_count: int, node_count: int = NODE_COUNT) -> None:
    warm_up(prepare, graph_count)
    results = []
    for sizes in [(graph_count, node_count), (10 * graph_count, node_count), (graph_count, 10 * node_count)]:
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
            is_skipped = graph_count == 1 < sizes[0]
            results.append(None if is_skipped else pool.submit(measure_work, prepare, sizes).result())
    (seconds, megabytes), *larger = results
    cells = [cell for item in larger for cell in ((f"{item[0] / seconds:.1f}×", round(item[1])) if item else ("", ""))]
    print_row(title, 1000 * seconds, round(megabytes), *cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="Formats, augmentations and methods. [all]")
    names, headings = parser.parse_args().names, ("ms", "MB", "10 × graphs: time", "MB", "10 × nodes: time", "MB")
    torch.set_num_threads(1)  # a pool of threads would not survive a fork
    os.environ["LOKY_MAX_CPU_COUNT"] = "1"
    print_header(f"Reader, {GRAPH_COUNTS['reader']} graphs", *headings)
    for name in filter(lambda name: not names or name in names, WRITERS):
        print_growth(name, partial(prepare_reader, name), GRAPH_COUNTS["reader"])
    print_header(f"Augmentation, {GRAPH_COUNTS['augmentation']:,} graphs", *headings)
    for name in sorted(AUGMENTATIONS.keys() & (names or AUGMENTATIONS.keys())):
        print_growth(
            f"`{name}`",
            partial(prepare_augmentation, name),
            GRAPH_COUNTS["augmentation"] // (10 if name in MOLECULAR else 1),
        )
    print_header(f"Method, {GRAPH_COUNTS['method']} graphs", *headings)
    for name in sorted({*METHODS.list_unsupervised()} & {*(names or METHODS)}):
        if "graph" in METHODS[name].levels:
            print_growth(f"`{name}`", partial(prepare_method, name, "graph"), GRAPH_COUNTS["method"])
        if "node" in METHODS[name].levels:
            print_growth(f"`{name}`, nodes", partial(prepare_method, name, "node"), 1, LARGE_GRAPH_NODE_COUNT)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as tempfile.tempdir:
        main()
