"""The leaderboard of a comparison as a LaTeX table, which needs only the package booktabs."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pandas as pd

from graphcl_lab.evaluation.controls import HEADINGS, UNTRAINED
from graphcl_lab.execution.results import SweepResult

MISSING = "--"
MAX_NARROW_DATASETS = 1  # a table of more spans both columns of a two-column page
_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"${character}$" for character in "<>|"}
    | {character: f"{{{character}}}" for character in "[*"}  # at the start of a row, they would be arguments of \\
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "\n": " ", "\r": " "}
    | {"±": r"$\pm$", "−": "$-$", "²": "$^2$", "≥": r"$\geq$", "≤": r"$\leq$"}
)


def escape_latex(text: str) -> str:
    return text.translate(_ESCAPES)


def format_latex_table(
    table: pd.DataFrame, sweeps: Mapping[str, SweepResult], mean_ranks: Mapping[str, pd.Series], notes: Sequence[str]
) -> str:
    """The arguments are the attributes of a `Comparison`. Each data set has two columns: trained and untrained."""
    order = table.groupby("method", sort=False)["rank"].mean().sort_values(kind="stable").index
    records = {(row["data"], row["method"]): row for row in table.to_dict("records")}
    summaries = {
        f"Mean rank ({level})" if table["level"].nunique() > 1 else "Mean rank": ranks.map("{:.1f}".format)
        for level, ranks in mean_ranks.items()
    }
    if len(sweeps) == 1:
        scored = table.dropna(subset=["rank", "seconds"]).set_index("method")
        summaries = {"Rank": scored["rank"].map(str), "Time (s)": scored["seconds"].map("{:.1f}".format)}
    method_rows = [
        [
            escape_latex(method),
            *(cell for data, result in sweeps.items() for cell in _format_cells(records.get((data, method)), result)),
            *(column.get(method, MISSING) for column in summaries.values()),
        ]
        for method in order
    ]
    control_rows = [
        [escape_latex(heading), *_format_control_cells(name, sweeps), *[""] * len(summaries)]
        for name, heading in HEADINGS.items()
        if any(name in result.baselines for result in sweeps.values())
    ]
    titles = ["", *(rf"\multicolumn{{2}}{{c}}{{{escape_latex(data)}}}" for data in sweeps), *[""] * len(summaries)]
    environment = "table" + "*" * (len(sweeps) > MAX_NARROW_DATASETS)
    lines = [
        rf"\begin{{{environment}}}[t]",
        r"\centering\footnotesize\setlength{\tabcolsep}{3pt}\setlength{\belowcaptionskip}{5pt}",
        rf"\caption{{{' '.join(_list_caption_sentences(table, sweeps, notes))}}}",
        rf"\begin{{tabular}}{{l{'c' * (2 * len(sweeps) + len(summaries))}}}",
        r"\toprule",
        _format_row(titles),
        "".join(rf"\cmidrule(lr){{{2 * index}-{2 * index + 1}}}" for index in range(1, len(sweeps) + 1)),
        _format_row(["Method", *["Trained", "Untrained"] * len(sweeps), *summaries]),
        r"\midrule",
        *map(_format_row, method_rows),
        r"\midrule",
        *map(_format_row, control_rows),
        r"\bottomrule",
        r"\end{tabular}",
        rf"\end{{{environment}}}",
    ]
    return "\n".join(lines) + "\n"


def _format_row(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"


def _format_score(value: float, result: SweepResult) -> str:
    return result.task.format_score(value).replace("-", "$-$") if pd.notna(value) else MISSING


def _format_cells(row: Mapping[str, Any] | None, result: SweepResult) -> tuple[str, str]:
    if row is None or not row["seeds"]:
        return MISSING, MISSING
    score = _format_score(row["score"], result)
    score = rf"\textbf{{{score}}}" if row["rank"] == 1 else score
    mark = (r"\rlap{$^{*}$}" if row["gain"] > 0 else r"\rlap{$^{\dagger}$}") * row["gain_significant"]
    return rf"{score} $\pm$ {_format_score(row['std'], result)}{mark}", _format_score(row[UNTRAINED], result)


def _format_control_cells(name: str, sweeps: Mapping[str, SweepResult]) -> Iterator[str]:
    for result in sweeps.values():
        yield rf"\multicolumn{{2}}{{c}}{{{_format_score(result.baselines.get(name, float('nan')), result)}}}"


def _list_caption_sentences(
    table: pd.DataFrame, sweeps: Mapping[str, SweepResult], notes: Sequence[str]
) -> Iterator[str]:
    protocols: dict[str, list[str]] = {}
    for data, result in sweeps.items():
        unit = "" if result.metric == "r2" else ", in percent"
        protocols.setdefault(f"{result.task.describe()}{unit}, at {result.level} level", []).append(data)
    if len(protocols) > 1:
        yield "The protocol differs between data sets."
    for protocol, names in protocols.items():
        yield escape_latex(f"{', '.join(names)}: {protocol}.")
    plan = next(iter(sweeps.values())).plans[0]
    yield rf"Trained: the mean $\pm$ standard deviation over {len(plan.keys)} seeds; the highest mean is bold."
    yield "Untrained: the mean of the method's own encoder with random weights."
    if table["gain_significant"].any():
        yield r"$^{*}$ and $^{\dagger}$: significantly above and below untrained (5\% level, max-$t$ correction)."
    if len(sweeps) == 1:
        yield "Time: the median of one run's training."
    yield "The rows below the rule are controls without an encoder."
    if "tuned" in table:
        yield "All methods were tuned on one grid, with labels that are not scored."
    for row in table[table["seeds"].between(1, len(plan.keys) - 1)].to_dict("records"):
        yield escape_latex(f"On {row['data']}, only {row['seeds']} of the runs of {row['method']} finished.")
    if table["score"].count() < table["method"].nunique() * len(sweeps):
        yield "A dash marks a method that was not run, or that failed."
    yield from map(escape_latex, notes)
