"""Runs UMAP in a subprocess, since its compilation (10 s at first, then less) would block a kernel's widgets.

It is not a process pool: a pool's resource tracker ignores SIGTERM, which delays every kernel shutdown until Jupyter's
timeout; its semaphores leak when the kernel is killed; and the interpreter waits at exit for a running compilation.
"""

import io
import os
import pickle
import subprocess
import sys
import threading
from contextlib import suppress

import numpy as np

from graphcl_lab.environment import SINGLE_THREAD_ENVIRONMENT
from graphcl_lab.evaluation import umap_worker

IDLE_TIMEOUT_SECONDS = 600


class UmapProcess:
    """A subprocess that starts on first use, and exits with this process or when it is idle."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._process: subprocess.Popen[bytes] | None = None

    def wait_until_ready(self, timeout: float | None = 0) -> bool:
        """Start the subprocess if necessary, and return whether it has compiled UMAP within `timeout` seconds."""
        with self._lock:
            if self._process is None or self._process.poll() == 0:  # status 0 is the idle timeout
                self.close()
                self._start_process()
            startup_reader = self._startup_reader
        startup_reader.join(timeout)
        return not startup_reader.is_alive()

    def compute_layout(self, *arguments: np.ndarray | float) -> np.ndarray:
        """Call `umap_worker.compute_layout(*arguments)` in the subprocess."""
        with self._lock:
            self.wait_until_ready(None)
            assert self._process and self._process.stdin and self._process.stdout
            try:
                pickle.dump(arguments, self._process.stdin)
                self._process.stdin.flush()
                return pickle.load(self._process.stdout)
            except EOFError, OSError:
                self.close()
                raise OSError("The UMAP process exited. Choose PCA, or check that `import umap` works.") from None

    def close(self) -> None:
        with self._lock:
            if self._process is not None:
                self._process.kill()
                with suppress(BrokenPipeError), self._process:  # closes its pipes and reaps it
                    self._process = None

    def _start_process(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", umap_worker.__file__, str(IDLE_TIMEOUT_SECONDS)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | SINGLE_THREAD_ENVIRONMENT,
            process_group=0,  # interrupting a cell signals the kernel's whole process group
        )
        self._startup_reader = threading.Thread(target=_read_ready_byte, args=(self._process.stdout,), daemon=True)
        self._startup_reader.start()


def _read_ready_byte(stdout: io.BufferedReader) -> None:
    with suppress(ValueError):  # the pipe was closed
        stdout.raw.read(1)  # a daemon thread must not hold the buffer's lock at exit


UMAP = UmapProcess()


def compile_umap() -> None:
    """Compile UMAP into numba's cache, so that the first projection on this machine need not wait."""
    UMAP.compute_layout(*umap_worker.create_sample_input())
