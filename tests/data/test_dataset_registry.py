"""Resolution of data set names to local copies and downloads."""

import gzip
import struct
import tarfile

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import graphcl_lab as lab
from graphcl_lab.data import catalog
from graphcl_lab.data.dataset_registry import locate_source

PUBLIC_URLS = catalog.BASE_URLS
MNIST_CLASS_SIZES = (980, 1135, 1032, 1010, 982, 892, 958, 1028, 974, 1009)


@pytest.fixture(autouse=True)
def data_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("GRAPHCL_DATA", str(tmp_path / "data"))
    return tmp_path / "data"


def list_downloads(tmp_path):
    return [path.name for path in (tmp_path / "cache" / "data").rglob("*")]


def build_mutag_files(graph_count):
    """Graphs of one edge each."""
    return {
        "MUTAG_A.txt": "".join(f"{2 * index + 1}, {2 * index + 2}\n" for index in range(graph_count)),
        "MUTAG_graph_indicator.txt": "".join(f"{index + 1}\n" * 2 for index in range(graph_count)),
    }


def build_mnist_files(class_sizes):
    labels = np.repeat(np.arange(10, dtype=np.uint8), class_sizes)
    images = struct.pack(">4i", 2051, len(labels), 2, 2) + bytes(4 * len(labels))
    return {
        "t10k-images-idx3-ubyte.gz": gzip.compress(images),
        "t10k-labels-idx1-ubyte": struct.pack(">2i", 2049, len(labels)) + labels.tobytes(),
    }


def test_an_explicit_tu_name_is_downloaded_once(download_server, write_file, build_tu_files, tmp_path):
    download_server.files["/TOY.zip"] = write_file("served.zip", build_tu_files()).read_bytes()
    assert [len(lab.load(name)) for name in ("tu:TOY", "TU:toy", "toy")] == [2, 2, 2]
    assert download_server.requests == ["/TOY.zip"] and list_downloads(tmp_path) == ["TOY.zip"]


@pytest.mark.parametrize("path", ["deep/down/toy.zip", "deep/down"])
@pytest.mark.parametrize("name", ["TOY", "tu:TOY"])
def test_local_copy_at_any_depth_prevents_a_download(download_server, write_file, build_tu_files, path, name):
    write_file(f"data/{path}", build_tu_files())
    assert len(lab.load(name)) == 2 and not download_server.requests


@pytest.mark.parametrize("failure", ["truncated", "error page", "not found"])
def test_a_failed_download_names_the_url_and_the_path(download_server, write_file, build_tu_files, tmp_path, failure):
    if failure == "truncated":
        download_server.files["/TOY.zip"], download_server.byte_limit = (
            write_file("served.zip", build_tu_files()).read_bytes(),
            200,
        )
    elif failure == "error page":
        download_server.files["/TOY.zip"] = b"<html><body>Please sign in</body></html>"
    with pytest.raises(ValueError) as error:
        lab.load("tu:TOY")
    assert f"Save {download_server.url}/TOY.zip as {tmp_path / 'cache' / 'data' / 'TOY.zip'}" in str(error.value)
    assert list_downloads(tmp_path) == []


@pytest.mark.parametrize(("name", "suggestion"), [("digts", "digits"), ("MUTGA", "MUTAG"), ("cohort", "Cohort.csv")])
def test_a_mistyped_name_gets_a_suggestion(run_cli, download_server, write_file, monkeypatch, name, suggestion):
    monkeypatch.chdir(write_file("Cohort.csv", "smiles\nCC\n").parent)
    result = run_cli("info", name)
    assert result.exit_code == 1 and f"Did you mean {suggestion}?" in result.stderr and f"tu:{name}" in result.stderr
    assert not download_server.requests


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.text("abZ09_-./: é", min_size=0, max_size=12), st.sampled_from(["{}x7", "MUTAG{}x7", "tu:../{}x7", "{}.csv"]))
def test_unknown_name_causes_no_request(download_server, text, template):
    with pytest.raises(ValueError, match="There is no file"):
        lab.load(template.format(text))
    assert not download_server.requests


def test_moleculenet_download_rejects_an_error_page(download_server, tmp_path):
    download_server.files["/BBBP.csv"] = b"<html>smiles</html>"
    with pytest.raises(ValueError, match=r"Save http.*/BBBP\.csv as "):
        lab.load("bbbp")
    assert list_downloads(tmp_path) == []
    download_server.files["/BBBP.csv"] = b"num,name,p_np,smiles\n1,a,1,CCO\n2,b,0,CCC\n"
    assert lab.load("bbbp").labels.tolist() == [1, 0]


def test_both_mnist_files_are_downloaded(download_server):
    images, labels = build_mnist_files(MNIST_CLASS_SIZES).values()
    expected = {"/t10k-images-idx3-ubyte.gz": images, "/t10k-labels-idx1-ubyte.gz": gzip.compress(labels)}
    download_server.files = expected
    assert locate_source("mnist").paths == locate_source("MNIST").paths
    assert download_server.requests == list(expected)


@pytest.mark.parametrize(
    ("path", "graph_count", "is_accepted"),
    [
        ("MUTAG/raw", 188, True),
        ("tu/mutag.zip", 186, True),
        ("MUTAG/raw_cleaned", 188, False),
        ("Cleaned/MUTAG.zip", 188, False),
        ("MUTAG/raw", 135, False),
        ("tu/MUTAG.zip", 135, False),
    ],
)
def test_tu_copy_is_validated_by_directory_and_count(download_server, write_file, path, graph_count, is_accepted):
    write_file(f"data/{path}", build_mutag_files(graph_count))
    download_server.files["/MUTAG.zip"] = write_file("served.zip", build_mutag_files(190)).read_bytes()
    assert len(lab.load("MUTAG")) == (graph_count if is_accepted else 190)


@pytest.mark.parametrize(
    ("directory", "class_sizes", "is_accepted"),
    [
        ("MNIST/raw", MNIST_CLASS_SIZES, True),
        ("MNIST_data", MNIST_CLASS_SIZES, True),
        ("images", MNIST_CLASS_SIZES, True),
        ("FashionMNIST/raw", MNIST_CLASS_SIZES, False),
        ("fashion/MNIST/raw", MNIST_CLASS_SIZES, False),
        ("KMNIST/raw", MNIST_CLASS_SIZES, False),
        ("images", 1000, False),
        ("MNIST/raw", 100, False),
    ],
)
def test_mnist_copy_is_validated_by_directory_and_counts(write_file, directory, class_sizes, is_accepted):
    path = write_file(f"data/{directory}", build_mnist_files(class_sizes))
    if is_accepted:
        assert [file.parent for file in locate_source("MNIST").paths] == [path, path]
    else:
        with pytest.raises(ValueError, match=r"t10k-images-idx3-ubyte\.gz was not accepted as MNIST"):
            locate_source("MNIST")


def test_mnist_copy_with_a_truncated_label_file_is_rejected(write_file):
    files = build_mnist_files(MNIST_CLASS_SIZES)
    write_file("data/MNIST/raw", files | {"t10k-labels-idx1-ubyte": files["t10k-labels-idx1-ubyte"][:-1]})
    with pytest.raises(ValueError, match="was not accepted as MNIST: Cannot read IDX file"):
        locate_source("MNIST")


def test_name_of_the_data_directory_is_also_validated(write_file, monkeypatch):
    monkeypatch.setenv("GRAPHCL_DATA", str(write_file("FashionMNIST/raw", build_mnist_files(MNIST_CLASS_SIZES))))
    with pytest.raises(ValueError, match="'fashionmnist' is that of another data set"):
        locate_source("MNIST")


def test_search_continues_after_a_rejected_copy(write_file):
    write_file("data/FashionMNIST/raw", build_mnist_files(1000))
    expected = write_file("data/MNIST/raw", build_mnist_files(MNIST_CLASS_SIZES))
    assert {path.parent for path in locate_source("MNIST").paths} == {expected}


def test_private_table_with_a_public_name_is_rejected(write_file):
    write_file("data/clinic/hiv.csv", "smiles,HIV_active\nCCO,1\nCC,0\n")
    with pytest.raises(ValueError, match="it has 2 records, and HIV has about 41,127"):
        lab.load("HIV")


def test_cora_is_counted_inside_its_archive(write_file, data_directory):
    files = write_file("cora", {"cora.cites": "1\t2\n" * 5429, "cora.content": "1\t0\ta\n2\t1\tb\n"})
    data_directory.mkdir()
    with tarfile.open(data_directory / "cora.tgz", "w:gz") as archive:
        archive.add(files, "cora")
    assert locate_source("cora").paths == [data_directory / "cora.tgz"]


def test_urls_match_pyg():
    from torch_geometric.datasets import MoleculeNet, TUDataset

    assert (TUDataset.url, MoleculeNet.url) == (PUBLIC_URLS["tu"], PUBLIC_URLS["moleculenet"] + "/{}")
    actual = {entry.name.lower(): entry.file_names[0] for entry in catalog.CATALOG if entry.collection == "moleculenet"}
    assert actual == {name: entry[1] for name, entry in MoleculeNet.names.items()}
