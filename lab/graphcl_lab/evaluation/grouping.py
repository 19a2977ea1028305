"""Chooses the columns, such as a subject id, whose graphs are not independent samples."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from graphcl_core import Graphs
from graphcl_lab.data.tables.headers import match_columns, normalize_name
from graphcl_lab.evaluation.given_split import SAMPLED_SPLITS, list_columns, require_split_column
from graphcl_lab.evaluation.splits import merge_groups

SCAFFOLD = "scaffold"
GROUP_NAMES = tuple(name + suffix for name in ("subject", "patient", "participant", "group") for suffix in ("", "id"))
MIN_INDEPENDENT_GROUPS = 20  # for a verdict
MIN_CONFINED_FRACTION = 0.8  # of a class in one group; a grouped split cannot both train and test on such a class


@dataclass
class Grouping:
    """`groups` merges the duplicates with the values of `columns`. `notes` explain why other columns are unused."""

    groups: np.ndarray
    columns: dict[str, np.ndarray] = field(default_factory=dict)  # the values of each, for the same rows
    notes: list[str] = field(default_factory=list)


def list_group_columns(graphs: Graphs) -> list[str]:
    return match_columns(list_columns(graphs), GROUP_NAMES)


def find_grouping(graphs: Graphs, rows: np.ndarray, strata: np.ndarray, duplicates: np.ndarray, split: str) -> Grouping:
    """Group `rows` by the column `split`, if it names one, and by the conventionally named columns."""
    grouping = Grouping(duplicates)
    if split in SAMPLED_SPLITS:
        return grouping
    requested = [SCAFFOLD] * (SCAFFOLD in graphs.extras) if split == "auto" else [require_split_column(graphs, split)]
    conventional = list_group_columns(graphs)
    for name in dict.fromkeys([*conventional, *requested] if split == "auto" else [*requested, *conventional]):
        values = graphs.extras[name][rows]
        if name in conventional:  # merging "S01" with "s01" is harmless, whereas separating them could leak
            values = pd.Series(values, dtype="string").str.strip().str.casefold().fillna("").to_numpy(object)
        merged = merge_groups(grouping.groups, values)
        problem = None if name in requested else _find_problem(name, values, strata)
        if grouping.columns and not problem:
            required = min(MIN_INDEPENDENT_GROUPS, len(np.unique(grouping.groups)) / 2)
            problem = "it would leave too few groups" if len(np.unique(merged)) < required else None
        if problem:
            grouping.notes.append(f"The column {name} does not group the split: {problem}")
        else:
            grouping.groups, grouping.columns[name] = merged, values
    return grouping


def _find_problem(name: str, values: np.ndarray, strata: np.ndarray) -> str | None:
    """A column named "group" often holds a diagnosis or a study arm, so it needs more evidence than a subject id."""
    is_ambiguous = normalize_name(name).startswith("group")
    table = pd.DataFrame({"stratum": strata, "value": values})
    class_sizes, counts = table["stratum"].value_counts(), table[values != ""].value_counts()
    largest = counts.groupby("stratum").max().reindex(class_sizes.index, fill_value=0)
    confined_fraction = class_sizes[largest >= MIN_CONFINED_FRACTION * class_sizes].sum() / len(table)
    if (value_count := len(set(values) - {""})) > 1 and confined_fraction > (0.1 if is_ambiguous else 0.9):
        return "it follows the label, so the score cannot tell one from the other"
    if value_count < (3 if is_ambiguous else 2):
        return f"it has only {value_count} distinct value{'s' * (value_count != 1)}"
    return None
