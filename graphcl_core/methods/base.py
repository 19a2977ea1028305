"""The interface between a training method and the trainer."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from graphcl_core.augmentations import Augmentation, Compose, EdgeDrop, FeatureMask
from graphcl_core.data import GraphBatch, Graphs
from graphcl_core.encoders import Encoder, build_mlp

if TYPE_CHECKING:
    from graphcl_core.loader import ViewLoader

NODE_DEFAULTS: dict[str, Any] = {"encoder": "gcn", "layers": 2, "width": 256, "batch_norm": False, "all_layers": False}
NODE_DEFAULTS |= {"lr": 0.001, "epochs": 100, "batch_size": 4096}


def build_node_view(edge_rate: float, feature_rate: float) -> Augmentation:
    return Compose(EdgeDrop(edge_rate), FeatureMask(feature_rate))


class Method(nn.Module):
    """Owns every trainable module, and computes the loss of a batch.

    The constructor of a subclass takes `encoder` and `embedding_size`; then `loss`, if `defaults` names one; then
    the method's hyperparameters.
    """

    defaults: ClassVar[dict[str, Any]] = {}  # of the estimator's settings, such as "views", "loss" and "lr"
    node_defaults: ClassVar[dict[str, Any]] = {}  # those that differ at node level
    levels: ClassVar[tuple[str, ...]] = ("graph",)  # what it can embed: "graph", "node" or both
    view_count: ClassVar[int] = 2  # the views that the user chooses; with 0, a batch holds the original graphs
    reserved_feature_count: ClassVar[int] = 0  # columns of zeros at the end of `batch.x`
    needs_batch_operations: ClassVar[bool] = False  # which a PyG module does not use
    has_node_head: ClassVar[bool] = False  # whose matrix products are large enough to use several threads
    is_supervised: ClassVar[bool] = False
    requires_molecules: ClassVar[bool] = False

    def __init__(self, encoder: Encoder, embedding_size: int) -> None:
        super().__init__()
        self.encoder = encoder
        self.head: nn.Module = build_mlp(embedding_size, embedding_size)

    def prepare_targets(self, graphs: Graphs) -> None:
        """Called once before training, with the unlabeled graphs that `batch.graph_ids` index."""

    def compute_loss(self, batch: GraphBatch) -> dict[str, Tensor]:
        """Return the scalar "loss" to minimize, and any other scalar metrics to record."""
        raise NotImplementedError(f"{type(self).__name__} needs a `compute_loss(self, batch)` method.")

    def embed(self, batch: GraphBatch) -> Tensor:
        """What `transform` returns."""
        return self.encoder(batch)

    def configure_views(self, views: Sequence[Augmentation]) -> Sequence[Augmentation]:
        """The views in each batch, given the user's."""
        return views

    def project(self, embeddings: Tensor) -> Tensor:
        """The graph embeddings after the head."""
        return self.head(embeddings)

    def configure_optimizers(self, lr: float, weight_decay: float) -> list[Optimizer]:
        return [torch.optim.AdamW(self.parameters(), lr=lr, weight_decay=weight_decay, fused=True)]

    def update_after_step(self) -> None:
        """Called after each optimizer step."""

    def update_after_epoch(self, loader: ViewLoader) -> None:
        """Called in evaluation mode after each epoch. `loader` yields newly augmented batches."""
