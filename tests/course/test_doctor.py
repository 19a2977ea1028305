import json

import pytest

from graphcl_lab.course import doctor


@pytest.mark.slow
def test_doctor_continues_after_a_failed_check(run_cli, tmp_path, monkeypatch, single_worker):
    monkeypatch.setattr(doctor, "MIN_MEMORY_BYTES", 0)
    (tmp_path / "file").touch()
    result = run_cli("doctor", "--json", "--runs", tmp_path / "file" / "runs")
    checks = json.loads(result.stdout)["checks"]
    assert result.exit_code == 1 and len(checks) == 9
    assert [check["name"] for check in checks if not check["ok"]] == ["Run store"]
