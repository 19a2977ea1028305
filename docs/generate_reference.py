"""Writes docs/reference.md from the commands, public names and components: python docs/generate_reference.py"""

import annotationlib
import inspect
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import click
from click.testing import CliRunner

import graphcl_core
import graphcl_lab as lab
from graphcl_lab.cli import main, options
from graphcl_lab.cli.reader_options import reader_flags

PAGE = Path(__file__).with_name("reference.md")
MARKER = "<!-- `python docs/generate_reference.py` writes everything below this line. -->\n"
FLAG_GROUPS = {"Model flags": options.model_flags, "Probe flags": options.probe_flags, "Reader flags": reader_flags}
FLAG_HEADER = ("Flag", "Default", "Meaning")

type Row = tuple[str, ...]


def format_table(header: Row, rows: Iterable[Row]) -> str:
    lines = (" | ".join(cell.replace("|", r"\|") for cell in row) for row in (header, ("---",) * len(header), *rows))
    return "\n".join(f"| {line} |" for line in lines)


def list_flags(command: click.Command) -> list[Row]:
    """Return a `FLAG_HEADER` row for each flag. A flag's help text ends with its default in brackets."""
    context, rows = click.Context(command), []
    for parameter in command.get_params(context):
        if isinstance(parameter, click.Option) and not parameter.hidden and "--help" not in parameter.opts:
            meaning, default = re.fullmatch(r"(.*?)(?:(?:^| )\[([^\]]*)\])?", parameter.help or "").groups("")
            usage = parameter.get_help_record(context)[0]
            rows.append((f"`{usage}`", "Required" if parameter.required else default, meaning))
    return rows


def describe_commands() -> Iterator[str]:
    groups = {
        title: list_flags(click.command(cls=options.ModelCommand)(add_flags(lambda: None)))
        for title, add_flags in FLAG_GROUPS.items()
    }
    yield "## Commands"
    for name, command in sorted(main.commands.items()):
        rows = list_flags(command)
        usage = " ".join(["graphcl", name, *command.collect_usage_pieces(click.Context(command))])
        yield f"### graphcl {name}\n\n    {usage}\n\n{inspect.cleandoc(command.help)}"
        usages, links = {row[0].split()[0] for row in rows}, []
        for title, shared_rows in groups.items():
            # A command may redefine a shared flag, as `compare` does --method. That row stays in its own table.
            if all(row[0].split()[0] in usages for row in shared_rows):
                rows = [row for row in rows if row not in shared_rows]
                links.append(f"[{title.lower()}](#{title.lower().replace(' ', '-')})")
        if rows:
            yield format_table(FLAG_HEADER, rows)
        if links:
            yield f"It also takes the {', '.join(links)}."
    yield "## Shared flags\n\nThe model's defaults are those of GraphCL. Another method, or a recipe, may have others."
    for title, rows in groups.items():
        yield f"### {title}\n\n{format_table(FLAG_HEADER, rows)}"


def describe_name(name: str, value: object) -> Row:
    summary = " ".join((inspect.getdoc(value) or "").partition("\n\n")[0].split())
    if not inspect.isfunction(value):
        return f"`{name}`", summary
    parameters = inspect.signature(value, annotation_format=annotationlib.Format.FORWARDREF).parameters.values()
    names = (str(item.replace(annotation=item.empty, default=item.empty)) for item in parameters)
    return f"`{name}({', '.join(names)})`", summary


def describe_python_names() -> Iterator[str]:
    lab_names = {name: getattr(lab, name) for name in lab.__all__}
    lab_names |= {f"reproduce.{name}": getattr(lab.reproduce, name) for name in lab.reproduce.__all__}
    core_names = {name: getattr(graphcl_core, name) for name in graphcl_core.__all__}
    yield "## Python names"
    for package, names in {"graphcl_lab": lab_names, "graphcl_core": core_names}.items():
        rows = (describe_name(name, names[name]) for name in sorted(names, key=str.lower))
        yield f"### {package}\n\n{format_table(('Name', 'Description'), rows)}"


def build_page() -> str:
    introduction = PAGE.read_text(encoding="utf-8").partition(MARKER)[0]
    components = CliRunner().invoke(main.commands["components"], catch_exceptions=False).stdout
    sections = [*describe_commands(), *describe_python_names(), re.sub(r"(?m)^#", "##", components)]
    return f"{introduction}{MARKER}\n" + "\n\n".join(sections)


if __name__ == "__main__":
    PAGE.write_text(build_page(), encoding="utf-8")
