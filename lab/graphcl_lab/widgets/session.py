"""Saves the work of a dashboard page, and restores it in the new kernel that a reload starts.

Each kernel writes one file in the run store. The page keeps that file's key, and gives it to its next kernel.
"""

import json
import os
import re
import secrets
import shutil
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any

import psutil
import traitlets as t

from graphcl_core import Graphs
from graphcl_core.runtime import write_text
from graphcl_lab.data import load
from graphcl_lab.data.hashing import compute_data_digest
from graphcl_lab.data.load_arguments import LOAD_ARGUMENTS
from graphcl_lab.evaluation.protocol import EvaluationProtocol, Probe
from graphcl_lab.widgets.components import Component, read_assets
from graphcl_lab.widgets.executor import Task, tasks_may_start
from graphcl_lab.widgets.instrument import Instrument
from graphcl_lab.widgets.model_choice import describe_given, parse_given
from graphcl_lab.widgets.shutdown import call_at_shutdown
from graphcl_lab.widgets.state import SESSION_DIRECTORY
from graphcl_lab.workflows.recording import Recording

type Snapshot = dict[str, Any]

SAVE_INTERVAL_SECONDS = 0.5
STORE_TIMEOUT_SECONDS = 20  # for the previous kernel to store its run
MAX_AGE_SECONDS = 30 * 24 * 3600
SAVED_TRAITS = ("index", "dice", "selection", "removed_nodes", "removed_edges")
KEY_PATTERN = re.compile("[0-9a-f]{32}")


class SessionLink(Component):
    """On a page that Voila serves, it keeps `key` in the tab's storage, and sends the previous one with "attach"."""

    _esm = read_assets("session.js")
    key = t.Unicode().tag(sync=True)


class Session:
    def __init__(self, owner: Instrument) -> None:
        self._owner, self.state, self._executor = owner, owner.state, owner.create_executor()
        self._directory, self._key = self.state.store.root / SESSION_DIRECTORY, secrets.token_hex(16)
        self._initial_graphs, self._start_time = self.state.graphs, time.time()
        self._saved_text: str | None = None
        self._is_attached, self._closed = False, threading.Event()
        self.link = SessionLink(_dom_classes=("gcl-blank",))
        owner.add_listener(self.link, "attach", self.attach)
        owner.exit_stack.callback(self._closed.set)

    def attach(self, previous_key: str | None) -> None:
        """Restore the session `previous_key`, if it began with the same data as this one. Then save periodically."""
        tasks_may_start.set()
        if self._is_attached:
            return
        self._is_attached, self._initial_digest = True, compute_data_digest(self._initial_graphs)
        self._executor.submit(partial(self._restore_data, previous_key))
        self._owner.exit_stack.enter_context(call_at_shutdown(self.save_at_shutdown))
        threading.Thread(target=self._save_periodically, name="graphcl-session", daemon=True).start()

    def save(self) -> None:
        with self.state.lock:
            if self._executor.is_busy or self._closed.is_set():  # the previous file is kept until it is restored
                return
            text = json.dumps(self._take_snapshot(), default=str)
            if text != self._saved_text:
                self._directory.mkdir(parents=True, exist_ok=True)
                write_text(text, self._directory / f"{self._key}.json", ())
                self._saved_text, self.link.key = text, self._key

    def _save_periodically(self) -> None:
        while not self._closed.wait(SAVE_INTERVAL_SECONDS):
            self._owner.run_action(self.save, source=self)

    def save_at_shutdown(self) -> None:
        self._owner.training.store_at_shutdown()
        self.save()

    def _take_snapshot(self) -> Snapshot:
        state = self.state
        probe = {field.name: getattr(state.probe, field.name) for field in fields(Probe) if field.repr}
        return {
            "initial_digest": self._initial_digest,
            "data": None if state.graphs is self._initial_graphs else _describe_data(state.graphs),
            "digest": compute_data_digest(state.graphs),
            "settings": describe_given(state.given_settings),
            "traits": {"probe": probe} | {name: getattr(state, name) for name in SAVED_TRAITS},
            "runs": [_describe_run(run, state.protocol) for run in state.recordings if run.stored],
            "displayed_run": state.recording.number,
            "training_pid": os.getpid() if self._owner.training.has_unstored_run else None,
            "instruments": {key: get_value() for key, (get_value, _) in state.restorers.items()},
        }

    def _read_snapshot(self, key: object) -> Snapshot | None:
        with suppress(OSError, ValueError):
            if isinstance(key, str) and KEY_PATTERN.fullmatch(key):
                snapshot = json.loads((self._directory / f"{key}.json").read_bytes())
                return snapshot if snapshot["initial_digest"] == self._initial_digest else None
        return None

    def _restore_data(self, key: str | None, task: Task) -> None:
        state, snapshot = self.state, self._read_snapshot(key)
        self._delete_expired_files(json.dumps(snapshot))
        data = snapshot and snapshot["data"]
        if not data and any(Path(path).stat().st_mtime > self._start_time for path in state.graphs.input_paths):
            data = _describe_data(state.graphs)  # the file has changed since this kernel was preheated
        graphs, failure = state.graphs, None
        try:
            graphs = _load_data(data) if data else graphs
        except (ValueError, OSError) as error:  # the file has moved, but the other sources can be restored
            failure = error
        with task.lock_for_update(), state.callbacks.hold():
            if graphs is not state.graphs:
                state.graphs = graphs  # this cancels `task`
            self._owner.set_error(task, failure)
            state.store_revision += 1
            if snapshot:
                self._executor.submit(partial(self._restore_runs, key, snapshot))
            if snapshot and not failure:
                self._try_restoring(lambda: state.replace_settings(parse_given(snapshot["settings"])))
            if snapshot and snapshot["digest"] == compute_data_digest(state.graphs):
                traits = snapshot["traits"]
                self._try_restoring(lambda: state.update(**traits | {"probe": Probe(**traits["probe"])}))

    def _restore_runs(self, key: str | None, snapshot: Snapshot, task: Task) -> None:
        state, deadline = self.state, time.monotonic() + STORE_TIMEOUT_SECONDS
        while (pid := snapshot["training_pid"]) and psutil.pid_exists(pid) and time.monotonic() < deadline:
            task.raise_if_superseded()
            time.sleep(0.1)
            snapshot = self._read_snapshot(key) or snapshot
        snapshot = self._read_snapshot(key) or snapshot
        with task.lock_for_update(), state.callbacks.hold():
            is_untouched = not state.recordings  # otherwise the user has already started another run
            for item in snapshot["runs"] if snapshot["digest"] == compute_data_digest(state.graphs) else ():
                with suppress(ValueError):  # it was deleted since
                    run = state.resolve_recording(item["id"], item["number"] if is_untouched else None)
                    run.restored_scores = {key: dict(points) for key, points in item["scores"].items()}
                    if is_untouched and run.number == snapshot["displayed_run"]:
                        state.recording = run
            for name, value in snapshot["instruments"].items():  # in order, since one may add other restorers
                if name in state.restorers:
                    self._try_restoring(partial(state.restorers[name][1], value))

    def _try_restoring(self, restore: Callable[[], object]) -> None:
        """A value that no longer applies is reported, and does not prevent the others from being restored."""
        self._owner.run_action(restore, source=object())

    def _delete_expired_files(self, snapshot_text: str) -> None:
        """Delete the sessions and uploads that no page has used for MAX_AGE_SECONDS."""
        for path in self._directory.glob("*"):
            with suppress(OSError):  # another kernel has deleted it
                if path.name in snapshot_text:
                    path.touch()
                elif time.time() - path.stat().st_mtime > MAX_AGE_SECONDS:
                    shutil.rmtree(path) if path.is_dir() else path.unlink()


def _describe_run(run: Recording, protocol: EvaluationProtocol | None) -> Snapshot:
    scores = {protocol.key: list(run.collect_scores(protocol.key).items())} if protocol else {}
    return {"number": run.number, "id": run.stored and run.stored.id, "scores": scores}


def _describe_data(graphs: Graphs) -> Snapshot | None:
    """Return None for graphs that were made in Python."""
    source, arguments = graphs.info.get("source"), LOAD_ARGUMENTS.get(graphs)
    return source | {"name": arguments[0][0], "given_options": arguments[1]} if source and arguments else None


def _load_data(data: Snapshot) -> Graphs:
    graphs = load(data["data"], **data["options"])
    LOAD_ARGUMENTS[graphs] = ((data["name"],), data["given_options"])
    return graphs
