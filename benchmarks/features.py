"""The time of each feature through Python, the command line and a widget, on a small and a large data set.

Each call starts with an empty run store, and trains two epochs and two seeds.
"""

import argparse
import os
import tempfile
from collections.abc import Callable
from contextlib import chdir, closing
from pathlib import Path
from typing import Any, NamedTuple

from measurement import GRAPHCL, print_header, print_row, run_process, time_call

import graphcl_lab as lab
from graphcl_core import Graphs

SETTINGS: dict[str, Any] = {"epochs": 2}
QUIET: dict[str, Any] = SETTINGS | {"progress": False}
METHODS = ("graphcl", "infograph")


class Feature(NamedTuple):
    """`command` follows `graphcl`, with {data} for the data set and {item} for the name of its first graph."""

    function: Callable[[Graphs], object] | None
    command: str | None = None
    widget: Callable[[Graphs], object] | None = None


def use_widget(name: str, action: Callable[[Any], object] = id, **options: object) -> Callable[[Graphs], None]:
    def run(graphs: Graphs) -> None:
        with closing(getattr(lab, name)(graphs, **SETTINGS, **options)) as widget:
            action(widget)
            assert not widget.wait().error, widget.error

    return run


FEATURES = {
    "Read and describe": Feature(lambda graphs: lab.describe(lab.load(graphs.title)), "info {data}"),
    "Views, and label preservation": Feature(lab.label_preservation, "preservation {data}", use_widget("ViewExplorer")),
    "Train, with controls": Feature(
        lambda graphs: lab.train(graphs, **QUIET),
        "train {data} --epochs 2",
        use_widget("Trainer", lambda widget: widget.train()),
    ),
    "The terms of the loss": Feature(None, None, use_widget("LossExplorer")),
    "Embed; the widget adds a PCA map": Feature(
        lambda graphs: lab.embed(graphs, "out.csv", **QUIET),
        "embed {data} -o out.csv --epochs 2",
        use_widget("EmbeddingMap", method="pca"),
    ),
    "Sweep the 15 pairs": Feature(
        lambda graphs: lab.sweep(graphs, seeds=2, **QUIET),
        "sweep {data} --seeds 2 --epochs 2",
        use_widget("PairHeatmap", lambda widget: widget.sweep(), seeds=2),
    ),
    "Compare two methods": Feature(
        lambda graphs: lab.compare(graphs, METHODS, seeds=2, **QUIET),
        "compare {data} --method graphcl --method infograph --seeds 2 --epochs 2",
        use_widget("Leaderboard", lambda widget: widget.compare(), methods=METHODS, seeds=2),
    ),
    "Recommend, with a budget of 10 s": Feature(
        lambda graphs: lab.recommend(graphs, 10, **QUIET), "recommend {data} --budget 10 --epochs 2"
    ),
    "Search": Feature(
        lambda graphs: lab.search(graphs, graphs.names[0], **QUIET), "search {data} --query {item} --epochs 2"
    ),
    "Predict": Feature(
        lambda graphs: lab.predict(graphs, save_predictor="model.predictor", **QUIET),
        "predict {data} -o out.csv --epochs 2",
        use_widget("PredictionExplorer", lambda widget: widget.fit()),
    ),
    "Explain one graph": Feature(
        lambda graphs: lab.explain(graphs, predictor="model.predictor", only=graphs.names[0], progress=False),
        "explain {data} --predictor model.predictor --only {item}",
    ),
    "Report": Feature(None, "report {data} --projection pca --seeds 2 --epochs 2"),
}


def time_function(function: Callable[[Graphs], object] | None, graphs: Graphs) -> float | None:
    with tempfile.TemporaryDirectory() as os.environ["GRAPHCL_RUNS"]:
        return function and time_call(lambda: function(graphs))


def time_feature(feature: Feature, name: str, graphs: Graphs) -> list[float | None]:
    arguments = [word.format(data=name, item=graphs.names[0]) for word in (feature.command or "").split()]
    with chdir(name):
        command_seconds = run_process(*GRAPHCL, *arguments)[0] if arguments else None
        return [time_function(feature.function, graphs), command_seconds, time_function(feature.widget, graphs)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["ENZYMES", "Mutagenicity"])
    datasets = {name: lab.load(name) for name in parser.parse_args().names}
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        time_function(FEATURES["Train, with controls"].widget, lab.load("communities")[:120])  # imports the modules
        print_header("Seconds", *(title for name in datasets for title in (f"{name}: Python", "CLI", "Widget")))
        for name in datasets:
            Path(name).mkdir()
        for title, feature in FEATURES.items():
            print_row(title, *(cell for item in datasets.items() for cell in time_feature(feature, *item)))


if __name__ == "__main__":
    main()
