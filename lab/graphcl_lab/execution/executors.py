"""Executors that run jobs in this process, in local worker processes, or concurrently on local GPUs."""

import itertools
import os
from concurrent.futures import BrokenExecutor, Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Protocol

import joblib
import torch
from joblib.externals.loky import ProcessPoolExecutor

from graphcl_core import Graphs, Remote
from graphcl_core.runtime import resolve_device
from graphcl_lab.execution.jobs import Job, JobResult, run_job
from graphcl_lab.execution.process import create_worker

WORKER_BASE_BYTES = 600e6  # torch, scikit-learn and a batch
BYTES_PER_NODE = 6000  # at node level, where a worker holds the hidden states of the whole graph
MAX_WORKERS_PER_GPU = 8  # one of these models leaves most of a GPU idle
_worker_graphs: Graphs | None = None


class JobExecutor(Protocol):
    @property
    def capacity(self) -> int:
        """The maximum number of unfinished jobs."""

    def submit(self, job: Job) -> Future[JobResult]: ...

    def get_result(self, future: Future[JobResult]) -> JobResult:
        """Return the result of the completed `future`, and free its slot."""
        return future.result()

    def close(self) -> None:
        """Cancel the running jobs and stop the workers. A later `submit` starts new ones."""
        return


class InProcessExecutor(JobExecutor):
    """Runs each job synchronously in `submit`: for a single run, and for debugging."""

    capacity = 1

    def __init__(self, graphs: Graphs) -> None:
        self.graphs = graphs

    def submit(self, job: Job) -> Future[JobResult]:
        future = Future[JobResult]()
        future.set_result(run_job(self.graphs, job))
        return future


class LocalExecutor:
    """One single-process executor per slot, so that a crash fails exactly one job. Workers start on demand."""

    def __init__(self, graphs: Graphs, capacity: int, device: str) -> None:
        self.graphs, self.capacity = graphs, capacity
        self.gpu_count = torch.cuda.device_count() if resolve_device(device) == torch.device("cuda") else 0
        self.busy_slots: dict[Future[JobResult], int] = {}
        self._workers: dict[int, ProcessPoolExecutor] = {}

    def submit(self, job: Job) -> Future[JobResult]:
        slot = min(set(range(self.capacity)) - set(self.busy_slots.values()))
        if is_new := slot not in self._workers:
            self._workers[slot] = create_worker(slot % self.gpu_count if self.gpu_count else None)
        # The first job carries the graphs: as an initializer argument they would make the workers start serially.
        future = self._workers[slot].submit(_run_in_worker, job, self.graphs if is_new else None)
        self.busy_slots[future] = slot
        return future

    def get_result(self, future: Future[JobResult]) -> JobResult:
        slot = self.busy_slots.pop(future)
        result = JobResult(error="Its worker process died. If memory ran out, use fewer workers or a smaller batch.")
        with suppress(BrokenExecutor):
            result = future.result()
        if result.needs_retry or future.exception():
            self._workers.pop(slot).shutdown(kill_workers=True)
        return result

    def close(self) -> None:
        while self._workers:
            self._workers.popitem()[1].shutdown(kill_workers=True)
        self.busy_slots.clear()


class CudaExecutor:
    """Threads with one CUDA stream each. Their kernels overlap on the GPU, whereas processes are time-sliced.

    Jobs with user-defined code still run in processes, which isolate its globals and its crashes.
    """

    def __init__(self, graphs: Graphs, capacity: int, device: str) -> None:
        self.graphs, self.capacity, self._processes = graphs, capacity, LocalExecutor(graphs, capacity, device)
        self._gpu_indices = itertools.cycle(range(self._processes.gpu_count) or [resolve_device(device).index])
        self._create_thread_pool()

    def _create_thread_pool(self) -> None:
        self._threads, self._remote = ThreadPoolExecutor(self.capacity, initializer=self._set_stream), Remote()

    def _set_stream(self) -> None:
        torch.cuda.set_stream(torch.cuda.Stream(next(self._gpu_indices)))

    def submit(self, job: Job) -> Future[JobResult]:
        if job.model and job.model.has_external_code:
            return self._processes.submit(job)
        return self._threads.submit(run_job, self.graphs, job, self._remote)

    def get_result(self, future: Future[JobResult]) -> JobResult:
        return self._processes.get_result(future) if future in self._processes.busy_slots else future.result()

    def close(self) -> None:
        self._remote.stop()
        self._threads.shutdown(wait=False, cancel_futures=True)
        self._processes.close()
        self._create_thread_pool()


def _run_in_worker(job: Job, graphs: Graphs | None) -> JobResult:
    """A process that loky has started in place of another has no graphs, so its job is retried on a new worker."""
    global _worker_graphs
    _worker_graphs = graphs or _worker_graphs
    return run_job(_worker_graphs, job) if _worker_graphs else JobResult(needs_retry=True)


def count_default_workers(graphs: Graphs, device: str = "auto") -> int:
    """Return the worker count that the available cores, memory and GPUs allow, or 1 on a shared JupyterHub."""
    if any(name.startswith("JUPYTERHUB_") for name in os.environ):
        return 1
    node_level_bytes = BYTES_PER_NODE * graphs.whole.num_nodes + 100 * graphs.whole.num_edges
    node_level_bytes *= graphs.whole is not graphs
    worker_bytes = WORKER_BASE_BYTES + 100 * graphs.num_nodes + 40 * graphs.num_edges + node_level_bytes
    limits = [joblib.cpu_count(), int(get_free_memory() // worker_bytes)]
    if (resolved_device := resolve_device(device)).type == "cuda":
        limits.append(MAX_WORKERS_PER_GPU * (torch.cuda.device_count() if resolved_device.index is None else 1))
    return max(1, min(limits))


def get_free_memory(cgroup_root: Path = Path("/sys/fs/cgroup"), cgroup_file: Path = Path("/proc/self/cgroup")) -> int:
    """Return the free bytes of the machine, or under the lowest limit of this process's cgroups (container, SLURM)."""
    import psutil

    free_bytes, used_bytes = [psutil.virtual_memory().available], psutil.Process().memory_info().rss
    for line in cgroup_file.read_text().splitlines() if cgroup_file.exists() else []:
        _, controllers, path = line.split(":", 2)
        group = Path(path.lstrip("/"))
        for directory in (group, *group.parents):
            for name in ("memory.max", "memory.limit_in_bytes"):  # cgroups v2 and v1
                file = cgroup_root / controllers / directory / name
                if file.exists() and (limit := file.read_text().strip()).isdigit():
                    free_bytes.append(int(limit) - used_bytes)
    return min(free_bytes)
