"""Loads a trained model, and reads data with the options of the model's training data."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from graphcl_core import Estimator, GraphCL, Graphs
from graphcl_core.data import Nodes
from graphcl_core.methods import Method
from graphcl_core.registry import Component, is_built_in
from graphcl_core.runtime import RUN_FILES
from graphcl_lab.data import load
from graphcl_lab.data.builtin import find_built_in
from graphcl_lab.data.dataset_registry import SourceNotFoundError, locate_source
from graphcl_lab.data.ego_graphs import HOPS_FEATURE
from graphcl_lab.data.formatting import format_list
from graphcl_lab.data.hashing import compute_data_digest
from graphcl_lab.data.model_molecules import get_normalization
from graphcl_lab.data.node_items import to_graph, to_nodes
from graphcl_lab.data.options import NONE, AmbiguousInputError
from graphcl_lab.storage.run_store import RECORD_FILE, Run, RunStore
from graphcl_lab.workflows.settings import build_model
from graphcl_lab.workflows.train_run import TrainResult
from graphcl_lab.workflows.type_aliases import DataSource, StoreLocation

if TYPE_CHECKING:
    from graphcl_lab.workflows.embed import EmbeddingResult

type ModelSource = Run | str | Path | Estimator | TrainResult | EmbeddingResult  # str: a run id, or a model file


def is_trained(model: object) -> bool:
    """Whether `model` is a stored run or its id, a fitted `GraphCL`, or the result of `train`."""
    return isinstance(model, Run | str | Path | TrainResult) or hasattr(model, "method_")


def resolve_custom_components(settings: dict[str, Any], noun: str) -> tuple[Component | None, type[Method]]:
    """Return the user-defined encoder, if any, and the method. A trained `noun` takes only these and `device`."""
    custom = build_model(**{name: settings[name] for name in ("encoder", "method") if name in settings})
    encoder = custom.encoder if callable(custom.encoder) else None
    accepted = {"device": True, "encoder": encoder, "method": not is_built_in(custom.method)}
    if unused := sorted(name for name in settings if not accepted.get(name)):
        raise ValueError(f"A {noun} is trained already, so it takes no {format_list(unused)}. Omit one or the other.")
    return encoder, custom.method


def open_model(run: ModelSource, runs: StoreLocation, settings: dict[str, Any]) -> tuple[Estimator, Run | None]:
    """Return the fitted model of `run`, and its stored run if any. `settings` may hold `device` and custom classes."""
    device, (encoder, method) = settings.get("device", "auto"), resolve_custom_components(settings, "run")
    if isinstance(run, Estimator):
        if not hasattr(run, "method_"):
            raise ValueError("This model is not trained. Fit it first, or pass its settings instead.")
        return run, None
    if not isinstance(run, Run | str | Path):
        return run.model, run.run
    if not isinstance(run, Run) and Path(run).exists() and not Path(run, RECORD_FILE).exists():
        return GraphCL.load(run, device=device, encoder=encoder, method=method), None
    stored = run if isinstance(run, Run) else RunStore(runs)[run]
    return stored.model(device, encoder, method), stored


def list_model_paths(run: ModelSource | None) -> Iterator[str]:
    """The files that `open_model(run)` reads, if `run` is a path. `check_output` protects the run store itself."""
    if isinstance(run, str | Path):
        path = Path(run).absolute()
        yield from map(str, [path / name for name in RUN_FILES] if path.is_dir() else [path])


def _is_legacy_model(model: Estimator) -> bool:
    return model.reader_options_.get("reader_version") == 1


def load_for_model(model: Estimator, data: DataSource, reader: dict[str, Any]) -> Graphs:
    """Load `data` with the features and reader options of `model`. Options in `reader` take precedence.

    A model of node level gets `Nodes`.
    """
    if isinstance(data, Graphs) and model.active_level == "node":
        data = to_nodes(data)
    graphs = _read_for_model(model, data, reader)
    if model.active_level == "node":
        return to_nodes(graphs)
    return to_graph(graphs) if isinstance(graphs, Nodes) else graphs


def _read_for_model(model: Estimator, data: DataSource, reader: dict[str, Any]) -> Graphs:
    nodes, edges = model.node_encoding_, model.edge_encoding_
    if isinstance(data, Graphs) and not reader and set(nodes.names) <= set(data.node_features.arrays):
        return data
    if model.active_level == "node":
        reader = reader | {"per_node": True}
    elif isinstance(data, Nodes):
        data = to_graph(data)
    # A model file of version 0.3.0 has no reader options, but its features give the number of hops.
    defaults = {"ego": max(nodes.categories[HOPS_FEATURE])} if HOPS_FEATURE in nodes.categories else {}
    defaults |= model.reader_options_ | {"normalization": get_normalization(model.reader_options_, nodes.names)}
    if is_legacy := _is_legacy_model(model):  # it read every array as images, whose nodes have coordinates
        defaults |= {"arrays": "images"} if {"x", "y"} <= set(nodes.names) else {}
    options = {name: value for name, value in {"features": nodes.names, "edge_features": edges.names}.items() if value}
    try:
        graphs = load(data, **options | {"defaults": defaults} | reader)
        if is_legacy and (graphs.directed or graphs.info.get("zero_weights")):
            # It kept the rows of weight 0, and the features of the first of two opposite edges.
            defaults |= {"directed": False} if graphs.directed else {}
            graphs = load(data, **options | {"defaults": defaults | {"weight_column": NONE}} | reader)
        return graphs
    except AmbiguousInputError as error:
        if not {"features", "edge_features"} & (set(error.options) - set(reader)):
            raise
        raise ValueError(
            f"The model reads {format_list([*nodes.names, *edges.names])}, and this data does not have them all. "
            "Pass data of the kind that it was trained on."
        ) from None


def load_training_data(run: Run, model: Estimator, reader: dict[str, Any]) -> Graphs:
    """Load the training data of `run` from its stored source. The title of the data is never used for a download."""
    record = run.record["data"]
    source = record.get("source")
    # Without a stored source, the title may still name a built-in data set, or local data.
    data = source["data"] if source else record["name"].split(" (")[0]
    if not find_built_in(data) and (not source or Path(data).is_absolute()):
        try:
            locate_source(data, allow_download=False)
        except SourceNotFoundError:
            raise ValueError(f"Run {run.id} was trained on {data}, which was not found. Name its DATA too.") from None
    if _is_legacy_model(model):  # the readers now find more in the same files, so the digest differs
        graphs = load_for_model(model, data, (source["options"] if source else {}) | reader)
        vectors, expected = model.transform(graphs), run.embeddings
        is_same = vectors.shape == expected.shape and np.allclose(
            vectors, expected, 1e-3, 1e-3 * np.abs(expected).mean()
        )
    else:
        graphs = load(data, **source["options"] | reader) if source else load_for_model(model, data, reader)
        graphs = to_nodes(graphs) if model.active_level == "node" else graphs
        is_same = compute_data_digest(graphs) == record["digest"]
    if not is_same:
        raise ValueError(f"Run {run.id} was trained on other graphs than those in {data}. Name its DATA too.")
    return graphs
