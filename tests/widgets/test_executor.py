import threading
import time

import pytest
from threadpoolctl import threadpool_info

from graphcl_core.runtime import limit_threads
from graphcl_lab.widgets.executor import LatestTaskExecutor


@pytest.mark.parametrize(
    ("submit", "expected"), [(LatestTaskExecutor.submit, ["slow", "latest"]), (LatestTaskExecutor.restart, ["latest"])]
)
def test_only_the_latest_task_is_pending_and_a_cancelled_one_cannot_update(submit, expected):
    completed, started, release = [], threading.Event(), threading.Event()
    executor = LatestTaskExecutor(threading.RLock(), lambda error: None, blocking=False)

    def create_task(name):
        def record_name(task):
            started.set()
            release.wait()
            with task.lock_for_update():
                completed.append(name)

        return record_name

    executor.submit(create_task("slow"))
    started.wait()
    submit(executor, create_task("skipped"))
    submit(executor, create_task("latest"))
    release.set()
    while executor.is_busy:
        time.sleep(0.01)
    assert completed == expected


def test_failure_is_reported_and_the_next_task_runs():
    errors = []
    executor = LatestTaskExecutor(threading.RLock(), errors.append, blocking=True)
    executor.submit(lambda task: 1 / 0)
    executor.submit(lambda task: None)
    assert [type(error) for error in errors] == [ZeroDivisionError, type(None)]


def test_overlapping_thread_limits_apply_and_restore_the_thread_count():
    def get_thread_counts():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    entered, exited, observed = threading.Event(), threading.Event(), []

    def enter_second():
        with limit_threads():
            entered.set()
            exited.wait()
            observed.append(get_thread_counts())

    before, thread = get_thread_counts(), threading.Thread(target=enter_second)
    with limit_threads():
        thread.start()
        entered.wait()
    exited.set()
    thread.join()
    assert observed == [{1}] and get_thread_counts() == before
