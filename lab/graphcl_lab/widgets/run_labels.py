"""Describes runs by the settings in which they differ, and by their scores."""

from collections.abc import Mapping, Sequence
from typing import Any

from graphcl_core import Augmentation, Compose, Estimator, OneOf
from graphcl_core.registry import ENCODERS, LOSSES, METHODS, Component
from graphcl_core.serialization import UnresolvedAugmentation, build_view, describe_component, describe_settings
from graphcl_core.settings import list_all_hyperparameters
from graphcl_lab.evaluation.given_split import Holdout
from graphcl_lab.evaluation.protocol import EvaluationProtocol
from graphcl_lab.figures.theme import format_label
from graphcl_lab.storage.run_store import Run
from graphcl_lab.widgets.state import State
from graphcl_lab.workflows.recording import Recording

type Description = dict[str, str | float]  # a run's settings by name, as text or as numbers that sort

REGISTRIES = {registry.kind: registry for registry in (METHODS, LOSSES, ENCODERS)}
LEADING_SETTINGS = ("method", "views", "loss", "encoder", "epochs", "lr")
OMITTED_SETTINGS = ("device", "threads", "backend", "level")
MAX_LABEL_SETTINGS = 3


def format_component_label(component: Component) -> str:
    return vars(component).get("title") or component.__name__.removesuffix("Method")


def format_view_summary(view: Augmentation) -> str:
    """Return the name of `view` and its settings that are not defaults."""
    if isinstance(view, Compose | OneOf):
        return (" + " if isinstance(view, Compose) else " or ").join(map(format_view_summary, view.parts))
    if isinstance(view, UnresolvedAugmentation):
        return view.description
    settings = {key: value for key, value in view.get_settings().items() if key != "strength"}
    changed = [f"{key} {value}" for key, value in settings.items() if value != getattr(type(view), key, None)]
    text = f"{format_label(view.name)} {view.strength:g}" if view.strength else format_label(view.name)
    return f"{text} ({', '.join(changed)})" if changed else text


def format_views(views: Sequence[Augmentation]) -> str:
    summaries = list(map(format_view_summary, views))
    return f"{summaries[0]}, twice" if len(summaries) == 2 and views[0] == views[1] else "; ".join(summaries)


def format_setting_name(name: str) -> str:
    declaration = list_all_hyperparameters().get(name)
    return (declaration and declaration.label) or format_label(name)


def format_setting_value(value: str | float) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def format_score(protocol: EvaluationProtocol, value: float) -> str:
    return protocol.format_score(value) + "%" * (protocol.metric != "r2")


def describe_stored_run(run: Run) -> Description:
    record = run.record
    settings = record["settings"] | {"method": record["method"], "epochs": round(record["epochs_completed"], 2)}
    return _build_description(settings, len(record["views"]), (record["data"].get("held_out") or {}).get("column"))


def describe_model(model: Estimator, holdout: Holdout | None = None) -> Description:
    settings = describe_settings(model) | {"method": describe_component(METHODS, model.method)}
    return _build_description(settings, len(model.active_views), holdout.column if holdout else None)


def describe_recording(recording: Recording) -> Description:
    """The epochs of a run that has ended are those that it completed."""
    description = describe_model(recording.settings, recording.holdout)
    return description if recording.is_training else description | {"epochs": round(recording.frames[-1].epoch, 2)}


def list_differing_settings(descriptions: Sequence[Description]) -> list[str]:
    """Return the settings that have several values. One that only some components declare is not a difference."""
    names = dict.fromkeys([*LEADING_SETTINGS, *(name for item in descriptions for name in item)])
    return [name for name in names if len({item[name] for item in descriptions if name in item}) > 1]


def get_final_score(state: State, recording: Recording) -> float | None:
    """Return the score of the last checkpoint, once a trainer has computed it."""
    score = recording.frames[-1].scores.get(state.protocol.key) if state.protocol else None
    return score.value if score else None


def format_run_label(state: State, recording: Recording) -> str:
    """Return the run's title, its settings that differ among `state.recordings`, and its score."""
    if not recording.number:
        return recording.title
    description = describe_recording(recording)
    others = list(map(describe_recording, state.recordings))
    same_method = [item for item in others if item["method"] == description["method"]]
    differing = ["method"] * (len(same_method) < len(others)) + list_differing_settings([description, *same_method])
    parts = [
        f"{format_setting_name(name).lower()} " * (name not in ("method", "views", "loss"))
        + format_setting_value(description[name])
        for name in [name for name in differing if name in description][:MAX_LABEL_SETTINGS] or ["method"]
    ]
    # The score of a running model changes in every epoch, which would close an open menu.
    score = None if recording.is_training else get_final_score(state, recording)
    suffix = f" · {format_score(state.protocol, score)}" if state.protocol and score is not None else ""
    return f"{recording.title}: {', '.join(parts)}{suffix}"


def get_run_options(state: State) -> dict[str, Recording]:
    """Return the options of a menu of runs, which depends on the traits "recordings score_revision"."""
    return {format_run_label(state, run): run for run in (*state.recordings, state.recording)}


def _build_description(settings: Mapping[str, Any], view_count: int, holdout_column: str | None) -> Description:
    description: Description = {}
    for name, value in settings.items():
        if name in OMITTED_SETTINGS or (name == "views" and not view_count):
            continue
        if name == "views":
            value = format_views([build_view(view) for view in value[:view_count]])
        elif name in REGISTRIES:
            value = value["custom"] if isinstance(value, dict) else value
            value = format_component_label(REGISTRIES[name][value]) if value in REGISTRIES[name] else value
        elif isinstance(value, bool):
            value = "yes" if value else "no"
        description[name] = value if isinstance(value, int | float) else "auto" if value is None else str(value)
    leading = {name: description[name] for name in LEADING_SETTINGS if name in description}
    return leading | description | {"held_out": holdout_column or "nothing"}
