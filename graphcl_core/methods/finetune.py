"""Supervised training of the encoder under new output layers."""

from typing import Annotated

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from graphcl_core.data import GraphBatch
from graphcl_core.encoders import Encoder
from graphcl_core.methods.base import Method
from graphcl_core.registry import METHODS, Hyperparameter

Task = Annotated[str, Hyperparameter("The kind of targets.", choices=("multiclass", "multilabel", "regression"))]
Head = Annotated[
    str,
    Hyperparameter(
        "Batch norm and a linear layer, that layer alone, or an MLP.", choices=("batch_norm", "linear", "mlp")
    ),
]


@METHODS.register("finetune")
class FineTuneMethod(Method):
    """Trains on the targets `y` of `fit`: a matrix [graphs, outputs], or one class index or number for each graph."""

    defaults = {"lr": 0.001}
    view_count, is_supervised = 1, True
    targets: Tensor
    target_mean: Tensor
    target_std: Tensor

    def __init__(
        self,
        encoder: Encoder,
        embedding_size: int,
        task: Task = "multiclass",
        output_count: Annotated[int, Hyperparameter("Classes, or target columns.", minimum=1)] = 2,
        head: Head = "batch_norm",
        dropout: Annotated[float, Hyperparameter("For the encoder's dropout layers.", minimum=0, maximum=1)] = 0.0,
    ) -> None:
        nn.Module.__init__(self)
        self.encoder, self.task, size = encoder, task, embedding_size
        if head == "mlp":
            self.head = nn.Sequential(
                nn.ReLU(), nn.Linear(size, size // 2), nn.ReLU(), nn.Linear(size // 2, output_count)
            )
        else:  # sums over nodes can be in the thousands, so the paper's classifier normalizes them
            norms = [nn.BatchNorm1d(size)] if head == "batch_norm" else []
            self.head = nn.Sequential(*norms, nn.Linear(size, output_count))
        for module in encoder.modules():
            if dropout and isinstance(module, nn.Dropout):
                module.p = dropout
        self.register_buffer("target_mean", torch.zeros(output_count))
        self.register_buffer("target_std", torch.ones(output_count))

    def set_targets(self, y: Tensor) -> None:
        """`y` is float64. NaN marks a missing multilabel or regression target."""
        output_count = len(self.target_mean)
        if y.ndim == 1:
            y = (y[:, None] == torch.arange(output_count).to(y)).to(y) if self.task == "multiclass" else y[:, None]
        if y.shape[1] != output_count or (self.task == "multiclass" and not y.sum(1).eq(1).all()):
            raise ValueError(f"y must have output_count={output_count} columns, or class indices below that number.")
        if self.task == "regression":
            std = (y - y.nanmean(0)).square().nanmean(0).sqrt()
            self.target_mean.copy_(y.nanmean(0).nan_to_num())
            self.target_std.copy_(std.where(std > 0, 1))
        standardized = (y - self.target_mean) / self.target_std
        self.register_buffer("targets", standardized.to(self.target_mean), persistent=False)

    def compute_loss(self, batch: GraphBatch) -> dict[str, Tensor]:
        outputs, targets = self.head(self.encoder(batch)), self.targets[batch.graph_ids]
        if self.task == "multiclass":
            return {"loss": F.cross_entropy(outputs, targets)}
        compute = F.binary_cross_entropy_with_logits if self.task == "multilabel" else F.mse_loss
        losses, is_present = compute(outputs, targets.nan_to_num(), reduction="none"), ~targets.isnan()
        return {"loss": (losses * is_present).sum() / is_present.sum().clamp(min=1)}

    def project(self, embeddings: Tensor) -> Tensor:
        """Log-probabilities of classes, logits of labels, or numbers in the units of `y`."""
        outputs = self.head(embeddings)
        return outputs.log_softmax(1) if self.task == "multiclass" else outputs * self.target_std + self.target_mean
