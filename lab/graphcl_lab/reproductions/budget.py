"""The compute budget of a reproduction, and the settings with which its sweeps run."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, fields, replace
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Any, Self

from graphcl_core import Graphs
from graphcl_lab.data import load
from graphcl_lab.evaluation.protocol import EvaluationProtocol
from graphcl_lab.execution.results import SweepResult, TrialConfig
from graphcl_lab.execution.scheduler import Sweep, create_executor
from graphcl_lab.storage.run_store import RunStore

type Source = str | Path | Graphs
type Sources = Source | Sequence[Source] | None
type SweepSpec = tuple[Sequence[TrialConfig], EvaluationProtocol, bool | str]  # the last is `Sweep`'s `controls`


@dataclass(frozen=True)
class Budget:
    """The size of an experiment. 0 means that a field is unused or unlimited."""

    data: tuple[str, ...]
    seeds: int
    epochs: int  # of pre-training
    finetune_epochs: int = 0
    folds: int = 0  # how many of the ten folds are run
    graphs: int = 0  # the number to generate, or the maximum to pre-train on
    width: int = 0


@dataclass(frozen=True)
class ExecutionConfig:
    """A `Budget` with the user's overrides, and the options of its sweeps."""

    budget: Budget
    description: str
    sources: Sequence[Source]
    device: str = "auto"
    runs: str | Path | RunStore | None = None
    workers: int | None = None
    client: Any = None  # a `distributed.Client`; the package is optional
    progress: bool = True

    @classmethod
    def from_options(
        cls,
        budgets: Mapping[str, Budget],
        data: Sources,
        name: str,
        options: dict[str, Any],
        optional: Sequence[str] = (),
    ) -> Self:
        """`optional` names the fields that no budget sets, and that `options` may."""
        if name not in budgets:
            raise ValueError(f"The budget must be {' or '.join(budgets)}; got {name!r}.")
        keys = [field.name for field in fields(Budget)[1:] if any(getattr(b, field.name) for b in budgets.values())]
        overrides = {key: options.pop(key) for key in (*keys, *optional) if key in options}
        if unknown := options.keys() - {"device", "runs", "workers", "client", "progress"}:
            raise ValueError(f"This setting takes no {unknown.pop()}. Its budget has: {', '.join([*keys, *optional])}.")
        for key, value in overrides.items():
            limit = 10 if key == "folds" else 10**7
            if not (isinstance(value, Integral) and 1 <= int(value) <= limit):
                raise ValueError(f"{key} must be an integer from 1 to {limit:,}; got {value!r}.")
        budget = replace(budgets[name], **overrides)
        summary = ", ".join(
            f"{key.replace('_', ' ')} {getattr(budget, key) or 'all'}" for key in dict.fromkeys([*keys, *overrides])
        )
        sources = [data] if isinstance(data, str | Path | Graphs) else data or budget.data
        return cls(budget, f"{name}{', changed' * (budget != budgets[name])} ({summary})", sources, **options)

    def load_datasets(self, **reader_options: object) -> list[Graphs]:
        """Load all sources eagerly, so that a missing one is reported before any training."""
        return [source if isinstance(source, Graphs) else load(source, **reader_options) for source in self.sources]

    def run_sweeps(self, graphs: Graphs, *specs: SweepSpec, control_seeds: int | None = None) -> list[SweepResult]:
        """Run a sweep for each of `specs` on one executor. Raise `ValueError` if a job fails."""
        results, seeds, control_seeds = [], self.budget.seeds, control_seeds or self.budget.seeds
        create_sweep = partial(Sweep, graphs, runs=self.runs, workers=self.workers, client=self.client)
        with closing(create_executor(graphs, self.workers, self.client, self.device)) as executor:
            for trials, protocol, controls in specs:
                sweep = create_sweep(
                    trials, probe=protocol, controls=controls, seeds=seeds, control_seeds=control_seeds
                )
                results.append(sweep.finish(self.progress, executor))
                for name, error in results[-1].failures.items():
                    raise ValueError(f"On {graphs.title}, {name} failed: {error}")
        return results
