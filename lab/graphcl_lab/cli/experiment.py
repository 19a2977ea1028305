"""Flags and worker setup of the commands that train and score."""

from collections.abc import Callable
from functools import partial

import click

from graphcl_lab.cli import options
from graphcl_lab.cli.reader_options import reader_flags
from graphcl_lab.execution.process import start_forkserver

augmentations_flag = options.build_list_flag("--augmentations", "Comma-separated, as for --views. [the paper's four]")
strengths_flag = options.build_list_flag("--strengths", "Comma-separated strengths to try.")


def add_experiment_flags(command: Callable) -> Callable:
    """Give `command` the arguments `settings`, `probe`, `reader`, `runs` and `workers`."""
    return options.model_flags(options.probe_flags(reader_flags(options.runs_flag(options.workers_flag(command)))))


def parse_axes(_context: click.Context, _parameter: click.Parameter, specs: tuple[str, ...]) -> dict[str, list[object]]:
    if not specs:  # the import below loads torch, which should not delay the start of the fork server
        return {}

    from graphcl_lab.workflows.settings import parse_value

    if not all("=" in spec for spec in specs):
        raise click.BadParameter("expected SETTING=VALUE,VALUE, as in temperature=0.1,0.5.")
    pairs = (spec.split("=", 1) for spec in specs)
    return {name.strip().replace("-", "_"): [parse_value(item) for item in values.split(",")] for name, values in pairs}


build_axes_flag = partial(click.option, multiple=True, callback=parse_axes)


def prepare_workers(workers: int | None, scheduler: str | None = None) -> None:
    """Start the fork server if local workers are needed. Call this before torch is imported."""
    if workers != 0 and scheduler is None:
        click.get_current_context().with_resource(start_forkserver("graphcl_lab.cli.forkserver_preload"))


def call_with_client[T](workflow: Callable[..., T], *args: object, scheduler: str | None, **kwargs: object) -> T:
    """Call `workflow` with `client` connected to the Dask `scheduler`, or None if there is no scheduler."""
    from graphcl_lab.execution.dask_executor import connect_client

    with connect_client(scheduler) as client:
        return workflow(*args, client=client, **kwargs)


def print_gpu_advice(settings: options.Flags) -> None:
    from graphcl_core.runtime import get_gpu_advice

    if settings.get("device", "auto") == "auto" and (advice := get_gpu_advice()):
        click.echo(advice, err=True)
