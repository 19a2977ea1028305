"""Runs a long conversion in worker processes."""

from collections.abc import Callable, Iterable, Iterator
from itertools import batched

from graphcl_lab.data.progress import ProgressBar


def map_chunks[Item, Result](
    function: Callable[[tuple[Item, ...]], Result], items: Iterable[Item], count: int, chunk_size: int, unit: str
) -> Iterator[Result]:
    """Yield `function(chunk)` for each chunk of the `count` items, in order. Workers import the function's module."""
    import joblib

    worker_count = max(1, min(joblib.cpu_count(), count // (4 * chunk_size)))  # four chunks amortize a worker's startup
    pool = joblib.Parallel(worker_count, return_as="generator", batch_size=1, max_nbytes=None)
    with ProgressBar(total=count, unit=unit, delay=2) as progress_bar:
        for result in pool(map(joblib.delayed(function), batched(items, chunk_size, strict=False))):
            progress_bar.update(min(chunk_size, count - progress_bar.n))
            yield result
