"""Trains and scores several methods on several data sets, with shared splits and seeds."""

import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from graphcl_core import METHODS, Augmentation, Estimator, Graphs, Nodes
from graphcl_lab.evaluation.controls import UNTRAINED
from graphcl_lab.evaluation.protocol import EvaluationProtocol, Probe
from graphcl_lab.execution.results import TrialConfig
from graphcl_lab.execution.scheduler import Sweep, create_executor
from graphcl_lab.workflows.comparison import Comparison
from graphcl_lab.workflows.level import load_items, prepare_training
from graphcl_lab.workflows.recommend import HOLDOUT_SEED_OFFSET
from graphcl_lab.workflows.settings import build_model
from graphcl_lab.workflows.sweep import build_base_model, expand_grid, list_methods
from graphcl_lab.workflows.type_aliases import DaskClient, DataSource, StoreLocation

ALL = "all"

type MethodSpec = Estimator | Mapping[str, object] | Sequence[Augmentation | str] | Augmentation | str
type Methods = Mapping[str, MethodSpec] | Iterable[str] | str
type DataSources = Mapping[str, DataSource] | Iterable[DataSource] | str | Path | Graphs


@dataclass
class _DatasetPlan:
    graphs: Graphs
    trials: list[TrialConfig] = field(default_factory=list)
    not_run: dict[str, str] = field(default_factory=dict)  # the reason, by method
    unused_settings: dict[str, set[str]] = field(default_factory=dict)  # the shared ones that do not apply, by method


def _to_settings(spec: MethodSpec) -> Mapping[str, Any]:
    if isinstance(spec, Mapping):
        return spec
    if isinstance(spec, str) and spec in METHODS:
        return {"method": spec}
    return {"views": (spec, spec) if isinstance(spec, Augmentation | str) else spec}


def _resolve_method(graphs: Graphs, spec: MethodSpec, shared: dict[str, Any]) -> tuple[Estimator, set[str]]:
    """Return the model of `spec`, and the names of the `shared` settings that do not apply to it."""
    if isinstance(spec, Estimator):
        return prepare_training(graphs, spec)[1], set()
    settings = _to_settings(spec)
    shared = shared | {name: settings[name] for name in settings.keys() & {"method"}}
    method = build_base_model(graphs, **{name: shared[name] for name in shared.keys() & {"method"}}).method
    unused = shared.keys() & ({"loss"} - method.defaults.keys() | (set() if method.view_count else {"views"}))
    base = build_base_model(graphs, **{name: value for name, value in shared.items() if name not in unused})
    _, model = prepare_training(graphs, base, **settings)
    unused |= shared.keys() - settings.keys() - model.get_active_settings().keys() - {"method", "recipe"}
    for name in unused & vars(model).keys():
        delattr(model, name)
    return model, unused


def _plan_dataset(
    graphs: Graphs, specs: Mapping[str, MethodSpec], shared: dict[str, Any], points: list[dict[str, Any]]
) -> _DatasetPlan:
    """Raise ValueError if a named method cannot run on `graphs`, or if no method can."""
    plan, named = _DatasetPlan(graphs), {name: spec for name, spec in specs.items() if spec != ALL}
    implied = list_methods("node" if isinstance(graphs, Nodes) else "graph") if len(named) < len(specs) else {}
    for name, spec in ({name: name for name in implied} | named).items():
        try:
            model, unused = _resolve_method(graphs, spec, shared)
            for point in points:
                _apply_grid_point(model, point).set_params(device="cpu").check_settings(graphs)
        except ValueError as error:
            if name in named:
                raise
            plan.not_run[name] = str(error)
        else:
            plan.trials.append(TrialConfig({"method": name}, model))
            plan.unused_settings[name] = unused
    if not plan.trials:
        raise ValueError(next(iter(plan.not_run.values())))
    return plan


def _describe_unused_settings(plans: Iterable[_DatasetPlan], shared: Iterable[str]) -> list[str]:
    """Return a note for each setting that some methods run without. Raise ValueError if all of them would."""
    entries, notes = [entry for plan in plans for entry in plan.unused_settings.items()], []
    for setting in shared:
        names = [name for name, unused in entries if setting in unused]
        if len(names) == len(entries):
            raise ValueError(f"{setting} has no effect on any of {', '.join(dict.fromkeys(names))}. Leave it out.")
        if names:
            notes.append(
                f"The setting {setting} does not apply to {', '.join(dict.fromkeys(names))}, which ran without it."
            )
    return notes


def _apply_grid_point(model: Estimator, point: Mapping[str, Any]) -> Estimator:
    settings = dict(point)
    if (strength := settings.pop("strength", None)) is not None:
        settings["views"] = [view.with_strength(strength) for view in model.views]
    return build_model(model, **settings)


def _build_tuned_trial(trial: TrialConfig, point: Mapping[str, object]) -> TrialConfig:
    model = _apply_grid_point(trial.model, point)
    tuned = {name: value for name, value in point.items() if name != "strength" or model.active_views}
    label = ", ".join(f"{name} {value}" for name, value in tuned.items())
    return TrialConfig(
        trial.axes | ({"tuned": label} if label else {}), model.set_params(seed=model.seed + HOLDOUT_SEED_OFFSET)
    )


def _load_datasets(datasets: DataSources, level: str) -> dict[str, Graphs]:
    if isinstance(datasets, Mapping):
        return {str(name): load_items(source, level) for name, source in datasets.items()}
    sources = [datasets] if isinstance(datasets, str | Path | Graphs) else datasets
    loaded = [load_items(source, level) for source in sources]
    titles = [graphs.title for graphs in loaded]
    return {g.title if titles.count(g.title) == 1 else f"{g.title} #{n}": g for n, g in enumerate(loaded, 1)}


def _parse_methods(methods: Methods, seeds: int) -> dict[str, MethodSpec]:
    if not isinstance(methods, Mapping):
        names = [methods] if isinstance(methods, str) else list(methods)
        methods = {getattr(name, "__name__", name): ALL if name == ALL else {"method": name} for name in names}
    specs = {str(name): spec for name, spec in methods.items()}
    if not specs or UNTRAINED in specs:
        raise ValueError(f"Name at least one method to compare, and none of them {UNTRAINED!r}.")
    if seeds < 2:
        raise ValueError(f"A comparison needs at least two seeds to estimate the variance; got seeds={seeds}.")
    return specs


def plan_comparison(
    graphs: DataSource,
    methods: Methods = ALL,
    *,
    seeds: int = 5,
    probe: str | Probe | EvaluationProtocol = "linear",
    runs: StoreLocation = None,
    workers: int | None = None,
    **settings: Any,
) -> Sweep:
    """Build the `Sweep` that `compare` runs for one data set. `Comparison` takes its result, finished or not."""
    specs, graphs = _parse_methods(methods, seeds), load_items(graphs, settings.get("level", "auto"))
    trials = _plan_dataset(graphs, specs, settings, [{}]).trials
    return Sweep(graphs, trials, seeds=seeds, probe=probe, runs=runs, workers=workers, cell_noun="method")


def compare(
    datasets: DataSources,
    methods: Methods = ALL,
    *,
    tune: Mapping[str, Sequence[object]] | None = None,
    seeds: int = 5,
    probe: str | Probe = "linear",
    runs: StoreLocation = None,
    workers: int | None = None,
    client: DaskClient | None = None,
    progress: bool = True,
    **settings: Any,
) -> Comparison:
    """Compare named methods on the same splits and seeds.

    Args:
        datasets: A list, or a dict by name, of sources that `load` accepts.
        methods: Names of methods, or "all" for those of each data set's level that can run on it. Or a dict by name,
            of: such a name, an estimator, a dict of settings, a pair of views, or one augmentation for both views.
        tune: One grid for every method, of "strength" or any setting. Each method selects its best point on half the
            labels, and is then trained with new seeds and scored on the other half. A given split selects on its
            validation graphs.
        settings: Shared by all methods that are not estimators. A method runs without those that do not apply to it.
    """
    specs = _parse_methods(methods, seeds)
    points, data = expand_grid(tune or {}), _load_datasets(datasets, settings.get("level", "auto"))
    if not data:
        raise ValueError("Name at least one data set.")
    # Every data set is planned first, so that a mistake is reported before any training.
    plans = {name: _plan_dataset(graphs, specs, settings, points) for name, graphs in data.items()}
    protocols = {name: EvaluationProtocol.from_graphs(graphs, probe) for name, graphs in data.items()}
    sweeps, notes = {}, _describe_unused_settings(plans.values(), settings)
    for name, plan in plans.items():
        graphs, trials, protocol = plan.graphs, plan.trials, protocols[name]
        build_sweep = partial(Sweep, graphs, runs=runs, workers=workers, client=client)
        with closing(create_executor(graphs, workers, client, trials[0].model.device)) as executor:
            if tune:
                validation, protocol = protocol.split_for_selection()
                grid = [TrialConfig(t.axes, _apply_grid_point(t.model, point)) for t in trials for point in points]
                tuning = build_sweep(grid, seeds=2, probe=validation, controls=False).finish(progress, executor)
                best = tuning.table["score"].fillna(-math.inf).to_numpy().reshape(len(trials), -1).argmax(1)
                trials = [_build_tuned_trial(trial, points[index]) for trial, index in zip(trials, best, strict=True)]
            sweeps[name] = build_sweep(trials, seeds=seeds, probe=protocol, cell_noun="method").finish(
                progress, executor
            )
    return Comparison(sweeps, {name: plan.not_run for name, plan in plans.items()}, notes)
