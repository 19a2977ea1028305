import re
from typing import Any

import click

import graphcl_lab as lab
from graphcl_lab.cli import experiment, options
from graphcl_lab.cli.options import Flags, Report

METHOD_HELP = (
    "A method such as infograph; all, for those of the data's level; or NAME=[VIEW[,VIEW]][,SETTING=VALUE]..., as in "
    "mine=my_file:MyClass:0.2,subgraph or conv=encoder=gcn. Repeatable."
)
latex_flag = options.build_output_flag("--latex", "Also write a LaTeX table to this file.")


def parse_methods(
    _context: click.Context, _parameter: click.Parameter, texts: tuple[str, ...]
) -> dict[str, Flags | str]:
    from graphcl_core.registry import METHODS
    from graphcl_core.settings import list_all_hyperparameters
    from graphcl_lab.workflows.settings import parse_value, parse_view

    methods: dict[str, Flags | str] = {}
    for text in texts:
        if text == "all":
            methods[text] = text
            continue
        named = re.fullmatch(r"([^=:]+)=(.*)", text)
        starts_with_setting = named and named[1].replace("-", "_") in (
            "method",
            "loss",
            "encoder",
            *list_all_hyperparameters(),
        )
        name, spec = named.groups() if named and not starts_with_setting else (text, text)
        tokens = [
            f"method={token}" if token.partition(":")[0].lower().replace("-", "_") in METHODS else token
            for token in spec.replace(",", " ").split()
        ]
        assignments = [match for token in tokens if (match := re.fullmatch(r"([\w-]+)=(.+)", token))]
        views = [token for token in tokens if token not in (match[0] for match in assignments)]
        if len(views) > 2 or name in methods:
            raise click.BadParameter(f"{text!r} needs a unique name, and at most two views.")
        if views == [text] and text.isidentifier():
            try:
                parse_view(text)
            except ValueError as error:
                names = ", ".join(METHODS.list_unsupervised())
                raise click.BadParameter(f"{text!r} is none of the methods all, {names}; and {error}") from None
        settings = {match[1].replace("-", "_"): parse_value(match[2]) for match in assignments}
        methods[name] = settings | ({"views": (views[0], views[-1])} if views else {})
    return methods


@options.build_report_command
@click.argument("data", nargs=-1, required=True)
@click.option("--method", "methods", multiple=True, required=True, callback=parse_methods, help=METHOD_HELP)
@experiment.build_axes_flag("--tune", help="A grid for every method, as in strength=0.1,0.3.")
@click.option("--seeds", type=int, default=5, help="Runs per method. [5]")
@experiment.add_experiment_flags
@options.scheduler_flag
@options.build_export_flags("the differences", latex=latex_flag)
def compare(
    data: tuple[str, ...], reader: Flags, settings: Flags, probe: Flags, exports: Flags, **kwargs: Any
) -> Report:
    """Rank methods, augmentations or encoders, each beside its own untrained encoder."""
    from graphcl_core.runtime import write_text
    from graphcl_lab.workflows.level import load_items
    from graphcl_lab.workflows.outputs import check_outputs

    check_outputs(exports.values(), data, reader)
    datasets = [load_items(source, settings.get("level", "auto"), **reader) for source in data]
    result = experiment.call_with_client(lab.compare, datasets, probe=lab.Probe(**probe), **settings, **kwargs)
    if result.table["score"].isna().all():
        raise ValueError(f"Every run failed. The first error: {result.table['error'][0]}")
    options.write_exports(result, **exports)
    if "latex" in exports:
        write_text(result.to_latex(), exports["latex"], result.input_paths)
    return repr(result), result.to_dict()
