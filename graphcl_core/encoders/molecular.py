"""The encoder of the paper's transfer experiments (Hu et al. 2020, arXiv:1905.12265)."""

from collections.abc import Iterator

from torch import Tensor, nn

from graphcl_core.data import GraphBatch
from graphcl_core.encoders.base import Encoder, Layers, Readout, Width
from graphcl_core.registry import ENCODERS


@ENCODERS.register("molecular")
class MolecularGIN(Encoder):
    """GIN with embedded atoms and bonds and an MLP of twice the width. Only the last layer is pooled."""

    title, reads_edge_features = "Molecular GIN", "optional"

    def __init__(
        self,
        feature_count: int,
        edge_feature_count: int,
        layers: Layers = 3,
        width: Width = 32,
        readout: Readout = "sum",
    ) -> None:
        super().__init__()
        self.atoms = nn.Linear(feature_count, width, bias=False)
        self.edge_linears = nn.ModuleList(
            nn.Linear(edge_feature_count, width) for _ in range(layers) if edge_feature_count
        )
        self.hidden_linears = nn.ModuleList(nn.Linear(width, 2 * width) for _ in range(layers))
        self.output_linears = nn.ModuleList(nn.Linear(2 * width, width) for _ in range(layers))
        self.norms = nn.ModuleList(nn.BatchNorm1d(width) for _ in range(layers))
        self.dropout, self.readout = nn.Dropout(0), readout  # fine-tuning sets the rate

    def propagate(self, batch: GraphBatch) -> Iterator[Tensor]:
        x = self.atoms(batch.x)
        for layer, norm in enumerate(self.norms):
            x = batch.aggregate_neighbors(x, include_self=True)
            if self.edge_linears:  # the bias is the embedding of each atom's self-loop
                x = x + self.edge_linears[layer](batch.edge_feature_sums)
            x = batch.apply_batch_norm(self.output_linears[layer](self.hidden_linears[layer](x).relu_()), norm)
            x = self.dropout(x if layer == len(self.norms) - 1 else x.relu())
        yield x
