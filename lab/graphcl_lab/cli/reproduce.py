from pathlib import Path
from typing import Any

import click

import graphcl_lab as lab
from graphcl_lab.cli import experiment, options
from graphcl_lab.cli.options import Flags, Report

SETTINGS = ("unsupervised", "semi-supervised", "transfer", "adversarial", "heatmap", "methods")
OVERRIDE_FLAGS: dict[str, options.Decorator] = {
    "seeds": click.option("--seeds", type=int, help="This flag and the next five override the budget."),
    "epochs": click.option("--epochs", type=int, help="Pre-training epochs."),
    "finetune_epochs": click.option("--finetune-epochs", type=int, help="Fine-tuning epochs."),
    "folds": click.option("--folds", type=int, help="The number of folds to run, out of ten."),
    "graphs": click.option("--graphs", type=int, help="Graphs to pre-train on (transfer) or generate (adversarial)."),
    "width": click.option("--width", type=int, help="The width of the encoder."),
    "recipe": click.option("--recipe", help="For unsupervised: paper, strong or default. [paper]"),
    "methods": click.option("--method", "methods", multiple=True, help="For methods: one to run. Repeatable. [all]"),
    "probe": click.option("--probe", help="For heatmap: finetune, or linear for a frozen GIN. [finetune]"),
    "studies": click.option(
        "--study", "studies", multiple=True, help="For heatmap: pairs, strength or pattern. Repeatable. [all]"
    ),
    "pretrain": click.option("--pretrain", metavar="DATA", help="For transfer: unlabeled molecules. [MUV]"),
    "run": click.option("--run", help="For transfer: a stored run to fine-tune, instead of pre-training."),
    "device": options.device_flag,
}


@options.build_report_command
@click.argument("setting", type=click.Choice(SETTINGS, case_sensitive=False))
@click.option("--data", multiple=True, help="A name or a file. Repeatable; names may be comma-separated.")
@click.option("--budget", default="quick", help="quick (minutes on a laptop) or paper (hours, or a GPU). [quick]")
@options.group_flags("overrides", OVERRIDE_FLAGS)
@options.runs_flag
@options.workers_flag
@options.scheduler_flag
@options.build_export_flags("the table")
def reproduce(setting: str, data: tuple[str, ...], overrides: Flags, exports: Flags, **kwargs: Any) -> Report:
    """Run a published experiment, and show the published and reproduced scores."""
    from graphcl_lab.data.catalog import CATALOG
    from graphcl_lab.workflows.outputs import check_outputs

    sources = [part.strip() for text in data for part in ([text] if Path(text).exists() else text.split(","))]
    catalog_names = [entry.name for entry in CATALOG]  # these include the default data of every budget
    check_outputs(exports.values(), [*sources, overrides.get("pretrain"), *catalog_names], {}, overrides.get("run"))
    workflow = getattr(lab.reproduce, setting.replace("-", "_"))
    result = experiment.call_with_client(workflow, sources, **overrides, **kwargs)
    studies = {name: sweep for name, sweep in result.sweeps.items() if name.endswith((", strength", ", pattern"))}
    options.write_exports(result, studies, **exports)
    return repr(result), result.to_dict()
