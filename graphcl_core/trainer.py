"""The training loop that every method and backend runs."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated

import torch
from torch import Tensor
from torch.optim.lr_scheduler import CosineAnnealingLR

from graphcl_core.data import GraphBatch
from graphcl_core.loader import ViewLoader
from graphcl_core.methods import Method
from graphcl_core.registry import Hyperparameter
from graphcl_core.runtime import Remote


@dataclass(frozen=True)
class TrainingConfig:
    epochs: Annotated[int, Hyperparameter("Passes over the data; 0 leaves the encoder untrained.", minimum=0)] = 20
    batch_size: Annotated[int, Hyperparameter("Graphs in a batch, at most.", minimum=2)] = 128
    lr: Annotated[float, Hyperparameter("The initial learning rate.", above=0, label="Learning rate")] = 0.01
    weight_decay: Annotated[float, Hyperparameter("AdamW's decoupled weight decay.", minimum=0)] = 0.0
    schedule: Annotated[str, Hyperparameter("The learning rate over the epochs.", choices=("constant", "cosine"))] = (
        "constant"
    )
    seed: Annotated[int, Hyperparameter("With the machine and the thread count, it fixes a CPU run.", minimum=0)] = 0


def train(method: Method, loader: ViewLoader, config: TrainingConfig, remote: Remote) -> Iterator[dict[str, float]]:
    """Minimize the method's loss, and yield each epoch's mean metrics. A stopped epoch has a fractional "epoch"."""
    optimizers = method.configure_optimizers(config.lr, config.weight_decay)
    schedulers = [CosineAnnealingLR(item, config.epochs) for item in optimizers if config.schedule == "cosine"]

    @torch.enable_grad()
    def run_step(batch: GraphBatch) -> dict[str, Tensor]:
        metrics = method.compute_loss(batch)
        for optimizer in optimizers:
            optimizer.zero_grad()
        metrics["loss"].backward()
        for optimizer in optimizers:
            optimizer.step()
        method.update_after_step()
        return {name: value.detach() for name, value in metrics.items()}

    step = loader.prepare_step(method, run_step, optimizers)  # seeds it and, on a GPU, replays it as a CUDA graph
    for epoch in range(config.epochs):
        start_time = remote.read_clock()
        method.train()
        steps = [step(batch) for batch in remote.iterate(loader)]
        method.eval()
        if not steps:
            return
        means = {name: torch.stack([metrics[name] for metrics in steps]).mean().item() for name in steps[0]}
        if not math.isfinite(loss := means["loss"]):
            raise ValueError(f"The loss became {loss} in epoch {epoch + 1}. Try a learning rate below {config.lr}.")
        method.update_after_epoch(loader)
        for scheduler in schedulers:
            scheduler.step()
        remote.finish_epoch()
        progress = 1 if len(steps) == len(loader) else len(steps) / len(loader)
        yield {"epoch": epoch + progress, **means, "seconds": remote.read_clock() - start_time}
