"""Adapts a model that was pre-trained on other graphs to new ones, for fine-tuning."""

import copy
import tempfile
from dataclasses import replace
from pathlib import Path

import torch

from graphcl_core import Estimator, Graphs
from graphcl_core.data import FeatureEncoder
from graphcl_core.serialization import MODEL_FILE


def load_model_bytes(serialized: bytes, like: Estimator) -> Estimator:
    """Load a saved model, with the device, threads, seed, backend and custom components of `like`."""
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, MODEL_FILE).write_bytes(serialized)
        model = type(like).load(directory, device=like.device, encoder=like.encoder)
    return model.set_params(seed=like.seed, threads=like.threads, backend=like.backend)


def add_unseen_categories(model: Estimator, graphs: Graphs) -> Estimator:
    """Return `model` with zero-initialized weights for the node categories of `graphs` that it has not seen.

    A model with a custom encoder is returned unchanged.
    """
    old, present = model.node_encoding_, FeatureEncoder.fit(graphs.node_features).categories
    categories = {name: list(dict.fromkeys(known + present.get(name, []))) for name, known in old.categories.items()}
    if (new := replace(old, categories=categories)).width == old.width or callable(model.encoder):
        return model
    is_old = [index < len(old.categories[name]) for name, values in categories.items() for index in range(len(values))]
    old_columns = torch.tensor(is_old + [True] * (new.width - len(is_old))).nonzero()[:, 0].to(model.device_)
    extended = copy.copy(model)
    extended.node_encoding_ = new
    extended.build_modules()
    trained = model.method_.state_dict()
    for name, tensor in extended.method_.state_dict().items():
        resized_axes = [axis for axis in range(tensor.ndim) if tensor.shape[axis] != trained[name].shape[axis]]
        if not resized_axes:
            tensor.copy_(trained[name])
        else:
            offset = trained[name].shape[resized_axes[0]] - old.width
            indices = torch.cat([torch.arange(offset).to(old_columns), offset + old_columns])  # the features come last
            (tensor.zero_() if tensor.ndim > 1 else tensor).index_copy_(resized_axes[0], indices, trained[name])
    return extended
