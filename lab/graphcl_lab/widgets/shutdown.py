"""Calls functions before the kernel or the interpreter exits."""

import atexit
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from IPython import get_ipython


@contextmanager
def call_at_shutdown(callback: Callable[[], object]) -> Iterator[None]:
    """Register `callback` until the context exits. It may be called twice."""

    def call(_change: object = None) -> None:
        callback()

    with ExitStack() as stack:
        stack.callback(atexit.unregister, atexit.register(call))
        if shell := get_ipython():  # a kernel that waits for its subprocesses is killed before `atexit` runs
            shell.observe(call, "exit_now")
            stack.callback(shell.unobserve, call, "exit_now")
        yield
