"""Debiased and hard-negative InfoNCE (Chuang et al. 2020, arXiv:2007.00224; Robinson et al. 2021, arXiv:2010.04592)."""

import math
from typing import Annotated

import torch
from torch import Tensor, nn

from graphcl_core.losses.nt_xent import Temperature, compute_logits
from graphcl_core.registry import LOSSES, Hyperparameter

ClassPrior = Annotated[float, Hyperparameter("The fraction of negatives that are false.", minimum=0, maximum=0.9)]
Hardness = Annotated[float, Hyperparameter("Stresses similar negatives; 0 is the debiased loss.", minimum=0)]


@LOSSES.register("hard_negative")
class HardNegative(nn.Module):
    """InfoNCE over both views that corrects for false negatives, and weights the similar ones more.

    L = mean −log(p / (p + G)), with G = max((Σ_j w_j n_j − M τ⁺ p) / (1 − τ⁺), M exp(−1 / temperature)) for an
    anchor's positive p and M negatives n, w_j ∝ n_j ** `hardness` with mean 1, and τ⁺ = `class_prior`.
    """

    title = "Hard negatives"

    def __init__(self, temperature: Temperature = 0.2, class_prior: ClassPrior = 0.1, hardness: Hardness = 1.0) -> None:
        super().__init__()
        self.temperature, self.class_prior, self.hardness = temperature, class_prior, hardness

    def forward(self, z1: Tensor, z2: Tensor) -> Tensor:
        return self.compute_terms(z1, z2)[0].mean()

    def compute_terms(self, z1: Tensor, z2: Tensor) -> tuple[Tensor, Tensor]:
        """For each row of both views: its loss, and log(w_j n_j / M) for each row j, which is −∞ unless a negative."""
        z, count = torch.cat([z1, z2]), len(z1)
        logits = compute_logits(z, z, self.temperature)
        positives = torch.cat([logits.diagonal(count), logits.diagonal(-count)])
        is_excluded = torch.eye(count, dtype=torch.bool, device=z.device).repeat(2, 2)
        log_weights = (self.hardness * logits).masked_fill(is_excluded, -math.inf).log_softmax(1)
        log_terms = log_weights + logits
        log_means = log_terms.logsumexp(1)
        shifts = torch.maximum(positives, log_means).detach()  # so that no exponential overflows
        p, means = (positives - shifts).exp(), (log_means - shifts).exp()
        debiased = torch.maximum(
            (means - self.class_prior * p) / (1 - self.class_prior), (-1 / self.temperature - shifts).exp()
        )
        return (p + (2 * count - 2) * debiased).log() + shifts - positives, log_terms
