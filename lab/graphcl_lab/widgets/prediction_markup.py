"""Renders a predictor's validation, and one of its predictions."""

import pandas as pd
from markupsafe import Markup

from graphcl_lab.evaluation.protocol import METRIC_TITLES
from graphcl_lab.figures.embedding import format_value
from graphcl_lab.prediction.candidates import CANDIDATE_TITLES
from graphcl_lab.prediction.tasks import INTERVAL_COVERAGE, ClassTask, Task
from graphcl_lab.widgets import markup as m
from graphcl_lab.widgets.flag_text import replace_flags
from graphcl_lab.workflows.item_prediction import ItemPrediction
from graphcl_lab.workflows.predict import PredictionResult

MAX_CLASSES = 3


def render_scores(result: PredictionResult) -> Markup:
    summary = result.predictor.summary
    scores = {f"held-out {METRIC_TITLES[summary.metric]}": summary.score}
    scores |= {f"control: {CANDIDATE_TITLES[name]}": value for name, value in summary.controls.items()}
    metrics = m.render_metrics({name: summary.format_score(value) for name, value in scores.items()})
    return metrics + m.tag("p", "warning" if result.better_controls else "note", replace_flags(result.verdict))


def render_model(result: PredictionResult, encoder_label: str) -> Markup:
    """What the data holds that the model does not use stays visible. The protocol is one click away."""
    model, *lines = map(replace_flags, [*result.predictor.summary.lines, *result.embedded.notes])
    details = m.tag("details", "note", m.tag("summary", "", "How it was scored"), *map(m.render_note, lines))
    usage = m.join(m.render_note(replace_flags(line)) for line in result.usage.lines)
    return m.render_note(f"{model}. Encoder: {encoder_label}.") + usage + details


def render_prediction(item: ItemPrediction, task: Task, label: object = None) -> Markup:
    """`label` is the item's true value, if it is known."""
    if isinstance(task, ClassTask):
        uncertainty = {"probability that it is wrong": _format_probability(item.uncertainty)}
    else:
        uncertainty = {f"covers {INTERVAL_COVERAGE:.0%} of held-out values": f"± {item.uncertainty:.3g}"}
    metrics = {f"predicted {task.name}": format_value(item.prediction) or "unknown"} | uncertainty
    metrics |= {} if pd.isna(label) else {"its label": format_value(label)}
    if item.in_domain:
        domain = m.tag(
            "p", "verdict", m.tag("b", "", "In domain. "), "It is as near the labeled data as held-out data is."
        )
    else:
        domain = m.tag(
            "p", "warning", m.tag("b", "", "Out of domain. "), "It is far from the labeled data: do not rely on this."
        )
    return m.tag("div", "prediction-values", m.render_metrics(metrics)) + domain


def render_probabilities(item: ItemPrediction, original: ItemPrediction | None = None) -> Markup:
    """Render a bar for each of the likeliest classes, with a mark at its probability in `original`."""
    before, rows = original.probabilities if original else {}, []
    ranked = sorted(item.probabilities, key=lambda key: -max(item.probabilities[key], before.get(key, 0)))
    for key in ranked[:MAX_CLASSES]:
        value = item.probabilities[key]
        mark = m.tag("i", "", style=f"left:{100 * before[key]:.1f}%") if before else ""
        bar = m.tag("div", "bar", m.tag("div", "", style=f"width:{100 * value:.1f}%"), mark)
        text = " → ".join(_format_probability(number) for number in [*[before.get(key, 0)] * bool(before), value])
        rows += [m.tag("span", "", format_value(key)), bar, m.tag("b", "", text)]
    return m.tag("div", "probabilities", *rows) if rows else Markup()


def render_change(edited: ItemPrediction, original: ItemPrediction, task: Task) -> Markup:
    before, after = format_value(original.prediction), format_value(edited.prediction)
    if isinstance(task, ClassTask):
        text = (
            f"Your edit keeps the prediction {after}." if before == after else f"Your edit turns {before} into {after}."
        )
    else:
        difference = f"{edited.prediction - original.prediction:+.3g}".replace("-", "−")  # type: ignore[operator]
        text = f"Your edit moves the prediction by {difference}, from {before} to {after}."
    caution = "" if edited.in_domain else m.render_note("The edited graph is out of domain: do not rely on this.")
    return m.tag("p", "", m.tag("b", "", text)) + render_probabilities(edited, original) + caution


def _format_probability(value: float) -> str:
    """No calibrated probability is exactly 0 or 1."""
    return "<0.1%" if value < 0.0005 else ">99.9%" if value > 0.9995 else f"{value:.{int(not 0.1 < value < 0.9)}%}"
