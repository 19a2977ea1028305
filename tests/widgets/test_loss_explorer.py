"""Loss shows each method's own loss, in equations that add up as printed."""

import html
import math
import re
from dataclasses import replace
from decimal import Decimal

import networkx as nx
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import graphcl_lab as lab
from graphcl_core import GRACE, GraphCL, Graphs, NodeDrop, Nodes, get_estimator_class
from graphcl_core.losses import barlow_twins
from graphcl_core.registry import LOSSES, METHODS
from graphcl_lab.figures.similarity import plot_similarity_matrix
from graphcl_lab.widgets.loss_equations import render_nt_xent_term, render_summands
from graphcl_lab.workflows.batch_loss import LossTerms, sample_contrasted_batch
from graphcl_lab.workflows.loss_breakdown import break_down_loss


def to_text(markup):
    return html.unescape(re.sub("<[^>]+>", "", str(markup))).replace("−", "-")


@pytest.fixture(scope="module")
def nodes():
    network = nx.karate_club_graph()
    features = {"words": np.random.default_rng(0).random((34, 5))}
    graph = Graphs.from_edges([34], list(network.edges), node_features=features)
    return Nodes.from_graphs(graph, labels=np.array([club for _, club in network.nodes("club")], object))


def sample_batch(graphs, model, size=8):
    model = model.set_params(width=8, device="cpu").initialize(graphs)
    return sample_contrasted_batch(graphs, model, model.views, size, seed=0)


@pytest.fixture(scope="module")
def batch(small):
    return sample_batch(small, GraphCL())


@given(st.floats(0.02, 1), st.booleans(), st.booleans(), st.integers(0, 7), st.integers(0, 7))
def test_nt_xent_equation_adds_up_as_printed(batch, temperature, include_positive, intra_view, row, column):
    terms = LossTerms(batch, round(temperature, 2), include_positive, False, intra_view)
    text = to_text(render_nt_xent_term(terms, row, column))
    pattern = r"= -log exp\((\S+) / (\S+)\)exp\((\S+) / \S+\) \+ (\S+)= (-?\d+\.\d{3})"
    positive, tau, shown, remainder, result = map(float, re.search(pattern, text).groups())
    assert round(-math.log(math.exp(positive / tau) / (math.exp(shown / tau) + remainder)), 3) == result
    cosines = map(float, re.search(r"with the cosines (.+)\. The", text)[1].split(", "))
    assert sum(math.exp(cosine / tau) for cosine in cosines) == pytest.approx(remainder, rel=1e-4)
    assert result == round(terms.row_losses[row], 3) and terms.row_losses.mean() == pytest.approx(terms.loss)


@given(st.lists(st.floats(-50, 50), min_size=1, max_size=4))
def test_summands_add_up_as_printed(values):
    text = to_text(render_summands({"x" * (i + 1): value for i, value in enumerate(values)}, sum(values)))
    total, *summands = map(Decimal, re.findall(r"[-+]?\d+\.\d{3}", text))
    assert sum(summands) == total and np.allclose(np.array(summands, float), values, atol=0.002)


@pytest.mark.parametrize("include_positive", [False, True])
def test_positive_is_in_the_denominator_only_for_simclr(batch, include_positive):
    terms = LossTerms(batch, 0.2, include_positive, True)
    hover_texts = plot_similarity_matrix(terms, ["a"] * 8, (0, 0), "class").data[0].hovertext
    assert (hover_texts[3][3] == "not in the denominator") != include_positive
    assert ("is not in the denominator" in render_nt_xent_term(terms, 3, 3)) != include_positive
    assert sum(float(text.partition("%")[0]) for text in hover_texts[3] if "%" in text) == pytest.approx(100, abs=0.5)


OBJECTIVES = [("graphcl", "graph", {"loss": name}) for name in LOSSES.keys() - {"nt_xent"}] + [
    (name, level, {})
    for name, method in METHODS.list_unsupervised().items()
    for level in method.levels
    if "loss" not in method.defaults and method.__module__.startswith("graphcl_core")
]


@pytest.mark.parametrize(("method", "level", "settings"), sorted(OBJECTIVES, key=str), ids=str)
def test_every_other_loss_has_summands_that_add_up_to_the_methods_loss(small, nodes, method, level, settings):
    graphs = lab.load(["CCO", "CCN", "c1ccccc1O", "CC(=O)O"] * 2) if method == "descriptors" else small
    batch = sample_batch(nodes if level == "node" else graphs, get_estimator_class(method)(**settings))
    breakdown = break_down_loss(batch)
    assert breakdown.summands and sum(breakdown.summands.values()) == pytest.approx(
        batch.step.metrics["loss"], abs=1e-3
    )
    assert (
        all(breakdown.matrix.describe_cell(0, column) for column in (0, 1)) if breakdown.matrix else breakdown.samples
    )


def test_barlow_twins_matrix_is_the_cross_correlation_and_an_edited_loss_has_none(small, monkeypatch):
    batch = sample_batch(small, GraphCL(loss="barlow_twins"), size=40)
    expected = np.corrcoef(*(z.numpy().T for z in batch.projections))[:24, 24:]
    np.testing.assert_allclose(break_down_loss(batch).matrix.values, expected, atol=1e-3)
    monkeypatch.setattr(barlow_twins.BarlowTwins, "forward", lambda _, z1, z2: (z1 - z2).abs().mean())
    edited = break_down_loss(sample_batch(small, GraphCL(loss="barlow_twins")))
    assert not edited.summands and edited.matrix.value_name == "Cosine"


def test_node_level_batch_compares_the_same_node_in_both_views(nodes):
    views = (NodeDrop(0.2), NodeDrop(0.3))
    batch = sample_batch(nodes, GRACE(views), size=20)
    terms = LossTerms(batch, 0.4, include_positive=True, symmetric=True, intra_view=True)
    assert terms.loss == pytest.approx(batch.step.metrics["loss"], abs=1e-5) and terms.cosines.shape[1] == 2 * len(
        batch.rows
    )
    rng, model = np.random.default_rng(0), batch.step.model
    for augment, actual in zip(views, batch.projections, strict=True):
        graph = augment(nodes.graph, rng).graphs
        expected = model.project(model.transform(graph))[graph.node_names.searchsorted(batch.rows)]
        torch.testing.assert_close(actual, torch.from_numpy(expected), atol=1e-4, rtol=1e-4)


def test_panel_follows_the_chosen_method_and_then_a_selected_run(create_instrument, small):
    graphs = replace(small[:16], info={})
    loss = create_instrument(
        "LossExplorer", graphs, GraphCL(epochs=1, width=8, backend="reference").fit(graphs), blocking=True
    )
    run = loss.recording
    assert isinstance(loss.terms, LossTerms) and loss.terms.batch.step.model.history_
    loss.state.loss = "barlow_twins"
    page = loss.to_html(include_plotlyjs=False)
    assert "Cross-correlation" in page and "before training" in page and "denominator" not in page
    loss.cell = (20, 21)
    assert "λ C²" in loss.to_html(include_plotlyjs=False)
    loss.model = get_estimator_class("graphmae")(epochs=1, width=8, backend="reference").fit(graphs)
    assert "Masked nodes" in loss.terms.samples
    loss.recording = run
    assert isinstance(loss.terms, LossTerms) and loss.cell == (11, 11) and loss.error is None
