"""Checks the manual. Blocks fenced as `python` or `sh` are its examples."""

import json
import re
import runpy
import shlex
import sys
import textwrap
from pathlib import Path

import click
import networkx as nx
import numpy as np
import pandas as pd
import pytest

import graphcl_lab as lab
from graphcl_lab.cli import main
from graphcl_lab.data.builtin import BUILT_IN_DATASETS

ROOT = Path(__file__).parents[1]
PAGES = {
    path.relative_to(ROOT).as_posix(): path.read_text(encoding="utf-8")
    for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
}
SLOW_PYTHON_PAGES = ("docs/dashboard.md",)  # the map starts the UMAP process
SEPARATELY_TESTED_COMMANDS = ("dashboard", "lab", "doctor", "export-course")

# These flags are appended to an example to reduce its size; the last value of a flag takes effect.
REDUCED_SIZE_FLAGS = {"--epochs": "1", "--seeds": "2", "--workers": "0", "--projection": "pca"}
REDUCED_REPRODUCTION_FLAGS = {
    "unsupervised": "--data compounds.csv --seeds 1",
    "methods": "--data compounds.csv --seeds 1",
    "semi-supervised": "--data compounds.csv --seeds 1 --finetune-epochs 1 --folds 1 --width 8",
    "heatmap": "--data compounds.csv --seeds 1 --finetune-epochs 1 --folds 1 --width 8",
    "adversarial": "--graphs 60 --seeds 1 --finetune-epochs 1",
}


def find_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[page], re.DOTALL | re.MULTILINE)


def find_commands(page):
    return [shlex.split(line, comments=True) for block in find_blocks(page, "sh") for line in block.splitlines()]


def find_runnable_commands(page):
    return [arguments for _, *arguments in find_commands(page) if arguments[0] not in SEPARATELY_TESTED_COMMANDS]


def remove_code_blocks(text):
    return re.sub(r"^```.*?^```", "", text, flags=re.DOTALL | re.MULTILINE)


def list_anchors(page):
    """Return the anchors that GitHub gives the headings of `page`."""
    headings = re.findall(r"^#+ (.*)", remove_code_blocks(PAGES[page]), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def sample_graphs(graphs, graph_count=120):
    return graphs[np.linspace(0, len(graphs) - 1, graph_count).astype(int)]


def reduce_built_in_datasets(monkeypatch, graph_count):
    for name, load in BUILT_IN_DATASETS.items():
        monkeypatch.setitem(BUILT_IN_DATASETS, name, lambda load=load: sample_graphs(load(), graph_count))


def reduce_size(arguments):
    command = main.commands[arguments[0]]
    accepted = {flag for parameter in command.get_params(click.Context(command)) for flag in parameter.opts}
    flags = {flag: value for flag, value in REDUCED_SIZE_FLAGS.items() if flag in accepted}
    if {"--run", "--predictor"} & set(arguments):
        flags.pop("--epochs", None)
    suffix = [item for pair in flags.items() for item in pair]
    if command.name == "reproduce":
        arguments = shlex.split(re.sub(r" --data \S+", "", shlex.join(arguments)))
        suffix += REDUCED_REPRODUCTION_FLAGS["unsupervised" if "linear" in arguments else arguments[1]].split()
    return [*arguments, *suffix]


@pytest.fixture
def example_files(tmp_path, monkeypatch):
    """Make the current directory one that holds the files that the examples name."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    molecules = sample_graphs(lab.load("chembl"))
    activities = np.linspace(4, 9, len(molecules)).round(2)
    table = pd.DataFrame({"smiles": molecules.extras["smiles"], "label": np.arange(120) % 2, "pIC50": activities})
    table.to_csv("compounds.csv", index=False)
    table[["smiles"]][:10].to_csv("new.csv", index=False)

    network = nx.planted_partition_graph(2, 40, 0.3, 0.02, seed=0)
    nx.set_node_attributes(network, {node: "ab"[block] for node, block in network.nodes(data="block")}, "team")
    for _, attributes in network.nodes(data=True):
        del attributes["block"]
    network.graph.clear()
    nx.write_gexf(network, "network.gexf")

    matrices = np.array([np.corrcoef(series) for series in np.random.default_rng(0).normal(size=(40, 16, 30))])
    np.savez("connectomes.npz", X=matrices, y=np.arange(40) % 2)
    Path("subjects").mkdir()
    names = [f"sub-{index:02}" for index in range(40)]
    for name, matrix in zip(names, matrices, strict=True):
        np.save(f"subjects/{name}.npy", matrix)
    pd.DataFrame({"name": names, "label": ["ill", "well"] * 20}).to_csv("participants.tsv", sep="\t", index=False)

    Path("my_views.py").write_text(find_blocks("docs/extending.md", "python")[0], encoding="utf-8")
    yield
    sys.modules.pop("my_views", None)


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, marks=[pytest.mark.slow] * (page in SLOW_PYTHON_PAGES))
        for page in PAGES
        if find_blocks(page, "python")
    ],
)
def test_python_examples_run(page, tmp_path, monkeypatch, single_worker):
    monkeypatch.chdir(tmp_path)
    reduce_built_in_datasets(monkeypatch, graph_count=60)
    namespace = {"__name__": "__main__"}
    exec("\n".join(find_blocks(page, "python")), namespace)
    for instrument in [value for value in namespace.values() if hasattr(type(value), "to_python")]:
        assert not instrument.error
        instrument.close()


@pytest.mark.parametrize("page", [page for page in PAGES if find_commands(page)])
def test_shell_examples_parse(page):
    for program, name, *arguments in find_commands(page):
        assert program == "graphcl"
        main.commands[name].make_context(name, arguments)


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if find_runnable_commands(page)])
def test_shell_examples_run(page, example_files, run_cli, single_worker, monkeypatch):
    reduce_built_in_datasets(monkeypatch, graph_count=120)
    run_id = json.loads(run_cli("embed", "compounds.csv", "-o", "first.csv", "--epochs", 1, "--json").stdout)["run"]
    for arguments in find_runnable_commands(page):
        result = run_cli(*reduce_size([run_id if item == "RUN_ID" else item for item in arguments]))
        assert result.exit_code == 0, (arguments, result.stderr)


def test_code_blocks_have_a_tested_language():
    languages = {language for text in PAGES.values() for language in re.findall(r"^```(\w+)", text, re.MULTILINE)}
    assert languages == {"python", "sh", "py"}


def test_method_page_shows_the_real_training_step():
    excerpts = [block.split("\n", 1) for block in find_blocks("docs/method.md", "py")]
    assert len(excerpts) == 3
    for comment, excerpt in excerpts:
        assert textwrap.indent(excerpt, "    ") in (ROOT / comment.removeprefix("# ")).read_text(encoding="utf-8")


def test_reference_is_current():
    expected = runpy.run_path(str(ROOT / "docs/generate_reference.py"))["build_page"]()
    assert PAGES["docs/reference.md"].splitlines() == expected.splitlines(), "Run python docs/generate_reference.py"


@pytest.mark.parametrize("page", PAGES)
def test_links_and_anchors_exist(page):
    for target in re.findall(r"\]\((?!https?:)([^)]+)\)", remove_code_blocks(PAGES[page])):
        file_name, _, anchor = target.partition("#")
        path = ((ROOT / page).parent / file_name).resolve() if file_name else ROOT / page
        assert path.exists(), target
        assert not anchor or list_anchors(path.relative_to(ROOT).as_posix()).count(anchor) == 1, target


def test_readme_links_to_every_page():
    assert [page for page in PAGES if page != "README.md" and f"]({page})" not in PAGES["README.md"]] == []
