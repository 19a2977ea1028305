"""AdamW through torch's function. `torch.optim.AdamW` imports the compiler, which takes a second in each process."""

from typing import Any

import torch
from torch import nn
from torch.optim import Optimizer
from torch.optim.adam import adam

OPTIONS: dict[str, Any] = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "amsgrad": False, "maximize": False}
OPTIONS |= {"fused": True, "decoupled_weight_decay": True}


class FunctionalAdamW(Optimizer):
    def __init__(self, parameters: list[nn.Parameter], lr: float, weight_decay: float) -> None:
        self.param_groups = [{"params": parameters, "lr": lr, "weight_decay": weight_decay}]
        self.moments = [(torch.zeros_like(item), torch.zeros_like(item), torch.zeros(())) for item in parameters]

    def zero_grad(self, set_to_none: bool = True) -> None:
        for parameter in self.param_groups[0]["params"]:
            parameter.grad = None

    def step(self, closure: None = None) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        pairs = zip(group["params"], self.moments, strict=True)
        rows = [(item.detach(), item.grad, *moments) for item, moments in pairs if item.grad is not None]
        weights, gradients, means, squares, steps = map(list, zip(*rows, strict=True))
        adam(
            weights, gradients, means, squares, [], steps, lr=group["lr"], weight_decay=group["weight_decay"], **OPTIONS
        )


def configure_optimizers(method: nn.Module, lr: float, weight_decay: float) -> list[Optimizer]:
    return [FunctionalAdamW(list(method.parameters()), lr=lr, weight_decay=weight_decay)]
