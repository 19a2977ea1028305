"""The result of `compare`: a leaderboard, and paired differences that are corrected for multiple comparisons."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from graphcl_lab.data.formatting import to_json_records
from graphcl_lab.data.tables.table_writer import write_csv
from graphcl_lab.evaluation.controls import HEADINGS, NO_AUGMENTATION, TITLES, UNTRAINED
from graphcl_lab.evaluation.precision import describe_precision, format_effect_size
from graphcl_lab.evaluation.statistics import (
    ALPHA,
    Contrast,
    Difference,
    compute_differences,
    compute_mean_score,
    compute_seed_variance,
)
from graphcl_lab.execution.results import Printable, SweepResult
from graphcl_lab.workflows.comparison_latex import format_latex_table

MAX_PAIRWISE_METHODS = 3  # with more, the text gives only the leader's differences
GAIN_COLUMNS = {"difference": "gain", "low": "gain_low", "high": "gain_high", "significant": "gain_significant"}
LEGEND = (
    "± is the standard deviation over seeds. Gain is over the method's own untrained encoder; its 95% interval is "
    "corrected for all comparisons, and * marks a significant one. Time is the median of one run's training."
)


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Printable):
    """`sweeps` maps the name of each data set to its result, which has one trial per method.

    `not_run` has the reason for each method that "all" left out, by data set and method.
    """

    sweeps: dict[str, SweepResult]
    not_run: dict[str, dict[str, str]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def input_paths(self) -> tuple[str, ...]:
        return tuple(path for result in self.sweeps.values() for path in result.input_paths)

    @cached_property
    def table(self) -> pd.DataFrame:
        """One row per data set and method: its score (also as `mean`), controls, gain over untrained, rank and time.

        `mean_rank` is over the data sets of the row's level, and is NaN unless the method has a score on each.
        """
        rows = []
        for data, result in self.sweeps.items():
            for index, (plan, trial) in enumerate(zip(result.plans, result.table.to_dict("records"), strict=True)):
                row = {"data": data} | {key: trial[key] for key in (*plan.axes, "score", "std", "seeds", "error")}
                row |= {"metric": result.metric, "mean": trial["score"], "level": result.level}
                row |= {name: compute_mean_score(scores) for name, scores in result.get_control_scores(plan).items()}
                row["untrained_std"] = np.sqrt(compute_seed_variance(result.get_untrained_scores(index)))
                rows.append(row | {"seconds": result.read_training_seconds(index)})
        gains = self.differences[self.differences["against"] == UNTRAINED].rename(columns=GAIN_COLUMNS)
        table = pd.DataFrame(rows).merge(gains[["data", "method", *GAIN_COLUMNS.values()]], on=["data", "method"])
        # Rounded, so that equal scores tie whatever the order of their summation.
        table["rank"] = table["score"].round(9).groupby(table["data"]).rank(method="min", ascending=False)
        rank_sums = table.groupby(["level", "method"])["rank"]
        dataset_counts = table.groupby("level")["data"].transform("nunique")
        table["mean_rank"] = rank_sums.transform("mean").where(rank_sums.transform("count") == dataset_counts)
        return table.astype({"rank": "Int64"})

    @cached_property
    def _differences(self) -> dict[str, dict[tuple[str, str], Difference]]:
        """By data set, then by method and opponent. Each data set gets its contrasts' fraction of the error rate."""
        counts = {data: math.comb(len(result.plans) + 1, 2) for data, result in self.sweeps.items()}
        differences = {}
        for data, result in self.sweeps.items():
            scores = {plan.axes["method"]: result.get_scores(plan.keys) for plan in result.plans}
            contrasts = {(a, b): Contrast(scores[a], scores[b]) for a, b in itertools.combinations(scores, 2)}
            contrasts |= {(name, UNTRAINED): result.build_untrained_contrast(row) for row, name in enumerate(scores)}
            deltas = compute_differences(
                [*contrasts.values()], result.task, ALPHA * counts[data] / sum(counts.values())
            )
            differences[data] = dict(zip(contrasts, deltas, strict=True))
        return differences

    @cached_property
    def differences(self) -> pd.DataFrame:
        """Each method against each later one and against its untrained encoder. The intervals hold for all rows."""
        return pd.DataFrame(
            {"data": data, "method": method, "against": other, "metric": self.sweeps[data].metric}
            | {"difference": delta.gain, "low": delta.low, "high": delta.high, "significant": delta.significant}
            for data, deltas in self._differences.items()
            for (method, other), delta in deltas.items()
        )

    def get_leaderboard(self, data: str) -> pd.DataFrame:
        """The rows of `table` for `data`, best first."""
        return self.table[self.table["data"] == data].sort_values("rank", kind="stable")

    @property
    def mean_ranks(self) -> dict[str, pd.Series]:
        """For each level that has several data sets, the mean rank by method, best first."""
        return {
            str(level): rows.groupby("method", sort=False)["mean_rank"].first().dropna().sort_values(kind="stable")
            for level, rows in self.table.groupby("level")
            if rows["data"].nunique() > 1
        }

    @cached_property
    def verdict(self) -> str:
        """One line for each data set."""
        lines = [f"{'; '.join(self._list_findings(data))}.{self._describe_precision(data)}" for data in self.sweeps]
        return (" " if len(lines) == 1 else "\n  ").join(["Verdict:", *lines])

    def _describe_precision(self, data: str) -> str:
        result, deltas = self.sweeps[data], self._differences[data]
        if not result.finished:
            return ""
        pairs = [replace(delta, gain=abs(delta.gain)) for (_, other), delta in deltas.items() if other != UNTRAINED]
        noun = "difference between methods" if pairs else "gain"
        return describe_precision(pairs or [*deltas.values()], result.task, noun)

    def _list_findings(self, data: str) -> Iterator[str]:
        result, scored = self.sweeps[data], self.get_leaderboard(data).dropna(subset="score")
        without_scores = "every run failed" if result.finished else "no run has finished yet"
        if reason := result.task.insufficiency_reason or (scored.empty and without_scores):
            yield f"on {data}, {reason}"
            return
        first, *others = self._list_method_findings(data, scored["method"].tolist())
        yield from (first if result.finished else f"so far, {first}", *others)
        significant = scored[scored["gain_significant"]]
        improved, worsened = (significant["method"][sign * significant["gain"] > 0] for sign in (1, -1))
        if improved.empty:
            bound = scored["gain_high"].max(skipna=False)
            limit = f" (a gain above {format_effect_size(bound, result.task)} is ruled out)" * bool(bound >= 0)
            yield f"no method is significantly better than its own untrained encoder{limit}"
        else:
            yield f"training significantly improves {', '.join(improved)}"
        if not worsened.empty:
            yield f"training significantly worsens {', '.join(worsened)}"
        if stronger := [TITLES[name] for name, value in result.controls.items() if value > scored["score"].max()]:
            yield f"every method scores below {' and '.join(stronger)}"
        if result.failures:
            yield "some runs failed"

    def _list_method_findings(self, data: str, ranked: list[str]) -> Iterator[str]:
        pairs = self._get_method_pairs(data)
        wins = {
            (row["method"], row["against"])[:: 1 if row["difference"] > 0 else -1]
            for row in pairs[pairs["significant"]].to_dict("records")
        }
        if len(ranked) == 1:
            yield f"on {data}, only {ranked[0]} is scored"
        elif not wins:
            yield f"on {data}, no difference between methods is statistically significant"
        elif len(ranked) <= MAX_PAIRWISE_METHODS:
            yield from (f"{a} beats {b} on {data}" for a, b in itertools.combinations(ranked, 2) if (a, b) in wins)
            if len(wins) < len(pairs):
                yield "no other difference between methods is statistically significant"
        else:
            beaten = [name for name in ranked if (ranked[0], name) in wins]
            finding = f"significantly beats {', '.join(beaten) or 'no other method'}"
            yield f"on {data}, {ranked[0]} ranks first and {finding}"
            yield f"{len(wins)} of the {len(pairs)} pairs of methods differ significantly"

    def _get_method_pairs(self, data: str) -> pd.DataFrame:
        rows = self.differences
        return rows[(rows["data"] == data) & (rows["against"] != UNTRAINED)].dropna(subset="difference")

    def to_dict(self) -> dict[str, object]:
        datasets = {
            data: (result.usage.to_dict() if result.usage else {})
            | {"level": result.level, "protocol": result.task.describe(), "failures": result.failures}
            | {"not_run": self.not_run.get(data, {})}
            for data, result in self.sweeps.items()
        }
        tables = {"rows": to_json_records(self.table), "differences": to_json_records(self.differences)}
        return {"datasets": datasets, **tables, "notes": self.notes, "verdict": self.verdict}

    def to_csv(self, path: str | Path) -> None:
        """Write `differences`, joined with each method's row of `table`."""
        write_csv(self.differences.merge(self.table, on=["data", "method", "metric"]), path, self.input_paths)

    def to_latex(self) -> str:
        """A `table` float for booktabs, with a row for each method and a caption that states the protocols."""
        return format_latex_table(self.table, self.sweeps, self.mean_ranks, self.notes)

    def _format_leaderboard(self, data: str) -> str:
        result, rows = self.sweeps[data], []

        def format_mean(mean: float, std: float = np.nan) -> str:
            return " ± ".join(result.task.format_score(value) for value in (mean, std) if pd.notna(value))

        for row in self.get_leaderboard(data).to_dict("records"):
            cells = {"rank": str(row["rank"] or ""), "method": row["method"]}
            cells["score"] = format_mean(row["score"], row["std"]) or "failed"
            cells["untrained"] = format_mean(row[UNTRAINED], row["untrained_std"])
            cells["gain"] = self._format_difference(data, *(row[column] for column in GAIN_COLUMNS.values()))
            cells["no augmentation"] = format_mean(row.get(NO_AUGMENTATION, np.nan))
            rows.append(cells | {"time": f"{row['seconds']:,.1f} s" if pd.notna(row["seconds"]) else ""})
        rows += [{"method": HEADINGS[name], "score": format_mean(value)} for name, value in result.baselines.items()]
        table = pd.DataFrame(rows).fillna("")
        width = table["method"].str.len().max()
        table = table.assign(method=table["method"].str.ljust(width)).rename(columns={"method": "method".ljust(width)})
        lines = [line.rstrip() for line in table.loc[:, (table != "").any()].to_string(index=False).splitlines()]
        lines.insert(len(result.plans) + 1, "Controls without training:")
        return "\n".join(lines)

    def _format_difference(self, data: str, difference: float, low: float, high: float, significant: bool) -> str:
        gain, *bounds = (self.sweeps[data].task.format_score(value, "+") for value in (difference, low, high))
        interval = f" ({' to '.join(bounds)}){' *' if significant else '  '}" if pd.notna(low) else ""
        return gain + interval if pd.notna(difference) else ""

    def __repr__(self) -> str:
        blocks = []
        for data, result in self.sweeps.items():
            lines = [*result.summary, f"{data}: {result.task.describe()}", "", self._format_leaderboard(data)]
            for row in self._get_method_pairs(data).to_dict("records") * (len(result.plans) <= MAX_PAIRWISE_METHODS):
                difference = self._format_difference(data, *(row[column] for column in GAIN_COLUMNS))
                lines.append(f"{row['method']} − {row['against']}: {difference}".rstrip())
            lines += [f"{p.axes['method']} was tuned to {p.axes['tuned']}" for p in result.plans if "tuned" in p.axes]
            lines += [f"Not run: {name}: {reason}" for name, reason in self.not_run.get(data, {}).items()]
            blocks.append("\n".join([*lines, *(f"Failed: {name}: {error}" for name, error in result.failures.items())]))
        footer = [
            f"Mean rank at {level} level: {', '.join(f'{name} {rank:.1f}' for name, rank in ranks.items())}"
            for level, ranks in self.mean_ranks.items()
        ]
        return "\n\n".join([*blocks, "\n".join([*footer, LEGEND, *self.notes]), self.verdict])
