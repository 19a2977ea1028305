"""Selects the label columns. The other columns become extras, to color or split by."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from graphcl_core.data import is_grouping_name
from graphcl_lab.data.formatting import format_list
from graphcl_lab.data.options import ALL_TASKS, NONE, ReaderOptions
from graphcl_lab.data.read_result import ReadLog
from graphcl_lab.data.tables import column_parsing, headers
from graphcl_lab.data.tables.column_parsing import factorize_strings, has_vectors, parse_column, to_strings
from graphcl_lab.data.tables.joins import drop_duplicate_rows, find_join_key, take_rows
from graphcl_lab.data.tables.table_reader import Table
from graphcl_lab.data.tables.units import MEASUREMENT_PATTERN, parse_measurements

RESERVED_EXTRAS = ("smiles", "scaffold", "image")  # experiments and widgets interpret these
MAX_GROUP_CLASSES = 5  # a column named "group" with more values identifies groups, not conditions
PLACEHOLDER_PATTERN = re.compile(r"[-–—−?.]+|none|null|nan|n/a|n\.[ad]\.?|missing|unknown|#[a-z/0]+[!?]?")
# Next to these grades, "None" and "-" are the lowest grade.
GRADE_PATTERN = re.compile(r"[-+/]*\+[-+/]*|mild|moderate|severe|low|medium|high|weak|strong|some|partial|minor|major")


@dataclass
class Labels:
    columns: list[str] = field(default_factory=list)
    values: np.ndarray | None = None
    candidates: list[str] = field(default_factory=list)
    problem: str | None = None  # why `values` is None
    has_units: bool = False


def join_labels(table: Table, name_lists: Sequence[np.ndarray], options: ReaderOptions, log: ReadLog) -> pd.DataFrame:
    """Join `table` on the best matching of `name_lists`, and return its other columns with one row per graph."""
    requested = options.name_column or options.graph_column
    preferred = headers.find_columns(table.frame, [requested] if requested else [])
    preferred = preferred or headers.match_columns(table.frame, headers.KEY_NAMES)
    entity = "node" if options.has_node_items else "graph"
    table, key, list_index = find_join_key(table, name_lists, preferred, entity)
    frame = table.frame.assign(**{key: to_strings(table.frame[key])})
    frame = drop_duplicate_rows(frame[frame[key] != ""], [key], table.name)
    names = pd.Index(name_lists[list_index], dtype=str)
    rows = pd.Index(frame[key]).get_indexer(names)
    unmatched = frame.index[~frame[key].isin(names)]
    log.add_finding("unmatched_labels", f"Rows of {table.name} that name no {entity} of the data", unmatched)
    if (rows < 0).any():
        log.add_note(f"Not in {table.name}, so unlabeled ({(rows < 0).sum():,}): {format_list(names[rows < 0])}")
    return take_rows(frame.drop(columns=key), rows)


def select_labels(frame: pd.DataFrame, options: ReaderOptions, log: ReadLog) -> Labels:
    """Use `options.label`, else the column named "label", else the only candidate. Never guess among several."""
    requested = tuple(options.label)
    if requested == (NONE,) and NONE not in frame:
        return Labels()
    if requested == (ALL_TASKS,):
        requested = tuple(name for name in frame if not _is_non_label_name(name))
    if requested:
        columns = list(dict.fromkeys(headers.require_column(frame, name, "label", "The data") for name in requested))
        return parse_labels(frame[columns], options, log)
    columns = [name for name in frame if headers.normalize_name(name.removesuffix(" (2)")) in headers.LABEL_NAMES]
    if len(columns := [name for name in columns if (to_strings(frame[name]) != "").any()]) == 1:
        return parse_labels(frame[columns], options, log)
    candidates = [name for name in frame if is_label_candidate(frame[name])]
    groups = headers.match_columns(frame, ["group"])
    candidates = candidates or [
        name for name in groups if 1 < len({*to_strings(frame[name])} - {""}) <= MAX_GROUP_CLASSES
    ]
    if len(candidates) != 1:
        problem = f"Several columns could be the label: {format_list(candidates)}. Choose with --label COLUMN."
        return Labels(candidates=candidates, problem=problem if candidates else None)
    try:
        labels = replace(parse_labels(frame[candidates], options, log), candidates=candidates)
    except ValueError as error:  # the column was not requested, so it must not prevent embedding
        return Labels(candidates=candidates, problem=str(error))
    log.add_note(f"{candidates[0]} is the only column that could be the label (--label none uses none)")
    return labels


def _is_non_label_name(name: str) -> bool:
    normalized = headers.normalize_name(name)
    is_identifier = normalized in headers.NON_LABEL_NAMES or headers.is_identifier(name)
    return is_identifier or is_grouping_name(name) or "smiles" in normalized


def is_label_candidate(column: pd.Series) -> bool:
    if _is_non_label_name(str(column.name)) or has_vectors(column):
        return False
    codes, cells = factorize_strings(column)
    if len(cells) == len(codes) > 2 and "" not in cells:  # row numbers and unique strings are identifiers
        cells = [match[1] if (match := MEASUREMENT_PATTERN.fullmatch(cell)) else cell for cell in cells]
        numbers = column_parsing.to_floats([re.sub(r"[,<>=~\s]", "", cell) for cell in cells])
        return bool(np.isfinite(numbers).mean() > 0.5 and not (np.diff(numbers) == 1).all())
    return len(cells) - ("" in cells) > 1


def parse_labels(frame: pd.DataFrame, options: ReaderOptions, log: ReadLog) -> Labels:
    columns, unit_count = [], 0
    for name in frame:
        if has_vectors(frame[name]):
            raise ValueError(f"The label {name!r} holds lists. Use one column per task.")
        measurements = None if is_numeric_dtype(frame[name]) else parse_measurements(frame[name], options)
        values, unit = measurements or (parse_column(frame[name], options), None)
        if unit:
            unit_count += 1
            log.add_note(f"Labels in {name} are numbers in {unit}")
        if values.dtype == object:
            is_missing = pd.Series(values).isin(_list_missing_tokens(values)).to_numpy()
            log.add_finding("missing_labels", f"Labels in {name} such as NA, read as missing", frame.index[is_missing])
            values[is_missing] = None
            values = _merge_case_variants(values, name, log)
        elif options.censored:
            rows = frame.index[[bool(column_parsing.CENSORED_PATTERN.match(cell)) for cell in to_strings(frame[name])]]
            action = "read as missing" if options.censored == "drop" else "read as their bound"
            log.add_finding("censored_labels", f"Censored values in {name}, {action}", rows)
        columns.append(values)
    values = columns[0] if len(columns) == 1 else np.column_stack(columns)
    return Labels(list(frame), values, has_units=unit_count == len(columns))


def _list_missing_tokens(values: np.ndarray) -> list[str]:
    """A placeholder such as "-" or "None" is a class if it is one of two, or if the other classes are grades."""
    texts = set(filter(None, values)) - {*column_parsing.MISSING_VALUE_TOKENS}
    placeholders = {text for text in texts if PLACEHOLDER_PATTERN.fullmatch(text.lower())}
    classes = {text.lower() for text in texts - placeholders}
    if len(classes) < 2:
        placeholders = {text for text in placeholders if not re.fullmatch(r"[-–—−]+|none|unknown", text.lower())}
    elif any("+" in text and GRADE_PATTERN.fullmatch(text) for text in classes):
        placeholders = {text for text in placeholders if text.strip("-–—−")}
    elif all(map(GRADE_PATTERN.fullmatch, classes)):
        placeholders = {text for text in placeholders if text.lower() != "none"}
    return [*column_parsing.MISSING_VALUE_TOKENS, *placeholders]


def _merge_case_variants(values: np.ndarray, name: str, log: ReadLog) -> np.ndarray:
    """Merge classes such as "Active" and "active", but not short codes such as the genotypes "Aa" and "AA"."""
    most_common: dict[str, str] = {}
    canonical = {
        text: most_common.setdefault(text.casefold(), text) if len(text) > 2 or text.casefold() == "no" else text
        for text, _ in Counter(filter(None, values)).most_common()
    }
    if changes := [f"{text} as {target}" for text, target in canonical.items() if text != target]:
        log.add_note(f"Labels in {name} that differ only in letter case are one class: {format_list(changes)}")
    return np.array([canonical.get(value) for value in values], object)


def parse_extras(frame: pd.DataFrame, options: ReaderOptions) -> dict[str, np.ndarray]:
    columns = {name: parse_column(frame[name], options, strict=False) for name in frame if not has_vectors(frame[name])}
    return {
        f"{name} (as given)" if name.lower() in RESERVED_EXTRAS else name: values
        for name, values in columns.items()
        if not pd.isna(values).all()
    }
