"""Runs each trait observer once for a group of changes.

`HasTraits.hold_trait_notifications` cannot: it calls an observer once for each changed trait, and it defers
validation, so that a value rejected with ValueError stays assigned.
"""

import itertools
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class CallbackQueue:
    def __init__(self) -> None:
        self.lock = threading.RLock()
        self._pending: dict[int, Callable[[], object]] = {}
        self._priorities, self._is_held = itertools.count(), False

    def create_observer(self, callback: Callable[[], object]) -> Callable[..., None]:
        """Return a handler for `observe` that queues `callback`. Callbacks run in the order of their creation."""
        priority = next(self._priorities)

        def enqueue(_change: object = None) -> None:
            with self.hold():
                self._pending[priority] = callback

        return enqueue

    @contextmanager
    def hold(self) -> Iterator[None]:
        """Acquire the lock, and defer the callbacks until the outermost `hold` exits."""
        with self.lock:
            was_held, self._is_held = self._is_held, True
            try:
                yield
            finally:
                try:
                    while self._pending and not was_held:
                        self._pending.pop(min(self._pending))()
                finally:
                    self._is_held = was_held
