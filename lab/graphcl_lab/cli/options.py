"""Flags that several commands share."""

import functools
import json
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from graphcl_lab.cli.hyperparameter_flags import CONTEXT_KEY, ModelCommand

if TYPE_CHECKING:
    from graphcl_lab.figures.comparison import Comparison, Reproduction, SweepResult

type Decorator = Callable[[Callable], Callable]
type Result = SweepResult | Comparison | Reproduction
type Flags = dict[str, Any]
type Report = tuple[str, dict[str, Any]]  # the text, and the JSON object

OUTPUT_FILE = click.Path(dir_okay=False, path_type=Path)


def group_flags(name: str, flags: dict[str, Decorator]) -> Decorator:
    """Add `flags` to a command as one dict argument, `name`. Unset flags are omitted, so library defaults apply."""

    def decorate(command: Callable) -> Callable:
        @functools.wraps(command)
        def wrapper(**arguments: object) -> object:
            values = {key: value for key in flags if (value := arguments.pop(key)) not in (None, ())}
            values |= click.get_current_context().meta.get(CONTEXT_KEY, {}) if name == "settings" else {}
            return command(**arguments, **{name: values})

        decorated: Callable = wrapper
        for flag in reversed(flags.values()):
            decorated = flag(decorated)
        return decorated

    return decorate


def build_report_command(function: Callable[..., Report]) -> click.Command:
    """Build a command with --json that prints the `Report` of `function`. Other output goes to standard error."""

    @json_flag
    @click.command(cls=ModelCommand)
    @functools.wraps(function)
    def wrapper(as_json: bool, **arguments: object) -> None:
        with redirect_stdout(sys.stderr):
            text, fields = function(**arguments)
        click.echo(json.dumps(fields, allow_nan=False) if as_json else text)

    return wrapper


def build_output_flag(name: str, help_text: str, callback: Callable | None = None) -> Decorator:
    return click.option(name, type=OUTPUT_FILE, callback=callback, help=help_text)


def build_list_flag(name: str, help_text: str) -> Decorator:
    def split_values(_context: click.Context, _parameter: click.Parameter, values: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(item.strip() for value in values for item in value.split(",") if item.strip())

    return click.option(name, multiple=True, callback=split_values, help=help_text)


def _check_figure(_context: click.Context, _parameter: click.Parameter, path: Path | None) -> Path | None:
    if path and path.suffix.lower() not in (".html", ".svg", ".pdf"):
        raise click.BadParameter("expected an .html, .svg or .pdf file.")
    if path and path.suffix.lower() != ".html":
        from graphcl_lab.figures.export import check_browser

        check_browser()
    return path


def build_export_flags(csv_content: str, **extra_flags: Decorator) -> Decorator:
    """Add --csv and --figure, which `write_exports` writes, and `extra_flags`, as the dict argument `exports`."""
    csv_flag = build_output_flag("--csv", f"Also write {csv_content} to this file.")
    figure_flag = build_output_flag(
        "--figure", "Also write the figure to this .html, .svg or .pdf file.", _check_figure
    )
    return group_flags("exports", {"csv": csv_flag, "figure": figure_flag, **extra_flags})


def write_exports(result: Result, subplots: dict[str, Result] | None = None, **paths: Path) -> None:
    if "csv" in paths:
        result.to_csv(paths["csv"])
    if "figure" in paths:
        write_figures(paths["figure"], result, subplots)


def write_figures(path: Path, result: Result, subplots: dict[str, Result] | None = None) -> None:
    """SVG and PDF hold one figure, so each of `subplots` gets a numbered file beside `path`."""
    from graphcl_lab.figures.comparison import plot
    from graphcl_lab.figures.export import write_html, write_image

    figures = {title: plot(subplot) for title, subplot in (subplots or {}).items()}
    if path.suffix.lower() == ".html":
        return write_html(plot(result), figures, path, result.input_paths)
    write_image(plot(result), path, result.input_paths)
    for index, (title, figure) in enumerate(figures.items(), 2):
        write_image(figure, subplot_path := path.with_stem(f"{path.stem}-{index}"), result.input_paths)
        click.echo(f"Wrote {subplot_path}: {title}", err=True)


json_flag = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
device_flag = click.option("--device", help="auto, cpu, cuda or cuda:N. [auto]")
model_flags = group_flags(
    "settings",
    {
        "views": click.option(
            "--views", nargs=2, help="Two of NAME:STRENGTH or module:Class:STRENGTH. [from the recipe]"
        ),
        "recipe": click.option(
            "--recipe", help="Settings to start from: default and strong follow the data; basic and paper do not."
        ),
    },
)
split_flag = click.option("--split", default="auto", help="random, scaffold, paper, or a column name. [from the data]")
probe_flags = group_flags(
    "probe",
    {
        "name": click.option("--probe", "name", help="linear, knn, svm or finetune. [linear]"),
        "label_rate": click.option(
            "--label-rate", type=float, help="Fraction of labels to train on; 1 cross-validates."
        ),
        "split": split_flag,
        "metric": click.option("--metric", help="accuracy, roc_auc or r2. [inferred]"),
        "finetune_epochs": click.option("--finetune-epochs", type=int, help="[100]"),
    },
)
runs_flag = click.option("--runs", type=click.Path(file_okay=False), help="The run store. [GRAPHCL_RUNS or ./runs]")
workers_flag = click.option("--workers", type=int, help="Worker processes; 0 for none. [as many as fit]")
scheduler_flag = click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
seeds_flag = click.option("--seeds", type=int, default=3, help="Runs per setting. [3]")
