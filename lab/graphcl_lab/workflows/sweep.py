"""Sweeps over augmentation pairs, strengths, patterns and model settings."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

from graphcl_core import (
    AttrMask,
    Augmentation,
    EdgePerturb,
    Estimator,
    Graphs,
    Identity,
    Method,
    NodeDrop,
    Nodes,
    Subgraph,
)
from graphcl_core.registry import METHODS, list_hyperparameters
from graphcl_lab.evaluation.protocol import Probe
from graphcl_lab.execution.results import SweepResult, TrialConfig, get_method_name
from graphcl_lab.execution.scheduler import Sweep
from graphcl_lab.workflows.level import DEFAULT_NODE_METHOD, load_items, prepare_training
from graphcl_lab.workflows.settings import build_model, parse_value, parse_view
from graphcl_lab.workflows.type_aliases import DaskClient, DataSource, StoreLocation, ViewPair

STUDIES = ("pairs", "strength", "pattern", "settings")
DEFAULT_AUGMENTATIONS = (NodeDrop(), EdgePerturb(), AttrMask(), Subgraph())
DEFAULT_STRENGTHS = (0.05, 0.1, 0.2, 0.3, 0.5, 0.7)
PATTERNS: dict[str, tuple] = {
    "degree_bias": (-2.0, -1.0, 0.0, 1.0, 2.0),
    "walk": list_hyperparameters(Subgraph)["walk"].choices,
}

type TrialViews = tuple[dict[str, object], ViewPair | None]  # the axis values and the views of a trial


def plan_sweep(
    graphs: DataSource,
    study: str | None = None,
    *,
    augmentations: Sequence[Augmentation | str] | None = None,
    strength: float | None = None,
    strengths: Sequence[float] = DEFAULT_STRENGTHS,
    partner: Augmentation | str = "identity",
    ordered: bool = False,
    axes: Mapping[str, Sequence[object]] | None = None,
    model: Estimator | None = None,
    seeds: int = 3,
    probe: str | Probe = "linear",
    runs: StoreLocation = None,
    workers: int | None = None,
    client: DaskClient | None = None,
    **settings: Any,
) -> Sweep:
    """Build the `Sweep` for `study` without running it.

    Args:
        study: "pairs" of augmentations; each one's "strength" or "pattern", paired with `partner`; or "settings", which
            keeps the model's views and varies `axes` alone. By default "pairs", or "settings" if a method has no views.
        augmentations: By default the paper's four. Pairs always include the identity.
        strength: Sets every augmentation's strength.
        ordered: All ordered pairs, with the paper's one-way loss.
        axes: Settings of the model and the values to cross with the study, as in `{"temperature": [0.1, 0.5]}`.
        model, settings: Shared by all trials, as an estimator or as its arguments (and `method` and `recipe`).
        seeds, probe, runs, workers, client: As for `Sweep`.
    """
    if not (isinstance(seeds, int) and seeds >= 1):
        raise ValueError(f"seeds must be an integer of at least 1; got {seeds!r}.")
    if study not in (None, *STUDIES):
        raise ValueError(f"The study must be one of {', '.join(STUDIES)}; got {study!r}.")
    if "level" in (axes or {}):
        raise ValueError("level cannot be an axis, since graphs and nodes have different labels. Run a sweep for each.")
    graphs = load_items(graphs, settings.get("level", getattr(model, "level", "auto")))
    base, points = build_base_model(graphs, model, **settings), expand_grid(axes or {})
    models = [prepare_training(graphs, base, **point)[1] for point in points]
    view_options = (augmentations, strength, strengths is not DEFAULT_STRENGTHS or None, partner != "identity" or None)
    if study not in (None, "settings") or ordered or any(option is not None for option in view_options):
        for point_model in models:
            require_views(
                point_model, "Omit the study and its augmentations to score its settings, or vary one by --axis."
            )
    study = study or ("pairs" if all(item.active_views for item in models) else "settings")
    if "views" in settings and study != "settings":
        raise ValueError("This study chooses the views itself. Name its augmentations, or use the study 'settings'.")
    if ordered and "symmetric" not in settings:
        if not any("symmetric" in item.hyperparameters for item in models):
            raise ValueError(
                "This method or loss treats both views alike, so their order has no effect. Omit --ordered."
            )
        base = build_model(base, symmetric=False)
    parsed = [parse_view(view) for view in (DEFAULT_AUGMENTATIONS if augmentations is None else augmentations)]
    by_name = name_views(parsed if strength is None else [view.with_strength(strength) for view in parsed])
    if study == "pairs":
        variants = list(build_view_pairs(by_name, ordered))
    elif study == "strength":
        variants = list(build_view_variants(by_name, {"strength": parse_strengths(strengths)}, parse_view(partner)))
    elif study == "pattern":
        variants = list(build_view_variants(by_name, PATTERNS, parse_view(partner)))
    elif axes:
        variants = [({}, None)]
    else:
        view_names = dict(zip(("first", "second"), (view.name for view in base.active_views), strict=False))
        variants = [({**view_names} or {"method": get_method_name(base)}, None)]
    if not variants:
        raise ValueError(f"None of these augmentations has a {study} to vary.")
    trials = []
    for point, (view_axes, views) in itertools.product(points, variants):
        labels = {name: _format_axis_value(value) for name, value in point.items()}
        _, trial_model = prepare_training(graphs, base, **({"views": views} if views else {}) | point)
        trials.append(TrialConfig(view_axes | labels, trial_model))
    cell_noun = "pair" if study == "pairs" and not axes else "setting"
    return Sweep(
        graphs, trials, seeds=seeds, probe=probe, runs=runs, workers=workers, client=client, cell_noun=cell_noun
    )


def sweep(graphs: DataSource, study: str | None = None, *, progress: bool = True, **options: Any) -> SweepResult:
    """Run `study` to completion; by default, the 15 pairs with three seeds. `options` are those of `plan_sweep`."""
    return plan_sweep(graphs, study, **options).finish(progress)


def build_base_model(graphs: Graphs, model: Estimator | None = None, **settings: Any) -> Estimator:
    """The model that trials derive from. Unlike `prepare_training`, it fixes no default that depends on the method."""
    if isinstance(graphs, Nodes):
        settings = ({} if model is not None else {"method": DEFAULT_NODE_METHOD}) | settings | {"level": "node"}
    elif model is None:  # a recipe for molecules would otherwise choose a method without views
        settings.setdefault("method", "graphcl")
    return build_model(model, graphs, **{"recipe": "basic"} | settings)


def list_methods(level: str) -> dict[str, type[Method]]:
    """The registered self-supervised methods that work at `level`, by name."""
    methods = cast(dict[str, type[Method]], METHODS.list_unsupervised())
    return {name: method for name, method in methods.items() if level in method.levels}


def require_views(model: Estimator, advice: str) -> None:
    if not model.method.view_count:
        names = ", ".join(name for name, method in list_methods(model.active_level).items() if method.view_count)
        raise ValueError(f"{get_method_name(model)} has no views to choose (these methods do: {names}). {advice}")


def parse_strengths(strengths: Sequence[float | str]) -> tuple[float, ...]:
    return tuple(dict.fromkeys(Augmentation(parse_value(str(value))).strength for value in strengths))


def name_views(views: Sequence[Augmentation]) -> dict[str, Augmentation]:
    """Deduplicate `views` and key them by name, or by `repr` where names collide."""
    states = [(type(view), repr(vars(view))) for view in views]  # `==` ignores attributes set by a custom __init__
    views = [view for index, view in enumerate(views) if states[index] not in states[:index]]
    names = [view.name for view in views]
    labels = [view.name if names.count(view.name) == 1 else repr(view) for view in views]
    keys = [label if labels.count(label) == 1 else f"{label} #{index}" for index, label in enumerate(labels, 1)]
    return dict(zip(keys, views, strict=True))


def build_view_pairs(by_name: Mapping[str, Augmentation], ordered: bool = False) -> Iterator[TrialViews]:
    by_name = {"identity": Identity(), **by_name}
    pairs = itertools.product(by_name, repeat=2) if ordered else itertools.combinations_with_replacement(by_name, 2)
    return (({"first": first, "second": second}, (by_name[first], by_name[second])) for first, second in pairs)


def build_view_variants(
    by_name: Mapping[str, Augmentation], choices: Mapping[str, tuple], partner: Augmentation
) -> Iterator[TrialViews]:
    for (name, view), (setting, values) in itertools.product(by_name.items(), choices.items()):
        if not isinstance(view, Identity) and hasattr(view, setting):
            for value in values:
                variant = view.with_strength(value) if setting == "strength" else replace(view, **{setting: value})
                yield {"augmentation": name, **dict.fromkeys(choices), setting: value}, (partner, variant)


def expand_grid(axes: Mapping[str, Sequence[object]]) -> list[dict[str, Any]]:
    """The Cartesian product of `axes`, as one dict per grid point."""
    for name, values in axes.items():
        if isinstance(values, str) or not hasattr(values, "__len__") or not len(values):
            raise ValueError(f"The axis {name!r} needs a list of values; got {values!r}.")
    return [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]


def _format_axis_value(value: object) -> object:
    if isinstance(value, tuple | list):
        return " + ".join(map(str, value))
    return getattr(value, "__name__", value)
