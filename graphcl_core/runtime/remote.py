"""Controls a training run from another thread."""

import math
import threading
import time
from collections.abc import Iterator
from typing import Protocol


class SizedIterable[T](Protocol):
    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[T]: ...


class Remote:
    """Pause, step, resume and stop a training run from another thread."""

    def __init__(self) -> None:
        self._condition = threading.Condition()
        self._remaining_epochs = math.inf  # until the next pause
        self._paused_seconds = 0.0
        self.stopped = False

    @property
    def paused(self) -> bool:
        return self._remaining_epochs < 1 and not self.stopped

    def pause(self) -> None:
        self._set_remaining_epochs(0)

    def resume(self) -> None:
        self._set_remaining_epochs(math.inf)

    def step(self) -> None:
        """Run to the end of one more epoch, then pause."""
        with self._condition:
            self._set_remaining_epochs(1 if self._remaining_epochs == math.inf else self._remaining_epochs + 1)

    def stop(self) -> None:
        self.stopped = True
        self._set_remaining_epochs(0)

    def wait(self) -> bool:
        """Block while paused. Return False if stopped."""
        with self._condition:
            start_time = time.perf_counter()
            self._condition.wait_for(lambda: not self.paused)
            self._paused_seconds += time.perf_counter() - start_time
        return not self.stopped

    def iterate[T](self, items: SizedIterable[T]) -> Iterator[T]:
        """Yield `items`, blocking before each one while paused, and ending early if stopped."""
        iterator = iter(items)
        return (next(iterator) for _ in range(len(items)) if self.wait())

    def read_clock(self) -> float:
        """Seconds on a clock that does not advance during a pause."""
        return time.perf_counter() - self._paused_seconds

    def finish_epoch(self) -> None:
        with self._condition:
            self._set_remaining_epochs(max(self._remaining_epochs - 1, 0))

    def _set_remaining_epochs(self, epochs: float) -> None:
        with self._condition:
            self._remaining_epochs = epochs
            self._condition.notify_all()
