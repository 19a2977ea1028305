"""Keeps a step's memory for the next one, without changing any allocator setting."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

BLOCK_BYTES, BLOCK_COUNT = 30 * 2**20, 9


@contextmanager
def reserve_heap() -> Iterator[None]:
    """glibc returns the free top of its heap to the system after each batch, and the next batch faults it in again.

    So hold one block above 240 MiB of free heap. Untouched pages take no memory.
    """
    np.empty(BLOCK_BYTES + 2**20, np.uint8)  # after freeing a block, glibc serves smaller ones from the heap
    _top_block = [np.empty(BLOCK_BYTES, np.uint8) for _ in range(BLOCK_COUNT)][-1]
    yield
