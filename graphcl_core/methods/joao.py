"""JOAO: joint augmentation optimization (You et al. 2021, arXiv:2106.07594)."""

from collections.abc import Callable, Sequence
from typing import Annotated

import torch
from torch import Tensor, nn

from graphcl_core.augmentations import AttrMask, Augmentation, EdgePerturb, Identity, NodeDrop, Subgraph, WeightedChoice
from graphcl_core.data import GraphBatch
from graphcl_core.encoders import Encoder
from graphcl_core.loader import ViewLoader
from graphcl_core.methods.graphcl import GraphCLMethod
from graphcl_core.registry import METHODS, Hyperparameter

PoolStrength = Annotated[float, Hyperparameter("The strength of JOAO's augmentations.", minimum=0, maximum=1)]
Uniformity = Annotated[float, Hyperparameter("Pulls JOAO's distribution toward uniform.", minimum=0, maximum=1)]
MEASURED_FRACTION = 0.2  # of the graphs, on which each augmentation's loss is measured


@METHODS.register("joao")
class JOAOMethod(GraphCLMethod):
    """GraphCL that chooses its own views: augmentations with a higher loss become more probable."""

    defaults = {"loss": "nt_xent", "symmetric": False}
    view_count = 0

    def __init__(
        self,
        encoder: Encoder,
        embedding_size: int,
        loss: Callable[[Tensor, Tensor], Tensor],
        pool_strength: PoolStrength = 0.2,
        uniformity: Uniformity = 0.1,
    ) -> None:
        super().__init__(encoder, embedding_size, loss)
        self.pool = (*[kind(pool_strength) for kind in (NodeDrop, EdgePerturb, Subgraph, AttrMask)], Identity())
        self.probabilities, self.uniformity = nn.Buffer(torch.full((5,), 1 / 5)), uniformity

    def configure_views(self, views: Sequence[Augmentation]) -> Sequence[Augmentation]:
        return Identity(), WeightedChoice(self.pool, self.probabilities.tolist())

    def compute_loss(self, batch: GraphBatch) -> dict[str, Tensor]:
        names = [f"probability_{view.name}" for view in self.pool]
        return super().compute_loss(batch) | dict(zip(names, self.probabilities.clone(), strict=True))

    @torch.no_grad()
    def update_after_epoch(self, loader: ViewLoader) -> None:
        sample, losses = loader.sample_subset(MEASURED_FRACTION), []
        for view in self.pool:
            sample.views = (Identity(), view)
            losses.append(torch.stack([self.loss(*self.head(self.encoder(batch)).chunk(2)) for batch in sample]).mean())
        ascent = torch.stack(losses) - self.uniformity * (self.probabilities - 1 / 5)
        self.probabilities.copy_(project_onto_simplex(self.probabilities + ascent))
        loader.views = self.configure_views(())


def project_onto_simplex(vector: Tensor) -> Tensor:
    """The nearest probability distribution: max(vector − μ, 0), with μ such that it sums to 1."""
    counts = torch.arange(1, len(vector) + 1, device=vector.device)
    return (vector - ((vector.sort(descending=True).values.cumsum(0) - 1) / counts).max()).relu()
