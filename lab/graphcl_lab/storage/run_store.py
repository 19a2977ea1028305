"""Runs on disk. Each is a directory that is written atomically, and holds only JSON, safetensors and .npy files."""

import io
import json
import os
import shutil
import tempfile
import time
import warnings
import zlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from graphcl_core import Graphs
from graphcl_core.runtime import RUN_FILES, RUN_ID
from graphcl_lab.data.hashing import compute_data_digest
from graphcl_lab.data.input_files import RUN_STORE_MARKER
from graphcl_lab.evaluation.given_split import Holdout
from graphcl_lab.evaluation.metrics import Score

if TYPE_CHECKING:  # listing runs does not import torch
    from graphcl_core import Estimator, Method
    from graphcl_lab.evaluation.protocol import EvaluationProtocol

type Keys = tuple[str, ...]  # job keys, one per seed
type JsonObject = dict[str, Any]
FORMAT = 2
RECORD_FILE, MODEL_FILE, EMBEDDINGS_FILE = RUN_FILES
METHOD_TITLES = {"gae": "GAE", "infomax": "Infomax"}
TEMPORARY_DIRECTORY, QUARANTINE_DIRECTORY = ".drafts", ".damaged"
MAX_TEMPORARY_AGE_SECONDS = 3600  # an older temporary directory was left by a killed process


class CorruptRunError(ValueError):
    pass


def _describe_method(record: JsonObject) -> str:
    method: str = record["method"]
    return " + ".join(record["views"]) if method == "graphcl" else METHOD_TITLES.get(method, method)


def _compute_file_crc(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(2**24):
            checksum = zlib.crc32(block, checksum)
    return checksum


def serialize_array(array: np.ndarray) -> bytes:
    np.save(buffer := io.BytesIO(), array, allow_pickle=False)
    return buffer.getvalue()


@dataclass(frozen=True)
class Run:
    """A stored run; `record` is its run.json."""

    directory: Path
    record: JsonObject

    @classmethod
    def open(cls, directory: Path, verify: bool = True) -> Run:
        try:
            record = json.loads((directory / RECORD_FILE).read_bytes())
            if record["format"] == 1:
                record["method"] = record.get("objective", "GraphCL").lower()
            if record["format"] <= FORMAT:
                record.setdefault("level", "graph")
                record["data"]["digest"], record["settings"]["seed"], record["history"], record["views"]
                for name in (MODEL_FILE, EMBEDDINGS_FILE) if verify else ():
                    if _compute_file_crc(directory / name) != record["checksums"][name]:
                        raise ValueError(f"{name} does not match its checksum")
        except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError) as error:
            raise CorruptRunError(f"Run {directory.name} is corrupt ({type(error).__name__}: {error}).") from None
        if record["format"] > FORMAT:
            raise ValueError(f"Run {directory.name} is from a newer GraphCL Lab. Upgrade to read it.")
        return cls(directory, record)

    def __repr__(self) -> str:
        return f"Run({self.id}: {_describe_method(self.record)} on {self.record['data']['name']})"

    @property
    def id(self) -> str:
        return self.directory.name

    @property
    def created(self) -> datetime:
        return datetime.fromisoformat(self.record["created"])

    @property
    def history(self) -> pd.DataFrame:
        return pd.DataFrame(self.record["history"])

    @property
    def embeddings(self) -> np.ndarray:
        return np.load(self.directory / EMBEDDINGS_FILE, allow_pickle=False)

    @property
    def scores(self) -> list[JsonObject]:
        """The stored scores of the run, each with "probe", "protocol", "metric", "value" and "controls"."""
        scores = [stored[0] for path in sorted(self.directory.glob("scores/*")) if (stored := _read_score(path))]
        for metadata in scores:
            control_values = {
                name: [stored[0]["value"] for path in paths if (stored := _read_score(self.directory.parent / path))]
                for name, paths in metadata["controls"].items()
            }
            metadata["controls"] = {name: float(np.mean(values)) for name, values in control_values.items() if values}
        return scores

    def was_trained_on(self, graphs: Graphs, holdout: Holdout | None) -> bool:
        """Whether the run was trained on exactly `graphs` without `holdout`."""
        data = self.record["data"]
        stored, expected = data.get("held_out") or {}, holdout.to_dict() if holdout else {}
        return data["digest"] == compute_data_digest(graphs) and stored.get("digest") == expected.get("digest")

    def model(
        self, device: str = "auto", encoder: Callable | str | None = None, method: type[Method] | None = None
    ) -> Estimator:
        """Load the model. A user-defined `encoder` or `method` must be passed again."""
        from graphcl_core import METHODS, GraphCL

        stored_method = METHODS.get(self.record["method"])  # a model file of format 1 does not name it
        model = GraphCL.load(self.directory, device=device, encoder=encoder, method=stored_method or method)
        model.reader_options_ |= self.record["data"].get("reading", {})  # version 0.3.0 stored them only in run.json
        return model


class RunStore:
    """The directory of runs: `root`, or GRAPHCL_RUNS, or ./runs. Several processes may share it."""

    def __init__(self, root: str | Path | RunStore | None = None) -> None:
        root = root.root if isinstance(root, RunStore) else root
        self.root: Path = Path(root or os.environ.get("GRAPHCL_RUNS") or "runs").expanduser().absolute()

    def __repr__(self) -> str:
        return f"RunStore({str(self.root)!r})"

    def prepare_directory(self) -> None:
        """Raise OSError before training if the store is not writable, and delete stale temporary directories."""
        marker = self.root / RUN_STORE_MARKER / f"{os.getpid()}-{time.monotonic_ns()}"
        self._write_atomically(marker, {"marker": b"1"})
        shutil.rmtree(marker, ignore_errors=True)
        for directory in self.root.glob(f"{TEMPORARY_DIRECTORY}/*"):
            with suppress(OSError):  # another process has deleted it
                if time.time() - directory.stat().st_mtime > MAX_TEMPORARY_AGE_SECONDS:
                    shutil.rmtree(directory)

    def find_run(self, run_id: str) -> Run | None:
        """Return the run, or None if it is missing or corrupt. A corrupt run is moved to `QUARANTINE_DIRECTORY`."""
        directory = self.root / run_id
        if not directory.exists():
            return None
        try:
            return Run.open(directory)
        except CorruptRunError as error:
            destination = self._move_directory(directory, QUARANTINE_DIRECTORY)
            warnings.warn(f"{error} It was moved to {destination} and is trained again.", stacklevel=2)
            return None

    def add_run(self, run_id: str, files: dict[str, bytes]) -> Run:
        self._write_atomically(self.root / run_id, files)
        return Run.open(self.root / run_id, verify=False)

    def __getitem__(self, name: str | Path) -> Run:
        """Return the run whose id, id prefix or directory is `name`."""
        return Run.open(Path(name) if (Path(name) / RECORD_FILE).exists() else self._find_run_directory(str(name)))

    def delete(self, *names: str) -> list[str]:
        """Delete runs and return their ids. Nothing is deleted unless each of `names` matches exactly one run."""
        directories = sorted({self._find_run_directory(name) for name in names})
        for directory in directories:
            shutil.rmtree(self._move_directory(directory, TEMPORARY_DIRECTORY))
        return [directory.name for directory in directories]

    def table(self) -> pd.DataFrame:
        """Return one row per run, oldest first. An unreadable run has its error in the column "problem"."""
        rows = []
        for directory in self._list_run_directories():
            try:
                record = Run.open(directory).record
                row = {"created": record["created"], "data": record["data"]["name"], "views": _describe_method(record)}
                row |= {"method": record["method"], "level": record["level"]}
                row |= {"seed": record["settings"]["seed"], "epochs": record["epochs_completed"]}
                rows.append({"run": directory.name, **row, "loss": (record["history"] or [{}])[-1].get("loss")})
            except (ValueError, KeyError) as error:
                rows.append({"run": directory.name, "problem": str(error)})
        columns = ["run", "created", "data", "level", "method", "views", "seed", "epochs", "loss", "problem"]
        return pd.DataFrame(rows, columns=columns).sort_values("created", ignore_index=True, kind="stable")

    def read_score(self, key: str, task: EvaluationProtocol, is_run: bool) -> Score | None:
        """Return the stored score of the run or control `key`, or None. A corrupt score is deleted."""
        directory = self._get_score_directory(key, task, is_run)
        if not directory.exists():
            return None
        if stored := _read_score(directory):
            return Score(stored[0]["value"], stored[1], stored[0].get("details", {}))
        shutil.rmtree(self._move_directory(directory, TEMPORARY_DIRECTORY), ignore_errors=True)
        return None

    def add_score(
        self, key: str, task: EvaluationProtocol, is_run: bool, score: Score, controls: Mapping[str, Keys]
    ) -> None:
        """Store `score`. `controls` has the keys of the jobs to report it with, which need not have finished."""
        if is_run and not (self.root / key).exists():  # the run has been deleted
            return
        influence = serialize_array(score.influence)
        metadata = {"format": FORMAT, "probe": task.probe.name, "protocol": task.description, "metric": task.metric}
        metadata |= {"value": score.value, "checksum": zlib.crc32(repr(score.value).encode() + influence)}
        metadata |= {"details": score.details} if score.details else {}
        metadata["controls"] = {name: [_get_control_path(key, task) for key in keys] for name, keys in controls.items()}
        files = {"score.json": json.dumps(metadata).encode(), "influence.npy": influence}
        self._write_atomically(self._get_score_directory(key, task, is_run), files)

    def _get_score_directory(self, key: str, task: EvaluationProtocol, is_run: bool) -> Path:
        return self.root / key / "scores" / task.key if is_run else self.root / _get_control_path(key, task)

    def _list_run_directories(self) -> list[Path]:
        return sorted(directory for directory in self.root.glob("*/") if RUN_ID.fullmatch(directory.name))

    def _find_run_directory(self, prefix: str) -> Path:
        matches = [path for path in self._list_run_directories() if prefix and path.name.startswith(prefix.lower())]
        if len(matches) != 1:
            problem = f"{len(matches)} runs start with" if matches else "There is no run"
            raise ValueError(f"{problem} {prefix!r} in {self.root}. `graphcl runs` lists them.")
        return matches[0]

    def _move_directory(self, directory: Path, parent_name: str) -> Path:
        """Move `directory` atomically into a new subdirectory of `parent_name`, and return that."""
        (self.root / parent_name).mkdir(exist_ok=True)
        destination = Path(tempfile.mkdtemp(prefix=f"{directory.name}-", dir=self.root / parent_name))
        with suppress(FileNotFoundError):  # another process has moved it
            directory.rename(destination / directory.name)
        return destination

    def _write_atomically(self, target: Path, files: dict[str, bytes]) -> None:
        try:
            for directory in (self.root / TEMPORARY_DIRECTORY, target.parent):
                directory.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=self.root / TEMPORARY_DIRECTORY) as temporary_root:
                (staging := Path(temporary_root, target.name)).mkdir()
                for name, content in files.items():
                    (staging / name).write_bytes(content)
                staging.rename(target)
        except OSError as error:
            if not target.is_dir():  # otherwise another process has just stored the same files
                raise OSError(
                    f"Cannot write to the run store {self.root}: {error.strerror}. Stored runs are intact. "
                    "Free disk space, or choose another directory with --runs or GRAPHCL_RUNS, and rerun to resume."
                ) from None


def _get_control_path(key: str, task: EvaluationProtocol) -> str:
    return f".controls/{key}-{task.key}"


def _read_score(directory: Path) -> tuple[JsonObject, np.ndarray] | None:
    with suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
        metadata = json.loads((directory / "score.json").read_bytes())
        influence = (directory / "influence.npy").read_bytes()
        if metadata.pop("checksum") == zlib.crc32(repr(metadata["value"]).encode() + influence):
            return metadata, np.load(io.BytesIO(influence), allow_pickle=False)
    return None
