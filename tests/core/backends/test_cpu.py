"""Kernels and fused modules of the CPU backend, each against autograd."""

import copy
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from graphcl_core import GraphCL
from graphcl_core.backends.cpu.autograd import call_with_autograd
from graphcl_core.backends.cpu.batch_norm import apply_weighted_norm
from graphcl_core.backends.cpu.fused_nt_xent import forward_head_and_loss
from graphcl_core.backends.cpu.kernels import NumpyDropout
from graphcl_core.encoders import build_mlp
from graphcl_core.losses import NTXent, compute_logits, compute_ranks


@pytest.mark.parametrize(("mean", "first_row"), [(0, 0), (300, 300), (0, 1e4), (1e3, 0)])
def test_batch_norm_is_precise_with_a_large_mean_or_an_outlier(mean, first_row):
    generator, norm = torch.Generator().manual_seed(0), torch.nn.BatchNorm1d(4, momentum=1)
    rows, grad_output = torch.randn(2, 3000, 4, generator=generator)
    rows, counts = rows + mean, torch.randint(1, 200, [3000], generator=generator)
    rows[0], counts[0], rows[:, 3] = first_row, 1, 7
    layer = SimpleNamespace(counts=counts.int().numpy(), view_ptr=np.array([0, 3000]), view_copies=1)
    forward = partial(apply_weighted_norm, layer, norm, -np.inf)
    actual = call_with_autograd(forward, rows.requires_grad_(), *norm.parameters(), torch.zeros(4))
    nodes = rows.double().repeat_interleave(counts, 0)
    expected = torch.nn.functional.batch_norm(nodes, None, None, training=True)[counts.cumsum(0) - 1].float()
    torch.testing.assert_close(norm.running_var, nodes.var(0).float(), rtol=1e-4, atol=1e-9)
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-3)
    gradients = (torch.autograd.grad(result, rows, grad_output)[0] for result in (actual, expected))
    torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-3)


@given(st.integers(2, 9), st.floats(0.001, 2), st.booleans(), st.booleans(), st.integers(0, 999))
def test_fused_loss_equals_autograd(count, temperature, symmetric, include_positive, seed):
    torch.manual_seed(seed)
    head, loss, metrics = build_mlp(16, 16).double(), NTXent(temperature, symmetric, include_positive), {}
    inputs = [torch.randn(2 * count, 16, dtype=torch.float64, requires_grad=True), *head.parameters()]
    actual = call_with_autograd(partial(forward_head_and_loss, loss, metrics), *inputs)
    expected = loss(*(z := head(inputs[0]).chunk(2)))
    torch.testing.assert_close(*([y, *torch.autograd.grad(3 * y, inputs)] for y in (actual, expected)))
    torch.testing.assert_close(metrics["rank"], compute_ranks(compute_logits(*z, 1)).mean().detach())


def test_fused_loss_is_finite_for_zero_vectors():
    inputs = [torch.zeros_like(item, requires_grad=True) for item in (torch.ones(8, 5), *build_mlp(5, 5).parameters())]
    loss = call_with_autograd(partial(forward_head_and_loss, NTXent(0.001), {}), *inputs)
    assert loss.isfinite() and all(gradient.isfinite().all() for gradient in torch.autograd.grad(loss, inputs))


@pytest.mark.parametrize("rate", [0, 0.2, 0.5, 1])
def test_dropout_zeroes_its_fraction_independently_and_scales_the_rest(rate):
    ones, dropout = torch.ones(400, 100), NumpyDropout(rate)
    torch.manual_seed(0)
    first, second = dropout(ones), dropout(ones)
    assert (first == 0).float().mean() == pytest.approx(rate, abs=0.01)
    assert first[first != 0].mul(1 - rate).allclose(torch.tensor(1.0))
    assert ((first == 0) & (second == 0)).float().mean() == pytest.approx(rate**2, abs=0.01)
    assert dropout.eval()(ones).equal(ones)


def test_copies_between_epochs_do_not_share_the_flat_parameter(small):
    model = GraphCL(epochs=3, device="cpu")
    next(epochs := model.fit_epochs(small))
    snapshot, expected = copy.deepcopy(model), model.transform(small)
    list(epochs)
    assert model.backend_ == "fused step" and not np.allclose(model.transform(small), expected)
    np.testing.assert_array_equal(snapshot.transform(small), expected)
