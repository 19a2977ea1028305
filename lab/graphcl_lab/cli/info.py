import click

import graphcl_lab as lab
from graphcl_lab.cli.options import Flags, Report, build_report_command
from graphcl_lab.cli.reader_options import reader_flags


@build_report_command
@click.argument("data")
@reader_flags
def info(data: str, reader: Flags) -> Report:
    """Describe a data set: what was read, used, changed and skipped."""
    from graphcl_lab.data.summary import describe, format_summary

    graphs = lab.load(data, **reader)
    return "\n".join(format_summary(graphs)), describe(graphs)
