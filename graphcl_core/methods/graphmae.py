"""GraphMAE: a masked graph autoencoder (Hou et al. 2022, arXiv:2205.10803)."""

from typing import Annotated

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from graphcl_core.data import GraphBatch
from graphcl_core.encoders import Encoder
from graphcl_core.methods.base import NODE_DEFAULTS, Method
from graphcl_core.registry import METHODS, Hyperparameter

MaskRate = Annotated[float, Hyperparameter("The fraction of nodes to reconstruct.", above=0, maximum=1)]
ReplaceRate = Annotated[float, Hyperparameter("Of those, the fraction that copy a random node.", minimum=0, maximum=1)]
Sharpness = Annotated[float, Hyperparameter("The exponent of the error; it stresses hard nodes.", minimum=1)]
DEGREE_BINS = 24


@METHODS.register("graphmae")
class GraphMAEMethod(Method):
    """Masks nodes and reconstructs their features from their neighbors. It needs no negatives.

    The mask token is an input column of its own, so the first layer learns its vector. A single feature has no
    direction to reconstruct, so the node's degree, in logarithmic bins, is then part of the target.
    """

    defaults = {"lr": 0.001}
    node_defaults = NODE_DEFAULTS | {"encoder": "gat", "activation": "prelu", "width": 512, "sharpness": 3.0}
    node_defaults |= {"mask_rate": 0.75, "center_targets": True}
    levels, view_count, reserved_feature_count = ("graph", "node"), 0, 1

    def __init__(
        self,
        encoder: Encoder,
        embedding_size: int,
        mask_rate: MaskRate = 0.5,
        replace_rate: ReplaceRate = 0.05,
        sharpness: Sharpness = 2.0,
        center_targets: Annotated[bool, Hyperparameter("Reconstruct the features minus their mean.")] = False,
    ) -> None:
        super().__init__(encoder, embedding_size)
        self.mask_rate, self.replace_rate, self.sharpness = mask_rate, replace_rate, sharpness
        self.center_targets = center_targets
        self.head, self.bin_count = nn.Identity(), DEGREE_BINS * (encoder.feature_count <= 2)
        self.decoder = nn.Linear(embedding_size, encoder.feature_count + self.bin_count)

    def mask_nodes(self, batch: GraphBatch) -> tuple[GraphBatch, Tensor]:
        """The masked batch, and a boolean mask of the nodes to reconstruct, of which there is at least one."""
        x, count = batch.x, len(batch.x)
        chosen = torch.randperm(count, device=x.device)[: max(int(self.mask_rate * count), 1)]
        replaced = chosen[: int(self.replace_rate * len(chosen))]
        rows = torch.arange(count, device=x.device).index_fill(0, chosen, count)
        rows[replaced] = torch.randint_like(replaced, count)
        token = F.pad(torch.ones(1, 1, dtype=x.dtype, device=x.device), (x.shape[1] - 1, 0))
        masked = torch.cat([x, token.to_sparse() if x.is_sparse else token]).index_select(0, rows)
        return batch.with_features(masked), torch.zeros_like(rows, dtype=torch.bool).index_fill(0, chosen, True)

    def reconstruct(self, batch: GraphBatch) -> tuple[Tensor, Tensor, Tensor]:
        """The rows of the masked nodes, the decoder's predictions for them, and their targets."""
        masked_batch, is_masked = self.mask_nodes(batch)
        rows = is_masked.nonzero()[:, 0]
        if batch.target_rows is not None and is_masked[batch.target_rows].any():
            rows = batch.target_rows[is_masked[batch.target_rows]]
        states = self.encoder.embed_nodes(masked_batch) * ~is_masked[:, None]  # masked again for the decoder
        predictions = self.decoder(batch.convolve(states).index_select(0, rows))
        targets = batch.x.index_select(0, rows).to_dense()
        if self.bin_count:
            bins = (4 * batch.degrees[rows, 0].log1p()).round().clamp(max=self.bin_count - 1).long()
            targets = torch.cat([targets, F.one_hot(bins, self.bin_count)], dim=1)
        return rows, predictions, targets - targets.mean(0) if self.center_targets else targets

    def compute_loss(self, batch: GraphBatch) -> dict[str, Tensor]:
        _, predictions, targets = self.reconstruct(batch)
        cosines = torch.linalg.vecdot(F.normalize(predictions), F.normalize(targets))
        return {"loss": (1 - cosines).clamp(min=0).pow(self.sharpness).mean()}
