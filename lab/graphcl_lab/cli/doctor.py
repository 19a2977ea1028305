import json
from dataclasses import asdict

import click

from graphcl_lab.cli import options


@click.command()
@options.runs_flag
@options.json_flag
def doctor(runs: str | None, as_json: bool) -> None:
    """Check this machine before class, and fill the compilation caches of numba and UMAP."""
    from graphcl_lab.course.doctor import run_checks

    click.echo("Checking. The first time on a machine, compiling takes a minute or two.", err=True)
    results = []
    for result in run_checks(runs):
        results.append(result)
        click.echo(f"{'ok' if result.ok else 'FAILED':<7}{result.name:<11}{result.detail}", err=as_json)
    failed_names = [result.name for result in results if not result.ok]
    if as_json:
        click.echo(json.dumps({"ok": not failed_names, "checks": [asdict(result) for result in results]}))
    if failed_names:
        raise click.ClickException(f"This machine is not ready: see {', '.join(failed_names)} above.")
    click.echo("This machine is ready.", err=as_json)
