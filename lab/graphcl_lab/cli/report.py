from contextlib import closing
from pathlib import Path

import click

import graphcl_lab as lab
from graphcl_lab.cli.experiment import add_experiment_flags, prepare_workers
from graphcl_lab.cli.options import OUTPUT_FILE, Flags, Report, build_report_command, seeds_flag

STUDY_HELP = "Run this study too. Repeatable. Results that are in the run store are always shown."


@build_report_command
@click.argument("data", required=False)
@click.option("-o", "--output", type=OUTPUT_FILE, default="report.html", help="[report.html]")
@click.option("--run", help="Show this stored run instead of training one. DATA is then optional.")
@click.option("--study", "studies", type=click.Choice(["pairs", "strength", "pattern"]), multiple=True, help=STUDY_HELP)
@click.option("--projection", type=click.Choice(["umap", "pca"]), default="umap", help="[umap]")
@seeds_flag
@add_experiment_flags
def report(
    data: str | None,
    output: Path,
    run: str | None,
    studies: tuple[str, ...],
    projection: str,
    seeds: int,
    settings: Flags,
    probe: Flags,
    reader: Flags,
    runs: str | None,
    workers: int | None,
) -> Report:
    """Write the views, curves, map, loss and heatmap to one HTML file that opens offline."""
    if studies:
        prepare_workers(workers)

    from graphcl_lab.workflows.level import load_items, prepare_training
    from graphcl_lab.workflows.outputs import check_outputs
    from graphcl_lab.workflows.sweep import build_base_model
    from graphcl_lab.workflows.train_run import TrainResult
    from graphcl_lab.workflows.trained_models import ModelSource, load_for_model, load_training_data, open_model

    check_outputs([output], [data], reader, run)
    if run:
        stored_run = lab.RunStore(runs)[run]
        fitted, _ = open_model(stored_run, runs, settings)
        graphs = load_for_model(fitted, data, reader) if data else load_training_data(stored_run, fitted, reader)
        check_outputs([output], [graphs], {})  # the stored source is known only now
        model: ModelSource = TrainResult(stored_run, fitted, stored_run.embeddings, verdict="")
    else:
        graphs = load_items(data or "digits", settings.get("level", "auto"), **reader)
        if studies:  # a sweep needs a method with views
            graphs, model = prepare_training(graphs, build_base_model(graphs, None, **{"recipe": "default"} | settings))
        else:
            graphs, model = prepare_training(graphs, **settings)
    dashboard = lab.Dashboard(graphs, model, runs=runs, probe=lab.Probe(**probe), workers=workers, method=projection)
    with closing(dashboard):
        dashboard.heatmap.seeds = seeds
        dashboard.open_instrument("loss")
        click.echo("Working.")
        if not run:
            dashboard.trainer.play()
        for study in studies:
            dashboard.heatmap.start(study)
        if error := dashboard.wait().error:
            raise ValueError(error)
        dashboard.save_html(output)
        usage, fields = dashboard.trainer.usage, {"report": str(output), "run": dashboard.recording.stored.id}
        return "\n".join([*usage.lines, f"Wrote {output}."]), usage.to_dict() | fields
