"""The time of a command relative to the work that it cannot avoid, and the wait for the first UMAP map."""

import statistics
import sys
import tempfile

from measurement import GRAPHCL, format_ratio, print_header, print_row, run_process

MAP_SCRIPT = """
import time, graphcl_lab as lab
embedding_map = lab.EmbeddingMap("digits", method="pca").wait()
start_time, embedding_map.method = time.perf_counter(), "umap"
assert embedding_map.wait().projection.method == "umap"
print(time.perf_counter() - start_time)
"""
SET_UP_SCRIPT = "from graphcl_lab.evaluation.umap_process import compile_umap; compile_umap()"


def time_info() -> None:
    for name in ("MUTAG", "digits", "chembl"):
        commands = [(*GRAPHCL, "info", name), (sys.executable, "-c", "import torch")]
        rounds = [[run_process(*command)[0] for command in commands] for _ in range(3)]
        seconds, reference = map(statistics.median, zip(*rounds, strict=True))
        print_row(f"`info {name}`", seconds, "`import torch`", reference, format_ratio(seconds / reference), "0.7×")


def time_train(directory: str) -> None:
    for name, goal in {"Tox21": 1.5, "ToxCast": 3}.items():
        run_process(*GRAPHCL, "info", name)  # so that both commands find the molecules in the cache
        reference, _ = run_process(*GRAPHCL, "embed", name, "-o", f"{name}.npy", directory=directory)
        seconds, _ = run_process(*GRAPHCL, "train", name)
        print_row(f"`train {name}`", seconds, "`embed`", reference, format_ratio(seconds / reference), f"{goal}×")


def time_first_map() -> None:
    for title, has_set_up in {"after `make install`": True, "with nothing compiled": False}.items():
        with tempfile.TemporaryDirectory() as cache:
            if has_set_up:
                run_process(sys.executable, "-c", SET_UP_SCRIPT, NUMBA_CACHE_DIR=cache)
            _, output = run_process(sys.executable, "-c", MAP_SCRIPT, NUMBA_CACHE_DIR=cache)
        print_row(f"The first UMAP of `digits`, {title}", float(output), None, None, None, "15 s")


if __name__ == "__main__":
    print_header("Work", "Seconds", "Beside", "Seconds", "Ratio", "Goal")
    with tempfile.TemporaryDirectory() as output_directory:
        time_info()
        time_train(output_directory)
        time_first_map()
