import subprocess

import pytest
import torch

from graphcl_core.runtime import resolve_device


def test_a_gpu_with_a_cpu_only_torch_gets_the_install_command(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.version, "cuda", None)
    monkeypatch.setattr("shutil.which", lambda name: name)
    monkeypatch.setattr(subprocess, "run", lambda *_, **__: subprocess.CompletedProcess([], 0, "NVIDIA T4\n"))
    with pytest.raises(ValueError, match=r"NVIDIA T4.*CPU only.*pip install"):
        resolve_device("cuda")
