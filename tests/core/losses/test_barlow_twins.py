import itertools
import statistics

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from graphcl_core import GraphCL
from graphcl_core.losses.barlow_twins import BarlowTwins


@given(st.integers(3, 9), st.integers(1, 6), st.floats(0, 5), st.integers(0, 999))
def test_loss_equals_a_loop(count, size, weight, seed):
    z1, z2 = torch.randn(2, count, size, dtype=torch.float64, generator=torch.Generator().manual_seed(seed))
    expected = 0
    for i, j in itertools.product(range(size), repeat=2):
        correlation = statistics.correlation(z1[:, i].tolist(), z2[:, j].tolist())
        expected += (1 - correlation) ** 2 if i == j else weight / size * correlation**2
    assert BarlowTwins(weight)(z1, z2).item() == pytest.approx(expected, abs=1e-5)


def test_collapsed_projections_have_a_finite_gradient():
    z = torch.ones(2, 8, 5, requires_grad=True)
    loss = BarlowTwins()(*z)
    assert loss.item() == 5 and torch.autograd.grad(loss, z)[0].isfinite().all()


def test_training_improves_the_rank(small):
    first, *_, last = GraphCL(loss="barlow_twins", epochs=15).fit(small).history_
    assert last["loss"] < 0.8 * first["loss"] and last["rank"] < first["rank"]
