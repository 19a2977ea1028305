"""Chooses the fastest backend that gives the reference's loss and gradients."""

import copy
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from graphcl_core.backends.cpu import CpuLoader, list_substitutions
from graphcl_core.backends.cuda import PaddedLoader, can_replay
from graphcl_core.data import GraphBatch, Graphs, InputSpec, hash_features
from graphcl_core.encoders import PygEncoder
from graphcl_core.loader import Backend, ViewLoader
from graphcl_core.methods import Method
from graphcl_core.runtime import seed_torch

PADDED_DEVICE_TYPES = ("cuda",)
# Relative to the norm of a result. Batch norm amplifies float32's rounding, so that is only for code that needs it.
TOLERANCES = {torch.float64: 1e-6, torch.float32: 1e-3}

type Candidate = tuple[str, Callable[[nn.Module], nn.Module], type[ViewLoader]]


def select_backend(module: nn.Module, graphs: Graphs, spec: InputSpec, view_count: int = 1) -> Backend:
    """`module` is a method to train, or an encoder to evaluate. The result's module shares its parameters."""
    candidates = _list_candidates(module, spec)
    sample = sample_graphs(graphs, view_count)
    for dtype, tolerance in TOLERANCES.items() if candidates else ():
        evaluate = partial(_evaluate, sample, replace(spec, dtype=dtype), view_count)
        try:
            trial = _build_trial_copy(module).to(dtype)
            expected = evaluate(trial, GraphBatch)
        except Exception:  # if the reference fails in every dtype, the caller runs it and so gets the error
            continue
        for name, substitute, loader_class in candidates:
            with suppress(Exception):  # for example, a method uses something that the backend's batch lacks
                pairs = zip(evaluate(substitute(trial), loader_class.batch_class), expected, strict=True)
                if all((a - b).norm() <= tolerance * (b.norm() + 1e-3) for a, b in pairs):
                    return Backend(name, substitute(module), loader_class)
        break
    return Backend("reference", module)


def _list_candidates(module: nn.Module, spec: InputSpec) -> list[Candidate]:
    if any(isinstance(layer, PygEncoder) for layer in module.modules()):
        return []  # it takes plain tensors
    if spec.device.type in PADDED_DEVICE_TYPES:
        is_supported = (
            isinstance(module, Method)
            and spec.level == "graph"
            and (spec.device.type != "cuda" or can_replay(module, spec))
        )
        return [("padded batches", lambda module: module, PaddedLoader)] * is_supported
    return [(name, substitute, CpuLoader) for name, substitute in list_substitutions(module, spec.level)]


def _build_trial_copy(module: nn.Module) -> nn.Module:
    """With perturbed biases and scales, since initial values of 0 and 1 can hide a difference."""
    result, generator = copy.deepcopy(module), torch.Generator().manual_seed(0)
    for parameter in result.parameters():
        if parameter.ndim == 1:
            parameter.data += 0.1 * torch.randn(len(parameter), generator=generator).to(parameter)
    for layer in result.modules():
        if isinstance(layer, nn.Dropout):  # its mask depends on the layout of the rows
            layer.eval()
    return result


def sample_graphs(graphs: Graphs, view_count: int) -> Graphs:
    """Small random graphs with feature rows from `graphs`, some of them repeated so that nodes are merged.

    The data's own graphs could be huge, or so regular that their gradient is zero.
    """
    rng, size, count = np.random.default_rng(0), 9, 4 * view_count
    edges = rng.integers(size, size=(count, 2 * size, 2)) + size * np.arange(count)[:, None, None]
    sample = Graphs.from_edges([size] * count, edges.reshape(-1, 2), directed=graphs.directed)
    rows = rng.integers(graphs.num_nodes, size=200)
    distinct_rows = rows[np.unique(hash_features(graphs.node_features.take(rows)), return_index=True)[1]]
    node_rows = rng.choice(distinct_rows[:5], sample.num_nodes)
    sample = replace(sample, node_features=graphs.node_features.take(node_rows))
    if graphs.num_edges:
        edge_rows = rng.integers(graphs.num_edges, size=sample.num_edges)
        weights = None if graphs.edge_weights is None else graphs.edge_weights[edge_rows]
        sample = replace(sample, edge_features=graphs.edge_features.take(edge_rows), edge_weights=weights)
    return sample[(4 * np.arange(view_count)[:, None] + [0, 1, 2, 3, 0, 1]).ravel()]


def _evaluate(
    sample: Graphs, spec: InputSpec, view_count: int, module: nn.Module, batch_class: type[GraphBatch]
) -> list[Tensor]:
    """An encoder's output; or a method's metrics, and the gradient of its loss as one vector."""
    batch = batch_class.collate(sample, spec, view_count, np.arange(len(sample) // view_count) % 2)
    if spec.level == "node":
        batch.select_targets(np.arange(0, sample.num_nodes, 3))
    with seed_torch(0, spec.device), torch.set_grad_enabled(isinstance(module, Method)):
        if not isinstance(module, Method):
            return [module(batch)]
        metrics = module.compute_loss(batch)
        parameters = [parameter for parameter in module.parameters() if parameter.requires_grad]
        gradients = torch.autograd.grad(metrics["loss"], parameters, materialize_grads=True)
    # Repeated graphs tie, so rounding decides their rank.
    values = [metrics[name] for name in sorted(metrics.keys() - {"rank"})]
    return [*values, torch.cat([gradient.flatten() for gradient in gradients])]
