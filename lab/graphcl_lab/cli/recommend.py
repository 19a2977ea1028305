from typing import Any

import click

import graphcl_lab as lab
from graphcl_lab.cli import experiment
from graphcl_lab.cli.options import Flags, Report, build_report_command, scheduler_flag


@build_report_command
@click.argument("data")
@click.option("--budget", type=float, default=120, metavar="SECONDS", help="The time limit. [120]")
@experiment.augmentations_flag
@experiment.strengths_flag
@experiment.add_experiment_flags
@scheduler_flag
def recommend(data: str, reader: Flags, settings: Flags, probe: Flags, **kwargs: Any) -> Report:
    """Search for the best views for DATA, and score them on held-out labels."""
    experiment.prepare_workers(kwargs["workers"], kwargs["scheduler"])

    from graphcl_lab.workflows.level import load_items

    graphs = load_items(data, settings.get("level", "auto"), **reader)
    result = experiment.call_with_client(lab.recommend, graphs, probe=lab.Probe(**probe), **settings, **kwargs)
    return repr(result), result.to_dict()
