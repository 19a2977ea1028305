"""An encoder for graphs with coordinates, which sees the direction to each neighbor."""

import torch
import torch.nn.functional as F
from torch import Tensor

from graphcl_core.data import GraphBatch
from graphcl_core.encoders.base import Layers, Width
from graphcl_core.encoders.sage import SAGE, Readouts
from graphcl_core.registry import ENCODERS


@ENCODERS.register("directional")
class DirectionalSAGE(SAGE):
    """Mean aggregation with one more mean for each axis, weighted by that axis of the unit vector to the neighbor.

    These means act as the derivatives of a convolution's filter, so the encoder can tell a 6 from a 9.
    """

    title, reads_coordinates = "Directional", True

    def __init__(
        self,
        feature_count: int,
        edge_feature_count: int,
        coordinate_columns: list[int],
        layers: Layers = 3,
        width: Width = 32,
        readout: Readouts = "mean",
    ) -> None:
        self.coordinate_columns, self.mean_count = coordinate_columns, 1 + len(coordinate_columns)
        super().__init__(feature_count, edge_feature_count, layers, width, readout)

    def weigh_edges(self, batch: GraphBatch) -> list[Tensor]:
        (weights,), (sources, targets) = super().weigh_edges(batch), batch.edge_index
        points = torch.stack([batch.x[:, column] for column in self.coordinate_columns], dim=1).detach()
        directions = F.normalize(points.index_select(0, sources) - points.index_select(0, targets), dim=1)
        return [weights, *(weights * directions.T)]
