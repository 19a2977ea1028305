"""Each self-supervised method beside its published score and its own untrained encoder."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from graphcl_core import Graphs
from graphcl_core.data import Columns, FeatureEncoder, Nodes
from graphcl_lab.data.formatting import to_json_records
from graphcl_lab.evaluation.controls import HEADINGS
from graphcl_lab.evaluation.given_split import TEST, TRAIN, VALID
from graphcl_lab.evaluation.protocol import EvaluationProtocol, Probe
from graphcl_lab.evaluation.statistics import compute_differences, compute_mean_score
from graphcl_lab.execution.results import SweepResult, TrialConfig
from graphcl_lab.execution.scheduler import TRAINING_FREE
from graphcl_lab.reproductions import published
from graphcl_lab.reproductions.budget import Budget, ExecutionConfig, Sources
from graphcl_lab.reproductions.report import INTERVAL_COLUMNS, Reproduction, Row, summarize_scores
from graphcl_lab.workflows.level import load_items, prepare_training
from graphcl_lab.workflows.settings import build_model

BUDGETS = dict.fromkeys(("quick", "paper"), Budget(published.METHOD_DATASETS[:4], seeds=5, epochs=0))
# By level, the methods that run by default, and what the budget "paper" changes in their default settings.
PAPER_SETTINGS: dict[str, dict[str, dict[str, Any]]] = {
    "graph": {
        "graphcl": {},
        "infograph": {},
        "joao": {},
        "simgrace": {"layers": 5},
        "adgcl": {"layers": 5, "batch_size": 32, "epochs": 150},
        "mvgrl": {"layers": 4, "width": 128, "batch_size": 64, "epochs": 40},
        "graphmae": {"layers": 2, "width": 512, "batch_size": 32, "epochs": 100, "lr": 0.00015},
        "bgrl": {},
    },
    "node": {
        "grace": {"width": 256, "hidden_width": 512, "epochs": 400, "lr": 0.0005},
        "dgi": {},
        "cca_ssg": {},
        "bgrl": {"epochs": 400},
        "graphmae": {},
    },
}
MAX_DEGREE = 400  # of GraphMAE's one-hot encoding

type DatasetPlan = tuple[Graphs, EvaluationProtocol, list[TrialConfig]]


def methods(
    data: Sources = None, budget: str = "quick", *, methods: Sequence[str] | str = (), **options: Any
) -> Reproduction:
    """Score `methods` (by default, those of each data set's level) after their last epoch. Nothing is tuned.

    The budget "quick" has each method's default settings, and "paper" applies `PAPER_SETTINGS`. A single graph in
    `data` is scored at node level.
    """
    config = ExecutionConfig.from_options(BUDGETS, data, budget, options, optional=("epochs", "width"))
    names = [name for name in dict.fromkeys([methods] if isinstance(methods, str) else methods) if name != "all"]
    plans = [_plan_dataset(load_items(source, "auto"), names, config, budget) for source in config.sources]
    rows: list[Row] = []
    sweeps: dict[str, SweepResult] = {}
    notes = []
    for graphs, protocol, trials in plans:
        title, results = graphs.title, {}
        by_degree = [trial for trial in trials if trial.axes["method"] == "graphmae" and _is_featureless(graphs)]
        if others := [trial for trial in trials if trial not in by_degree]:
            (results[title],) = config.run_sweeps(graphs, (others, protocol, TRAINING_FREE))
        if by_degree:
            features = Columns.of(graphs.num_nodes, {"degree": graphs.degrees.clip(max=MAX_DEGREE)})
            spec = (by_degree, protocol, TRAINING_FREE)
            (results[f"{title}, degree"],) = config.run_sweeps(replace(graphs, node_features=features), spec)
            notes.append(f"{title} has no node features, so graphmae gets the degree as a categorical one.")
        paper = _find_published_scores(graphs, protocol)
        rows += _build_rows(title, list(results.values()), paper)
        notes += [f"{title}: {protocol.describe()}.", *_describe_missing_scores(graphs, protocol, paper)]
        sweeps |= results
    means = _compute_means(rows)
    notes += [_describe_mean(mean) for mean in means if len(mean["data"]) > 1]
    notes += _describe_sources(rows)
    description = (
        f"{config.description}; {'settings closer to the papers' if budget == 'paper' else 'default settings'}"
    )
    title = "Methods: the last epoch of each, with no setting chosen on test labels"
    return Reproduction(
        "methods", title, description, "its own untrained encoder", rows, notes, sweeps, {"means": means}
    )


def _plan_dataset(graphs: Graphs, names: list[str], config: ExecutionConfig, budget: str) -> DatasetPlan:
    """Raise ValueError, before any training, if one of `names` cannot run on `graphs`."""
    is_node_level = isinstance(graphs, Nodes)
    paper_settings, trials = PAPER_SETTINGS["node" if is_node_level else "graph"], []
    overrides = {key: value for key in ("epochs", "width") if (value := getattr(config.budget, key))}
    for name in names or paper_settings:
        settings = (paper_settings.get(name, {}) if budget == "paper" else {}) | overrides
        _, model = prepare_training(graphs, build_model(method=name, device=config.device, **settings))
        build_model(model, device="cpu").check_settings(graphs)
        trials.append(TrialConfig({"method": name}, model))
    probe = Probe() if is_node_level else Probe("svm", split="paper", metric="accuracy")
    return graphs, EvaluationProtocol.from_graphs(graphs, probe), trials


def _is_featureless(graphs: Graphs) -> bool:
    return not isinstance(graphs, Nodes) and list(graphs.node_features.arrays) == ["constant"]


def _find_published_scores(graphs: Graphs, protocol: EvaluationProtocol) -> dict[str, tuple[float, str]]:
    """By method or control, the published score and its source."""
    if isinstance(graphs, Nodes):
        return published.CORA if _is_public_cora(graphs, protocol) else {}
    return {
        method: (score, source)
        for method, (scores, source) in published.GRAPH_METHODS.items()
        if (score := dict(zip(published.METHOD_DATASETS, scores, strict=True)).get(graphs.title))
    }


def _is_public_cora(nodes: Nodes, protocol: EvaluationProtocol) -> bool:
    """Compare statistics that do not depend on the file's name or on the order of its nodes."""
    if protocol.given is None or protocol.metric != "accuracy":
        return False
    degrees = nodes.graph.with_direction(False).degrees[nodes.node_ids]
    parts = [degrees[protocol.given.parts == part] for part in (TRAIN, VALID, TEST)]
    signature = (len(nodes), FeatureEncoder.fit(nodes.node_features).width, [(len(p), p.sum()) for p in parts])
    return signature == published.CORA_SIGNATURE


def _build_rows(data: str, results: list[SweepResult], paper: Mapping[str, tuple[float, str]]) -> Iterator[Row]:
    """Yield a row for each method, then for each baseline. Intervals correct for the number of methods."""

    def build_row(name: str, values: list[float]) -> Row:
        score, source = paper.get(name, (None, None))
        row = {"data": data, "method": HEADINGS.get(name, name), **summarize_scores(values, (score, None))}
        return row | {"difference": score and row["mean"] - score, "source": source}

    trials = [
        (plan, result.build_untrained_contrast(index)) for result in results for index, plan in enumerate(result.plans)
    ]
    intervals = compute_differences([contrast for _, contrast in trials], results[0].task)
    for (plan, contrast), interval in zip(trials, intervals, strict=True):
        row = build_row(plan.axes["method"], [score.value for score in contrast.scores])
        row |= {"untrained": compute_mean_score(contrast.reference), "epochs": plan.model.epochs}
        yield row | {column: getattr(interval, column) for column in INTERVAL_COLUMNS}
    for name, value in results[0].baselines.items():
        yield build_row(name, [value])


def _compute_means(rows: list[Row]) -> list[Row]:
    """Each method's mean over the TU data sets on which it has a published score."""
    table = pd.DataFrame(rows).dropna(subset="paper").astype({"paper": float, "difference": float})
    columns = {name: (name, "mean") for name in ("mean", "untrained", "paper", "difference")}
    groups = table[table["data"].isin(published.METHOD_DATASETS)].groupby("method", sort=False, as_index=False)
    return to_json_records(groups.agg(data=("data", list), **columns))


def _describe_mean(mean: Row) -> str:
    scores = "ours {mean:.1f}, untrained {untrained:.1f}, published {paper:.1f}, difference {difference:+z.1f}"
    return f"Mean of {mean['method']} over {', '.join(mean['data'])}: {scores.format_map(mean)}."


def _describe_missing_scores(graphs: Graphs, protocol: EvaluationProtocol, paper: Mapping[str, object]) -> list[str]:
    if paper or not isinstance(graphs, Nodes):
        return []
    reason = "is not Cora with its public split" if protocol.given else "has no split, so the splits are random"
    return [f"{graphs.title} {reason}; published scores do not apply."]


def _describe_sources(rows: list[Row]) -> list[str]:
    groups = pd.DataFrame(rows).groupby("source", sort=False)["method"]
    return [f"Published scores of {', '.join(names.unique())}: {source}." for source, names in groups]
