"""Progress bars, which appear only when standard error is a terminal."""

import threading

from tqdm import tqdm


class ProgressBar(tqdm):
    monitor_interval = 0  # no monitor thread, which would outlive the bar

    def __init__(self, enabled: bool = True, **options: object) -> None:
        super().__init__(disable=None if enabled else True, leave=False, miniters=0, **options)


# tqdm's default lock is a named semaphore, which is reported as leaked when a kernel is terminated.
ProgressBar.set_lock(threading.RLock())
