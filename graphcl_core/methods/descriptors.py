"""Regression on molecular descriptors, after CheMeleon (arXiv:2506.15792)."""

from pkgutil import resolve_name
from typing import Annotated

import torch
from torch import Tensor, nn

from graphcl_core.data import GraphBatch, Graphs
from graphcl_core.data.graphs import MOLECULE_READER
from graphcl_core.encoders import Encoder
from graphcl_core.methods.base import Method
from graphcl_core.registry import METHODS, Hyperparameter

OUTPUT_COUNT = 256  # above the number of descriptors, so that stored weights do not depend on RDKit's version
Clip = Annotated[float, Hyperparameter("Descriptors are clipped to this many standard deviations.", above=0)]


@METHODS.register("descriptors")
class DescriptorRegressionMethod(Method):
    """For molecules only: predicts about 200 standardized RDKit descriptors, such as logP and polar surface area."""

    title, view_count, requires_molecules = "Descriptor regression", 0, True
    targets: Tensor

    def __init__(self, encoder: Encoder, embedding_size: int, clip: Clip = 3.0) -> None:
        nn.Module.__init__(self)
        self.encoder, self.clip = encoder, clip
        self.head = nn.Sequential(nn.BatchNorm1d(embedding_size), nn.Linear(embedding_size, OUTPUT_COUNT))
        self.register_buffer("targets", torch.zeros(0, 0), persistent=False)

    def prepare_targets(self, graphs: Graphs) -> None:
        """An undefined descriptor stays NaN, and a constant one becomes 0."""
        values = torch.tensor(resolve_name(f"{MOLECULE_READER}:compute_targets")(graphs)[:, :OUTPUT_COUNT]).double()
        deviations = values - values.nanmean(0)
        standardized = deviations / deviations.square().nanmean(0).sqrt().clamp(min=1e-6)
        self.targets = standardized.clamp(-self.clip, self.clip).to(self.targets)

    def compute_loss(self, batch: GraphBatch) -> dict[str, Tensor]:
        """The mean squared error over the descriptors that are defined."""
        targets = self.targets[batch.graph_ids]
        if len(targets) != batch.graph_count:
            raise ValueError("Descriptor regression has targets only for the batches of `fit`.")
        errors = self.head(self.encoder(batch))[:, : targets.shape[1]] - targets.nan_to_num()
        is_defined = ~targets.isnan()
        return {"loss": (errors.square() * is_defined).sum() / is_defined.sum()}
