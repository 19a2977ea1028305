"""Figures 2, 4 and 5: the gain after fine-tuning for each pair, strength and pattern of augmentations."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from scipy.stats import spearmanr

from graphcl_core import GraphCL, Graphs, Identity
from graphcl_lab.evaluation.controls import HEADINGS, TITLES, UNTRAINED
from graphcl_lab.evaluation.protocol import EvaluationProtocol, Probe
from graphcl_lab.execution.results import SweepResult, TrialConfig, describe_controls
from graphcl_lab.execution.scheduler import TRAINING_FREE
from graphcl_lab.reproductions import observations, published
from graphcl_lab.reproductions.budget import Budget, ExecutionConfig, Sources
from graphcl_lab.reproductions.report import INTERVAL_COLUMNS, Reproduction, Row, summarize_scores
from graphcl_lab.reproductions.semi_supervised import BUDGETS as BASE_BUDGETS
from graphcl_lab.reproductions.semi_supervised import (
    LOSS_SETTINGS,
    MNIST_NOTE,
    REFERENCE,
    add_degrees,
    build_protocol,
    get_settings,
)
from graphcl_lab.workflows.sweep import PATTERNS, build_view_pairs, build_view_variants, name_views

BUDGETS = {
    "quick": replace(BASE_BUDGETS["quick"], data=("PROTEINS",)),
    "paper": replace(BASE_BUDGETS["paper"], data=("PROTEINS", "MNIST", "NCI1", "COLLAB", "REDDIT-BINARY")),
}
LINEAR_BUDGETS = {
    "quick": Budget(("NCI1",), seeds=3, epochs=10, width=32),
    "paper": Budget(("NCI1", "COLLAB", "REDDIT-BINARY"), seeds=5, epochs=20, width=32),
}
STUDIES = ("pairs", "strength", "pattern")
REFERENCES = {  # by probe: as a heading, and within a sentence
    "finetune": (REFERENCE, "training from scratch"),
    "linear": (HEADINGS[UNTRAINED], f"{TITLES[UNTRAINED]}, with the linear probe"),
}
CONTROL_SEED_FACTOR = 4  # all cells share the reference, whose optimal seed count is about √cells times theirs


def heatmap(
    data: Sources = None,
    budget: str = "quick",
    *,
    probe: str = "finetune",
    studies: Sequence[str] | str = STUDIES,
    **options: Any,
) -> Reproduction:
    """A row's `mean` and `paper` are gains over training from scratch. `sweeps` holds each study, for `lab.plot`.

    Args:
        probe: "finetune" is the paper's protocol. "linear" scores the frozen default GIN on the 15 unordered pairs,
            against the untrained encoder: much faster and less noisy, but not comparable with the published gains.
        studies: Those of "strength" and "pattern" to run. "pairs" always runs.
    """
    studies = ["pairs", *([studies] if isinstance(studies, str) else studies)]
    if probe not in REFERENCES:
        raise ValueError(f"The probe must be {' or '.join(REFERENCES)}; got {probe!r}.")
    if unknown := set(studies) - {*STUDIES}:
        raise ValueError(f"A study must be one of {', '.join(STUDIES)}; got {unknown.pop()!r}.")
    is_finetuned = probe == "finetune"
    config = ExecutionConfig.from_options(BUDGETS if is_finetuned else LINEAR_BUDGETS, data, budget, options)
    rows: list[Row] = []
    sweeps, notes, correlations, heatmaps = {}, [], {}, []
    for graphs in config.load_datasets():
        if is_finetuned:
            graphs, rate = add_degrees(graphs), published.HEATMAPS.get(graphs.title, [0.1])[0]
            protocol = build_protocol(graphs, rate, config.budget)
        else:
            protocol = EvaluationProtocol.from_graphs(graphs, Probe(metric="accuracy"))
        name, trials = graphs.title, _build_studies(graphs, config, studies, is_finetuned)
        specs = [(cells, protocol, TRAINING_FREE) for cells in trials.values()]
        results = config.run_sweeps(graphs, *specs, control_seeds=CONTROL_SEED_FACTOR * config.budget.seeds)
        for study, result in zip(trials, results, strict=True):
            sweeps[f"{name}, {study}"] = result
            rows += _build_study_rows(name, study, result)
        heatmaps.append((graphs, results[0]))
        notes += [f"{name}, {protocol.description}. {describe_controls(results[0].controls, protocol)}."]
        if gains := [(row["mean"], row["paper"]) for row in rows if row["data"] == name and row["paper"] is not None]:
            correlations[name] = float(spearmanr(gains).statistic) if len({gain for gain, _ in gains}) > 1 else 0.0
            notes += [f"{name}: the rank correlation of our 25 gains with the paper's is {correlations[name]:+z.2f}."]
    verdicts = observations.evaluate_claims(heatmaps)
    notes += [MNIST_NOTE] * ("MNIST" in correlations) + observations.format_verdicts(verdicts)
    reference, baseline = REFERENCES[probe]
    title = f"Heatmap (Figures 2, 4 and 5): points of accuracy gained over {baseline}"
    findings = {"rank_correlations": correlations, "observations": verdicts}
    return Reproduction("heatmap", title, config.description, reference, rows, notes, sweeps, findings)


def _build_studies(
    graphs: Graphs, config: ExecutionConfig, names: Sequence[str], is_finetuned: bool
) -> dict[str, list[TrialConfig]]:
    views = name_views(published.list_augmentations(graphs, 0.2))
    scaled, biased = ({name: views[name] for name in (first, "attr_mask")} for first in ("edge_perturb", "node_drop"))
    studies = {
        "pairs": build_view_pairs(views, ordered=is_finetuned),
        "strength": build_view_variants(scaled, {"strength": (0.05, 0.1, 0.2)}, Identity()),
        "pattern": build_view_variants(biased, {"degree_bias": PATTERNS["degree_bias"][::2]}, Identity()),
    }
    settings = LOSS_SETTINGS | get_settings(config)
    if not is_finetuned:
        settings = {name: settings[name] for name in ("width", "epochs", "device")}
    return {
        study: [TrialConfig(axes, GraphCL(pair, **settings)) for axes, pair in trials]
        for study, trials in studies.items()
        if study in names
    }


def _build_study_rows(name: str, study: str, result: SweepResult) -> Iterator[Row]:
    for index, (plan, trial) in enumerate(zip(result.plans, result.table.to_dict("records"), strict=True)):
        gains = [score.value - trial["reference_score"] for score in result.get_scores(plan.keys)]
        is_published = study == "pairs" and result.task.probe.name == "finetune"
        paper = published.get_heatmap_gain(name, *trial["views"]) if is_published else None
        row = {"data": name, "study": study, "setting": result.format_cell_label(index), "views": trial["views"]}
        interval = {column: trial[column] for column in INTERVAL_COLUMNS}
        yield {**row, "method": "GraphCL", **summarize_scores(gains, (paper, None)), **interval}
