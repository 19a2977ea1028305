from pathlib import Path

import click

import graphcl_lab as lab
from graphcl_lab.cli import options
from graphcl_lab.cli.options import Flags, Report
from graphcl_lab.cli.reader_options import reader_flags


@options.build_report_command
@click.argument("data")
@click.option("--query", required=True, multiple=True, help="A file, a SMILES, or a name in DATA. May be repeated.")
@click.option("-k", "--top-k", type=int, default=5, help="Matches for each query. [5]")
@click.option("-o", "--output", type=options.OUTPUT_FILE, help="Also write a .csv, .tsv, .xlsx or .parquet file.")
@click.option("--run", help="A stored run or a model file, to use instead of training.")
@options.model_flags
@reader_flags
@options.runs_flag
def search(
    data: str,
    query: tuple[str, ...],
    output: Path | None,
    top_k: int,
    run: str | None,
    runs: str | None,
    reader: Flags,
    settings: Flags,
) -> Report:
    """List the graphs or nodes of DATA that are nearest to each query, by their embeddings."""
    result = lab.search(data, query, output, top_k=top_k, run=run, runs=runs, **reader, **settings)
    return repr(result) + f"\nWrote {output}" * bool(output), result.to_dict() | {"output": output and str(output)}
