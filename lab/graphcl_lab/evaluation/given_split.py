"""The train/validation/test split that a column of the data defines, and the graphs that pre-training leaves out."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from graphcl_core import Graphs
from graphcl_core.data import Nodes
from graphcl_lab.data.formatting import format_list
from graphcl_lab.data.hashing import compute_digest
from graphcl_lab.data.tables.headers import find_column, normalize_name

TRAIN, VALID, TEST, BLANK, UNKNOWN = range(5)
PART_PATTERNS = {
    TRAIN: "train(ing)?",
    VALID: "val|valid|validate|validation|dev|development",
    TEST: "test(ing)?|holdout|heldout",
}
COLUMN_PATTERN = re.compile("set|subset|partition|.*split")
SAMPLED_SPLITS = ("random", "paper")
MAX_PART_CODES = 10  # a column named "split" with more distinct values, and no part name, is a measurement


@dataclass(frozen=True, eq=False)
class Holdout:
    """The graphs at `rows`, which `column` assigns to validation or test, take no part in pre-training."""

    column: str
    rows: np.ndarray

    def to_dict(self) -> dict[str, object]:
        return {"column": self.column, "graphs": len(self.rows), "digest": compute_digest(self.rows)}


@dataclass(frozen=True, eq=False)
class GivenSplit:
    column: str
    parts: np.ndarray  # TRAIN, VALID, TEST or BLANK for each graph
    is_transductive: bool  # for nodes and ego graphs, since one that is left out remains a neighbor of the others

    @property
    def holdout(self) -> Holdout | None:
        rows = np.flatnonzero(np.isin(self.parts, (VALID, TEST))).astype(np.int64)
        return Holdout(self.column, rows) if len(rows) and not self.is_transductive else None


def find_given_split(graphs: Graphs, split: str = "auto") -> GivenSplit | None:
    """Return the split in the column `split` or, for "auto", in a conventionally named one. Labels are not read."""
    if split in SAMPLED_SPLITS:
        return None
    names = list_split_columns(graphs) if split == "auto" else [require_split_column(graphs, split)]
    found = {
        name: parts
        for name in names
        if (parts := _parse_parts(name, graphs.extras[name], is_requested=split != "auto")) is not None
    }
    if not found:
        return None
    name, parts = next(iter(found.items()))
    if any((other != parts).any() for other in found.values()):
        raise ValueError(f"The columns {format_list(found)} define different splits. Choose one with --split COLUMN.")
    return GivenSplit(name, parts, isinstance(graphs, Nodes) or bool(graphs.info.get("reading", {}).get("ego")))


def find_holdout(graphs: Graphs, split: str = "auto") -> Holdout | None:
    given = find_given_split(graphs, split)
    return given.holdout if given else None


def exclude_holdout(graphs: Graphs, holdout: Holdout | None) -> Graphs:
    return graphs if holdout is None else graphs[np.delete(np.arange(len(graphs)), holdout.rows)]


def select_pretraining_graphs(graphs: Graphs, split: str = "auto") -> Graphs:
    """Return the graphs that the lab pre-trains on: all but the validation and test graphs of a given split."""
    return exclude_holdout(graphs, find_holdout(graphs, split))


def list_columns(graphs: Graphs) -> list[str]:
    return [name for name, values in graphs.extras.items() if values.ndim == 1]


def list_split_columns(graphs: Graphs) -> list[str]:
    """Return the columns whose names suggest a split. One named "split" takes precedence over the others."""
    names = [name for name in list_columns(graphs) if COLUMN_PATTERN.fullmatch(normalize_name(name))]
    return [name for name in names if normalize_name(name) == "split"] or names


def require_split_column(graphs: Graphs, requested: str) -> str:
    if (name := find_column(columns := list_columns(graphs), requested)) is None:
        choices = ", ".join(["random", *columns])
        raise ValueError(f"These graphs have no column {requested!r} to split by. Use one of: {choices}.")
    return name


def _parse_part(value: object) -> int:
    if (text := normalize_name(value)) in ("", "na", "nan", "none", "null"):
        return BLANK
    matches = (part for part, pattern in PART_PATTERNS.items() if re.fullmatch(f"({pattern})(set|data)?", text))
    return next(matches, UNKNOWN)


def _parse_parts(name: str, column: np.ndarray, is_requested: bool) -> np.ndarray | None:
    """Return the part of each graph, or None if `column` does not divide the graphs into parts."""
    codes, values = pd.factorize(column)
    value_parts = np.array([*map(_parse_part, values), BLANK], np.int8)  # code -1 reads the last entry
    parts, unknown = value_parts[codes], values[value_parts[:-1] == UNKNOWN]
    if len(unknown):
        has_part_names = (value_parts < BLANK).any()
        is_coded = has_part_names or (1 < len(values) <= MAX_PART_CODES and not is_requested)
        if TRAIN not in parts and not (normalize_name(name) == "split" and is_coded):
            return None
        grouping = "" if has_part_names else f"--split {name} to keep equal values together, or "
        raise ValueError(
            f"Values of the split column {name!r} must be train, valid, test or empty; got {format_list(unknown, 4)}. "
            f"Rename them, or use {grouping}--split random to ignore the column."
        )
    if TRAIN not in parts:  # only the held-out graphs are marked
        parts[parts == BLANK] = TRAIN
    return parts if TRAIN in parts and (parts != TRAIN).any() else None
