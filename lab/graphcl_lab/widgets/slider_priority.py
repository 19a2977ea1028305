"""Background work gives a moving slider priority, since they share the interpreter lock and often few cores."""

import time

from graphcl_core import Remote

IDLE_SECONDS = 0.3  # after its last step, a slider counts as released
MAX_DELAY_SECONDS = 1.0  # for each unit of work, so that it still progresses
_release_time = 0.0


def record_slider_step() -> None:
    global _release_time
    _release_time = time.monotonic() + IDLE_SECONDS


def wait_for_sliders() -> None:
    deadline = time.monotonic() + MAX_DELAY_SECONDS
    while (seconds := min(_release_time, deadline) - time.monotonic()) > 0:
        time.sleep(seconds)


class YieldingRemote(Remote):
    def wait(self) -> bool:
        wait_for_sliders()
        return super().wait()
