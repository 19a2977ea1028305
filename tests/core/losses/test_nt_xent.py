import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from graphcl_core import nt_xent
from graphcl_core.losses import compute_ranks


def compute_loss_with_loops(z1, z2, temperature, include_positive):
    def similarity(a, b):
        return sum(x * y for x, y in zip(a, b, strict=True)) / math.hypot(*a) / math.hypot(*b) / temperature

    total = 0
    for a, anchor in enumerate(z1):
        denominator = sum(
            math.exp(similarity(anchor, other)) for b, other in enumerate(z2) if include_positive or b != a
        )
        total -= math.log(math.exp(similarity(anchor, z2[a])) / denominator)
    return total / len(z1)


@given(st.integers(2, 9), st.integers(2, 6), st.floats(0.05, 2), st.booleans(), st.booleans(), st.integers(0, 999))
def test_loss_equals_a_loop(count, size, temperature, symmetric, include_positive, seed):
    z1, z2 = torch.randn(2, count, size, dtype=torch.float64, generator=torch.Generator().manual_seed(seed))
    directions = [(z1, z2), (z2, z1)] if symmetric else [(z1, z2)]
    losses = [compute_loss_with_loops(a.tolist(), b.tolist(), temperature, include_positive) for a, b in directions]
    loss = nt_xent(z1, z2, temperature, symmetric=symmetric, include_positive=include_positive)
    assert loss.item() == pytest.approx(sum(losses) / len(losses), abs=1e-9)


def test_orthogonal_vectors_give_a_negative_loss():
    assert nt_xent(torch.eye(4), torch.eye(4), temperature=0.1).item() == pytest.approx(math.log(3) - 10)
    assert nt_xent(torch.eye(4), torch.eye(4), temperature=0.1, include_positive=True) > 0


@pytest.mark.parametrize(("scale", "temperature"), [(1, 0.001), (0, 0.2), (0, 0.001)])
def test_extremes_stay_finite(scale, temperature):
    z = (scale * torch.randn(2, 8, 5, generator=torch.Generator().manual_seed(0))).requires_grad_()
    loss = nt_xent(z[0], z[1], temperature)
    assert loss.isfinite() and torch.autograd.grad(loss, z)[0].isfinite().all()


@pytest.mark.parametrize(("rows", "temperature"), [(1, 0.2), (3, 0), (3, -1)])
def test_invalid_input_is_refused(rows, temperature):
    with pytest.raises(ValueError):
        nt_xent(torch.ones(rows, 2), torch.ones(rows, 2), temperature)


def test_ties_get_their_mean_rank():
    assert compute_ranks(torch.tensor([[3.0, 1, 2], [5, 0, 4], [1, 1, 1]])).tolist() == [1, 3, 2]
