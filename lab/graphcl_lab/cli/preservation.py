import click

import graphcl_lab as lab
from graphcl_lab.cli.experiment import augmentations_flag, strengths_flag
from graphcl_lab.cli.options import Flags, Report, build_report_command, group_flags, split_flag
from graphcl_lab.cli.reader_options import reader_flags


@build_report_command
@click.argument("data")
@group_flags("study", {"augmentations": augmentations_flag, "strengths": strengths_flag})
@reader_flags
@split_flag
def preservation(data: str, reader: Flags, study: Flags, split: str) -> Report:
    """Measure how well each augmentation preserves the labels."""
    from graphcl_lab.data.formatting import to_json_records
    from graphcl_lab.evaluation.data_usage import DataUsage

    usage = DataUsage(graphs := lab.load(data, **reader))
    table = lab.label_preservation(graphs, split=split, **study)
    heading = f"Predictions that change on a view (%). Accuracy on clean graphs: {table['clean_accuracy'][0]:.0f}%."
    pivoted = table.pivot(index="augmentation", columns="strength", values="changed").rename_axis(index=None)
    lines = [*usage.lines, heading, pivoted.to_string(float_format="{:.0f}".format)]
    return "\n".join(lines), usage.to_dict() | {"rows": to_json_records(table)}
