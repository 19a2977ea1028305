from dataclasses import asdict

import click

import graphcl_lab as lab
from graphcl_lab.cli.experiment import add_experiment_flags, prepare_workers, print_gpu_advice
from graphcl_lab.cli.options import Flags, Report, build_report_command


@build_report_command
@click.argument("data")
@add_experiment_flags
def train(data: str, reader: Flags, settings: Flags, probe: Flags, runs: str | None, workers: int | None) -> Report:
    """Train one model, score it and its controls, and store the run."""
    from joblib import cpu_count

    if cpu_count() > 1:
        prepare_workers(workers)

    from graphcl_lab.workflows.level import load_items

    graphs = load_items(data, settings.get("level", "auto"), **reader)
    print_gpu_advice(settings)
    result = lab.train(graphs, probe=lab.Probe(**probe), runs=runs, workers=workers, **settings)
    diagnostics = lab.diagnose(graphs, result.model)
    return f"{result!r}\n{diagnostics}", result.to_dict() | {"diagnostics": asdict(diagnostics)}
