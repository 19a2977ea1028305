from dataclasses import replace
from functools import partial

import networkx as nx
import pytest

import graphcl_lab as lab
from graphcl_core import GraphCL, Graphs
from graphcl_lab.workflows.level import prepare_training
from graphcl_lab.workflows.settings import describe_recipe


@pytest.fixture(scope="module")
def datasets():
    digits = lab.load("digits")
    return {
        "images": digits,
        "shapes": replace(digits[:20], info={}),
        "molecules": lab.load(["CCO", "c1ccccc1O", "CC(=O)N"]),
        "networks": lab.load("communities")[:20],
    }


@pytest.mark.parametrize(
    ("data", "settings", "method", "encoder", "expected"),
    [
        ("images", {}, "GraphCL", "directional", "default for images"),
        ("images", {"recipe": "strong"}, "GraphCL", "directional", "strong for images"),
        ("images", {"recipe": "basic", "seed": 3}, "GraphCL", "auto", "basic"),
        ("images", {"recipe": "paper"}, "GraphCL", "gin", "paper"),
        ("images", {"loss": "vicreg"}, "GraphCL", "directional", "default for images, with other loss"),
        ("images", {"encoder": "gcn"}, "GraphCL", "gcn", "default for images, with other readout, encoder"),
        ("images", {"method": "infograph"}, "InfoGraph", "auto", "basic"),
        ("images", {"model": GraphCL(width=8)}, "GraphCL", "auto", "basic, with other width"),
        ("shapes", {}, "GraphCL", "directional", "default for coordinates"),
        ("molecules", {}, "DescriptorRegression", "auto", "default for molecules"),
        ("molecules", {"temperature": 0.4}, "GraphCL", "auto", "default for molecules, with other temperature"),
        ("networks", {}, "GraphCL", "auto", "basic"),
        ("networks", {"recipe": "strong"}, "GraphCL", "tempered", "strong"),
    ],
)
def test_recipe_follows_the_data_and_names_itself(datasets, data, settings, method, encoder, expected):
    graphs, model = prepare_training(datasets[data], **settings)
    model.check_settings(graphs)
    assert (type(model).__name__, model.encoder, describe_recipe(graphs, model)) == (method, encoder, expected)


@pytest.mark.parametrize("data", ["images", "molecules"])
def test_recipe_does_not_depend_on_labels(datasets, data):
    labeled, unlabeled = (prepare_training(graphs)[1] for graphs in (datasets[data], datasets[data].drop_labels()))
    assert labeled.get_params() == unlabeled.get_params()


def test_basic_recipe_and_heatmap_keep_the_settings_of_the_core(datasets):
    assert prepare_training(datasets["images"], recipe="basic")[1].get_params() == GraphCL().get_params()
    for trial in lab.plan_sweep(datasets["images"], workers=0).plans:
        assert trial.model.get_params() == GraphCL(trial.model.views, threads=1, device=trial.model.device).get_params()


def test_pretraining_on_digits_beats_every_control(datasets):
    result = lab.train(datasets["images"], epochs=2, workers=0)
    assert result.to_dict()["recipe"] == "default for images, with other epochs" and "default for images" in repr(
        result
    )
    assert 88 < result.controls["raw_pixels"] == max(result.controls.values()) < result.score - 1


@pytest.mark.parametrize("recipe", ["basic", "strong"])
def test_recommended_flags_name_the_recipe_that_was_used(datasets, recipe):
    result = lab.recommend(datasets["molecules"], workers=0, **({} if recipe == "basic" else {"recipe": recipe}))
    assert result.flag.startswith("--views ") and result.flag.endswith(f" --recipe {recipe}")


@pytest.mark.parametrize("layout", [None, nx.spring_layout, nx.random_layout])
def test_coordinates_of_a_drawing_do_not_select_the_geometric_recipe(layout):
    generate = partial(nx.barabasi_albert_graph, 30, 2) if layout else partial(nx.random_geometric_graph, 30, 0.25)
    graphs = [generate(seed=seed) for seed in range(5)]
    for graph in graphs if layout else ():
        nx.set_node_attributes(graph, layout(graph, seed=0), "pos")
    graphs, model = prepare_training(Graphs.from_networkx(graphs))
    assert describe_recipe(graphs, model) == ("basic" if layout else "default for coordinates")
