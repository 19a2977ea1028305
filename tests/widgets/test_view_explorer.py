"""Views for each method, at node level, and for edits by hand."""

import networkx as nx
import numpy as np
import pytest
import torch

import graphcl_lab as lab
from graphcl_core import ADGCL, JOAO, EdgeDrop, GraphMAE, Graphs, View, get_estimator_class
from graphcl_core.registry import METHODS
from graphcl_lab.figures.graph_layout import compute_layout
from graphcl_lab.figures.inspection import plot_tables, render_method_drawing
from graphcl_lab.workflows.method_inspection import BATCH_SIZE, inspect_method

SMILES = ["CCO", "CCN", "c1ccccc1O", "CC(=O)O", "C", "NCC(=O)OCCl"]


@pytest.fixture
def read_page():
    return lambda instrument: instrument.wait().to_html(include_plotlyjs=False)


@pytest.fixture
def pick(list_widgets):
    def pick_element(explorer, element):
        panel = next(item for item in list_widgets(explorer) if getattr(item, "file_stem", "") == "original")
        panel._handle_custom_msg({"event": "pick", "value": element}, [])

    return pick_element


@pytest.fixture(scope="module")
def karate():
    features = {"words": np.random.default_rng(0).random((34, 5))}
    return Graphs.from_edges([34], list(nx.karate_club_graph().edges), node_features=features)


@pytest.mark.parametrize(
    "name",
    [name for name, item in METHODS.list_unsupervised().items() if not item.view_count and "graph" in item.levels],
)
def test_every_method_without_views_draws_what_it_does(name):
    graphs = lab.load(SMILES)
    model = get_estimator_class(name)(width=8, device="cpu").initialize(graphs)
    for index in (4, 5):  # one has a single atom
        inspection = inspect_method(graphs, index, model, seed=0)
        for drawing in inspection.drawings:
            svg = render_method_drawing(compute_layout(drawing.view.original), drawing)
            assert "nan" not in svg
    assert inspection.history or inspection.tables or 'class="overlay"' in svg or drawing.title == "Reconstruction"
    assert not inspection.tables or plot_tables(inspection.tables).data


def test_graphmae_drawing_has_the_cosines_of_exactly_the_masked_nodes(small):
    inspection = inspect_method(small, 3, GraphMAE(width=8, mask_rate=0.3).initialize(small), seed=1)
    masked, cosines = inspection.drawings[0].view.masked_nodes, inspection.drawings[1].overlay.values
    assert (masked == ~np.isnan(cosines)).all() and 0.1 < masked.mean() < 0.5
    targets, predictions = inspection.tables.values()
    np.testing.assert_allclose((targets * predictions).sum(axis=1), cosines[masked], atol=1e-5)


def test_adgcl_drawing_has_the_augmenters_probabilities(small):
    graphs = small[:BATCH_SIZE]
    model = ADGCL(width=8, epochs=1, backend="reference").fit(graphs)
    actual = inspect_method(graphs, 2, model, seed=0).drawings[0].overlay.values
    with torch.no_grad():
        expected = model.method_.train().compute_edge_logits(model.batch(graphs)).sigmoid()
    np.testing.assert_allclose(actual, expected[graphs.edge_ptr[2] : graphs.edge_ptr[3]], atol=1e-4)


def test_views_follow_the_chosen_method_and_its_run(create_instrument, read_page, small):
    graphs = small[:16].drop_labels()
    explorer = create_instrument(
        "ViewExplorer", graphs, JOAO(width=8, epochs=2, backend="reference").fit(graphs), blocking=True
    )
    page = read_page(explorer)
    assert "Run 1, epoch 2" in page and '"stackgroup"' in page and "Strength" not in page
    explorer.method = "graphmae"
    assert "Reconstruction" in read_page(explorer) and explorer.shown[0].masked_nodes.any()
    explorer.method = "graphcl"
    page = read_page(explorer)
    assert "Strength" in page and "Reconstruction" not in page and explorer.inspection is explorer.error is None


def test_node_level_shows_the_neighborhood_under_the_views_of_training(create_instrument, pick, read_page, karate):
    explorer = create_instrument("ViewExplorer", karate, index=16, width=8, blocking=True)
    explorer.views = (EdgeDrop(0.5), EdgeDrop(0.5))
    explorer.centrality = "degree"
    ids, whole = explorer.shown[0].original.node_names, EdgeDrop(0.5, "degree")(karate, np.random.default_rng([0, 0]))
    assert ids.tolist() == sorted(nx.ego_graph(nx.karate_club_graph(), 16, 2))
    assert (explorer.shown[0].kept_edges == whole.kept_edges[np.isin(karate.edges, ids).all(1)]).all()
    pick(explorer, f"node:{ids.searchsorted(16)}")
    assert explorer.removed_nodes == () and "so it stays" in read_page(explorer)
    pick(explorer, f"node:{ids.searchsorted(5)}")
    edited = explorer.model.transform(View.edit(karate, drop_nodes=[5]).graphs)[15]
    std = explorer.embeddings.std(0)
    assert explorer.shift == pytest.approx(
        np.linalg.norm((edited - explorer.embeddings[16]) / (std + (std == 0))), 1e-3
    )
    for explorer.method in ("dgi", "graphmae"):
        assert len(explorer.inspection.drawings[1].overlay.values) == len(ids) and explorer.error is None


def test_single_molecule_is_drawn_and_keeps_its_last_node(create_instrument, pick, read_page):
    explorer = create_instrument("ViewExplorer", ["CO"], blocking=True)
    pick(explorer, "node:0")
    pick(explorer, "node:1")
    page = read_page(explorer)
    assert explorer.removed_nodes == (0,) and "This is the last node" in page and ">OH<" in page
    assert explorer.error is None and create_instrument("LossExplorer", explorer).error is None
