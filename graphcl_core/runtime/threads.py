"""Sets the thread counts of the numerical libraries for a block of work."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch
from threadpoolctl import ThreadpoolController

_blas_limits: list[Any] = []  # one for each thread inside `limit_threads`; the first holds the original setting
_blas_lock = threading.Lock()


@cache
def _get_controller() -> ThreadpoolController:
    """Importing scikit-learn has already loaded every library with a thread pool."""
    return ThreadpoolController()


@contextmanager
def limit_threads(user_api: str | None = None) -> Iterator[None]:
    """Use one thread, so that a result does not depend on the core count. "blas" leaves OpenMP unchanged.

    OpenBLAS has one setting for the whole process, so the first thread to enter sets it and the last restores it.
    """
    blas = _get_controller().select(user_api="blas")
    with _blas_lock:
        is_limited = _blas_limits or all(library.num_threads == 1 for library in blas.lib_controllers)
        _blas_limits.append(None if is_limited else _call_in_new_thread(lambda: blas.limit(limits=1)))
    try:
        with _get_controller().limit(limits=1, user_api=user_api):  # the other libraries' settings are thread-local
            yield
    finally:
        with _blas_lock:
            if original := _blas_limits.pop():
                _call_in_new_thread(original.restore_original_limits)


def _call_in_new_thread[T](function: Callable[[], T]) -> T:
    """threadpoolctl ignores all other threads while the one that set OpenBLAS is alive."""
    with ThreadPoolExecutor(1) as executor:
        return executor.submit(function).result()


@contextmanager
def set_torch_threads(thread_count: int) -> Iterator[None]:
    original_count = torch.get_num_threads()
    if thread_count != original_count:
        torch.set_num_threads(thread_count)
    try:
        yield
    finally:
        if thread_count != original_count:
            torch.set_num_threads(original_count)
