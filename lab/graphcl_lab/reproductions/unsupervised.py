"""Table 4: embeddings learned without labels, scored by an SVM."""

from dataclasses import replace
from typing import Any

import pandas as pd

from graphcl_core import Identity
from graphcl_lab.evaluation.controls import HEADINGS, NO_AUGMENTATION, UNTRAINED
from graphcl_lab.evaluation.protocol import EvaluationProtocol, Probe
from graphcl_lab.execution.results import TrialConfig
from graphcl_lab.reproductions import published
from graphcl_lab.reproductions.budget import Budget, ExecutionConfig, Sources
from graphcl_lab.reproductions.report import Reproduction, Row, build_method_rows
from graphcl_lab.workflows.settings import build_model

TU_DATASETS = tuple(published.UNSUPERVISED)
BUDGETS = {"quick": Budget(TU_DATASETS[:4], seeds=3, epochs=20), "paper": Budget(TU_DATASETS, seeds=5, epochs=20)}


def unsupervised(data: Sources = None, budget: str = "quick", *, recipe: str = "paper", **options: Any) -> Reproduction:
    """The `recipe` "paper" has an unaugmented anchor, an asymmetric loss and strength 0.1. Others set their views."""
    budgets = {name: replace(default, epochs=build_model(recipe=recipe).epochs) for name, default in BUDGETS.items()}
    config = ExecutionConfig.from_options(budgets, data, budget, options)
    rows: list[Row] = []
    sweeps = {}
    for graphs in config.load_datasets():
        model = build_model(recipe=recipe, epochs=config.budget.epochs, device=config.device)
        if recipe == "paper":
            model.set_params(views=(Identity(), published.build_augmentation_pool(graphs, 0.1)))
        protocol = EvaluationProtocol.from_graphs(graphs, Probe("svm", split="paper", metric="accuracy"))
        (result,) = config.run_sweeps(graphs, ([TrialConfig({"method": "GraphCL"}, model)], protocol, True))
        controls, name = result.get_control_scores(result.plans[0]), graphs.title
        replicates = {"GraphCL": result.get_scores(result.plans[0].keys)}
        replicates |= {HEADINGS[control]: controls[control] for control in (NO_AUGMENTATION, UNTRAINED)}
        tables = {"GraphCL": published.UNSUPERVISED, "Weisfeiler-Lehman": published.WEISFEILER_LEHMAN}
        paper = {method: table[name] for method, table in tables.items() if name in table}
        rows += build_method_rows({"data": name}, replicates, "Untrained", result, paper)
        sweeps[name] = result
    title = f"Unsupervised (Table 4), recipe {recipe}: accuracy of an SVM, ten folds"
    return Reproduction("unsupervised", title, config.description, "Untrained", rows, _describe_means(rows), sweeps)


def _describe_means(rows: list[Row]) -> list[str]:
    table = pd.DataFrame(rows)
    if (dataset_count := table["data"].nunique()) < 2:
        return []
    means = table.groupby("method", sort=False)["mean"].mean()
    means["the paper's GraphCL"] = table["paper"][table["method"] == "GraphCL"].astype(float).mean(skipna=False)
    summary = ", ".join(f"{method} {mean:.1f}" for method, mean in means.dropna().items())
    return [f"Mean of the {dataset_count} sets: {summary}."]
