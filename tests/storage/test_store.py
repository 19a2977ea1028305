import errno
import json
from pathlib import Path

import numpy as np
import pytest

import graphcl_lab as lab
from graphcl_core import GraphCL, Remote
from graphcl_lab.workflows.train_run import fit_and_store


def fit_run(graphs, **settings):
    return fit_and_store(graphs, GraphCL(**{"epochs": 2, "width": 8} | settings))[0]


@pytest.mark.parametrize("name", ["run.json", "model.safetensors", "embeddings.npy"])
@pytest.mark.parametrize("corruption", ["truncate", "overwrite", "remove"])
def test_corrupt_run_is_reported_quarantined_and_retrained(small, name, corruption):
    run, other, store = fit_run(small), fit_run(small, seed=1), lab.RunStore()
    embeddings, content = run.embeddings, (run.directory / name).read_bytes()
    (run.directory / name).write_bytes(content[:-20] + (b"" if corruption == "truncate" else b"\xff" * 20))
    if corruption == "remove":
        (run.directory / name).unlink()
    with pytest.raises(ValueError, match=f"{run.id} is corrupt"):
        store[run.id]
    assert store.table().set_index("run")["problem"].notna().to_dict() == {run.id: True, other.id: False}
    with pytest.warns(UserWarning, match="corrupt"):
        np.testing.assert_array_equal(fit_run(small).embeddings, embeddings)
    assert len(list(store.root.glob(".damaged/*"))) == 1 and store.table()["problem"].isna().all()


def test_corrupt_score_is_recomputed(small):
    first = lab.train(small, epochs=1, progress=False)
    (file,) = first.run.directory.glob("scores/*/score.json")
    file.write_text(json.dumps(json.loads(file.read_text()) | {"value": 1.0}))
    assert lab.train(small, epochs=1, progress=False).score == first.score == first.run.scores[0]["value"]


def test_full_disk_leaves_no_partial_run(small, monkeypatch):
    run, write = fit_run(small), Path.write_bytes

    def write_to_full_disk(path, content):
        if path.name == "embeddings.npy":
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(path, content)

    monkeypatch.setattr(Path, "write_bytes", write_to_full_disk)
    with pytest.raises(OSError, match=r"No space left.*intact"):
        fit_run(small, seed=1)
    assert lab.RunStore().table()["run"].tolist() == [run.id] and not list(lab.RunStore().root.glob(".drafts/*"))


def test_stopped_run_is_stored_under_its_completed_epochs(small):
    remote = Remote()
    stopped, _ = fit_and_store(small, GraphCL(epochs=2, width=8), remote=remote, on_epoch=lambda _: remote.stop())
    assert stopped.id == fit_run(small, epochs=1).id != fit_run(small).id


def test_newer_format_is_rejected_and_not_quarantined(small):
    run = fit_run(small)
    (run.directory / "run.json").write_text(json.dumps(run.record | {"format": 99}))
    with pytest.raises(ValueError, match="newer"):
        fit_run(small)
    assert run.directory.exists()
