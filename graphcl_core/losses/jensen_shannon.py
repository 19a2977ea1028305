"""The Jensen-Shannon estimator of mutual information (Hjelm et al. 2019, arXiv:1808.06670)."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from graphcl_core.registry import LOSSES


def compute_jensen_shannon(scores: Tensor, positive_columns: Tensor) -> Tensor:
    """mean softplus(−positive) + mean softplus(negative) − 2 log 2. Each row of `scores` has one positive."""
    positives = scores.gather(1, positive_columns[:, None])
    negative_sum = F.softplus(scores).sum() - F.softplus(positives).sum()
    return F.softplus(-positives).mean() + negative_sum / (scores.numel() - len(scores)) - 2 * math.log(2)


@LOSSES.register("jensen_shannon")
class JensenShannon(nn.Module):
    """Classifies each pair of projections as positive or negative by its dot product. It has no temperature."""

    title = "Jensen-Shannon"

    def forward(self, z1: Tensor, z2: Tensor) -> Tensor:
        return compute_jensen_shannon(z1 @ z2.T, torch.arange(len(z1), device=z1.device))
