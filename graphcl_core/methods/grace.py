"""GRACE (Zhu et al. 2020, arXiv:2006.04131), with the views of GCA (Zhu et al. 2021, arXiv:2010.14945) as an option."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from torch import Tensor, nn

from graphcl_core.augmentations import Augmentation, Compose, OneOf
from graphcl_core.augmentations.centrality import Centrality
from graphcl_core.data import GraphBatch
from graphcl_core.encoders import Encoder
from graphcl_core.methods.base import NODE_DEFAULTS, Method, build_node_view
from graphcl_core.registry import METHODS


@METHODS.register("grace")
class GRACEMethod(Method):
    """GraphCL for nodes: each node must pick out itself in the other view, among all other nodes of both views."""

    defaults = NODE_DEFAULTS | {"views": (build_node_view(0.3, 0.3), build_node_view(0.4, 0.4))}
    defaults |= {"width": 128, "hidden_width": 256}
    defaults |= {"loss": "nt_xent", "temperature": 0.4, "include_positive": True, "intra_view": True}
    levels = ("node",)

    def __init__(
        self,
        encoder: Encoder,
        embedding_size: int,
        loss: Callable[[Tensor, Tensor], Tensor],
        centrality: Centrality = "none",
    ) -> None:
        super().__init__(encoder, embedding_size)
        size = embedding_size
        self.head = nn.Sequential(nn.Linear(size, size), nn.ELU(), nn.Linear(size, size))
        self.loss, self.centrality = loss, centrality

    def configure_views(self, views: Sequence[Augmentation]) -> Sequence[Augmentation]:
        if self.centrality == "none":
            return views
        if not any("centrality=" in repr(view) for view in views):
            raise ValueError("centrality acts on the views edge_drop and feature_mask, and neither is used.")
        return [_set_centrality(view, self.centrality) for view in views]

    def compute_loss(self, batch: GraphBatch) -> dict[str, Tensor]:
        return {"loss": self.loss(*self.head(self.encoder(batch)).chunk(2))}


def _set_centrality(view: Augmentation, centrality: str) -> Augmentation:
    if isinstance(view, Compose | OneOf):
        return type(view)(*[_set_centrality(part, centrality) for part in view.parts])
    return replace(view, **dict.fromkeys(view.get_settings().keys() & {"centrality"}, centrality))  # type: ignore[arg-type]
