"""CCA-SSG: self-supervised learning by canonical correlation analysis (Zhang et al. 2021, arXiv:2106.12484)."""

from typing import Annotated

from torch import Tensor, nn

from graphcl_core.data import GraphBatch
from graphcl_core.encoders import Encoder
from graphcl_core.methods.base import NODE_DEFAULTS, Method, build_node_view
from graphcl_core.registry import METHODS, Hyperparameter

Decorrelation = Annotated[float, Hyperparameter("Weight of the term that decorrelates the columns.", minimum=0)]


@METHODS.register("cca_ssg")
class CCASSGMethod(Method):
    """Correlates each column of the embedding across the views, and decorrelates it from the other columns.

    L = −trace(Z₁ᵀZ₂) / N + λ Σ_v ‖Z_vᵀZ_v / N − I‖², for standardized Z. It needs no head and no negatives.
    """

    title = "CCA-SSG"
    defaults = NODE_DEFAULTS | {"views": (build_node_view(0.4, 0.1),) * 2, "width": 512, "linear_output": True}
    defaults |= {"epochs": 40}
    levels = ("node",)

    def __init__(self, encoder: Encoder, embedding_size: int, decorrelation: Decorrelation = 0.001) -> None:
        super().__init__(encoder, embedding_size)
        self.head, self.decorrelation = nn.Identity(), decorrelation

    def embed_standardized(self, batch: GraphBatch) -> Tensor:
        """[views, nodes, size]: standardized and divided by √N, so that two columns' product is their correlation."""
        z = self.encoder(batch).unflatten(0, (2, -1))
        z = z - z.mean(1, keepdim=True)
        return z * (z.square().sum(1, keepdim=True) + 1e-10).rsqrt()

    def compute_loss(self, batch: GraphBatch) -> dict[str, Tensor]:
        z = self.embed_standardized(batch)
        correlations = z.mT @ z
        redundancy = correlations.square().sum() - 2 * correlations.diagonal(dim1=1, dim2=2).sum() + 2 * z.shape[2]
        return {"loss": self.decorrelation * redundancy - (z[0] * z[1]).sum()}
