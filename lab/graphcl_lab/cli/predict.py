from pathlib import Path
from typing import Any

import click

import graphcl_lab as lab
from graphcl_lab.cli.embed import build_embedding_flags, build_report
from graphcl_lab.cli.options import Flags, Report, build_output_flag, build_report_command, probe_flags


@build_report_command
@click.argument("data")
@build_embedding_flags("A .csv, .tsv, .xlsx or .parquet file.")
@click.option("--using", default="auto", help="One model, such as embeddings or counts; auto blends them. [auto]")
@build_output_flag("--save-predictor", "Also write the fitted predictor to this file.")
@click.option("--predictor", metavar="PATH", help="Label DATA with a saved predictor, instead of training.")
@probe_flags
def predict(data: str, output: Path, reader: Flags, settings: Flags, probe: Flags, **kwargs: Any) -> Report:
    """Predict the label of every graph or node from the labeled ones, with its uncertainty."""
    result = lab.predict(data, output, probe=lab.Probe(**probe), **kwargs, **reader, **settings)
    text, fields = build_report(result.embedded.graphs, result, output)
    if path := kwargs["save_predictor"]:
        text += f"\nWrote the predictor {path}. To label new data: graphcl predict NEW -o FILE --predictor {path}"
    return text, fields | {"predictor": str(path) if path else kwargs["predictor"]}
