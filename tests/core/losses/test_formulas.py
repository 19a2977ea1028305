"""Each loss against a loop that is written from its formula."""

import itertools
import math
import statistics

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from graphcl_core.backends.cpu import blocked_nt_xent
from graphcl_core.losses import NTXent
from graphcl_core.registry import LOSSES


def sample_projections(count, size, seed):
    return torch.randn(2, count, size, dtype=torch.float64, generator=torch.Generator().manual_seed(seed))


projections = st.builds(sample_projections, st.integers(2, 7), st.integers(2, 5), st.integers(0, 999))
temperatures = st.floats(0.1, 2)


def softplus(value):
    return math.log1p(math.exp(value))


def list_terms(anchors, others, index, temperature):
    """An anchor's positive, and its negatives from the other view and from its own."""
    cross, own = (
        [math.exp(torch.cosine_similarity(anchors[index], row, dim=0) / temperature) for row in view]
        for view in (others, anchors)
    )
    del own[index]
    return cross.pop(index), cross, own


@given(projections, temperatures, st.booleans(), st.booleans(), st.booleans())
def test_nt_xent_denominators(z, temperature, symmetric, include_positive, intra_view):
    losses = []
    for (anchors, others), index in itertools.product([z, z.flip(0)][: 1 + symmetric], range(z.shape[1])):
        positive, cross, own = list_terms(anchors, others, index, temperature)
        losses.append(-math.log(positive / (sum(cross) + include_positive * positive + intra_view * sum(own))))
    loss = NTXent(temperature, symmetric, include_positive, intra_view)(*z)
    assert loss.item() == pytest.approx(statistics.mean(losses), abs=1e-6)


@given(projections, temperatures)
def test_blocked_nt_xent_equals_the_reference(z, temperature):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(blocked_nt_xent, "BLOCK_SIZE", 3)
        losses = [
            kind(temperature, True, True, True)(*z.requires_grad_()) for kind in (NTXent, blocked_nt_xent.BlockedNTXent)
        ]
    torch.testing.assert_close(*losses)
    torch.testing.assert_close(*(torch.autograd.grad(loss, z) for loss in losses))


@given(projections, temperatures, st.floats(0, 0.9), st.floats(0, 3))
def test_hard_negative(z, temperature, prior, hardness):
    losses = []
    for (anchors, others), index in itertools.product([z, z.flip(0)], range(z.shape[1])):
        positive, cross, own = list_terms(anchors, others, index, temperature)
        negatives = cross + own
        weighted = sum(n**hardness * n for n in negatives) / statistics.mean(n**hardness for n in negatives)
        debiased = (weighted - len(negatives) * prior * positive) / (1 - prior)
        losses.append(-math.log(positive / (positive + max(debiased, len(negatives) * math.exp(-1 / temperature)))))
    loss = LOSSES["hard_negative"](temperature, prior, hardness)(*z)
    assert loss.item() == pytest.approx(statistics.mean(losses), abs=1e-6)


@given(projections, temperatures)
def test_hard_negative_without_its_corrections_is_info_nce(z, temperature):
    torch.testing.assert_close(
        LOSSES["hard_negative"](temperature, 0, 0)(*z), NTXent(temperature, True, True, True)(*z)
    )


@given(projections)
def test_jensen_shannon(z):
    indices = range(z.shape[1])
    positive = statistics.mean(softplus(-z[0, a] @ z[1, a]) for a in indices)
    negative = statistics.mean(softplus(z[0, a] @ z[1, b]) for a, b in itertools.permutations(indices, 2))
    assert LOSSES["jensen_shannon"]()(*z).item() == pytest.approx(positive + negative - 2 * math.log(2), abs=1e-6)


@given(projections, st.floats(0, 3))
def test_triplet(z, margin):
    expected = statistics.mean(
        max(0, math.dist(z[0, a], z[1, a]) - math.dist(z[0, a], z[1, b]) + margin)
        for a, b in itertools.permutations(range(z.shape[1]), 2)
    )
    assert LOSSES["triplet"](margin)(*z).item() == pytest.approx(expected, abs=1e-6)


@given(projections, st.floats(0, 30), st.floats(0, 30))
def test_vicreg(z, invariance_weight, variance_weight):
    expected = invariance_weight * statistics.mean((a - b) ** 2 for a, b in z.flatten(1).T.tolist())
    for columns in z.mT.tolist():
        hinges = [max(0, 1 - math.sqrt(statistics.variance(column) + 1e-4)) for column in columns]
        covariances = [statistics.covariance(*pair) ** 2 for pair in itertools.permutations(columns, 2)]
        expected += variance_weight * statistics.mean(hinges) / 2 + sum(covariances) / len(columns)
    assert LOSSES["vicreg"](invariance_weight, variance_weight)(*z).item() == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("name", LOSSES)
def test_collapsed_projections_have_a_finite_gradient(name):
    z = torch.ones(2, 40, 5, requires_grad=True)
    assert torch.autograd.grad(LOSSES[name]()(*z), z)[0].isfinite().all()
