"""Resolves device names, and explains why a GPU is unavailable."""

import shutil
import subprocess

import torch

# The same release, since a newer one may be outside the range in pyproject.toml.
CUDA_INSTALL = (
    f"pip install --force-reinstall torch=={torch.__version__.partition('+')[0]} "
    "--index-url https://download.pytorch.org/whl/cu132"
)


def resolve_device(name: str | torch.device = "auto") -> torch.device:
    """The name "auto" is CUDA when torch can use it, and otherwise the CPU."""
    name = str(name).lower()
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    kind, _, index = name.partition(":")
    if kind not in ("cpu", "cuda") or not (index or "0").isdigit():
        raise ValueError(f"Unknown device {name!r}. Use auto, cpu, cuda or cuda:N.")
    if kind == "cuda" and not torch.cuda.is_available():
        raise ValueError(
            f"{get_gpu_advice() or 'No CUDA GPU was found on this machine.'}\nOr use the device cpu or auto."
        )
    if kind == "cuda" and int(index or 0) >= torch.cuda.device_count():
        raise ValueError(f"There is no {name}: the GPUs here are numbered 0 to {torch.cuda.device_count() - 1}.")
    return torch.device(name)


def list_devices() -> dict[str, str]:
    """The display name of each device."""
    gpus = {f"cuda:{index}": torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())}
    return {"cpu": "CPU", **gpus}


def get_gpu_advice() -> str | None:
    """Instructions for a machine with an NVIDIA GPU that torch cannot use."""
    if torch.cuda.is_available() or not (program := shutil.which("nvidia-smi")):
        return None
    listing = subprocess.run([program, "--query-gpu=name", "--format=csv,noheader"], capture_output=True, text=True)
    if listing.returncode or not listing.stdout.strip():
        return None
    gpu_name = listing.stdout.strip().splitlines()[0]
    if torch.version.cuda:
        return (
            f"This machine has a GPU ({gpu_name}) that torch cannot reach. Check the driver and CUDA_VISIBLE_DEVICES."
        )
    return f"This machine has a GPU ({gpu_name}), but this torch is built for the CPU only. To use it: {CUDA_INSTALL}"
