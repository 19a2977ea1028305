import ast
import re
from pathlib import Path

import pytest

import graphcl_lab
from graphcl_lab.widgets.flag_text import replace_flags


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Choose with --label COLUMN.", "Choose with “Label”."),
        ("(--label none uses none)", "(“Label: None” uses none)"),
        ("give --graph-column 1 or --weight-column 3.", "give “Graph id: 1” or “Weight column: 3”."),
        ("as in --encoding cp1252 (older", "as in “Encoding: cp1252” (older"),
        ("--strongest ranks edges", "“Edges per node” ranks edges"),
        ("--split 'site' separates them", "“Split: site” separates them"),
        ("instead, add --using counts.", "instead, choose “Model: counts”."),
        ("a lower --lr.", "a lower “Learning rate”."),
        ("pip install --force-reinstall --index-url x", "pip install --force-reinstall --index-url x"),
        ("row 3: 'a--label'", "row 3: 'a--label'"),
    ],
)
def test_flags_become_control_labels(message, expected):
    assert replace_flags(message) == expected


def test_no_message_of_the_readers_or_the_evaluation_keeps_a_flag():
    root = Path(graphcl_lab.__file__).parent
    sources = [path.read_text() for name in ("data", "evaluation") for path in (root / name).rglob("*.py")]
    nodes = [node for source in sources if "--" in source for node in ast.walk(ast.parse(source))]
    texts = [node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)]
    assert sum("--" in text for text in texts) > 30
    assert [text for text in texts if re.search(r"--[a-z]", replace_flags(text))] == []
