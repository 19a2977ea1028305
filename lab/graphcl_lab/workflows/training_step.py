"""Runs a method's own `compute_loss` on one batch, and records the values that it computes on the way."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from graphcl_core import Augmentation, Estimator, GraphBatch, Graphs, Identity, Method
from graphcl_core.runtime import seed_torch, set_torch_threads
from graphcl_lab.workflows.recording import copy_fitted_model

RECORDED_NAMES = (
    *("loss", "head", "node_head", "target"),
    *("mask_nodes", "reconstruct", "compute_edge_logits", "sample_edge_weights", "perturb_state"),
    *("compute_scores", "embed_standardized"),
)


@dataclass(frozen=True, eq=False)
class TrainingStep:
    """`arguments` and `results` hold one entry for each call of the method's attributes in RECORDED_NAMES."""

    model: Estimator  # a copy in training mode, so batch norm uses the statistics of `batch`
    batch: GraphBatch
    metrics: dict[str, float]
    arguments: dict[str, list[tuple[Tensor, ...]]]
    results: dict[str, list[Any]]

    @property
    def method(self) -> Any:
        return self.model.method_


def list_training_views(method: Method, views: Sequence[Augmentation]) -> Sequence[Augmentation]:
    """Return the augmentations that `method` trains on, given the user's `views`."""
    return method.configure_views(views[: method.view_count]) or [Identity()]


def run_step(
    model: Estimator, graphs: Graphs, views: Sequence[Graphs], seed: int, target_rows: np.ndarray | None = None
) -> TrainingStep:
    """Compute the loss of `views` of `graphs`. At node level, `target_rows` selects the nodes that are compared."""
    model = copy_fitted_model(model)  # training mode updates batch norm's running statistics
    method, arguments, results = model.method_.train(), defaultdict(list), defaultdict(list)

    def record_calls(name: str, function: Callable) -> Callable:
        def call(*inputs: Tensor) -> object:
            arguments[name].append(inputs)
            results[name].append(result := function(*inputs))
            return result

        return call

    for name in RECORDED_NAMES:
        if isinstance(attribute := getattr(method, name, None), nn.Module):
            attribute.forward = record_calls(name, attribute.forward)
        elif callable(attribute):
            setattr(method, name, record_calls(name, attribute))
    with use_model(model, seed):
        method.prepare_targets(graphs)
        batch = model.batch(*views)
        batch.graph_ids = torch.arange(len(graphs), device=model.device_)
        batch = batch if target_rows is None else batch.select_targets(target_rows)
        metrics = {name: float(value) for name, value in method.compute_loss(batch).items()}
    return TrainingStep(model, batch, metrics, dict(arguments), dict(results))


@contextmanager
def use_model(model: Estimator, seed: int) -> Iterator[None]:
    with seed_torch(seed, model.device_), set_torch_threads(model.thread_count), torch.no_grad():
        yield


def to_array(values: Tensor) -> np.ndarray:
    return values.detach().cpu().double().numpy()
