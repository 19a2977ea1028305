from typing import Any

import click

import graphcl_lab as lab
from graphcl_lab.cli import experiment, options
from graphcl_lab.cli.options import Flags, Report

STUDY_FLAGS = {
    "study": click.option(
        "--study", help="pairs, strength, pattern, or settings (only --axis). [pairs, if the method has views]"
    ),
    "augmentations": experiment.augmentations_flag,
    "strength": click.option("--strength", type=float, help="The strength of every augmentation. [0.2]"),
    "strengths": experiment.strengths_flag,
    "partner": click.option("--partner", help="The other view of a strength or pattern curve. [identity]"),
    "ordered": click.option("--ordered", is_flag=True, default=None, help="25 ordered pairs, with a one-way loss."),
    "axes": experiment.build_axes_flag("--axis", "axes", help="As in width=16,32. Repeatable."),
}


@options.build_report_command
@click.argument("data")
@options.group_flags("study", STUDY_FLAGS)
@options.seeds_flag
@experiment.add_experiment_flags
@options.scheduler_flag
@options.build_export_flags("the table")
def sweep(
    data: str, reader: Flags, study: Flags, settings: Flags, probe: Flags, exports: Flags, **kwargs: Any
) -> Report:
    """Compare augmentation pairs, strengths or patterns, with confidence intervals."""
    experiment.prepare_workers(kwargs["workers"], kwargs["scheduler"])

    from graphcl_lab.workflows.level import load_items
    from graphcl_lab.workflows.outputs import check_outputs

    check_outputs(exports.values(), [data], reader)
    graphs = load_items(data, settings.get("level", "auto"), **reader)
    experiment.print_gpu_advice(settings)
    result = experiment.call_with_client(lab.sweep, graphs, probe=lab.Probe(**probe), **study, **settings, **kwargs)
    if result.best is None:
        raise ValueError(f"Every trial failed. The first error: {next(iter(result.failures.values()))}")
    options.write_exports(result, **exports)
    return repr(result), result.to_dict()
