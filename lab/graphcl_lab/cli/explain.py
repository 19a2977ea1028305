from pathlib import Path
from typing import Any

import click

import graphcl_lab as lab
from graphcl_lab.cli import options
from graphcl_lab.cli.options import Flags, Report
from graphcl_lab.cli.reader_options import reader_flags


@options.build_report_command
@click.argument("data")
@click.option("--predictor", required=True, metavar="PATH", help="A file from predict --save-predictor.")
@click.option("-o", "--output", type=options.OUTPUT_FILE, help="Also write a .csv, .tsv, .xlsx or .parquet file.")
@options.build_output_flag("--figure", "Also draw the first 24 graphs in this .html, .svg, .png or .pdf file.")
@click.option("--only", multiple=True, metavar="NAME", help="Explain only this graph. May be repeated. [all]")
@click.option("--task", metavar="COLUMN", help="The label column to explain. [the first]")
@click.option("--class", "target_class", help="The class whose score is explained. [each graph's predicted class]")
@options.group_flags(
    "custom",
    {
        name: click.option(f"--{name}", metavar="MODULE:CLASS", help=f"The predictor's {name}, if it is user-defined.")
        for name in ("encoder", "method")
    }
    | {"device": options.device_flag},
)
@reader_flags
def explain(data: str, output: Path | None, figure: Path | None, reader: Flags, custom: Flags, **kwargs: Any) -> Report:
    """Compute each node's importance to the prediction for its graph."""
    result = lab.explain(data, output, figure=figure, **kwargs, **reader, **custom)
    lines = [repr(result), *(f"Wrote {path}" for path in (output, figure) if path)]
    return "\n".join(lines), result.to_dict() | {"output": output and str(output), "figure": figure and str(figure)}
