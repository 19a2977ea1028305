"""Renders a comparison on one data set as an HTML table, with the methods and the controls ranked on one axis."""

from typing import Any, NamedTuple

import pandas as pd
from markupsafe import Markup

from graphcl_lab.evaluation.controls import HEADINGS, UNTRAINED
from graphcl_lab.execution.results import Plan, SweepResult
from graphcl_lab.figures.leaderboard import CONSTANT_CONTROLS
from graphcl_lab.figures.sweeps import replace_names
from graphcl_lab.figures.training import format_metric_title
from graphcl_lab.widgets import markup as m
from graphcl_lab.widgets.flag_text import replace_flags
from graphcl_lab.widgets.model_summary import format_model_summary
from graphcl_lab.widgets.run_labels import format_component_label
from graphcl_lab.workflows.comparison import Comparison

COLUMNS = ("rank", "name", "strip", "score", "untrained", "gain", "seeds", "time")  # as CSS classes
NOTE = (
    "Gain is over the method's own untrained encoder. Its 95% interval, the bar, allows for all comparisons; a bold "
    "gain is significant. The dashed line is the best control, and ± is the standard deviation over seeds."
)


class Axis(NamedTuple):
    low: float
    high: float

    def render_mark(self, kind: str, start: float, end: float | None = None) -> Markup:
        """Render a point at `start`, or a bar from `start` to `end`. A missing value renders nothing."""
        if pd.isna(start) or (end is not None and pd.isna(end)):
            return Markup()
        left, right = (self._to_percent(value) for value in (start, start if end is None else end))
        width = "" if end is None else f";width:{right - left:.1f}%"
        return m.tag("i", kind, style=f"left:{left:.1f}%{width}")

    def _to_percent(self, value: float) -> float:
        return min(max(100 * (value - self.low) / (self.high - self.low), 0), 100)


def render_leaderboard(comparison: Comparison, opened_run_id: str | None, is_running: bool) -> Markup:
    """A click on a method's row sends its name. The row that has the run `opened_run_id` is highlighted."""
    ((data, result),) = comparison.sweeps.items()
    records, plans = comparison.get_leaderboard(data).to_dict("records"), {p.axes["method"]: p for p in result.plans}
    axis = _fit_axis(records, result)
    reference = axis.render_mark("threshold", max(result.baselines.values(), default=float("nan")))
    rows = []
    for record in records:
        plan = plans[record["method"]]
        classes = "current" * (opened_run_id in plan.keys) + " pending" * (not record["seeds"])
        cells = _render_method_cells(record, plan, result, axis, is_running)
        rows.append((record["score"], _render_row(classes, cells | {"strip": reference + cells["strip"]})))
    for name, score in result.baselines.items():
        mark = axis.render_mark("baseline", score) if score >= axis.low else m.tag("span", "", "◂")
        cells = {"name": HEADINGS[name], "strip": reference + mark, "score": _format_number(result, score)}
        rows.append((score, _render_row("control", cells | {"gain": "control"})))
    rows.sort(key=lambda row: -row[0] if pd.notna(row[0]) else float("inf"))
    return m.tag("table", "", m.tag("thead", "", _render_header(result)), m.tag("tbody", "", *(row for _, row in rows)))


def _fit_axis(records: list[dict[str, Any]], result: SweepResult) -> Axis:
    values = [score for name, score in result.baselines.items() if name not in CONSTANT_CONTROLS]
    for record in records:
        values += [
            record["score"],
            *(record[UNTRAINED] + bound for bound in (0, record["gain_low"], record["gain_high"])),
        ]
    values = [value for value in values if pd.notna(value)] or [0]
    padding = max(0.03 * (max(values) - min(values)), 0.005 if result.metric == "r2" else 0.5)
    return Axis(min(values) - padding, max(values) + padding)


def _format_number(result: SweepResult, value: float, sign: str = "") -> str:
    return result.task.format_score(value, sign).replace("-", "−") if pd.notna(value) else ""


def _render_row(classes: str, cells: dict[str, str], cell_tag: str = "td") -> Markup:
    return m.tag("tr", classes, *(m.tag(cell_tag, name, cells.get(name)) for name in COLUMNS))


def _render_header(result: SweepResult) -> Markup:
    legend = [m.tag("span", "", m.tag("i", kind), kind.capitalize()) for kind in ("untrained", "trained")]
    metric = format_metric_title(result.task)
    titles = ("#", "Method", m.join(legend), metric[0].upper() + metric[1:], "Untrained", "Gain", "Seeds", "Run time")
    return _render_row("", dict(zip(COLUMNS, titles, strict=True)), "th")


def _render_method_cells(
    record: dict[str, Any], plan: Plan, result: SweepResult, axis: Axis, is_running: bool
) -> dict[str, str]:
    untrained, bounds = record[UNTRAINED], (record["gain_low"], record["gain_high"])
    interval = axis.render_mark("interval", untrained + bounds[0], untrained + bounds[1])
    name = format_component_label(plan.model.method)
    cells: dict[str, str] = {
        "name": m.tag("span", "", name, data_pick=record["method"], title=format_model_summary(plan.model)),
        "strip": interval + axis.render_mark("untrained", untrained) + axis.render_mark("trained", record["score"]),
        "untrained": _format_number(result, untrained),
        "seeds": f"{record['seeds']} of {len(plan.keys)}",
    }
    if not record["seeds"]:
        return cells | {"score": "failed" if pd.notna(record["error"]) else "queued" if is_running else "not run"}
    std, gain = _format_number(result, record["std"]), _format_number(result, record["gain"], "+")
    low, high = (_format_number(result, bound, "+") for bound in bounds)
    return cells | {
        "rank": str(record["rank"]),
        "score": m.tag("b", "", _format_number(result, record["score"])) + (std and m.tag("small", "", f" ± {std}")),
        "gain": m.tag("b" if record["gain_significant"] else "span", "", gain)
        + (low and m.tag("small", "", f" ({low} to {high})")),
        "time": f"{record['seconds']:,.1f} s" if pd.notna(record["seconds"]) else "",
    }


def render_caption(comparison: Comparison) -> Markup:
    (result,) = comparison.sweeps.values()
    titles = {plan.axes["method"]: format_component_label(plan.model.method) for plan in result.plans}
    verdict = "Run the comparison to fill the table."
    if result.best is not None or result.failures:
        verdict = replace_names(replace_flags(comparison.verdict.removeprefix("Verdict: ")), titles)
    failures = [f"{titles.get(name, name)} failed. {error}" for name, error in result.failures.items()]
    models = "; ".join(format_model_summary(plan.model) for plan in result.plans)
    return m.join(
        [
            m.tag("p", "verdict", verdict[0].upper() + verdict[1:]),
            *map(m.render_error, failures[:3]),
            m.render_note(f"Each score is the {result.task.describe()}. {NOTE}"),
            m.render_note(f"Models: {models}."),
            m.render_note(replace_flags(" · ".join(result.summary))),
            m.render_tip("Click a method to load its curves and map."),
        ]
    )
