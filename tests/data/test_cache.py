import json
import os

import numpy as np
import pytest

import graphcl_lab as lab
from graphcl_lab.data import cache, loader


@pytest.fixture
def read_calls(monkeypatch):
    """Cache every source, and record each call of `read_files`."""
    calls, read_files = [], loader.read_files
    monkeypatch.setattr(cache, "MIN_READ_SECONDS", 0)
    monkeypatch.setattr(loader, "read_files", lambda *arguments: calls.append(1) or read_files(*arguments))
    return calls


def test_cache_hit_equals_the_first_load(write_file, read_calls):
    path = write_file("a.csv", "smiles,label,mass\nCCO,a,1.5\noops,b,2\nC[NH3+].[Cl-],,\n")
    first, second = lab.load(path), lab.load(path)
    assert len(read_calls) == 1 and json.dumps(lab.describe(first)) == json.dumps(lab.describe(second))
    for pair in ((first, second), (first.node_features, second.node_features)):
        np.testing.assert_equal(
            *({k: getattr(item, k) for k in item.__dataclass_fields__ if "features" not in k} for item in pair)
        )


def test_changed_content_or_options_invalidate_the_entry(write_file, read_calls):
    path, labels = write_file("set/a.csv", "smiles\nCCO.O\nCC\n"), write_file("labels.csv", "name,label\nCC,x\n")
    times = path.stat().st_atime_ns, path.stat().st_mtime_ns
    assert lab.load(path.parent).sizes.tolist() == [3, 2]
    path.write_text("smiles\nCO.CO\nCC\n")
    os.utime(path, ns=times)
    assert lab.load(path.parent).sizes.tolist() == [2, 2]
    assert lab.load(path.parent, as_written=True).sizes.tolist() == [4, 2]
    assert lab.load(path, labels=labels).labels[1] == "x"
    labels.write_text("name,label\nCC,y\n")
    assert lab.load(path, labels=labels).labels[1] == "y"


def test_corrupt_or_unwritable_cache_falls_back_to_reading(write_file, read_calls, tmp_path, monkeypatch):
    path = write_file("a.csv", "smiles\nCCO\n")
    lab.load(path)
    (entry,) = (tmp_path / "cache" / "graphs").iterdir()
    entry.write_bytes(entry.read_bytes().replace(b"CCO", b"CCN"))
    assert lab.load(path).extras["smiles"][0] == "CCO" and len(read_calls) == 2
    monkeypatch.setenv("GRAPHCL_CACHE", str(path / "not a directory"))
    assert len(lab.load(path)) == 1


def test_eviction_enforces_the_size_limit(write_file, read_calls, tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "MAX_CACHE_BYTES", 15_000)
    for length in range(1, 6):
        lab.load(write_file("a.smi", "C" * length))
    assert 0 < sum(path.stat().st_size for path in (tmp_path / "cache" / "graphs").iterdir()) <= 15_000


def test_eviction_deletes_only_cache_entries(write_file, read_calls, monkeypatch):
    monkeypatch.setattr(cache, "MAX_CACHE_BYTES", 0)
    expected = write_file("cache/graphs/cohort.npz", "a user's file")
    lab.load(write_file("a.csv", "smiles\nCC\n"))
    assert list(expected.parent.iterdir()) == [expected]
