"""Serializes a trained model as the files of a run."""

import json
import zlib
from datetime import UTC, datetime

import numpy as np
import torch

from graphcl_core import METHODS, Estimator, Graphs, serialization
from graphcl_lab.data.hashing import compute_data_digest
from graphcl_lab.evaluation.given_split import Holdout
from graphcl_lab.storage.cache_keys import METHOD_VERSION
from graphcl_lab.storage.run_store import EMBEDDINGS_FILE, FORMAT, MODEL_FILE, RECORD_FILE, serialize_array


def pack_run(graphs: Graphs, model: Estimator, embeddings: np.ndarray, holdout: Holdout | None) -> dict[str, bytes]:
    """Return the files of a run as bytes, so that a worker with no shared disk can send them."""
    files = {MODEL_FILE: serialization.serialize_model(model), EMBEDDINGS_FILE: serialize_array(embeddings)}
    record = {
        "format": FORMAT,
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "data": {"name": graphs.title, "digest": compute_data_digest(graphs), "graphs": len(graphs)}
        | {"reading": model.reader_options_, "source": graphs.info.get("source")}
        | {"held_out": holdout and holdout.to_dict()},
        "settings": serialization.describe_settings(model)
        | {"device": model.device_.type, "threads": model.thread_count},
        "method": serialization.describe_component(METHODS, model.method),
        "level": model.active_level,
        "backend": model.backend_,
        "views": [repr(view) for view in model.active_views],
        "epochs_completed": model.history_[-1]["epoch"] if model.history_ else 0,
        "history": model.history_,
        "versions": {"method": METHOD_VERSION, "torch": str(torch.__version__), "numpy": np.__version__},
        "checksums": {name: zlib.crc32(content) for name, content in files.items()},
    }
    return files | {RECORD_FILE: json.dumps(record, indent=1).encode()}
