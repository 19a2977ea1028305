"""Runs jobs on a Dask cluster. The graphs are sent once per worker and runs return as bytes, so no disk is shared."""

import pickle
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from graphcl_core import Graphs
from graphcl_core.runtime import resolve_device
from graphcl_lab.evaluation.protocol import SCORING_VERSION
from graphcl_lab.execution.jobs import Job, JobResult, run_job
from graphcl_lab.storage.cache_keys import METHOD_VERSION

if TYPE_CHECKING:
    from distributed import Client, Future

VERSIONS = METHOD_VERSION, SCORING_VERSION


@contextmanager
def connect_client(address: str | None) -> Iterator[Client | None]:
    """Yield a client of the scheduler at `address`, with Dask's TLS configuration, or None if `address` is None."""
    if address is None:
        yield None
        return
    try:
        from distributed import Client
    except ImportError:
        raise ValueError('A cluster needs Dask. In the checkout, run: pip install ".[cluster]"') from None
    try:
        client = Client(address)
    except (OSError, ValueError, RuntimeError, TypeError) as error:
        raise ValueError(f"Cannot reach a Dask scheduler at {address} ({error}). Start one: dask scheduler") from None
    with client:
        yield client


def resolve_cluster_device(client: Client, device: str) -> str:
    """Return the device type that `device` resolves to on the workers. Blocks until there is a worker."""
    if not client.nthreads():
        warnings.warn("The cluster has no workers yet; waiting for one.", stacklevel=2)
    try:
        return client.submit(_call_on_worker, VERSIONS, resolve_device, device, pure=False).result().type
    except ImportError as error:
        raise ValueError(f"GraphCL Lab must be installed on the cluster's workers too ({error}).") from None


def _call_on_worker[T](client_versions: tuple[int, int], function: Callable[..., T], *arguments: object) -> T:
    if client_versions != VERSIONS:
        raise ValueError("A worker runs another version of GraphCL Lab. Install the same one everywhere.")
    return function(*arguments)


class DaskExecutor:
    def __init__(self, graphs: Graphs, client: Client) -> None:
        self.graphs, self.client = graphs, client
        self._graphs_future: Future | None = None
        self._futures: set[Future] = set()

    @property
    def capacity(self) -> int:
        return 2 * sum(self.client.nthreads().values()) or 1  # a queued job hides the network latency

    def submit(self, job: Job) -> Future:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            if self._graphs_future is None:  # a task is recomputed if its workers die, whereas scattered data is lost
                self._graphs_future = self.client.submit(pickle.loads, pickle.dumps(self.graphs), pure=False)
            future = self.client.submit(_call_on_worker, VERSIONS, run_job, self._graphs_future, job, pure=False)
        self._futures.add(future)
        return future

    def get_result(self, future: Future) -> JobResult:
        self._futures.discard(future)
        if future.cancelled():
            raise ConnectionError("The connection to the cluster was lost. Finished runs are stored; rerun to resume.")
        try:
            return future.result()
        except Exception as error:
            return JobResult(error=f"{type(error).__name__}: {error}")

    def close(self) -> None:
        if self._futures and self.client.status == "running":
            self.client.cancel(list(self._futures))
        self._graphs_future, self._futures = None, set()
