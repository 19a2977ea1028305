"""The output of a reader: graphs, their unparsed attribute tables, and a log of what was changed or skipped."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice

import numpy as np
import pandas as pd

from graphcl_core import Graphs
from graphcl_lab.data.formatting import format_list

MAX_FINDING_ROWS = 100_000
MAX_CANDIDATES = 200
COLUMN_OPTIONS = ("smiles_column", "name_column", "source_column", "target_column", "graph_column", "weight_column")
DROPPED_EDGE_MESSAGES = {
    "self_loops": "Self-loops dropped",
    "repeated_edges": "Repeated edges merged",
    "zero_weights": "Pairs of weight 0, read as no edge",
    "averaged_weights": "Edges with several different weights, read as their mean",
}


def has_asymmetric_rows(graphs: Graphs, row_count: int) -> bool:
    """Whether any of the `row_count` rows that the undirected `graphs` were built from lacks an equal reverse row."""
    dropped_count = sum(graphs.info.get(key, 0) for key in ("self_loops", "repeated_edges", "zero_weights"))
    return row_count - dropped_count != 2 * graphs.num_edges or bool(graphs.info.get("averaged_weights"))


@dataclass
class ReadLog:
    notes: list[str] = field(default_factory=list)
    skipped: list[dict[str, object]] = field(default_factory=list)
    findings: dict[str, list] = field(default_factory=dict)  # row labels, or groups of them
    unresolved_options: set[str] = field(default_factory=set)  # options that would make a skipped file readable
    detected: dict[str, object] = field(default_factory=dict)  # the value that was used, by reader option
    candidates: dict[str, list[str]] = field(default_factory=dict)  # the columns or sheets that an option can name

    def add_candidates(self, names: Iterable[object], *options: str) -> None:
        candidates = [str(name) for name in islice(names, MAX_CANDIDATES)]
        self.candidates |= dict.fromkeys(options, candidates)

    def add_table(self, frame: pd.DataFrame, has_header: bool, **columns: str | None) -> None:
        """Record which columns of `frame` the reader used for the options `columns`."""
        self.detected |= {"header": has_header, **columns}
        self.add_candidates(frame, *COLUMN_OPTIONS)

    def add_note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def add_skipped(self, row: object, reason: str, name: str | None = None, position: int | None = None) -> None:
        """A skipped graph has a `name` and an input `position`, so that outputs can keep an empty row for it."""
        graph = {} if position is None else {"name": name, "position": position}
        self.skipped.append({"row": row.item() if isinstance(row, np.generic) else row, "reason": reason, **graph})

    def add_finding(self, key: str, text: str, rows: pd.Index | np.ndarray) -> None:
        if len(rows):
            self.findings[key] = np.asarray(rows[:MAX_FINDING_ROWS]).tolist()
            self.add_note(f"{text} ({len(rows):,}): row{'s' * (len(rows) > 1)} {format_list(rows)}")

    def add_case_variants(self, subject: str, names: pd.Index) -> None:
        """Report the `names` that differ only in letter case. They stay distinct, as the atoms C and c must."""
        if not (lowered := names.str.lower()).equals(names):
            variants = names[lowered.duplicated(keep=False)].unique()
            if len(variants := sorted(variants[variants.str.lower().duplicated(keep=False)], key=str.lower)):
                self.add_note(f"{subject} that differ only in letter case are kept distinct: {format_list(variants)}")

    def add_dropped_edges(
        self, graphs: Graphs, edges: np.ndarray, rows: pd.Index, weights: np.ndarray | None = None
    ) -> None:
        """Record the `rows` of `edges` that `Graphs.from_edges` dropped as self-loops or duplicates."""
        is_loop, is_duplicate = edges[:, 0] == edges[:, 1], np.zeros(len(edges), bool)
        if graphs.info["repeated_edges"]:
            keys = (edges[:, 0].astype(np.int64) << 32) | edges[:, 1]
            ordered = np.sort(keys)  # much faster than hashing every key
            is_kept = ~is_loop if weights is None else ~is_loop & (weights != 0)
            candidates = np.flatnonzero(pd.Index(keys).isin(ordered[1:][ordered[1:] == ordered[:-1]]) & is_kept)
            is_duplicate[candidates[pd.Index(keys[candidates]).duplicated()]] = True
        for key, mask in {"self_loops": is_loop, "repeated_edges": is_duplicate}.items():
            self.add_finding(key, DROPPED_EDGE_MESSAGES[key], rows[np.flatnonzero(mask)])


@dataclass
class ReadResult:
    """Labels, extras and features are selected later from the two frames, which are indexed by source row."""

    graphs: Graphs
    log: ReadLog = field(default_factory=ReadLog)
    graph_frame: pd.DataFrame | None = None  # one row per graph
    node_frame: pd.DataFrame | None = None  # one row per node
    aliases: Sequence[np.ndarray] = ()  # alternative graph names that a label table may use
    node_label_names: Sequence[str] = ()  # the columns of `node_frame` that the source declares as labels
    use_structure: bool = False  # whether nodes without attributes get structural features
