"""Configures the lab's own processes: commands and workers. It must be importable without loading torch."""

import atexit
import ctypes
import gc
import multiprocessing
import os
import platform
import signal
import sys
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING

from graphcl_lab.environment import SINGLE_THREAD_ENVIRONMENT

if TYPE_CHECKING:
    from joblib.externals.loky import ProcessPoolExecutor

# A process that forks must have one thread, and pyarrow's allocator would start a second.
FORKSERVER_ENVIRONMENT = {"PYTHONSAFEPATH": "1", "JE_ARROW_MALLOC_CONF": "background_thread:false"}
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from malloc.h
_forkserver_started = threading.Event()


def configure_memory() -> None:
    """Tune the garbage collector and the allocator of a process that the lab owns."""
    gc.set_threshold(100_000, 50)  # or it scans torch's many objects repeatedly during their import
    if sys.platform == "linux" and platform.libc_ver()[0] == "glibc":
        # Keep up to 256 MiB of freed memory, which each batch would otherwise fault in again.
        ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, 2**28)
        ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, 2**25)
    atexit.register(_skip_final_collection)


def _skip_final_collection() -> None:
    if "triton" not in sys.modules:  # PyG imports it, and it prints a leak report for objects that were not collected
        gc.freeze()


@contextmanager
def interrupt_on_sigterm() -> Iterator[None]:
    """Raise KeyboardInterrupt on SIGTERM, so that a terminated command closes its workers and their semaphores."""
    with ExitStack() as stack:
        with suppress(ValueError):  # only the main thread may set a handler
            stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, signal.default_int_handler))
        yield


def create_worker(gpu_index: int | None = None) -> ProcessPoolExecutor:
    """Return an executor of one process. Unlike the standard library's, it does not import the main script."""
    from joblib.externals.loky import ProcessPoolExecutor

    # loky replaces a worker that has grown by 300 MB, which is normal on large data; its next job is retried.
    warnings.filterwarnings("ignore", "A worker stopped while some jobs were given", UserWarning)
    context = multiprocessing.get_context("forkserver") if has_forkserver() else None
    initializer = partial(_initialize_worker, os.getpid(), gpu_index)
    return ProcessPoolExecutor(1, context=context, initializer=initializer, env=SINGLE_THREAD_ENVIRONMENT)


@contextmanager
def start_forkserver(module: str) -> Iterator[None]:
    """Start a fork server that imports `module` while this process loads torch, and fork workers from it.

    Only for commands: its workers import the main script, and a user's script may have no `__main__` guard.
    """
    if sys.platform == "linux":  # on macOS torch is not fork-safe
        from multiprocessing import forkserver

        forkserver.set_forkserver_preload([module])
        original_environment = dict(os.environ)
        os.environ.update(SINGLE_THREAD_ENVIRONMENT | FORKSERVER_ENVIRONMENT)
        try:
            with suppress(OSError):  # a long TMPDIR exceeds the maximum length of a socket path
                forkserver.ensure_running()
                _forkserver_started.set()
        finally:
            os.environ.clear()
            os.environ.update(original_environment)
    try:
        yield
    finally:
        _forkserver_started.clear()


def has_forkserver() -> bool:
    return _forkserver_started.is_set()


def ignore_pyg_import_warning() -> None:
    """Ignore the warning about PyG's call of `torch.jit.script`, which no user can act on."""
    warnings.filterwarnings("ignore", "`torch.jit.script` is not supported", FutureWarning)


def configure_subprocess() -> None:
    configure_memory()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl-C
    os.dup2(2, 1)  # standard output may be reserved for JSON


def _initialize_worker(parent_pid: int, gpu_index: int | None) -> None:
    configure_subprocess()
    ignore_pyg_import_warning()
    threading.Thread(target=_exit_with_parent, args=(parent_pid,), daemon=True).start()
    if gpu_index is not None:
        import torch

        torch.cuda.set_device(gpu_index)


def _exit_with_parent(parent_pid: int) -> None:
    import psutil

    try:
        parent = psutil.Process(parent_pid)
        while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.2)
    finally:
        os._exit(1)
