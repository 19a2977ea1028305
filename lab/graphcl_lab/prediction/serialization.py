"""A predictor file: arrays as safetensors, and a tree of known dataclasses as JSON in its header. Nothing is pickled.

The names of the stored classes and of their fields are part of the format.
"""

import json
import tempfile
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from scipy import sparse

from graphcl_core import Estimator
from graphcl_core.data import ConnectivityEncoder, FeatureEncoder
from graphcl_core.serialization import MODEL_FILE, serialize_model
from graphcl_lab.data.hashing import compute_digest
from graphcl_lab.evaluation import baseline_features, node_controls, ridge
from graphcl_lab.prediction import domain, learners, steps, summary, tasks

FORMAT = 1
HEADER_KEY = "graphcl_predictor"
STORED_CLASSES: dict[str, type] = {
    item.__name__: item
    for item in (
        *(ConnectivityEncoder, FeatureEncoder, node_controls.NodeFeatures, ridge.LinearModel),
        *(baseline_features.CountFeatures, baseline_features.Discretizer, baseline_features.MorganCounts),
        baseline_features.RawPixels,
        *(baseline_features.SubtreeCounts, steps.Descriptors, steps.Embeddings, steps.GaussianKernel, steps.LogCounts),
        *(steps.MatrixFormat, steps.Projection, steps.StandardScores, steps.TanimotoKernel),
        *(learners.ColumnModels, learners.Constant, learners.Finetuned, learners.Neighbors, learners.Trees),
        *(domain.Domain, summary.ValidationSummary, tasks.ClassTask, tasks.NumberTask),
    )
}


class _Writer:
    """An array, model or dataclass is an entry of `objects`, written once however often it is referenced."""

    def __init__(self) -> None:
        self.objects: list[list[Any]] = []
        self.tensors: dict[str, np.ndarray] = {}
        self._indices: dict[int, int] = {}

    def encode(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {"dict": {key: self.encode(item) for key, item in value.items()}}
        if isinstance(value, tuple):
            return {"tuple": list(map(self.encode, value))}
        if isinstance(value, list):
            return list(map(self.encode, value))
        if not (is_dataclass(value) or isinstance(value, np.ndarray | Estimator | sparse.csr_matrix)):
            return value
        if id(value) not in self._indices:
            self.objects.append(self._describe(value))
            self._indices[id(value)] = len(self.objects) - 1
        return {"object": self._indices[id(value)]}

    def _describe(self, value: Any) -> list[Any]:
        if isinstance(value, Estimator):
            return ["model", self._add_tensor(np.frombuffer(serialize_model(value), np.uint8))]
        if isinstance(value, sparse.csr_matrix):
            return ["sparse", [*map(self._add_tensor, (value.data, value.indices, value.indptr)), value.shape]]
        if isinstance(value, np.ndarray) and value.dtype.kind in "OU":  # the header has a size limit
            return ["json", self._add_tensor(np.frombuffer(_to_json(value.tolist()).encode(), np.uint8))]
        if isinstance(value, np.ndarray):
            return ["array", self._add_tensor(value)]
        return [type(value).__name__, {item.name: self.encode(getattr(value, item.name)) for item in fields(value)}]

    def _add_tensor(self, array: np.ndarray) -> str:
        self.tensors[name := str(len(self.tensors))] = np.ascontiguousarray(array)
        return name


def _to_json(value: object) -> str:
    return json.dumps(value, default=lambda item: item.item() if isinstance(item, np.generic) else str(item))


def serialize_state(state: dict[str, Any]) -> bytes:
    writer = _Writer()
    content = _to_json({"state": writer.encode(state), "objects": writer.objects})
    header = {"format": FORMAT, "digest": compute_digest(content, writer.tensors), "content": content}
    return safetensors.numpy.save(writer.tensors, {HEADER_KEY: json.dumps(header)})


def read_state(path: Path, load_model: Callable[[str], Estimator]) -> dict[str, Any]:
    """Return the state that was serialized. `load_model` reads an encoder from a directory with its model file."""
    content, tensors = _read_file(path)
    objects: list[Any] = []

    def decode(value: Any) -> Any:
        match value:
            case {"dict": items}:
                return {key: decode(item) for key, item in items.items()}
            case {"tuple": items}:
                return tuple(map(decode, items))
            case {"object": index}:
                return objects[index]
            case list():
                return list(map(decode, value))
        return value

    def build_object(kind: str, value: Any) -> Any:
        match kind:
            case "array":
                return tensors[value]
            case "json":
                return np.array(json.loads(tensors[value].tobytes()), object)
            case "sparse":
                matrix = sparse.csr_matrix(tuple(tensors[name] for name in value[:3]), tuple(value[3]))
                matrix.check_format()
                return matrix
            case "model":
                with tempfile.TemporaryDirectory() as directory:
                    Path(directory, MODEL_FILE).write_bytes(tensors[value].tobytes())
                    return load_model(directory)
        return STORED_CLASSES[kind](**{name: decode(item) for name, item in value.items()})

    try:
        for kind, value in content["objects"]:  # each refers only to earlier ones
            objects.append(build_object(kind, value))
        return decode(content["state"])
    except (LookupError, TypeError) as error:
        raise ValueError(f"{path} holds a model that this version cannot read ({error}). Upgrade to read it.") from None


def _read_file(path: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    if not path.is_file():
        raise ValueError(f"The predictor {path} is not a file. Write one with graphcl predict --save-predictor PATH.")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            if "graphcl" in (metadata := file.metadata() or {}):
                raise ValueError(f"{path} holds an encoder and no predictor. Pass it as --run, with labeled data.")
            header = json.loads(metadata[HEADER_KEY])
            if header["format"] > FORMAT:
                raise ValueError(f"{path} has format {header['format']}, from a newer GraphCL Lab. Upgrade to read it.")
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (it is not a dict)
        if header["digest"] == compute_digest(header["content"], tensors):
            return json.loads(header["content"]), tensors
        reason = "its checksum does not match"
    except (safetensors.SafetensorError, KeyError, TypeError, json.JSONDecodeError) as error:
        reason = str(error)
    raise ValueError(f"{path} is corrupt, or is not a predictor ({reason}). Write it again with --save-predictor.")
