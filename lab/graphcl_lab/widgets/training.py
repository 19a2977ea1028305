"""Controls the single training run of a group of linked instruments."""

import threading
from contextlib import suppress

from graphcl_core import Estimator, Remote
from graphcl_lab.widgets.executor import DoneCallback, LatestTaskExecutor, Task, TaskCancelledError
from graphcl_lab.widgets.shutdown import call_at_shutdown
from graphcl_lab.widgets.slider_priority import YieldingRemote
from graphcl_lab.widgets.state import State
from graphcl_lab.workflows.recording import Recording
from graphcl_lab.workflows.train_run import fit_and_store

ACTIVE_STATUSES = ("running", "paused", "stopping")
SHUTDOWN_TIMEOUT_SECONDS = 60


class TrainingController:
    """Every command is idempotent, so a double click starts one run."""

    def __init__(self, state: State) -> None:
        self.state, self._remote = state, Remote()
        self.recording: Recording | None = None
        self.executor = LatestTaskExecutor(state.lock, lambda error: None, state.blocking)
        state.executors.append(self.executor)
        state.observe(lambda _: self.cancel(), "graphs")
        self._is_idle = threading.Event()
        self._is_idle.set()

    @property
    def has_unstored_run(self) -> bool:
        """Whether a run has started and is not yet stored."""
        return not self._is_idle.is_set()

    def play(self, on_done: DoneCallback, one_epoch: bool = False) -> None:
        """Resume the run, or start one with the current hyperparameters and call `on_done` when it ends."""
        state = self.state
        with state.callbacks.hold():
            if is_new_run := state.status not in ("running", "paused"):
                (model := state.create_model()).check_settings(state.graphs)
                self._remote, self.executor.on_done = YieldingRemote(), on_done
                if self.recording:  # its task is replaced if it has not started
                    self.recording.is_training = False
                state.recording = self.recording = state.resolve_recording(model)
                self.recording.is_training = True
                on_done(None)
            remote, recording = self._remote, state.recording
            (remote.step if one_epoch else remote.resume)()
            self._set_status("running")
        if is_new_run:
            self.executor.submit(lambda task: self._train(task, model, recording, remote))

    def pause(self) -> None:
        with self.state.lock:
            if self.state.status == "running":
                self._remote.pause()
                self._set_status("paused")

    def stop(self) -> None:
        """End the run early, and store its model."""
        with self.state.lock:
            if self.state.status in ACTIVE_STATUSES:
                self._remote.stop()
                self._set_status("stopping")

    def cancel(self) -> None:
        """End the run, and store it without updating the instruments."""
        with self.state.lock:
            self.executor.cancel()
            self._remote.stop()
            if self.recording:
                self.recording.is_training, self.recording = False, None
            self._set_status("idle")

    def store_at_shutdown(self) -> None:
        """End the run, and block until it is stored."""
        if self.has_unstored_run:
            self.cancel()
            self._is_idle.wait(SHUTDOWN_TIMEOUT_SECONDS)

    def _set_status(self, status: str) -> None:
        self.executor.is_paused, self.state.status = status == "paused", status

    def _train(self, task: Task, model: Estimator, recording: Recording, remote: Remote) -> None:
        state, final_status = self.state, "failed"

        def on_epoch(model: Estimator) -> None:
            with suppress(TaskCancelledError), task.lock_for_update(), state.callbacks.hold():
                recording.add_checkpoint(model)
                state.checkpoint_revision += 1
                if remote.paused and len(model.history_) < model.epochs:
                    self.pause()
                elif remote.paused:  # after the last epoch, the run continues until it is stored
                    self._set_status("running")

        try:
            self._is_idle.clear()
            with call_at_shutdown(self.store_at_shutdown):
                graphs, store = recording.graphs, state.store
                recording.stored, _ = fit_and_store(
                    graphs, model, store, holdout=recording.holdout, reuse=False, remote=remote, on_epoch=on_epoch
                )
            final_status = "finished" if recording.frames[-1].epoch == model.epochs else "stopped"
        except KeyboardInterrupt:
            final_status = "stopped"
            raise
        finally:
            self._is_idle.set()
            with state.callbacks.hold():
                recording.is_training = False
                if remote is self._remote and not task.is_cancelled:  # otherwise the status is the next run's
                    self._set_status(final_status)
                state.score_revision += 1
                state.store_revision += 1
