"""The script that `UmapProcess` runs. It imports nothing from the lab, which may not be on its `sys.path`."""

import multiprocessing
import os
import pickle
import queue
import re
import sys
import threading
import warnings
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from types import FunctionType
from typing import Any
from unittest.mock import patch

import numpy as np

# A precomputed neighbor graph and the compatibility layout need none of these.
UNUSED_FUNCTION_PATTERN = re.compile(r"pynndescent\.|umap\.label_prop\.|umap\.layouts\..*_epoch")


def import_umap() -> None:
    """numba compiles a function with a signature at import, which for UMAP's unused ones takes a minute at first."""
    import numba

    original_njit = numba.njit

    def njit(*arguments: Any, **options: Any) -> Callable:
        def decorate(function: FunctionType) -> Callable:
            is_unused = UNUSED_FUNCTION_PATTERN.match(f"{function.__module__}.{function.__name__}")
            return original_njit(*(() if is_unused else arguments), **options)(function)

        if arguments and isinstance(arguments[0], FunctionType):
            return original_njit(*arguments, **options)
        return decorate

    with patch.object(numba, "njit", njit):
        import_module("umap")


def compute_layout(
    neighbors: np.ndarray, distances: np.ndarray, initial_points: np.ndarray, learning_rate: float = 1
) -> np.ndarray:
    """Return 2D points. Each point is its own first neighbor. A low `learning_rate` stays near `initial_points`."""
    import umap

    schedule = {"n_epochs": int(50 + 150 * learning_rate), "learning_rate": float(learning_rate)}
    knn = {"n_neighbors": neighbors.shape[1], "precomputed_knn": (neighbors, distances)}
    layout = {"min_dist": 0.2, "init": initial_points, "compatibility_layout": True}  # `schedule` assumes its SGD
    return umap.UMAP(random_state=0, **layout, **knn, **schedule).fit_transform(initial_points)


def create_sample_input() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    points = np.random.default_rng(0).random((40, 2), np.float32)
    distances = np.linalg.norm(points[:, None] - points, axis=2)
    return distances.argsort(1)[:, :10].astype(np.int32), np.sort(distances, 1)[:, :10].copy(), points


def _read_requests(requests: queue.SimpleQueue[tuple]) -> None:
    try:
        with open(0, "rb") as stdin:
            while True:
                requests.put(pickle.load(stdin))
    finally:  # the parent has exited, possibly during compilation
        os._exit(0)


def _serve_requests(idle_timeout: float) -> None:
    warnings.simplefilter("ignore")
    if sys.platform != "win32":
        # Nothing forks here. Under any other start method, the locks of numba and tqdm are named semaphores, which
        # are reported as leaked when this process is killed.
        multiprocessing.set_start_method("fork")
        os.nice(5)  # the kernel and the browser respond first
    responses, requests = os.fdopen(os.dup(1), "wb"), queue.SimpleQueue[tuple]()
    os.dup2(2, 1)
    threading.Thread(target=_read_requests, args=(requests,), daemon=True).start()
    import_umap()
    compute_layout(*create_sample_input())
    responses.write(b"!")
    with suppress(queue.Empty):
        while True:
            responses.flush()
            pickle.dump(compute_layout(*requests.get(timeout=idle_timeout)), responses)
    os._exit(0)  # at once, so that no request arrives during shutdown


if __name__ == "__main__":
    _serve_requests(float(sys.argv[1]))
