import networkx as nx
import numpy as np
import pytest

import graphcl_lab as lab
from graphcl_core import GRACE, GraphCL, Graphs, Nodes, View
from graphcl_lab.widgets.components import DownloadButton

SMILES = [f"{'C' * length}{group}" for length in range(1, 9) for group in ("O", "N", "Cl")]


@pytest.fixture(scope="module")
def explorer(tmp_path_factory):
    """The labels are the molecules' sizes, and the third input row is skipped."""
    labels = [float(len(text)) for text in SMILES]
    graphs = lab.load([*SMILES[:2], "not a molecule", *SMILES[2:]], labels=[*labels[:2], 0.0, *labels[2:]])
    model, runs = GraphCL(epochs=1, width=8, layers=1, backend="reference").fit(graphs), tmp_path_factory.mktemp("runs")
    explorer = lab.PredictionExplorer(graphs, model, using="embeddings", index=7, blocking=True, runs=runs)
    assert explorer.prediction is None and "Fit the predictor" in explorer.to_html(include_plotlyjs=False)
    yield explorer.fit()
    explorer.close()


def test_training_graph_has_its_held_out_prediction_neighbors_and_importance(explorer):
    explorer.index = 8
    row = explorer.result.table.set_index("name").loc[SMILES[8]]
    assert (explorer.prediction.prediction, explorer.prediction.uncertainty) == (row["prediction"], row["uncertainty"])
    scaled = explorer.embeddings / (explorer.embeddings.std(0) + 1e-12)
    distances = np.sort(np.linalg.norm(scaled - scaled[8], axis=1))[1:7]
    np.testing.assert_allclose([*explorer.neighbors.values()], distances, rtol=1e-3)
    (expected,) = lab.explain(explorer.graphs[8], predictor=explorer.predictor, progress=False).explanations
    np.testing.assert_allclose(explorer.importance, expected.importance)
    page = explorer.to_html(include_plotlyjs=False)
    assert "left it out" in page and "control: " in page and 'class="overlay"' in page and explorer.error is None


def test_typed_molecule_and_its_edit_match_the_downloaded_predictor(explorer, list_widgets, monkeypatch, tmp_path):
    button = next(widget for widget in list_widgets(explorer) if isinstance(widget, DownloadButton))
    monkeypatch.setattr(button, "send", lambda _, buffers: (tmp_path / "predictor").write_bytes(buffers[0]))
    button._handle_custom_msg({"event": "download"}, [])
    predictor = lab.Predictor.load(tmp_path / "predictor")
    explorer.query = "OCCCCCN.Cl"
    explorer.query_edits = {"removed_nodes": [0]}
    graph = predictor.read(["OCCCCCN.Cl"])
    expected = predictor.tabulate(Graphs.concat([graph, View.edit(graph, drop_nodes=[0]).graphs]))
    for actual, row in zip((explorer.prediction, explorer.edited_prediction), expected.itertuples(), strict=True):
        assert actual.prediction == pytest.approx(row.prediction, 1e-4) and actual.in_domain == row.in_domain
    assert "Your edit moves the prediction" in explorer.to_html(include_plotlyjs=False) and explorer.removed_nodes == ()
    assert "prediction.query = 'OCCCCCN.Cl'" in explorer.to_python() and "prediction.fit(" in explorer.to_python()


def test_invalid_smiles_is_reported_and_picking_a_graph_clears_it(explorer):
    explorer.query = "C1CC<b>"
    assert "C1CC<b>" in explorer.error and explorer.prediction is None
    explorer.index = 1
    assert explorer.query == "" and explorer.error is None and explorer.prediction


def test_node_prediction_shows_the_effect_of_each_direct_neighbor(create_instrument):
    network = nx.karate_club_graph()
    graph = Graphs.from_edges([34], list(network.edges), node_features={"id": np.eye(34)})
    nodes = Nodes.from_graphs(graph, labels=np.array([club for _, club in network.nodes("club")], object))
    model = GRACE(epochs=1, width=8, hidden_width=8, backend="reference").fit(nodes)
    explorer = create_instrument("PredictionExplorer", nodes, model, using="embeddings", index=16, blocking=True).fit()
    ids = explorer.state.get_graph(16).node_names
    assert ids[~np.isnan(explorer.importance)].tolist() == sorted(network[16])
    explorer.removed_nodes = [ids.searchsorted(5)]
    assert sum(explorer.edited_prediction.probabilities.values()) == pytest.approx(1) and explorer.error is None
    explorer.graphs = [nx.path_graph(3), nx.path_graph(4)]
    assert explorer.predictor is None and "no labels" in explorer.to_html(include_plotlyjs=False)
