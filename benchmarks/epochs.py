"""The time of an epoch beside plain PyTorch Geometric, at equal settings."""

import argparse
import statistics
from dataclasses import replace
from typing import Any

import numpy as np
import pyg_graphcl
from measurement import format_ratio, print_header, print_row, time_epochs
from pyg_graphcl import load_graphs, to_data_list
from pyg_methods import BASELINES
from pyg_nodes import NODE_BASELINES

import graphcl_lab as lab
from graphcl_core import GraphCL, Graphs, get_estimator_class
from graphcl_core.methods.base import build_node_view
from graphcl_lab.workflows.settings import parse_view

DEVELOPMENT_SETS = ("MUTAG", "PROTEINS", "NCI1", "IMDB-BINARY", "DD", "REDDIT-BINARY", "COLLAB")
HELD_OUT_SETS = ("ENZYMES", "Mutagenicity", "BBBP")  # no optimization was measured on these
METHOD_SETS = DEVELOPMENT_SETS[:4]
# Where the baseline, which has the authors' settings for Cora, differs from the lab's defaults.
NODE_SETTINGS: dict[str, dict[str, Any]] = {
    "grace": {"hidden_width": 256, "width": 128, "views": (build_node_view(0.2, 0.3), build_node_view(0.4, 0.4))}
}


def count_epochs(graphs: Graphs) -> int:
    return int(np.clip(600_000 // (graphs.num_nodes + graphs.num_edges), 1, 9))


def time_graphcl(device: str) -> None:
    print_header("Data", "Baseline (ms)", "Lab (ms)", "Ratio", "`edge_perturb` twice", "With edge weights")
    for title, names in {"development": DEVELOPMENT_SETS, "held-out": HELD_OUT_SETS}.items():
        ratios = []
        for name in names:
            data, epoch_count = to_data_list(graphs := load_graphs(name)), count_epochs(graphs)
            weights = np.random.default_rng(0).lognormal(size=graphs.num_edges).astype(np.float32)
            cases = [(("node_drop", "subgraph"), [graphs, replace(graphs, edge_weights=weights)])]
            cases += [(("edge_perturb", "edge_perturb"), [graphs])]
            seconds = []
            for views, inputs in cases:
                models = [GraphCL(tuple(map(parse_view, views)), device=device).fit_epochs(item) for item in inputs]
                baseline = pyg_graphcl.GraphCL(data[0].num_features, views).train_epochs(data, device)
                seconds.append(time_epochs([baseline, *models], epoch_count))
            (plain, fast, weighted), (plain_perturbed, perturbed) = seconds
            ratios.append([plain / fast, plain_perturbed / perturbed, plain / weighted])
            print_row(name, 1000 * plain, 1000 * fast, *map(format_ratio, ratios[-1]))
        means = (format_ratio(statistics.geometric_mean(column)) for column in zip(*ratios, strict=True))
        print_row(f"**Geometric mean, {title} sets**", None, None, *means)


def print_ratios(name: str, seconds: list[list[float]]) -> None:
    ratios = [plain / fast for plain, fast in seconds]
    print_row(name, *map(format_ratio, [*ratios, statistics.geometric_mean(ratios)]))


def time_graph_methods(device: str) -> None:
    datasets = [(graphs := load_graphs(name), to_data_list(graphs)) for name in METHOD_SETS]
    print_header("Method", *METHOD_SETS, "Geometric mean")
    for name, baseline_class in BASELINES.items():
        seconds = []
        for graphs, data in datasets:
            baseline = baseline_class(data[0].num_features).train_epochs(data, device)
            model = get_estimator_class(name)(device=device)
            seconds.append(time_epochs([baseline, model.fit_epochs(graphs)], count_epochs(graphs)))
        print_ratios(f"`{name}`", seconds)


def time_node_methods(device: str) -> None:
    (data,), seconds = to_data_list(graph := lab.load("Cora").whole), []
    print_header("Node level", *(f"`{name}`" for name in NODE_BASELINES), "Geometric mean")
    for name, baseline_class in NODE_BASELINES.items():
        model = get_estimator_class(name)(device=device, **NODE_SETTINGS.get(name, {}))
        seconds.append(
            time_epochs([baseline_class(data.num_features).train_epochs(data, device), model.fit_epochs(graph)], 9)
        )
    print_ratios("Cora", seconds)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    for time_part in (time_graphcl, time_graph_methods, time_node_methods):
        time_part(parser.parse_args().device)
