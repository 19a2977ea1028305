"""Runs each notebook, with its solutions and a check of each claim that its prose makes (claims.json).

By default it runs seed 0; GRAPHCL_COURSE_SEEDS=0,10,20,30,40 runs more.
"""

import json
import os
import re
from pathlib import Path

import nbformat
import pytest

from graphcl_lab.course import NOTEBOOK_DIRECTORY
from graphcl_lab.course.exercises import EXERCISES
from graphcl_lab.course.export import export_course, list_lessons, run_lesson

CLAIMS = json.loads(Path(__file__).with_name("claims.json").read_text())
SEEDS = os.environ.get("GRAPHCL_COURSE_SEEDS", "0").split(",")
FAST_LESSONS = ("01_quick_start", "04_contrastive_loss")
SOLUTION_PATTERN = re.compile(r"<summary>Solution</summary>\s+```python\n(.*?)```", re.DOTALL)
LESSONS = list_lessons(NOTEBOOK_DIRECTORY)


def get_output(cell):
    return "".join(output.get("text") or output.get("data", {}).get("text/plain", "") for output in cell.outputs)


@pytest.mark.parametrize("file", LESSONS, ids=lambda file: file.stem)
def test_lesson_has_no_stored_output_and_has_its_exercises(file):
    cells = nbformat.read(file, as_version=4).cells
    text = "\n".join(cell.source for cell in cells)
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in cells)
    exercises = [name for name in EXERCISES if name.startswith(f"{int(file.stem[:2])}.")]
    assert 2 <= len(exercises) == len(SOLUTION_PATTERN.findall(text)) <= 3
    assert re.findall(r'lab.check\("([\d.]+)"', "".join(SOLUTION_PATTERN.findall(text))) == exercises
    next_lessons = LESSONS[LESSONS.index(file) + 1 :][:1]
    assert re.findall(r"\]\((\w+\.ipynb)\)", text) == [lesson.name for lesson in next_lessons]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    "file",
    [pytest.param(file, marks=[pytest.mark.slow] * (file.stem not in FAST_LESSONS), id=file.stem) for file in LESSONS],
)
def test_a_lesson_runs_and_its_claims_hold(file, seed, tmp_path, single_worker):
    def run_with_checks(notebook):
        lesson_cells = list(notebook.cells)
        for cell in lesson_cells:
            cell.source = cell.source.replace("SEED = 0", f"SEED = {seed}")
        solutions = [
            nbformat.v4.new_code_cell(code) for cell in lesson_cells for code in SOLUTION_PATTERN.findall(cell.source)
        ]
        claims = {claim: nbformat.v4.new_code_cell(f"print(bool({claim}))") for claim in CLAIMS[file.stem]}
        notebook.cells += [*claims.values(), *solutions]
        run_lesson(notebook)
        assert [
            output for cell in lesson_cells for output in cell.get("outputs", []) if output.get("name") == "stderr"
        ] == []
        unsolved_outputs = [
            get_output(cell) for cell in lesson_cells if cell.cell_type == "code" and "lab.check(" in cell.source
        ]
        assert [(text[:8], "Error" in text) for text in unsolved_outputs] == [("Not yet:", False)] * len(solutions)
        assert [get_output(cell)[:6] for cell in solutions] == ["Right:"] * len(solutions)
        all_output = "\n".join(get_output(cell) for cell in lesson_cells if cell.cell_type == "code")
        assert [claim for claim, cell in claims.items() if get_output(cell) != "True\n"] == [], all_output
        notebook.cells = lesson_cells

    (tmp_path / file.name).write_bytes(file.read_bytes())
    page, index = (
        path.read_text(encoding="utf-8") for path in export_course(tmp_path, tmp_path / "out", run_with_checks)
    )
    assert f'href="{file.stem}.html"' in index and "needs a kernel" not in page and "$$" not in page
    assert 'class="gcl' in page and not re.search(r"""(src|<link[^>]*href)=["']https?://""", page)
