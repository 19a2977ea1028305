import pytest
import torch
from torch_geometric.data import Batch, Data

from graphcl_core import (
    AttrMask,
    Augmentation,
    Compose,
    EdgePerturb,
    Graphs,
    Identity,
    NodeDrop,
    Subgraph,
    View,
    WeightNoise,
)


def build_ring(size=20, **attributes):
    """`x` and `pos` hold each node's index plus 1, and `edge_attr` the source's."""
    nodes = torch.arange(size)
    edge_index = torch.stack([nodes, (nodes + 1) % size])
    edge_index, x = torch.cat([edge_index, edge_index.flip(0)], dim=1), nodes[:, None] + 1.0
    return Data(x, edge_index, x[edge_index[0]], torch.tensor([3]), pos=x.clone(), name="ring", **attributes)


def get_edge_set(edge_index):
    return set(map(tuple, edge_index.T.tolist()))


@pytest.mark.parametrize(
    "augmentation", [Identity(), NodeDrop(), AttrMask(), EdgePerturb(), Subgraph(), Compose(EdgePerturb(), NodeDrop())]
)
def test_transform_applies_the_view_and_keeps_attributes_aligned(augmentation):
    data = build_ring(edge_weight=torch.full([40], 0.5))
    torch.manual_seed(0)
    view = augmentation(Graphs.from_pyg([data]), int(torch.randint(2**62, ())))
    torch.manual_seed(0)
    actual, expected = augmentation.to_pyg()(data), view.graphs.to_pyg()[0]
    assert actual.validate() and actual.x.equal(expected.x) and (actual.y.item(), actual.name) == (3, "ring")
    assert get_edge_set(actual.edge_index) == get_edge_set(expected.edge_index)
    assert actual.edge_weight.tolist() == [0.5] * actual.num_edges
    is_original = actual.edge_attr[:, 0] > 0
    assert (~is_original).sum() == 2 * len(view.added_edges)
    assert actual.edge_attr.equal(actual.pos[actual.edge_index[0]] * is_original[:, None])
    assert data.x.equal(build_ring().x) and data.edge_index.equal(build_ring().edge_index)


def test_transform_draws_anew_and_takes_batches_and_graphs_without_features():
    transform = NodeDrop(0.5).to_pyg()
    assert not transform(build_ring()).x.equal(transform(build_ring()).x)
    assert transform(Batch.from_data_list([build_ring(), build_ring(10)])).ptr.tolist() == [0, 10, 15]
    assert transform(Data(edge_index=build_ring().edge_index, num_nodes=20)).num_nodes == 10


def test_transform_applies_replaced_features():
    class Double(Augmentation):
        def apply(self, graphs, rng):
            return View.edit(graphs, features={"x": 2 * graphs.node_features["x"]})

    assert Double().to_pyg()(build_ring()).x.equal(2 * build_ring().x)


def test_transform_keeps_direction_and_applies_weight_noise():
    directed = Data(edge_index=build_ring().edge_index[:, :20], edge_weight=torch.full([20], 2.0), num_nodes=20)
    assert EdgePerturb(0.5).to_pyg()(directed).num_edges == 20
    noisy = WeightNoise().to_pyg()(build_ring(edge_weight=torch.full([40], 2.0))).edge_weight
    assert noisy[:20].equal(noisy[20:]) and len(noisy.unique()) == 20
