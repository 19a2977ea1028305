"""Size limits and archives."""

import gzip
import io
import tarfile
import zipfile

import pytest

import graphcl_lab as lab
from graphcl_lab.data import limits


def test_limits_are_at_least_the_documented_values():
    assert limits.LIMITS["graphs"] >= 5e6 and limits.LIMITS["edge rows"] >= 1e8
    assert limits.LIMITS["bytes unpacked"] >= 4 * 2**30


def test_archive_with_an_excessive_declared_size_is_rejected(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.csv", "source,target\na,b\n")
        archive.filelist[0].file_size = 5 * 2**30
    with pytest.raises(ValueError, match="exceeds the limit of 4 GiB"):
        lab.load(tmp_path / "a.zip")


@pytest.mark.parametrize(
    ("quantity", "name", "content", "options"),
    [
        ("bytes unpacked", "a.csv.gz", gzip.compress(b"1,2\n" * 10**5), {}),
        ("edge rows", "a.txt", "1 2\n" * 2000, {}),
        ("edge rows", "a.zip", {"T_A.txt": "1, 2\n" * 2000, "T_graph_indicator.txt": "1\n1\n"}, {}),
        ("graphs", "a.csv", "smiles\n" + "C\n" * 2000, {}),
        ("graphs", "a.smi", "C\n" * 2000, {}),
        ("graphs", "a.sdf", "$$$$\n" * 2000, {}),
        ("graphs", "a.csv", "graph,source,target\n" + "".join(f"{n},a,b\n" for n in range(2000)), {}),
        ("nodes", "a.txt", "".join(f"0 {n}\n" for n in range(1, 200)), {"ego": 2}),
    ],
    ids=lambda value: str(value)[:14],
)
def test_input_that_exceeds_a_limit_is_rejected(write_file, monkeypatch, quantity, name, content, options):
    monkeypatch.setitem(limits.LIMITS, quantity, 1000)
    with pytest.raises(ValueError, match="exceeds the limit"):
        lab.load(write_file(name, content), **options)


def test_archives_are_not_extracted_to_disk(write_file, tmp_path):
    path = write_file("deep/a.zip", {"../../escaped.txt": "1 2\n", f"{tmp_path}/absolute.txt": "1 2\n2 3\n"})
    with tarfile.open(tmp_path / "deep" / "a.tgz", "w:gz") as archive:
        member = tarfile.TarInfo("../escaped.txt")
        member.size = 4
        archive.addfile(member, io.BytesIO(b"1 2\n"))
        link = tarfile.TarInfo("link.txt")
        link.type, link.linkname = tarfile.SYMTYPE, str(path)
        archive.addfile(link)
    before = set(tmp_path.rglob("*"))
    assert len(lab.load(path)) == 2 and len(lab.load(path.with_suffix(".tgz"))) == 1
    assert {path for path in tmp_path.rglob("*") if "cache" not in path.parts[len(tmp_path.parts) :]} == before
