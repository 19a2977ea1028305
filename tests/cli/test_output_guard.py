"""No output of any command or function replaces a file that was read."""

import os
import shlex
from pathlib import Path

import click
import pytest

import graphcl_lab as lab
from graphcl_core import GraphCL, Graphs
from graphcl_lab.cli import main

MOLECULES = {f"m{size}{element}": "C" * size + element for size in range(1, 21) for element in "ON"}
TABLE = "name,smiles,label\n" + "".join(f"{name},{smiles},{smiles[-1]}\n" for name, smiles in MOLECULES.items())
FAST_SETTINGS = {"epochs": 1, "width": 4, "layers": 1}
METHODS = "--method a=node_drop --method b=subgraph"
# Each output flag, with the suffix that it requires.
COMMANDS = {
    "embed {data} --output": ".csv",
    "predict {data} --output": ".csv",
    "predict {data} -o other.csv --save-predictor": ".safetensors",
    "search {data} --query CCO --output": ".csv",
    "search chembl --query {data} --output": ".csv",
    "explain {data} --predictor model --output": ".csv",
    "explain {data} --predictor model --figure": ".html",
    "report {data} --output": ".html",
    "sweep {data} --csv": ".csv",
    "sweep {data} --figure": ".html",
    f"compare digits {{data}} {METHODS} --csv": ".csv",
    f"compare {{data}} {METHODS} --latex": ".tex",
    f"compare {{data}} {METHODS} --figure": ".html",
    "reproduce unsupervised --data {data} --csv": ".csv",
    "reproduce transfer --pretrain {data} --csv": ".csv",
    "reproduce heatmap --data {data} --figure": ".html",
}


@pytest.fixture(autouse=True)
def data_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("set").mkdir()
    (path := Path("set/x.csv")).write_text(TABLE)
    return path


def read_all_files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.fixture
def assert_rejected(run_cli):
    def check(command, message="would overwrite the input"):
        before = read_all_files()
        result = run_cli(*shlex.split(command))
        assert result.exit_code == 1 and message in result.stderr, result.stderr
        assert read_all_files() == before  # so no run was stored either

    return check


def test_every_output_flag_is_listed_here():
    actual = {
        (name, max(parameter.opts, key=len))
        for name, command in main.commands.items()
        for parameter in command.params
        if isinstance(parameter.type, click.Path) and parameter.type.file_okay
    }
    assert actual == {(command.split()[0], command.split()[-1]) for command in COMMANDS}


@pytest.mark.parametrize("link", ["symlink_to", "hardlink_to"])
@pytest.mark.parametrize("data", ["set/x.csv", "set"])
@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_rejects_a_link_to_its_data(assert_rejected, data_path, command, data, link):
    getattr(output := Path("output" + COMMANDS[command]), link)(data_path.absolute())
    assert_rejected(f"{command.format(data=data)} {output}")


@pytest.mark.parametrize("command", [command for command in COMMANDS if "--figure" not in command])
def test_a_command_rejects_a_non_normalized_path_to_its_data(assert_rejected, command):
    assert_rejected(f"{command.format(data='set/x.csv')} ./set/../set/x.csv")


def test_every_kind_of_input_is_protected(assert_rejected, data_path, monkeypatch):
    Path("linked").mkdir()
    Path("linked/x.csv").symlink_to(data_path.absolute())
    assert_rejected("sweep linked --csv set/x.csv")

    for flag in ("--labels", "--nodes"):
        assert_rejected(f"sweep communities {flag} set/x.csv --csv set/x.csv")

    for part in ("A", "graph_indicator", "graph_labels"):
        Path(f"set/TOY_{part}.txt").write_text("1\n")
    assert_rejected("sweep set/TOY_A.txt --csv set/TOY_graph_labels.txt")

    monkeypatch.setenv("GRAPHCL_DATA", "set")
    assert_rejected("sweep toy --csv set/TOY_A.txt")
    Path("set/BBBP.csv").write_text("smiles,p_np\n" + "C,1\n" * 2050)
    assert_rejected("reproduce transfer --csv set/BBBP.csv")  # the budget's default data

    Path("views.py").write_text("from graphcl_core import NodeDrop\n")
    assert_rejected("sweep communities --augmentations views:NodeDrop --csv views.py")

    assert_rejected(f"compare set/x.csv {METHODS} --csv out.txt --latex ./out.txt", "are the same file")


def test_models_and_stored_runs_are_protected(assert_rejected, data_path):
    result = lab.embed(data_path, **FAST_SETTINGS)
    result.model.save("model.npy")
    assert_rejected("embed set/x.csv --run model.npy -o model.npy")
    assert_rejected(f"embed set/x.csv -o {result.run.directory}/embeddings.npy")
    assert_rejected(f"report --run {result.run.id} -o {result.run.directory}/run.json")
    assert_rejected(f"report --run {result.run.id} -o set/x.csv")  # the stored source
    with pytest.raises(ValueError, match="would overwrite the input"):
        lab.embed(data_path, run="model.npy").save("model.npy")
    with pytest.raises(ValueError, match="would overwrite the input"):
        result.run.model().save(result.run.directory)


def test_the_exported_course_does_not_replace_its_notebooks(assert_rejected):
    Path("set/01_a.ipynb").write_text("{}")
    Path("set/01_a.html").symlink_to("01_a.ipynb")
    assert_rejected("export-course set --source set")


def save_report(graphs, path):
    explorer = lab.ViewExplorer(graphs)
    try:
        explorer.save_html(path)
    finally:
        explorer.close()


def save_reused_model(graphs, path):
    lab.embed(graphs, **FAST_SETTINGS)
    lab.embed(graphs, **FAST_SETTINGS).model.save(path)


def run_transfer(pretrain):
    budget = {"seeds": 1, "epochs": 1, "finetune_epochs": 1, "width": 4, "workers": 0}
    return lab.reproduce.transfer(lab.load("chembl")[400:], pretrain=pretrain, **budget)


WRITERS = {
    "embed": lambda graphs, path: lab.embed(graphs, path, **FAST_SETTINGS),
    "embed a list": lambda graphs, path: lab.embed([lab.load(["CC"]), *graphs], path, **FAST_SETTINGS),
    "Embedded.save": lambda graphs, path: lab.embed(Graphs.concat([lab.load(["CC"]), graphs]), **FAST_SETTINGS).save(
        path
    ),
    "predict": lambda graphs, path: lab.predict(graphs, path, **FAST_SETTINGS),
    "Predicted.save": lambda graphs, path: lab.predict(graphs, **FAST_SETTINGS).save(path),
    "GraphCL.save": lambda graphs, path: GraphCL(**FAST_SETTINGS).fit(graphs).save(path),
    "GraphCL.save after reuse": save_reused_model,
    "SweepResult.to_csv": lambda graphs, path: lab.sweep(
        graphs, "settings", seeds=1, workers=0, **FAST_SETTINGS
    ).to_csv(path),
    "Comparison.to_csv": lambda graphs, path: lab.compare(
        [graphs], {"a": "node_drop", "b": "subgraph"}, seeds=2, workers=0, **FAST_SETTINGS
    ).to_csv(path),
    "Reproduction.to_csv": lambda graphs, path: run_transfer(graphs).to_csv(path),
    "save_html": save_report,
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_function_rejects_its_input_and_replaces_its_previous_output(name, data_path, monkeypatch):
    graphs = lab.load(data_path)[1:]
    monkeypatch.chdir("set")  # the protected path must not depend on the working directory
    with pytest.raises(ValueError, match="would overwrite the input"):
        WRITERS[name](graphs, "x.csv")
    assert Path("x.csv").read_text() == TABLE

    (output := Path("../output.csv")).write_text("old")
    WRITERS[name](graphs, output)
    assert output.read_bytes() != b"old"


def test_a_model_can_be_saved_over_the_file_that_it_was_loaded_from(data_path):
    GraphCL(**FAST_SETTINGS).fit(lab.load(data_path)).save("model.safetensors")
    GraphCL.load("model.safetensors").set_params(lr=0.5).save("model.safetensors")
    assert GraphCL.load("model.safetensors").lr == 0.5


def test_outputs_and_runs_inside_the_data_directory_are_not_read_back(run_cli):
    expected = lab.describe(lab.load("set"))
    flags = "--epochs 1 --width 4 --seeds 2 --workers 0 --runs set/runs"
    for _ in range(2):
        for command in (
            f"sweep set --study settings {flags} --csv set/sweep.csv --figure set/sweep.html",
            f"compare set {METHODS} {flags} --csv set/compare.csv --latex set/compare.tex",
            "reproduce unsupervised --data set --epochs 1 --seeds 1 --workers 0 --csv set/table.csv",
        ):
            assert (result := run_cli(*command.split())).exit_code == 0, result.stderr
    assert lab.describe(lab.load("set")) | {"notes": expected["notes"]} == expected


def test_an_output_that_is_the_only_file_of_the_data_directory_is_an_input(assert_rejected):
    Path("only").mkdir()
    lab.embed(list(MOLECULES.values()), "only/vectors.csv", **FAST_SETTINGS)  # its names are SMILES
    assert_rejected("embed only -o only/vectors.csv")


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX permissions")
def test_a_replaced_output_keeps_its_permissions(data_path):
    (output := Path("private.csv")).touch(0o600)
    lab.embed(data_path, output, **FAST_SETTINGS)
    assert output.stat().st_size and output.stat().st_mode & 0o777 == 0o600


def test_the_only_table_beside_a_readme_is_an_input_whatever_its_header(run_cli, tmp_path):
    (directory := tmp_path / "data").mkdir()
    (directory / "README.md").write_text("Embedded earlier.")
    (table := directory / "vectors.csv").write_text(content := "name,smiles,e0,e1\na,CCO,1,2\nb,CCN,3,4\n")
    result = run_cli("embed", directory, "-o", table, "--epochs", 1)
    assert "would overwrite the input" in result.stderr and table.read_text() == content
