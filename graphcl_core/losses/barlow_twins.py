"""Barlow Twins (Zbontar et al. 2021, arXiv:2103.03230)."""

from typing import Annotated

from torch import Tensor, nn

from graphcl_core.registry import LOSSES, Hyperparameter

RedundancyWeight = Annotated[float, Hyperparameter("Weight of the off-diagonal terms, times the size.", minimum=0)]


@LOSSES.register("barlow_twins")
class BarlowTwins(nn.Module):
    """Drives the cross-correlation matrix of the two views' projections to the identity. It needs no negatives.

    L = Σ_i (1 − C_ii)² + λ Σ_{i ≠ j} C_ij², with λ = `redundancy_weight` / size.
    """

    title = "Barlow Twins"

    def __init__(self, redundancy_weight: RedundancyWeight = 1.0) -> None:
        super().__init__()
        self.redundancy_weight = redundancy_weight

    def compute_correlation(self, z1: Tensor, z2: Tensor) -> Tensor:
        # The epsilon is inside the root, so that a constant column has a finite gradient.
        z1, z2 = ((z - z.mean(0)) * (z.var(0, correction=0) + 1e-10).rsqrt() for z in (z1, z2))
        return z1.T @ z2 / len(z1)

    def forward(self, z1: Tensor, z2: Tensor) -> Tensor:
        correlation = self.compute_correlation(z1, z2)
        diagonal = correlation.diagonal()
        redundancy = correlation.square().sum() - diagonal.square().sum()
        return (1 - diagonal).square().sum() + self.redundancy_weight / len(diagonal) * redundancy
