"""Cache keys: digests of everything that determines the result of a run."""

import uuid
import zlib
from collections.abc import Callable
from importlib.metadata import version
from numbers import Number
from pathlib import Path

import numpy as np
import torch
from sklearn.base import clone
from torch import nn

import graphcl_core
from graphcl_core import Augmentation, Compose, Estimator, Graphs, Identity, OneOf
from graphcl_core.data import Nodes
from graphcl_core.node_loader import sample_neighborhoods
from graphcl_core.registry import AUGMENTATIONS
from graphcl_core.runtime import RUN_ID, PygUnavailableError, resolve_device
from graphcl_core.serialization import describe_settings
from graphcl_lab.data.hashing import compute_data_digest, compute_digest
from graphcl_lab.evaluation.given_split import Holdout
from graphcl_lab.storage.user_code import compute_object_digest, is_user_module

METHOD_VERSION = 6  # increment it when a change outside graphcl_core gives different results
SAMPLE_SIZE = 32
SAMPLE_STEP_COUNT = 2  # the second step starts from updated weights and statistics


def _checksum_core_files() -> list[int]:
    return [zlib.crc32(path.read_bytes()) for path in _CORE_FILES if path.exists()]


_CORE_FILES = sorted(Path(graphcl_core.__file__).parent.rglob("*.py"))
_IMPORTED_CHECKSUMS = _checksum_core_files()


def compute_source_digest() -> str:
    """Return a digest of the source of graphcl_core, so that no stored run hides an edit to it.

    Workers and reloaded modules run the present source, whereas this process may run the imported one.
    """
    return compute_digest(_IMPORTED_CHECKSUMS, _checksum_core_files())


def compute_method_digest(
    graphs: Graphs,
    model: Estimator,
    device_type: str | None = None,
    source_digest: str | None = None,
    holdout: Holdout | None = None,
) -> str:
    """Return a digest of `graphs` and all settings but seed and epochs. Call it before training changes any global."""
    settings = describe_settings(model)
    del settings["seed"], settings["epochs"]
    settings |= {"device": device_type or resolve_device(model.device).type, "threads": model.thread_count}
    settings["views"] = [_describe_view(view, graphs) for view in model.views]
    active = model.get_active_settings() | {"views": None, "device": None}
    code = {name: value for name, value in active.items() if not isinstance(value, str | Number | None)}
    code |= {
        str(index): item for index, item in enumerate((type(model), model.method)) if is_user_module(item.__module__)
    }
    if code:
        # First, since PyG adds methods to a layer's class when it is first instantiated.
        settings["sample"] = _digest_or_randomize(lambda: _train_on_sample(model, graphs))
        settings |= dict.fromkeys(code, _digest_or_randomize(lambda: code))
    settings |= {"method": model.method.__name__, "dtype": str(torch.get_default_dtype())}
    settings["source"] = source_digest or compute_source_digest()
    if model.method.requires_molecules:  # its targets are computed by RDKit
        settings["rdkit"] = version("rdkit")
    settings["held_out"] = holdout and holdout.rows
    # The reader options are stored with the model, and determine how it reads new data.
    return compute_digest(METHOD_VERSION, compute_data_digest(graphs), graphs.info.get("reading", {}), settings)


def compute_run_id(method_digest: str, seed: int, epochs: float) -> str:
    return RUN_ID.findall(compute_digest(method_digest, int(seed), float(epochs)))[0]


def _digest_or_randomize(get_value: Callable[[], object]) -> str:
    """Return the digest of `get_value()`, or on any error a random string, so that the run is trained again."""
    try:
        return compute_object_digest(get_value())
    except PygUnavailableError:
        raise  # once, instead of in every job of a sweep
    except Exception:  # an error in user code is reported by the run itself
        return uuid.uuid4().hex


def _describe_view(view: Augmentation, graphs: Graphs) -> tuple[object, ...]:
    if view.is_built_in and type(view) in AUGMENTATIONS.values():
        return view.name, view.get_settings()
    if isinstance(view, Compose | OneOf) and type(view) in (Compose, OneOf):
        return view.name, [_describe_view(part, graphs) for part in view.parts]
    # An augmentation can read `extras`, which the data digest omits.
    return _digest_or_randomize(lambda: (_augment_sample(view, graphs), view)), graphs.extras


def _sample_graphs(graphs: Graphs) -> Graphs:
    sample = graphs[np.unique(np.linspace(0, len(graphs) - 1, SAMPLE_SIZE).astype(int))].drop_labels()
    if isinstance(sample, Nodes):
        return sample.take_subgraph(sample_neighborhoods(sample.graph, sample.node_ids, np.random.default_rng(0)))
    return sample


def _augment_sample(view: Augmentation, graphs: Graphs) -> str:
    result = view(_sample_graphs(graphs), seed=0).graphs
    return compute_digest(
        result.node_ptr, result.edges, result.node_features.arrays, result.edge_features.arrays, result.edge_weights
    )


def _train_on_sample(model: Estimator, graphs: Graphs) -> tuple[np.ndarray, list[bool], object]:
    """Return the embeddings, trainable flags and user-defined modules after training, in which dropout acts."""
    settings = {"seed": 0, "device": "cpu", "threads": 1, "epochs": SAMPLE_STEP_COUNT, "batch_size": SAMPLE_SIZE}
    sample, base_attributes = _sample_graphs(graphs), vars(nn.Module())
    fitted = clone(model).set_params(views=(Identity(), Identity()), backend="reference", **settings).fit(sample)
    is_trainable = [parameter.requires_grad for parameter in fitted.method_.parameters()]
    modules = [
        (type(module), {name: value for name, value in vars(module).items() if name not in base_attributes})
        for module in fitted.method_.modules()
        if is_user_module(type(module).__module__)
    ]
    return fitted.transform(sample), is_trainable, modules
