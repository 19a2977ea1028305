"""The triplet margin loss (Schroff et al. 2015, arXiv:1503.03832)."""

from typing import Annotated

import torch
from torch import Tensor, nn

from graphcl_core.registry import LOSSES, Hyperparameter

Margin = Annotated[float, Hyperparameter("How much farther than the positive a negative must be.", minimum=0)]


@LOSSES.register("triplet")
class Triplet(nn.Module):
    """Keeps each graph's other view nearer than every other graph's, by a margin.

    L = mean over anchors a and negatives n of max(0, ‖a − p‖ − ‖a − n‖ + `margin`).
    """

    def __init__(self, margin: Margin = 1.0) -> None:
        super().__init__()
        self.margin = margin

    def forward(self, z1: Tensor, z2: Tensor) -> Tensor:
        hinges = ((z1 - z2).norm(dim=1, keepdim=True) - torch.cdist(z1, z2) + self.margin).relu()
        return (hinges.sum() - hinges.diagonal().sum()) / (len(z1) * (len(z1) - 1))
