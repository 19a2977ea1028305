from pathlib import Path

import click

from graphcl_lab.course import NOTEBOOK_DIRECTORY

EXISTING_DIRECTORY = click.Path(exists=True, file_okay=False, path_type=Path)


@click.command("export-course")
@click.argument("directory", type=click.Path(file_okay=False, path_type=Path), default="course-html")
@click.option("--source", type=EXISTING_DIRECTORY, help="Your copy of the notebooks. [the bundled course]")
def export_course(directory: Path, source: Path | None) -> None:
    """Run the course and write it to DIRECTORY [course-html] as static pages."""
    from graphcl_lab.course import export

    click.echo("Running each notebook, which takes several minutes in total.", err=True)
    for page in export.export_course(source or NOTEBOOK_DIRECTORY, directory):
        click.echo(f"Wrote {page}")
