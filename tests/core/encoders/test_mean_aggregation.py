"""The mean-aggregation encoders and the readouts against loops over nodes."""

import numpy as np
import pytest
import torch

from graphcl_core import GraphCL
from graphcl_core.data import read_coordinates


@pytest.mark.parametrize(("name", "readout"), [("sage", "max"), ("directional", "mean+max")])
def test_embeddings_equal_a_loop_over_nodes(make_graphs, name, readout):
    graphs = make_graphs(["kind", "x", "y"])[:6]
    model = GraphCL(encoder=name, readout=readout, width=5, epochs=1, device="cpu").fit(graphs)
    encoder, batch, pooled = model.encoder_, model.batch(graphs), []
    x, (sources, targets), points = batch.x, batch.edge_index, read_coordinates(graphs.node_features)[1]
    points = torch.from_numpy(points / points.std(0))
    for layer, (update, norm) in enumerate(zip(encoder.updates, encoder.norms, strict=True)):
        rows = []
        for node in range(len(x)):
            neighbors = sources[targets == node]
            offsets, count = points[neighbors] - points[node], max(len(neighbors), 1)
            directions = (offsets / offsets.norm(dim=1, keepdim=True)).T if name == "directional" else []
            means = [weights @ x[neighbors] / count for weights in (torch.ones(len(neighbors)), *directions)]
            edge_means = [batch.edge_attr[targets == node].sum(0) / count] * (layer == 0)
            rows.append(torch.cat([x[node], *means, *edge_means]))
        x = norm(update(torch.stack(rows))).relu()
        states = x.split(graphs.sizes.tolist())
        pooled += [torch.stack([item.mean(0) for item in states])] * ("mean" in readout)
        pooled.append(torch.stack([item.amax(0) for item in states]))
    np.testing.assert_allclose(model.transform(graphs), torch.cat(pooled, 1).detach(), atol=1e-5)
