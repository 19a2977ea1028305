"""The result of a sweep: tables of scores and gains, control scores and a verdict."""

import html
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from graphcl_core import Estimator
from graphcl_core.registry import METHODS
from graphcl_core.serialization import describe_component, serialize_model
from graphcl_lab.data.formatting import to_json_records
from graphcl_lab.data.tables.table_writer import write_csv
from graphcl_lab.evaluation.controls import NO_AUGMENTATION, TITLES, UNTRAINED
from graphcl_lab.evaluation.data_usage import DataUsage
from graphcl_lab.evaluation.metrics import Score
from graphcl_lab.evaluation.precision import describe_precision
from graphcl_lab.evaluation.protocol import EvaluationProtocol
from graphcl_lab.evaluation.statistics import (
    Contrast,
    Difference,
    compute_differences,
    compute_mean_score,
    compute_seed_variance,
)
from graphcl_lab.execution.jobs import FITTED_NORM, FRESH_NORM, JobResult
from graphcl_lab.storage.run_store import CorruptRunError, Keys, Run, RunStore

SEEDED_CONTROLS = (UNTRAINED, NO_AUGMENTATION)


class Printable:
    """A result whose `repr` is its report, in a notebook as in a terminal."""

    def _repr_html_(self) -> str:
        return f"<pre style='white-space: pre-wrap'>{html.escape(repr(self))}</pre>"


@dataclass(frozen=True)
class TrialConfig:
    """The configuration of one cell. `axes` become its columns in `SweepResult.table`."""

    axes: dict[str, Any]
    model: Estimator
    pretrained_model: bytes | None = field(default=None, repr=False)  # a model file, trained on other graphs

    @classmethod
    def from_pretrained(cls, axes: dict[str, Any], model: Estimator, device: str) -> TrialConfig:
        """Start every seed from the fitted `model`, so that only fine-tuning differs between seeds."""
        return cls(axes, clone(model).set_params(device=device, seed=0), serialize_model(model))


@dataclass(frozen=True)
class Plan:
    """The job keys of one cell and of its controls."""

    axes: dict[str, Any]
    model: Estimator
    keys: Keys
    controls: dict[str, Keys]

    @property
    def training_free_controls(self) -> dict[str, Keys]:
        return {name: keys for name, keys in self.controls.items() if name != NO_AUGMENTATION}

    def count_variants(self, *controls: str) -> int:
        """Return the number of settings behind `controls`: the untrained encoder has one per batch-norm variant."""
        names = {*controls, *((FRESH_NORM, FITTED_NORM) if UNTRAINED in controls else ())}
        return max(len(names & self.controls.keys()), 1)


@dataclass(frozen=True, eq=False, repr=False)
class SweepResult(Printable):
    """A snapshot of a sweep, finished or not. Row i of `table` belongs to `plans[i]`."""

    task: EvaluationProtocol
    plans: list[Plan]
    job_results: dict[str, JobResult]
    total: int
    store: RunStore
    cell_noun: str = "setting"
    input_paths: tuple[str, ...] = ()
    usage: DataUsage | None = None
    reference_override: str | None = None

    @property
    def done(self) -> int:
        return len(self.job_results)

    @property
    def finished(self) -> bool:
        return self.done == self.total

    @property
    def metric(self) -> str:
        return self.task.metric

    @property
    def level(self) -> str:
        return self.plans[0].model.active_level

    @property
    def method(self) -> str | None:
        """The name of the cells' method, or None if they differ in it."""
        names = {get_method_name(plan.model) for plan in self.plans}
        return names.pop() if len(names) == 1 else None

    def against(self, control: str | None) -> SweepResult:
        """Return the result with gains over `control`; None selects the stronger of untrained and no augmentation."""
        if control is not None and control not in (names := self.get_control_scores(self.plans[0])):
            raise ValueError(f"The reference must be one of {', '.join(names)}; got {control!r}.")
        return replace(self, reference_override=control)

    def get_scores(self, keys: Iterable[str]) -> list[Score]:
        return [score for key in keys if key in self.job_results and (score := self.job_results[key].score)]

    def get_control_scores(self, plan: Plan) -> dict[str, list[Score]]:
        """Return the scores of each control. For the untrained encoder, use its better batch-norm variant."""
        scores = {name: self.get_scores(keys) for name, keys in plan.controls.items()}
        if variants := [scores.pop(name) for name in (FRESH_NORM, FITTED_NORM) if name in scores]:
            scores[UNTRAINED] = max(variants, key=_compute_sort_key)
        return {name: scores[name] for name in TITLES if name in scores}

    def get_untrained_scores(self, row: int = 0) -> list[Score]:
        return self.get_control_scores(self.plans[row])[UNTRAINED]

    def build_untrained_contrast(self, row: int) -> Contrast:
        plan = self.plans[row]
        return Contrast(self.get_scores(plan.keys), self.get_untrained_scores(row), plan.count_variants(UNTRAINED))

    def run(self, row: int, seed_index: int = 0) -> Run:
        """Return the stored run of row `row` of `table`."""
        return self.store[self.plans[row].keys[seed_index]]

    def read_training_seconds(self, row: int) -> float:
        """Return the median training time of the stored runs of `row`. A worker's first run includes its warm-up."""
        seconds = []
        for key in self.plans[row].keys:
            with suppress(CorruptRunError):  # it failed, or it was deleted since
                history = Run.open(self.store.root / key, verify=False).record["history"]
                seconds.append(sum(record["seconds"] for record in history))
        return float(np.median(seconds)) if seconds else np.nan

    @cached_property
    def _contrasts(self) -> list[tuple[str, Contrast]]:
        """For each cell, the name of its reference and the contrast with it."""
        contrasts = []
        for plan in self.plans:
            controls = self.get_control_scores(plan)
            stronger = max(SEEDED_CONTROLS, key=lambda name: _compute_sort_key(controls.get(name, [])))
            name = self.reference_override or stronger
            count = plan.count_variants(*([name] if self.reference_override else SEEDED_CONTROLS))
            contrast = Contrast(self.get_scores(plan.keys), controls.get(name, []), count, name not in SEEDED_CONTROLS)
            contrasts.append((name, contrast))
        return contrasts

    @cached_property
    def _gains(self) -> list[Difference]:
        return compute_differences([contrast for _, contrast in self._contrasts], self.task)

    @cached_property
    def table(self) -> pd.DataFrame:
        """One row per cell. `low` and `high` bound its `gain` over `reference`; `significant` is two-sided."""
        rows = []
        for plan, (name, contrast), effect in zip(self.plans, self._contrasts, self._gains, strict=True):
            scores = contrast.scores
            rows.append(
                {
                    **plan.axes,
                    "views": tuple(view.name for view in plan.model.active_views),
                    "score": compute_mean_score(scores),
                    "std": np.sqrt(compute_seed_variance(scores)),
                    "seeds": len(scores),
                    "gain": effect.gain,
                    "low": effect.low,
                    "high": effect.high,
                    "significant": effect.significant,
                    "reference": name,
                    "reference_score": compute_mean_score(contrast.reference),
                    "error": self._find_error(plan.keys),
                }
            )
        return pd.DataFrame(rows)

    @cached_property
    def runs(self) -> pd.DataFrame:
        """One row for each finished run."""
        return pd.DataFrame(
            dict(
                plan.axes,
                seed=seed,
                run=key,
                score=compute_mean_score(self.get_scores([key])),
                error=self._find_error([key]),
            )
            for plan in self.plans
            for seed, key in enumerate(plan.keys, plan.model.seed)
            if key in self.job_results
        )

    @cached_property
    def best(self) -> int | None:
        """The index of the row with the highest score. Selection biases that score upward."""
        scores = self.table["score"].dropna()
        return int(scores.idxmax()) if len(scores) else None

    @cached_property
    def controls(self) -> dict[str, float]:
        """The mean score of each finished control. If cells have different controls, those of the best cell."""
        controls = self.get_control_scores(self.plans[self.best or 0])
        return {name: compute_mean_score(scores) for name, scores in controls.items() if scores}

    @property
    def baselines(self) -> dict[str, float]:
        """The controls that have no encoder, which all cells share."""
        return {name: value for name, value in self.controls.items() if name not in SEEDED_CONTROLS}

    @property
    def reference(self) -> str:
        return str(self.table["reference"][self.best or 0])

    @property
    def failures(self) -> dict[str, str]:
        """The error of each cell or control that failed."""
        keys_by_name = {self.format_cell_label(row): plan.keys for row, plan in enumerate(self.plans)}
        keys_by_name |= {
            f"control: {name}": keys
            for plan in self.plans
            for name, keys in plan.controls.items()
            if self._find_error(keys)
        }
        return {name: error for name, keys in keys_by_name.items() if (error := self._find_error(keys))}

    def format_cell_label(self, row: int) -> str:
        axes = {name: value for name, value in self.plans[row].axes.items() if value is not None}
        views = " + ".join(
            str(axes.pop(name)) for name in ("first", "second", "augmentation", "method") if name in axes
        )
        return ", ".join(filter(None, [views, *(f"{name} {value}" for name, value in axes.items())]))

    @cached_property
    def verdict(self) -> str:
        """The finding, which counts every significant cell; then the gain that is ruled out, and what could decide."""
        table = self.table
        if self.task.insufficiency_reason:
            return f"No verdict: {self.task.insufficiency_reason}."
        if self.best is None or table["gain"].isna().all():
            return "No verdict: the runs or their controls failed." if self.finished else "No verdict yet."
        winners, losers = (table[table["significant"] & (sign * table["gain"] > 0)] for sign in (1, -1))
        if table["low"].isna().all():
            finding = "no verdict from one seed, which cannot tell a gain from noise"
        elif len(table) == 1:
            relation = "is significantly worse than" if len(losers) else "does not differ significantly from"
            finding = f"the {self.cell_noun} {'beats' if len(winners) else relation} {self._format_reference(table)}"
            finding += f", at {self._format_gain(table.iloc[0])}"
        else:
            finding = self._describe_winners(winners) + self._describe_losers(losers)
        subject = f"the best {self.cell_noun}" if len(table) > 1 else "it"
        finding += describe_stronger_controls(self.controls, table["score"][self.best], subject, self.task)
        if failed := len(self.failures):
            finding += f"; {failed} failed"
        caveat = self.usage.caveat if self.usage and winners.empty else ""
        if not self.finished:
            return f"So far, {finding}."
        return f"{finding[0].upper()}{finding[1:]}.{describe_precision(self._gains, self.task)}{caveat}"

    def _describe_winners(self, winners: pd.DataFrame) -> str:
        if winners.empty:
            return f"no {self.cell_noun} beats {self._format_reference(self.table)} significantly"
        row, verb = int(winners["score"].idxmax()), "beats" if len(winners) == 1 else "beat"
        return (
            f"{len(winners)} of {len(self.table)} {self.cell_noun}s {verb} {self._format_reference(winners)}, "
            f"led by {self.format_cell_label(row)} with {self._format_gain(winners.loc[row])}"
        )

    def _describe_losers(self, losers: pd.DataFrame) -> str:
        if losers.empty:
            return ""
        row = int(losers["gain"].idxmin())
        predicate = "is significantly worse:" if len(losers) == 1 else "are significantly worse, most of all"
        cell = f"{self.format_cell_label(row)} with {self._format_gain(losers.loc[row])}"
        return f"; {len(losers)} of {len(self.table)} {predicate} {cell}"

    @property
    def summary(self) -> list[str]:
        return self.usage.lines if self.usage else []

    def to_dict(self) -> dict[str, Any]:
        """Return JSON-compatible values, with None for missing ones."""
        return {
            **(self.usage.to_dict() if self.usage else {}),
            "method": self.method,
            "level": self.level,
            "metric": self.metric,
            "probe": self.task.probe.name,
            "protocol": self.task.description,
            "training_labels": self.task.train_label_counts,
            "controls": self.controls,
            "reference": self.reference,
            "verdict": self.verdict,
            "failures": self.failures,
            "cells": to_json_records(self.table),
        }

    def to_csv(self, path: str | Path) -> None:
        """Write `table` to `path`, with columns for the metric and for each cell's controls."""
        controls = pd.DataFrame(map(self.get_control_scores, self.plans)).map(compute_mean_score)
        table = self.table.assign(views=self.table["views"].map(" + ".join), metric=self.metric)
        write_csv(table.join(controls.add_prefix("control_")), path, self.input_paths)

    def __repr__(self) -> str:
        format_score = self.task.format_score
        method = [f"Method: {self.method}"] * (self.method not in (None, "graphcl"))
        lines = [*self.summary, *method, self.task.describe(), describe_labels(self.task), ""]
        width = max(len(self.format_cell_label(row)) for row in range(len(self.plans)))
        for row, cell in self.table.sort_values("score", ascending=False).iterrows():
            text = "failed" if pd.notna(cell["error"]) and not cell["seeds"] else "not run yet"
            if cell["seeds"]:
                text = f"{format_score(cell['score']):>6}"
            if pd.notna(cell["gain"]):
                text += f"  {format_score(cell['gain'], '+'):>6}"
            if pd.notna(cell["low"]):
                text += f"  {self._format_interval(cell)}{' *' * cell['significant']}"
            lines.append(f"  {self.format_cell_label(int(row)):<{width}}  {text}")
        lines += ["", f"Gains are over {self._format_reference(self.table)}; * marks statistically significant ones."]
        lines += [describe_controls(self.controls, self.task)]
        lines += [f"Failed: {name}: {error}" for name, error in self.failures.items()]
        return "\n".join([*lines, "", self.verdict])

    def _find_error(self, keys: Iterable[str]) -> str | None:
        return next((error for key in keys if key in self.job_results and (error := self.job_results[key].error)), None)

    def _format_gain(self, cell: pd.Series) -> str:
        return f"{self.task.format_score(cell['gain'], '+')} {self._format_interval(cell)}"

    def _format_interval(self, cell: pd.Series) -> str:
        return f"({self.task.format_score(cell['low'], '+')} to {self.task.format_score(cell['high'], '+')})"

    def _format_reference(self, cells: pd.DataFrame) -> str:
        names = cells["reference"].unique()
        return TITLES[names[0]] if len(names) == 1 else "the stronger of its own controls"


def get_method_name(model: Estimator) -> str:
    return describe_component(METHODS, model.method)


def _compute_sort_key(scores: list[Score]) -> float:
    return compute_mean_score(scores) if scores else -np.inf


def describe_stronger_controls(controls: dict[str, float], score: float, subject: str, task: EvaluationProtocol) -> str:
    """Return a clause that names every control above `score`, or an empty string."""
    higher = [f"{TITLES[name]} ({task.format_score(value)})" for name, value in controls.items() if value > score]
    return f"; {subject} ({task.format_score(score)}) scores below {' and '.join(higher)}" if higher else ""


def describe_controls(controls: dict[str, float], task: EvaluationProtocol) -> str:
    return "Controls: " + ", ".join(f"{TITLES[name]} {task.format_score(value)}" for name, value in controls.items())


def describe_labels(task: EvaluationProtocol) -> str:
    counts = [f"{name}: {count:.0f}" for name, count in task.train_label_counts.items()]
    heading = "Labels trained on" + (" (each task's minority class)" if task.targets.kind == "multilabel" else "")
    return f"{heading}: {', '.join(counts[:12])}{', …' * (len(counts) > 12)}"
