"""Runs an instrument's slow work on a background thread."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

type DoneCallback = Callable[[Exception | None], None]  # receives a task's exception, or None on success

# The served dashboard clears this until its page has loaded, which the tasks would slow down.
tasks_may_start = threading.Event()
tasks_may_start.set()


class TaskCancelledError(Exception):
    pass


class Task:
    def __init__(self, executor: LatestTaskExecutor, function: Callable[[Task], None], delay: float) -> None:
        self.executor, self.function = executor, function
        self.start_time, self.is_cancelled = time.monotonic() + delay, False
        self.on_cancel: Callable[[], object] = lambda: None  # interrupts the task; set it in `lock_for_update`

    @contextmanager
    def lock_for_update(self) -> Iterator[None]:
        """Hold the lock to modify widgets or state. A cancelled task raises instead, so it renders nothing stale."""
        with self.executor.lock:
            if self.is_cancelled:
                raise TaskCancelledError
            yield

    def raise_if_superseded(self) -> None:
        if self.is_cancelled or self.executor.pending_task:
            raise TaskCancelledError

    def throttle(self, seconds: float) -> None:
        """Delay the next task, to limit the rate of updates that the browser receives."""
        if not self.executor.blocking:
            time.sleep(seconds)


class LatestTaskExecutor:
    """Runs one task at a time, and keeps only the latest pending one. If `blocking`, it uses the calling thread."""

    def __init__(self, lock: AbstractContextManager, on_done: DoneCallback, blocking: bool) -> None:
        self.lock, self.on_done, self.blocking = lock, on_done, blocking
        self.pending_task: Task | None = None
        self.is_paused = False  # the running task waits for user input
        self._running_task: Task | None = None
        self._is_draining = False

    @property
    def is_busy(self) -> bool:
        return self._is_draining and not self.is_paused

    def submit(self, function: Callable[[Task], None], delay: float = 0) -> None:
        """Run `function` after the running task has finished. `delay` debounces it, in seconds."""
        with self.lock:
            self.pending_task = Task(self, function, 0 if self.blocking else delay)
            if self._is_draining:
                return
            self._is_draining = True
        if self.blocking:
            self._drain()
        else:  # a daemon, unlike a ThreadPoolExecutor's worker: a paused run must not block the interpreter's exit
            threading.Thread(target=self._drain, name="graphcl-executor", daemon=True).start()

    def restart(self, function: Callable[[Task], None], delay: float = 0) -> None:
        self.cancel()
        self.submit(function, delay)

    def cancel(self) -> None:
        with self.lock:
            self.pending_task, self.is_paused = None, False
            if self._running_task:
                self._running_task.is_cancelled = True
                self._running_task.on_cancel()

    def _drain(self) -> None:
        try:
            tasks_may_start.wait()
            while task := self._pop_task():
                self._run_task(task)
        except KeyboardInterrupt:
            self._running_task, self.pending_task, self._is_draining = None, None, False
            raise

    def _pop_task(self) -> Task | None:
        while True:
            with self.lock:
                if (task := self.pending_task) is None or task.start_time <= time.monotonic():
                    self._running_task, self.pending_task, self._is_draining = task, None, task is not None
                    return task
            time.sleep(0.02)

    def _run_task(self, task: Task) -> None:
        failure = None
        try:
            task.function(task)
        except TaskCancelledError:
            return
        except Exception as error:
            failure = error
        with self.lock:
            if not task.is_cancelled:
                self.on_done(failure)
