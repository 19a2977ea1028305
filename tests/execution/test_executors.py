import sys

from graphcl_lab.execution.executors import count_default_workers, get_free_memory


def test_default_worker_count_respects_resource_limits(small, monkeypatch, tmp_path):
    (tmp_path / "job/step").mkdir(parents=True)
    (tmp_path / "job/memory.max").write_text("1500000000\n")
    (tmp_path / "job/step/memory.max").write_text("max\n")
    (tmp_path / "membership").write_text("0::/job/step\n")
    assert get_free_memory(tmp_path, tmp_path / "membership") < 1.5e9
    monkeypatch.setattr("joblib.cpu_count", lambda: 64)
    monkeypatch.setattr(sys.modules[count_default_workers.__module__], "get_free_memory", lambda: 2e9)
    assert count_default_workers(small, "cpu") == 3
    monkeypatch.setenv("JUPYTERHUB_USER", "student")
    assert count_default_workers(small, "cpu") == 1
