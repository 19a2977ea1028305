"""Selects a view pair by a search within a time budget or, without labels, by the paper's heuristic."""

import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from math import ceil
from typing import Any

import numpy as np
import pandas as pd

from graphcl_core import Augmentation, Compose, EdgePerturb, Estimator, Graphs, Identity, NodeDrop, Nodes, Subgraph
from graphcl_core.augmentations import EdgeDrop, FeatureMask
from graphcl_lab.data.progress import ProgressBar
from graphcl_lab.evaluation.data_usage import DataUsage
from graphcl_lab.evaluation.protocol import EvaluationProtocol, Probe
from graphcl_lab.evaluation.targets import InsufficientLabelsError
from graphcl_lab.execution.results import (
    Printable,
    SweepResult,
    TrialConfig,
    describe_controls,
    get_method_name,
    to_json_records,
)
from graphcl_lab.execution.scheduler import Sweep, create_executor
from graphcl_lab.workflows.embed import pop_reader_options
from graphcl_lab.workflows.level import load_items, prepare_training
from graphcl_lab.workflows.recipes import detect_data_kind
from graphcl_lab.workflows.settings import build_model, find_closest_recipe, format_view, parse_view
from graphcl_lab.workflows.sweep import (
    DEFAULT_AUGMENTATIONS,
    build_base_model,
    build_view_pairs,
    name_views,
    parse_strengths,
    require_views,
)
from graphcl_lab.workflows.type_aliases import DaskClient, DataSource, StoreLocation, ViewPair

# Successive halving: (candidate count, fraction of epochs, seeds, fraction of the budget by which runs must start)
SEARCH_ROUNDS = ((None, 0.25, 1, 0.35), (8, 1, 1, 0.5), (3, 1, 3, 0.62))
HOLDOUT_SEED_OFFSET = 1000  # reusing the seeds of the search would bias the held-out score upward
NODE_AUGMENTATIONS = (EdgeDrop(), FeatureMask(), Compose(EdgeDrop(), FeatureMask()))  # they keep every node
MIN_DENSE_MEAN_DEGREE = 6  # the paper's sparse social graphs have about 2, and its dense ones 10 or more


@dataclass(frozen=True, eq=False, repr=False)
class Recommendation(Printable):
    """`model` is unfitted. `search` lists the scored candidates, and `check` scores the best on held-out graphs."""

    model: Estimator
    reason: str
    usage: DataUsage
    search: pd.DataFrame = field(default_factory=pd.DataFrame)
    check: SweepResult | None = None

    @property
    def views(self) -> ViewPair:
        return self.model.views

    @property
    def rule_of_thumb(self) -> bool:
        return self.search.empty

    @property
    def verdict(self) -> str:
        return f"{self.reason} {self.check.verdict}" if self.check else self.reason

    def to_dict(self) -> dict[str, object]:
        check: dict[str, Any] = self.check.to_dict() if self.check else {"cells": [{"score": None}], "controls": {}}
        trial = check.pop("cells")[0]
        return (
            self.usage.to_dict()
            | check
            | {
                **{name: trial.get(name) for name in ("score", "gain", "low", "high", "significant")},
                "method": get_method_name(self.model),
                "level": self.model.active_level,
                "views": [view.name for view in self.views],
                "strengths": [view.strength for view in self.views],
                "flag": self.flag,
                "rule_of_thumb": self.rule_of_thumb,
                "verdict": self.verdict,
                "search": to_json_records(self.search),
            }
        )

    @property
    def flag(self) -> str:
        method = f"--method {name} " if (name := get_method_name(self.model)) != "graphcl" else ""
        # Without it, `train` would use the views with another model than the one that was scored.
        recipe = find_closest_recipe(self.usage.graphs, self.model)[0]
        suffix = (
            f" --recipe {recipe}" if recipe not in ("default", "basic") or detect_data_kind(self.usage.graphs) else ""
        )
        return f"{method}--views {' '.join(map(format_view, self.views))}{suffix}"

    def __repr__(self) -> str:
        lines = [*self.usage.lines, f"Use {self.flag}"]
        if self.check:
            protocol = self.check.task
            lines.append(f"Score: {protocol.format_score(self.check.table['score'][0])}, {protocol.describe()}")
            lines.append(describe_controls(self.check.controls, protocol))
        return "\n".join([*lines, self.verdict])


def _select_heuristic_pair(graphs: Graphs) -> tuple[ViewPair, str]:
    """The best mixed pair of the paper's heatmap for this kind of graph, among those that its Section 4.3 uses."""
    kind, dense = graphs.info.get("kind"), 2 * graphs.num_edges >= MIN_DENSE_MEAN_DEGREE * graphs.num_nodes
    featureless = list(graphs.node_features.arrays) == ["constant"]
    if kind == "superpixels":
        return (NodeDrop(), Subgraph()), "superpixel graphs, where masking features can do harm"
    if kind == "molecules" or not (kind == "social" or featureless or dense):
        return (NodeDrop(), Subgraph()), "molecules and other biochemical graphs, where changing edges can do harm"
    if dense:
        return (EdgePerturb(), Subgraph()), "dense social networks, where all four augmentations help"
    return (NodeDrop(), EdgePerturb()), "sparse social networks, where all but masking help"


def _list_candidates(views: Sequence[Augmentation], strengths: Sequence[float], first: ViewPair) -> list[ViewPair]:
    """The pair `first` comes first and strengths near the default next, because the budget may end the search."""
    pairs: list[ViewPair] = []
    for strength in sorted(strengths, key=lambda value: abs(value - 0.2)):
        by_name = name_views([view.with_strength(strength) for view in views])
        augmented = [pair for _, pair in build_view_pairs(by_name) if pair != (Identity(), Identity())]
        pairs += [augmented[index] for index in np.random.default_rng(0).permutation(len(augmented))]
    return sorted(pairs, key=lambda pair: pair != first)


def _build_trial(model: Estimator, views: ViewPair, **settings: Any) -> TrialConfig:
    axes = {"first": format_view(views[0]), "second": format_view(views[1])}
    return TrialConfig(axes, build_model(model, views=views, **settings))


def recommend(
    graphs: DataSource,
    budget: float = 120,
    *,
    augmentations: Sequence[Augmentation | str] | None = None,
    strengths: Sequence[float] | None = None,
    model: Estimator | None = None,
    probe: str | Probe = "linear",
    runs: StoreLocation = None,
    workers: int | None = None,
    client: DaskClient | None = None,
    progress: bool = True,
    **settings: Any,
) -> Recommendation:
    """Search pairs and `strengths` (0.1, 0.2 and 0.4) on half the labels for at most `budget` seconds.

    The best pair is then trained with new seeds and scored on the other half. With a given split, the search scores its
    validation graphs, and the pick its test graphs. Other arguments are as for `plan_sweep`.
    """
    if not 0 < budget < np.inf:
        raise ValueError(f"budget must be a positive number of seconds; got {budget!r}.")
    if "views" in settings:
        raise ValueError("The search chooses the views itself. Name the augmentations that it may use.")
    start, settings = time.monotonic(), {"recipe": "basic"} | settings
    graphs = load_items(graphs, settings.get("level", getattr(model, "level", "auto")), **pop_reader_options(settings))
    _, base = prepare_training(graphs, build_base_model(graphs, model, **settings))
    require_views(base, "To rank it among other methods, use `graphcl compare`.")
    build_model(base, device="cpu").check_settings(graphs)
    if is_node_level := isinstance(graphs, Nodes):
        heuristic_pair = type(base)(level="node").views
        source = f"the default of {get_method_name(base)} for nodes"
    else:
        heuristic_pair, domain = _select_heuristic_pair(graphs)
        source = f"the paper's choice for {domain}"
    fallback = build_model(base, views=heuristic_pair)
    advice = f"This is a rule of thumb, not a measurement: {source}."
    defaults = NODE_AUGMENTATIONS if is_node_level else DEFAULT_AUGMENTATIONS
    parsed = [parse_view(view) for view in augmentations or defaults]
    pairs = _list_candidates(parsed, parse_strengths(strengths or (0.1, 0.2, 0.4)), heuristic_pair)
    if is_node_level and not (augmentations or strengths or heuristic_pair in pairs):
        pairs.insert(0, heuristic_pair)
    if not pairs:
        raise ValueError("Name at least one augmentation besides the identity.")
    try:
        validation, held_out = EvaluationProtocol.from_graphs(graphs, probe).split_for_selection()
    except InsufficientLabelsError as error:
        return Recommendation(fallback, f"{error} {advice}", DataUsage(graphs))

    executor, tables, total = create_executor(graphs, workers, client, base.device), [], len(pairs)
    bar = ProgressBar(progress, total=budget, bar_format="{desc} {bar} {n:.0f}/{total:.0f} s")

    def run_trials(title: str, trials: list[TrialConfig], time_fraction: float, **options: Any) -> SweepResult:
        sweep = Sweep(graphs, trials, runs=runs, workers=workers, client=client, cell_noun="pick", **options)
        bar.set_description_str(title)
        for _ in sweep.updates(executor, last_start=start + time_fraction * budget, deadline=start + budget):
            bar.update(min(time.monotonic() - start, budget) - bar.n)
        return sweep.result

    with closing(executor), bar:
        for index, (count, epoch_fraction, seeds, time_fraction) in enumerate(SEARCH_ROUNDS, 1):
            trials = [_build_trial(base, pair, epochs=ceil(epoch_fraction * base.epochs)) for pair in pairs[:count]]
            result = run_trials(f"Round {index}", trials, time_fraction, seeds=seeds, probe=validation, controls=False)
            ranked = result.table.dropna(subset="score").sort_values(["seeds", "score"], ascending=False)
            if ranked.empty:
                break
            tables.append(ranked[["first", "second", "score", "seeds"]].assign(round=index))
            pairs = [pairs[row] for row in ranked.index]
        if not tables and result.failures:
            raise ValueError(f"Every candidate failed. The first error: {next(iter(result.failures.values()))}")
        if not tables:
            return Recommendation(fallback, f"No run finished in {budget:g} s. {advice}", DataUsage(graphs))
        best_trial = _build_trial(base, pairs[0], seed=base.seed + HOLDOUT_SEED_OFFSET)
        check = run_trials("Held-out evaluation", [best_trial], 1, probe=held_out)
    reason = f"Chosen from {len(tables[0])} of {total} candidates"
    reason += f", on the labels of {len(validation.rows):,} {base.active_level}s"
    reason += f" ({validation.description})." if held_out.has_fixed_test_set else "."
    if not check.finished:
        reason += " The budget ran out before the held-out evaluation was complete; run it again to resume."
    search = pd.concat(tables, ignore_index=True)
    usage = DataUsage.from_protocol(graphs, [base], held_out)
    return Recommendation(
        build_model(base, views=pairs[0]), reason, usage, search, None if check.best is None else check
    )
