"""The result of a reproduction: a table of measured and published scores."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from graphcl_core import View
from graphcl_lab.data.formatting import to_json_records
from graphcl_lab.data.tables.table_writer import write_csv
from graphcl_lab.evaluation.controls import HEADINGS, UNTRAINED
from graphcl_lab.evaluation.metrics import Score
from graphcl_lab.evaluation.statistics import Contrast, compute_differences
from graphcl_lab.execution.results import SEEDED_CONTROLS, Printable, SweepResult

type Row = dict[str, Any]  # JSON values
type PaperScore = tuple[float | None, float | None]  # mean, standard deviation
INDEX_COLUMNS = ("data", "labels", "depth", "attack", "study", "setting", "method")
INTERVAL_COLUMNS = ("gain", "low", "high", "significant")


@dataclass(frozen=True, eq=False, repr=False)
class Reproduction(Printable):
    """`table` has a row for each data set and method: `mean`, `std` over `seeds`, and the published score, `paper`.

    `gain`, `low` and `high` are relative to the `reference` row. `optimistic` selects the epoch on the test graphs.
    """

    setting: str
    title: str
    budget: str
    reference: str
    rows: list[Row]
    notes: list[str] = field(default_factory=list)
    sweeps: dict[str, SweepResult] = field(default_factory=dict)
    findings: Row = field(default_factory=dict)
    pictures: dict[str, View] = field(default_factory=dict)  # for `lab.draw`
    pretraining_paths: tuple[str, ...] = ()  # input files (data or a model) in addition to those of `sweeps`

    @property
    def input_paths(self) -> tuple[str, ...]:
        return (*self.pretraining_paths, *(path for result in self.sweeps.values() for path in result.input_paths))

    @property
    def table(self) -> pd.DataFrame:
        return pd.DataFrame(self.rows)

    @property
    def summary(self) -> list[str]:
        """One line for each data set and protocol."""
        return list(dict.fromkeys(" · ".join(result.summary) for result in self.sweeps.values()))

    def to_dict(self) -> Row:
        metadata: Row = {
            "setting": self.setting,
            "title": self.title,
            "budget": self.budget,
            "reference": self.reference,
        }
        metadata["summary"] = self.summary
        return metadata | {"rows": to_json_records(self.table), "notes": self.notes} | self.findings

    def to_csv(self, path: str | Path) -> None:
        write_csv(self.table.assign(budget=self.budget), path, self.input_paths)

    def __repr__(self) -> str:
        table = pd.DataFrame(map(_format_row, self.rows)).fillna("")
        table = table.loc[:, (table != "").any()].set_index([name for name in INDEX_COLUMNS if name in table])
        legend = [f"± is the standard deviation over seeds. Gains are over {self.reference!r}; * is significant."]
        if "optimistic" in table:
            legend += ["Optimistic: the best of ten test scores. The paper's code tests after every epoch."]
        return "\n".join(
            [self.title, f"Budget: {self.budget}", *self.summary, "", table.to_string(), "", *legend, *self.notes]
        )


def _format_row(row: Row) -> Row:
    def format_score(mean: float | None, std: float | None = None) -> str:
        return "" if mean is None else f"{mean:z.1f}" + ("" if std is None else f" ± {std:.1f}")

    gain = "" if row.get("gain") is None else f"{row['gain']:+z.1f}"
    if pd.notna(row.get("low")):
        gain += f" ({row['low']:+z.1f} to {row['high']:+z.1f}){' *' if row['significant'] else '  '}"
    cells = {name: f"{row[name]:.0%}" if name == "labels" else row[name] for name in INDEX_COLUMNS if name in row}
    cells |= {"ours": format_score(row["mean"], row["std"]), "paper": format_score(row["paper"], row["paper_std"])}
    cells["difference"] = "" if row.get("difference") is None else f"{row['difference']:+z.1f}"
    cells |= {"untrained": format_score(row.get("untrained")), "epochs": str(row.get("epochs", ""))}
    return cells | {"optimistic": format_score(row.get("optimistic")), "seeds": row["seeds"], "gain": gain}


def summarize_scores(values: Sequence[float], paper: PaperScore | None = None) -> Row:
    paper_mean, paper_std = paper or (None, None)
    mean, std = float(np.mean(values)), float(np.std(values, ddof=1)) if len(values) > 1 else None
    return {"mean": mean, "std": std, "seeds": len(values), "paper": paper_mean, "paper_std": paper_std}


def build_method_rows(
    index: Row, replicates: dict[str, list[Score]], reference: str, result: SweepResult, paper: Mapping[str, PaperScore]
) -> Iterator[Row]:
    """Yield a row for each method in `replicates`, then for each baseline. Intervals correct for the method count."""
    count = result.plans[0].count_variants(UNTRAINED)
    contrasts = {
        name: Contrast(scores, replicates[reference], count) for name, scores in replicates.items() if name != reference
    }
    intervals = dict(zip(contrasts, compute_differences([*contrasts.values()], result.task), strict=True))
    for method, scores in replicates.items():
        row = {**index, "method": method, **summarize_scores([score.value for score in scores], paper.get(method))}
        if "optimistic" in scores[0].details:
            row["optimistic"] = float(np.mean([score.details["optimistic"] for score in scores]))
        if method != reference:
            row |= {column: getattr(intervals[method], column) for column in INTERVAL_COLUMNS}
        yield row
    for name, scores in result.get_control_scores(result.plans[0]).items():
        if name not in SEEDED_CONTROLS:
            yield {**index, "method": HEADINGS[name], **summarize_scores([scores[0].value], paper.get(HEADINGS[name]))}
