"""Runs the notebooks, and writes them as pages that need no kernel and no network."""

import json
import re
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import nbformat
import plotly.io
from markupsafe import Markup
from nbformat import NotebookNode
from plotly.offline import get_plotlyjs
from pygments.formatters import HtmlFormatter

from graphcl_core.runtime import PygUnavailableError, check_output, write_text
from graphcl_lab.figures.theme import PLOT_CONFIG
from graphcl_lab.widgets.instrument import Instrument

WIDGET_MIME_TYPE, PLOTLY_MIME_TYPE = "application/vnd.jupyter.widget-view+json", "application/vnd.plotly.v1+json"
SNAPSHOT_CELL = "from graphcl_lab.course.export import print_snapshots\nprint_snapshots(globals())"
FORMULA = re.compile(r"\$\$(.+?)\$\$|\$([^$\n]+)\$", re.DOTALL)


def list_lessons(directory: Path) -> list[Path]:
    return sorted(directory.glob("[0-9][0-9]_*.ipynb"))


def print_snapshots(namespace: dict[str, object]) -> None:
    """Runs in the notebook's kernel: wait for each instrument in `namespace`, and print its HTML by model id."""
    instruments = {item for item in namespace.values() if isinstance(item, Instrument) and item.comm}
    if errors := [item.error for item in instruments if item.wait().error]:
        raise ValueError(errors[0])
    print(json.dumps({item.model_id: item.to_html(include_plotlyjs=False) for item in instruments}))


def run_lesson(notebook: NotebookNode) -> None:
    """Execute `notebook` in an empty directory, and replace each widget and figure output with static HTML."""
    from nbclient import NotebookClient
    from nbclient.exceptions import CellExecutionError
    from traitlets.config import Config

    config = Config({"KernelManager": {"transport_encryption": "auto"}})
    notebook.cells.append(nbformat.v4.new_code_cell(SNAPSHOT_CELL))
    with tempfile.TemporaryDirectory() as directory:
        resources = {"metadata": {"path": directory}}
        try:
            NotebookClient(notebook, config=config, store_widget_state=False, resources=resources).execute()
        except CellExecutionError as error:
            is_pyg_error = error.ename == PygUnavailableError.__name__  # its message needs no traceback
            raise ValueError(error.evalue if is_pyg_error else f"A cell failed.\n{error}") from None
    snapshots = json.loads("".join(out.text for out in notebook.cells.pop().outputs if out.get("name") == "stdout"))
    for cell in notebook.cells:
        for output in cell.get("outputs", []):
            if widget := output.get("data", {}).get(WIDGET_MIME_TYPE):
                output.data = {"text/html": snapshots.get(widget["model_id"], "<p>This widget needs a kernel.</p>")}
            elif figure := output.get("data", {}).get(PLOTLY_MIME_TYPE):
                html = plotly.io.to_html(figure, PLOT_CONFIG, include_plotlyjs=False, full_html=False, validate=False)
                output.data = {"text/html": html}


def render_lesson(notebook: NotebookNode) -> str:
    """Convert `notebook` to HTML. Formulas become MathML, which browsers render without a script."""
    from latex2mathml.converter import convert
    from nbconvert import HTMLExporter

    for cell in notebook.cells:
        if cell.cell_type == "code":  # a warning would publish a local path
            cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
        elif cell.cell_type == "markdown":
            text = FORMULA.sub(lambda m: convert(m[1] or m[2], display="block" if m[1] else "inline"), cell.source)
            cell.source = re.sub(r"(\]\(\d\d_\w+)\.ipynb", r"\1.html", text)
    exporter = HTMLExporter(
        template_name="basic", exclude_input_prompt=True, exclude_output_prompt=True, exclude_anchor_links=True
    )
    return exporter.from_notebook_node(notebook)[0]


def export_course(source: Path, target: Path, run: Callable[[NotebookNode], None] = run_lesson) -> Iterator[Path]:
    """Write a page for each lesson in `source`, and an index; yields each file when it is written."""
    if not (files := list_lessons(source)):
        raise ValueError(f"{source} contains no notebook named like 01_quick_start.ipynb.")
    target.mkdir(parents=True, exist_ok=True)
    for name in ("plotly.js", "index.html", *(f"{file.stem}.html" for file in files)):
        check_output(target / name, files)
    write_text(get_plotlyjs(), target / "plotly.js", files)
    template = Markup(Path(__file__).with_name("page.html").read_text(encoding="utf-8"))
    highlight_css, links = Markup(HtmlFormatter().get_style_defs(".highlight")), []

    def write_page(name: str, title: str, content: str) -> Path:
        page = template.format(title=title, highlight_css=highlight_css, content=Markup(content))
        write_text(page, target / name, files)
        return target / name

    for file in files:
        notebook = nbformat.read(file, as_version=4)
        title = notebook.cells[0].source.partition("\n")[0].lstrip("# ") if notebook.cells else file.stem
        try:
            run(notebook)
        except ValueError as error:
            raise ValueError(f"{file.name}: {error}") from None
        links.append(Markup('<p><a href="{}.html">{}</a></p>').format(file.stem, title))
        yield write_page(f"{file.stem}.html", title, render_lesson(notebook))
    yield write_page("index.html", "GraphCL Lab", "<h1>A course on graph contrastive learning</h1>" + "".join(links))
