"""The evaluation protocol: the probe, labels and splits that a run and its controls share."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Real
from typing import Self

import numpy as np

from graphcl_core import Graphs
from graphcl_lab.data.duplicates import find_duplicate_groups
from graphcl_lab.data.hashing import compute_digest
from graphcl_lab.data.node_items import get_level
from graphcl_lab.evaluation.finetune_config import FinetuneConfig
from graphcl_lab.evaluation.given_split import (
    BLANK,
    TEST,
    TRAIN,
    VALID,
    GivenSplit,
    Holdout,
    find_given_split,
    list_split_columns,
)
from graphcl_lab.evaluation.grouping import MIN_INDEPENDENT_GROUPS, SCAFFOLD, find_grouping, list_group_columns
from graphcl_lab.evaluation.splits import Split, sample_folds, sample_splits
from graphcl_lab.evaluation.targets import METRICS, InsufficientLabelsError, Targets, read_targets

PROBES = ("linear", "knn", "svm", "finetune")
METRIC_TITLES = {"accuracy": "accuracy", "roc_auc": "ROC-AUC", "r2": "R²"}
SCORING_VERSION = 4  # increment it whenever a probe, control or metric changes its results
MAX_SCORED_GRAPHS = 50_000
MAX_SVM_GRAPHS = 15_000  # the kernel matrix is n × n
REPEATED_CV_LIMIT = 5_000  # labels; from here on, a second cross-validation doubles the time for little precision
MIN_TRAIN_LABELS = {"multiclass": 10, "multilabel": 10, "regression": 30}  # for a verdict
MIN_SUBSAMPLED_LABELS = {
    "multiclass": 10,
    "multilabel": 10,
    "regression": 100,
}  # that the default label rate of 10% must leave


@dataclass(frozen=True)
class Probe:
    """The settings that determine a score.

    Args:
        name: "linear", "knn", "svm" (the paper's nested search) or "finetune".
        label_rate: The fraction of labels to train on; 1 is cross-validation on all of them. Defaults to 0.1, or to
            cross-validation where labels are scarce and for "svm", or to all training labels of a given split.
        split: "auto" follows the data: its split column, else its subject or group column and its scaffolds, else
            random. Also "random", "scaffold", the name of a column, or "paper": random, and the only one that lets
            duplicates leak across splits.
        metric: "auto", "accuracy", "roc_auc" or "r2".
        seed: The seed of the splits.
        finetune_epochs: The number of supervised epochs on each split.
        finetune_config: The other fine-tuning settings.
    """

    name: str = "linear"
    label_rate: float | None = None
    split: str = "auto"
    metric: str = "auto"
    seed: int = 0
    finetune_epochs: int = 100
    finetune_config: FinetuneConfig = field(default=FinetuneConfig(), repr=False)

    def __post_init__(self) -> None:
        if self.name not in PROBES:
            raise ValueError(f"The probe must be one of {', '.join(PROBES)}; got {self.name!r}.")
        if self.metric not in ("auto", *METRICS):
            raise ValueError(f"The metric must be one of auto, {', '.join(METRICS)}; got {self.metric!r}.")
        if self.label_rate is not None and not (isinstance(self.label_rate, Real) and 0 < self.label_rate <= 1):
            raise ValueError(f"The label rate must be a fraction in (0, 1], as 0.1 for 10%; got {self.label_rate!r}.")
        if self.finetune_epochs < 1:
            raise ValueError(f"finetune_epochs must be at least 1; got {self.finetune_epochs}.")

    @classmethod
    def coerce(cls, probe: str | Probe) -> Probe:
        return probe if isinstance(probe, Probe) else cls(probe)


@dataclass(frozen=True, eq=False)
class EvaluationProtocol:
    """A `Probe` resolved for one data set. `splits` index into `rows`, the labeled graphs that are scored."""

    probe: Probe
    targets: Targets
    rows: np.ndarray
    groups: np.ndarray  # of each row; rows of one group are not independent samples
    splits: list[Split]
    description: str  # a description of the splits
    given: GivenSplit | None = None
    validation: np.ndarray | None = None  # indices into `rows`; only model selection reads their labels
    group_columns: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()  # what a reader must know to interpret the score
    level: str = "graph"  # what the rows are: "graph" or "node"

    @classmethod
    def from_graphs(cls, graphs: Graphs, probe: str | Probe = "linear") -> Self:
        probe = Probe.coerce(probe)
        targets = read_targets(graphs, probe.metric)
        level, given = get_level(graphs), find_given_split(graphs, probe.split)
        if level == "node" and probe.name == "finetune":
            raise ValueError("The finetune probe trains on batches of graphs. For nodes use linear, or add --ego HOPS.")
        candidates = [np.flatnonzero(targets.is_labeled)]
        if given and level == "node":  # sampled by part, since a large graph often has few training nodes
            candidates = [np.flatnonzero(targets.is_labeled & (given.parts == part)) for part in (TRAIN, VALID, TEST)]
        is_sampled, rng = sum(map(len, candidates)) > MAX_SCORED_GRAPHS, np.random.default_rng(probe.seed)
        if is_sampled:
            limit = MAX_SCORED_GRAPHS // len(candidates)
            candidates = [rng.choice(part, min(len(part), limit), replace=False) for part in candidates]
        rows = np.sort(np.concatenate(candidates))
        if given and not (given.parts[rows] == TRAIN).any():
            raise InsufficientLabelsError(f"No training {level} of the column {given.column} has a label.")
        suffix = f", on {len(rows):,} sampled {level}s" * is_sampled
        if probe.name == "svm" and len(rows) > MAX_SVM_GRAPHS:
            raise ValueError(f"The svm probe takes up to {MAX_SVM_GRAPHS:,} labelled {level}s. Use linear or knn.")
        duplicates = rows if probe.split == "paper" or level == "node" else find_duplicate_groups(graphs)[rows]
        grouping = find_grouping(
            graphs, rows, targets.compute_strata(rows), duplicates, "auto" if given else probe.split
        )
        notes = [*grouping.notes]
        if probe.split != "auto":
            used = [*grouping.columns, given and given.column]
            if unused := [name for name in list_split_columns(graphs) + list_group_columns(graphs) if name not in used]:
                notes = [f"The requested split ignores the column{'s' * (len(unused) > 1)} {', '.join(unused)}"]
        columns = tuple(grouping.columns)
        base = cls(probe, targets, rows, grouping.groups, [], "", given, None, columns, tuple(notes), level)
        sampling = f"split by {' and '.join(grouping.columns)}" if grouping.columns else "split at random"
        if given is None:
            return base._sample_splits(f"{sampling}{suffix}")
        base = base._apply_given_split(given, duplicates, grouping.columns, sampling)
        return replace(base, description=base.description + suffix)

    def _apply_given_split(
        self, given: GivenSplit, duplicates: np.ndarray, columns: dict[str, np.ndarray], sampling: str
    ) -> Self:
        parts, notes = given.parts[self.rows], [*self.notes]
        train, valid, test = (np.flatnonzero(parts == part) for part in (TRAIN, VALID, TEST))
        if blank_count := np.count_nonzero((given.parts == BLANK) & self.targets.is_labeled):
            notes.append(f"Labels that are not used, since their cell in {given.column} is empty: {blank_count:,}")
        if not len(valid) + len(test):
            reason = f"among the training {self.level}s of column {given.column}"
            reason += f", since no test {self.level} has a label"
            return replace(self, notes=tuple(notes))._select_rows(train)._sample_splits(f"{sampling} {reason}")
        scored = "test" if len(test) else "validation"
        valid, test = (valid, test) if len(test) else (test, valid)
        is_repeated = np.isin(duplicates[test], duplicates[np.concatenate([train, valid])])
        if is_repeated.any():
            notes.append(f"Not scored, as duplicates of graphs in another part: {is_repeated.sum():,} {scored} graphs")
        valid, test = valid[~np.isin(duplicates[valid], duplicates[train])], test[~is_repeated]
        for name, values in columns.items():
            if name != SCAFFOLD and (shared := (set(values[train]) & set(values[test])) - {""}):
                notes.append(
                    f"Warning: the given split has {len(shared):,} of {len(set(values[test]) - {''}):,} {scored} "
                    f"values of {name} on both sides, which inflates the score. --split {name!r} separates them"
                )
        counts = {"training": len(train), "validation (for choices only)": len(valid), scored: len(test)}
        sizes = ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)
        description, splits = f"the split in column {given.column}: {sizes} {self.level}s", [(train, test)]
        if (rate := self.probe.label_rate or 1) < 1:
            strata, rng = self.targets.compute_strata(self.rows[train]), np.random.default_rng(self.probe.seed)
            splits = [(train[subset], test) for subset, _ in sample_splits(strata, duplicates[train], rate, 10, rng)]
            description = f"{100 * rate:g}% of the training labels, 10 times, on {description}"
        return replace(
            self, splits=splits, description=description, validation=valid, notes=tuple(notes)
        ).filter_splits()

    def _select_rows(self, indices: np.ndarray) -> Self:
        return replace(self, rows=self.rows[indices], groups=self.groups[indices], splits=[], validation=None)

    def _sample_splits(self, suffix: str) -> Self:
        probe, targets, rows, groups = self.probe, self.targets, self.rows, self.groups
        rate, rng = probe.label_rate, np.random.default_rng(probe.seed)
        if rate is None:
            is_scarce = len(rows) < min(1000, len(targets.values) / 2)
            # The sessions of a subject carry one label between them, whereas molecules of a scaffold have their own.
            units = rows[np.unique(groups, return_index=True)[1]] if set(self.group_columns) - {SCAFFOLD} else rows
            can_subsample = targets.count_limiting_labels(units) >= 10 * MIN_SUBSAMPLED_LABELS[targets.kind]
            rate = 0.1 if can_subsample and not is_scarce and probe.name != "svm" else 1
        if rate < 1:
            splits = sample_splits(targets.compute_strata(rows), groups, rate, 10, rng)
            description = f"{100 * rate:g}% of the labels, 10 times"
        else:
            fold_count, repeats = (10, 1) if probe.name == "svm" else (5, 2 if len(rows) < REPEATED_CV_LIMIT else 1)
            splits = sample_folds(targets.compute_strata(rows), groups, fold_count, repeats, rng)
            description = f"{fold_count}-fold validation" + (", twice" if repeats > 1 else "")
        return replace(self, splits=splits, description=f"{description}, {suffix}").filter_splits()

    def filter_splits(self) -> Self:
        """Return a copy without the splits that cannot be scored. Raise `InsufficientLabelsError` if none remains."""

        def is_usable(train: np.ndarray, test: np.ndarray) -> bool:
            is_testable = self.metric != "roc_auc" or _has_variation(self.values[test])
            return len(train) > 1 and len(test) > 0 and _has_variation(self.values[train]) and is_testable

        if not (splits := [split for split in self.splits if is_usable(*split)]):
            raise InsufficientLabelsError(
                f"The {len(self.rows):,} labelled {self.level}s, in {len(set(self.groups)):,} distinct groups, are too "
                f"few for {self.description}. Add labels, raise the label rate or choose another split."
            )
        return replace(self, splits=splits)

    def split_for_selection(self) -> tuple[Self, Self]:
        """Return a protocol for model selection, and one that tests on graphs whose labels the first never uses."""
        if self.validation is not None and len(self.validation):
            splits = [(train, self.validation) for train, _ in self.splits]
            visible = np.unique(np.concatenate([indices for split in splits for indices in split]))
            splits = [(np.searchsorted(visible, train), np.searchsorted(visible, valid)) for train, valid in splits]
            selection = replace(self._select_rows(visible), splits=splits, description=f"the validation {self.level}s")
            with suppress(InsufficientLabelsError):  # as for ROC-AUC, if they have one class
                return selection.filter_splits(), self
        if self.has_fixed_test_set:
            return self.cross_validate_training_set(), self
        rng, strata = np.random.default_rng(self.probe.seed + 1), self.targets.compute_strata(self.rows)
        ((visible, held_out),) = sample_splits(strata, self.groups, 0.5, 1, rng)
        # Keep the number of training labels of the full protocol, where half of the graphs allow that.
        rate = 2 * np.mean([len(train) for train, _ in self.splits]) / len(self.rows)
        probe = replace(self.probe, label_rate=float(rate) if rate < 0.8 else 1)
        selection = replace(self._select_rows(visible), probe=probe)._sample_splits("on the choosing half")
        splits = [(visible[train], held_out) for train, _ in selection.splits]
        description = f"tested on {len(held_out):,} {self.level}s that took no part in the choice"
        description += f", split by {' and '.join(self.group_columns)}" * bool(self.group_columns)
        return selection, replace(self, splits=splits, description=description).filter_splits()

    def cross_validate_training_set(self) -> Self:
        """Return a protocol that cross-validates among the training rows, and reads no other label."""
        training = self._select_rows(np.unique(np.concatenate([train for train, _ in self.splits])))
        training = replace(training, probe=replace(self.probe, label_rate=1))
        return training._sample_splits(f"among the training {self.level}s")

    @property
    def has_fixed_test_set(self) -> bool:
        return self.validation is not None

    @property
    def holdout(self) -> Holdout | None:
        return self.given.holdout if self.given else None

    @property
    def metric(self) -> str:
        return self.targets.metric

    @cached_property
    def values(self) -> np.ndarray:
        return self.targets.values[self.rows]

    @cached_property
    def labels_by_column(self) -> np.ndarray:
        """The binary `values` as int8 [columns, rows], with −1 for a missing label."""
        return np.ascontiguousarray(np.nan_to_num(self.values, nan=-1).T, np.int8)

    @cached_property
    def test_mask(self) -> np.ndarray:
        """Mask of the rows that are in at least one test set."""
        return np.bincount(np.concatenate([test for _, test in self.splits]), minlength=len(self.rows)) > 0

    @cached_property
    def train_label_counts(self) -> dict[str, float]:
        """The mean number of training labels in a split, by target column."""
        counts = np.mean([self.targets.count_labels(self.rows[train]) for train, _ in self.splits], axis=0)
        return dict(zip(self.targets.columns, counts.round(1).tolist(), strict=True))

    @cached_property
    def insufficiency_reason(self) -> str | None:
        """The reason why the data is insufficient for a verdict, or None."""
        count = np.mean([self.targets.count_limiting_labels(self.rows[train]) for train, _ in self.splits])
        scope = {
            "multiclass": " of the rarest class",
            "multilabel": " of the median task's minority class",
            "regression": "",
        }
        if round(count) < (required := MIN_TRAIN_LABELS[self.targets.kind]):
            return f"the probe trains on only {count:.0f} labels{scope[self.targets.kind]}, and needs {required}"
        if (group_count := len(np.unique(self.groups[self.test_mask]))) < MIN_INDEPENDENT_GROUPS:
            groups = f"{group_count} independent groups"
            return f"the test {self.level}s form only {groups}, and {MIN_INDEPENDENT_GROUPS} are needed"
        return None

    @cached_property
    def key(self) -> str:
        probe = (
            self.probe.name,
            self.probe.name == "finetune" and (self.probe.finetune_epochs, self.probe.finetune_config),
        )
        parts = [SCORING_VERSION, probe, self.metric, self.targets.kind, self.rows, self.values, self.splits]
        return compute_digest(*parts, *[self.level, self.validation] * (self.level == "node"))

    def describe(self) -> str:
        return f"{METRIC_TITLES[self.metric]} of the {self.probe.name} probe ({self.description})"

    def format_score(self, value: float, sign: str = "") -> str:
        return f"{value:{sign}z.3f}" if self.metric == "r2" else f"{value:{sign}z.1f}"


def _has_variation(values: np.ndarray) -> bool:
    return bool((np.fmax.reduce(values, axis=0) > np.fmin.reduce(values, axis=0)).any())
