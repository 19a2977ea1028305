from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import graphcl_lab as lab
from graphcl_lab.cli import options
from graphcl_lab.cli.options import Flags, Report
from graphcl_lab.cli.reader_options import reader_flags

if TYPE_CHECKING:
    from graphcl_core import Graphs
    from graphcl_lab.workflows.embed import EmbeddingResult
    from graphcl_lab.workflows.predict import PredictionResult


def build_embedding_flags(help_text: str) -> options.Decorator:
    """Add the arguments that `embed` and `predict` share: `output`, `run`, `settings`, `reader` and `runs`."""
    output_flag = click.option("-o", "--output", required=True, type=click.Path(path_type=Path), help=help_text)
    run_flag = click.option("--run", help="A stored run or a model file, to use instead of training.")
    return lambda command: output_flag(run_flag(options.model_flags(reader_flags(options.runs_flag(command)))))


def build_report(graphs: Graphs, result: EmbeddingResult | PredictionResult, output: Path) -> Report:
    from graphcl_lab.data.summary import format_summary

    skipped_note = "; a skipped row is written as an empty row" * ("graphs_read" in graphs.info)
    report = [*repr(result).splitlines(), f"Wrote {output}, in input order{skipped_note}"]
    lines = dict.fromkeys([*result.usage.lines, *format_summary(graphs), "", *report])
    return "\n".join(lines), result.to_dict() | {"output": str(output)}


@options.build_report_command
@click.argument("data")
@build_embedding_flags("A .csv, .tsv, .xlsx, .parquet or .npy file.")
@click.option("--clusters", metavar="K|auto", help="Add a column of k-means clusters; auto chooses K by silhouette.")
@options.split_flag
def embed(data: str, output: Path, reader: Flags, settings: Flags, clusters: str | None, **kwargs: Any) -> Report:
    """Write a vector for each graph or node. Labels are not needed."""
    cluster_count = int(clusters) if clusters and clusters.isdecimal() else clusters
    result = lab.embed(data, output, clusters=cluster_count, **kwargs, **reader, **settings)
    return build_report(result.graphs, result, output)
