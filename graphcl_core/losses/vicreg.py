"""VICReg (Bardes et al. 2022, arXiv:2105.04906)."""

from typing import Annotated

from torch import Tensor, nn

from graphcl_core.registry import LOSSES, Hyperparameter

InvarianceWeight = Annotated[float, Hyperparameter("Weight of the distance between the views.", minimum=0)]
VarianceWeight = Annotated[float, Hyperparameter("Weight of the term that prevents collapse.", minimum=0)]


@LOSSES.register("vicreg")
class VICReg(nn.Module):
    """Makes the views equal, keeps each column's deviation above 1, and decorrelates columns. It needs no negatives."""

    def __init__(self, invariance_weight: InvarianceWeight = 25.0, variance_weight: VarianceWeight = 25.0) -> None:
        super().__init__()
        self.invariance_weight, self.variance_weight = invariance_weight, variance_weight

    def compute_covariance(self, z: Tensor) -> Tensor:
        z = z - z.mean(0)
        return z.T @ z / (len(z) - 1)

    def forward(self, z1: Tensor, z2: Tensor) -> Tensor:
        loss = self.invariance_weight * (z1 - z2).square().mean()
        for covariance in map(self.compute_covariance, (z1, z2)):
            variances = covariance.diagonal()
            loss = loss + self.variance_weight * (1 - (variances + 1e-4).sqrt()).relu().mean() / 2
            loss = loss + (covariance.square().sum() - variances.square().sum()) / len(variances)
        return loss
