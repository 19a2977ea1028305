import networkx as nx
import numpy as np
import pytest

import graphcl_lab as lab
from graphcl_core import GAE, GraphCL, nt_xent
from graphcl_lab.workflows.level import prepare_training


def compute_warm_loss(z1, z2, temperature=0.7, scale=1.0):
    return scale * nt_xent(z1, z2, temperature)


@pytest.fixture
def list_labels(list_widgets):
    return lambda instrument: {getattr(widget, "description", "") for widget in list_widgets(instrument)}


def test_the_form_follows_the_loss(create_instrument, find_control, list_labels, small):
    trainer = create_instrument("Trainer", small, epochs=2)
    assert "Temperature" in list_labels(trainer) and "Redundancy weight" not in list_labels(trainer)
    find_control(trainer, "Loss").value = "Barlow Twins"
    find_control(trainer, "Redundancy weight").value = 2.0
    assert "Temperature" not in list_labels(trainer)
    expected = GraphCL(loss="barlow_twins", redundancy_weight=2, epochs=2).fit_transform(small)
    np.testing.assert_allclose(trainer.train().embeddings, expected, atol=1e-4)


def test_a_custom_loss_brings_its_defaults_and_settings(create_instrument, find_control, small):
    trainer = create_instrument("Trainer", small, loss=compute_warm_loss, scale=3.0, epochs=1)
    assert trainer.temperature == 0.7 and find_control(trainer, "Scale").value == 3
    find_control(trainer, "Scale").value = 4.0
    assert trainer.train().model.method_.loss.keywords == {"temperature": 0.7, "scale": 4}
    assert "scale=4.0" in trainer.to_python()
    trainer.loss = "nt_xent"
    assert trainer.temperature == 0.2


@pytest.mark.parametrize("settings", [{"method": "gae"}, {"loss": "barlow_twins", "redundancy_weight": 2.0}])
def test_the_dashboard_trains_and_exports_another_method_or_loss(create_instrument, small, settings):
    dashboard = create_instrument("Dashboard", small, epochs=1)
    dashboard.state.update(**settings)
    dashboard.trainer.train()
    assert dashboard.wait().error is None
    assert ("has no pairs" in dashboard.heatmap.to_html(include_plotlyjs=False)) == ("method" in settings)
    loss_html = dashboard.loss.wait().to_html(include_plotlyjs=False)
    assert ("probability of an edge" if "method" in settings else "Cross-correlation") in loss_html
    assert isinstance(dashboard.model, GAE) == ("method" in settings)
    exec(dashboard.to_python(), namespace := {"graphs": small})
    namespace["dashboard"].close()
    np.testing.assert_allclose(namespace["embeddings"], dashboard.embeddings, atol=1e-4)
    assert namespace["dashboard"].state.create_model().get_params() == dashboard.state.create_model().get_params()


def test_a_single_graph_offers_the_methods_and_defaults_of_node_level(create_instrument, find_control):
    trainer = create_instrument("Trainer", graph := nx.karate_club_graph())
    assert "InfoGraph" not in find_control(trainer, "Method").options
    for label, method in {"GRACE": "grace", "DGI": "dgi", "BGRL": "bgrl"}.items():
        find_control(trainer, "Method").value = label
        assert trainer.state.create_model().get_params() == prepare_training(graph, method=method)[1].get_params()
    find_control(trainer, "Hidden width").value = "16"
    assert trainer.hidden_width == 16 and trainer.error is None


def test_settings_follow_the_recipe_and_the_data_unless_they_are_given(
    create_instrument, find_control, list_widgets, small
):
    def assert_prepared(graphs, **settings):
        assert trainer.state.create_model().get_params() == prepare_training(graphs, **settings)[1].get_params()

    trainer = create_instrument("Trainer", small, recipe="default")
    assert_prepared(small)
    trainer.state.update(seed=3, width=16, views=("affine:0.5", "identity"))
    notes = [getattr(widget, "html", "") for widget in list_widgets(trainer.wait())]
    assert any("Recipe: default for images, with your width, " in note for note in notes)
    trainer.graphs = molecules = lab.load(["CCO", "CCN", "CCC"])
    assert_prepared(molecules, method="graphcl", seed=3, width=16)
    find_control(trainer, "Recipe").value = "Strong"
    assert_prepared(molecules, method="graphcl", recipe="strong", seed=3)


@pytest.mark.parametrize("label", ["Epochs", "Batch size"])
def test_an_integer_field_rejects_a_fraction(create_instrument, find_control, small, label):
    trainer = create_instrument("Trainer", small, epochs=4, batch_size=4)
    find_control(trainer, label).value = 2.5
    assert "must be an integer" in trainer.error and find_control(trainer, label).value == 4
