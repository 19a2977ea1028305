import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.data import DataLoader

from graphcl_core import GraphBatch, Graphs


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4)), max_size=12), st.booleans(), st.integers(0, 99))
def test_aggregation_follows_direction_and_weights_and_is_differentiable(edges, include_self, seed):
    generator = torch.Generator().manual_seed(seed)
    x, weights, edge_attr = (
        torch.randn(shape, generator=generator, dtype=torch.float64, requires_grad=True)
        for shape in ((5, 3), (len(edges),), (len(edges), 2))
    )
    edge_index = torch.tensor(edges, dtype=torch.int64).reshape(-1, 2).T
    batch = GraphBatch(x, edge_index, edge_attr, torch.zeros(5, dtype=torch.int64), 1, [5], weights)
    adjacency, incidence = torch.zeros(5, 5).double(), torch.zeros(5, len(edges)).double()
    for row, (source, target) in enumerate(edges):
        adjacency[target, source] += weights[row]
        incidence[target, row] = 1
    actual, expected = batch.aggregate_neighbors(x, include_self=include_self), adjacency @ x + include_self * x
    torch.testing.assert_close(actual, expected)
    gradients = (torch.autograd.grad(y.sin().sum(), [x, weights], materialize_grads=True) for y in (actual, expected))
    torch.testing.assert_close(*gradients)
    torch.testing.assert_close(batch.aggregate_neighbors(x, 2 * weights), 2 * adjacency @ x)
    torch.testing.assert_close(batch.degrees, incidence @ weights.abs()[:, None])
    torch.testing.assert_close(batch.edge_feature_sums, incidence @ edge_attr)


def test_a_torch_data_loader_yields_graphs(small):
    batches = list(DataLoader(small, batch_size=50, shuffle=True, generator=torch.Generator().manual_seed(0)))
    assert [len(batch) for batch in batches] == [50, 50, 20]
    merged = Graphs.concat(batches)
    expected = small[[list(small.names).index(name) for name in merged.names]]
    assert set(merged.names) == set(small.names) and list(merged.names) != list(small.names)
    assert np.array_equal(merged.edges, expected.edges) and np.array_equal(merged.labels, expected.labels)
