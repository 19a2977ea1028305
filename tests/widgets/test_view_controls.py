from dataclasses import replace

import networkx as nx
import numpy as np
import pytest

import graphcl_lab as lab
from graphcl_core import Affine, Compose, EdgePerturb, Identity, NodeDrop, Subgraph, WeightNoise
from graphcl_core.registry import AUGMENTATIONS
from graphcl_lab.widgets.view_controls import list_inapplicable_views


def test_weight_noise_is_offered_only_for_weighted_graphs(create_instrument, find_control, list_widgets, small):
    graphs = small[:6].drop_labels()
    weighted = replace(graphs, edge_weights=np.full(graphs.num_edges, 2, np.float32))
    explorer = create_instrument("ViewExplorer", weighted, views=(NodeDrop(), NodeDrop()))
    menu = find_control(explorer, "View 1")
    menu.value = "Weight noise"
    html = "".join(getattr(widget, "html", "") for widget in list_widgets(explorer))
    assert explorer.views[0] == WeightNoise(0.2) and "edges reweighted" in html and "noisy measurements" in html
    explorer.graphs = graphs
    assert explorer.views[0] == Identity() and "Weight noise" not in menu.options and explorer.wait().error is None


def test_feature_views_are_offered_where_they_apply(create_instrument, find_control, list_widgets, small):
    explorer = create_instrument(
        "ViewExplorer", replace(small[:6], labels=None, info={}), views=(NodeDrop(), NodeDrop())
    )
    menu = find_control(explorer, "View 1")
    menu.value = "Feature noise"
    assert "Features changed on" in "".join(getattr(widget, "html", "") for widget in list_widgets(explorer))
    explorer.graphs = [nx.path_graph(3), nx.path_graph(4)]
    assert explorer.views[0].name != "feature_noise" and {"Edge drop", "Diffusion"} <= set(menu.options)
    assert not {"Feature mask", "Feature noise"} & set(menu.options)


def test_each_step_of_a_composed_view_has_its_own_controls(create_instrument, find_control, list_widgets, small):
    views = (Compose(NodeDrop(0.1), Subgraph(0.3)), Identity())
    explorer = create_instrument("ViewExplorer", small[:6].drop_labels(), views=views)
    second_row = next(
        box
        for box in list_widgets(explorer)
        if find_control(explorer, "View 1, step 2") in getattr(box, "children", ())
    )
    find_control(second_row, "Strength").value = 0.5
    find_control(explorer, "Walk").value = "Depth"
    assert explorer.views[0] == Compose(NodeDrop(0.1), Subgraph(0.5, "depth"))
    find_control(explorer, "View 1, step 2").value = "Edge perturb"
    find_control(explorer, "Add").value = "No"
    find_control(explorer, "+ Add a step").click()
    assert explorer.views[0].parts == (NodeDrop(0.1), EdgePerturb(0.5, add=False), Affine())
    for _ in range(2):
        find_control(second_row, "×").click()
    assert explorer.views[0] == NodeDrop(0.1) and explorer.wait().error is None


@pytest.mark.parametrize(
    "source",
    ["digits", ["CCO", "c1ccccc1N"], [nx.path_graph(3), nx.path_graph(4)]],
    ids=["images", "molecules", "networks"],
)
def test_every_offered_augmentation_applies(source, small):
    graphs = small[:2] if source == "digits" else lab.load(source)
    for name in AUGMENTATIONS.keys() - list_inapplicable_views(graphs):
        assert AUGMENTATIONS[name]()(graphs, seed=0).graphs.num_nodes
