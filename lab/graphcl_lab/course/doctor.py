"""Environment checks for the course. They also fill the compilation caches of numba and UMAP."""

import importlib.metadata
import platform
import socket
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import graphcl_lab as lab

MODELING_PACKAGES = ("torch", "torch-geometric", "numba", "rdkit", "umap-learn")
JUPYTER_PACKAGES = ("jupyterlab", "voila", "ipywidgets", "anywidget")
MIN_MEMORY_BYTES = 3e9  # a kernel, UMAP's process and one worker


@dataclass(frozen=True)
class CheckResult:
    name: str
    ok: bool
    detail: str
    seconds: float


def _check_packages() -> str:
    versions = (f"{name} {importlib.metadata.version(name)}" for name in MODELING_PACKAGES + JUPYTER_PACKAGES)
    return f"Python {platform.python_version()}, {', '.join(versions)}"


def _check_machine() -> str:
    import joblib

    from graphcl_lab.execution.executors import get_free_memory

    summary = f"{joblib.cpu_count()} cores, {(free_bytes := get_free_memory()) / 1e9:.1f} GB free"
    if free_bytes < MIN_MEMORY_BYTES:
        raise ValueError(f"{summary}; the course needs {MIN_MEMORY_BYTES / 1e9:.0f} GB. Close other programs.")
    return summary


def _check_device() -> str:
    from graphcl_core.runtime import get_gpu_advice, list_devices

    return get_gpu_advice() or ", ".join(list_devices().values())


def _check_store(runs: str | None) -> str:
    (store := lab.RunStore(runs)).prepare_directory()
    return f"{store.root} is writable"


def _check_training() -> str:
    from graphcl_core import AttrMask, EdgePerturb, FragmentDrop, GraphCL, GraphMAE, SubstituentDrop
    from graphcl_lab.workflows.level import prepare_training

    # Together, these call the numba kernels that the lessons use.
    digits, molecules, networks = map(lab.load, ("digits", "chembl", "communities"))
    for graphs in (molecules, networks):
        GraphCL((EdgePerturb(), AttrMask()), epochs=1).fit_transform(graphs)
    GraphCL((FragmentDrop(), SubstituentDrop()), epochs=1).fit(molecules[:64])
    for model in (prepare_training(digits, epochs=1)[1], GraphMAE(epochs=1)):
        model.fit_transform(digits[:256])
    return f"{GraphCL(epochs=3).fit(digits).history_[-1]['seconds']:.2f} s per epoch on digits"


def _check_pyg() -> str:
    from graphcl_core.runtime import check_pyg_layers

    check_pyg_layers()
    return "its layers can be constructed, for lessons 2 and 4 and for custom encoders"


def _check_workers() -> str:
    with tempfile.TemporaryDirectory() as runs:
        result = lab.sweep("communities", "settings", seeds=1, epochs=1, runs=runs, progress=False)
    if result.failures:
        raise ValueError(next(iter(result.failures.values())))
    return "a small sweep ran in worker processes"


def _check_umap() -> str:
    from graphcl_lab.evaluation.umap_process import compile_umap

    compile_umap()
    return "compiled"


def _check_jupyter() -> str:
    from jupyter_client.kernelspec import KernelSpecManager
    from jupyter_core.paths import jupyter_path
    from jupyterlab_server.config import get_federated_extensions

    KernelSpecManager().get_kernel_spec("python3")
    extensions = get_federated_extensions(jupyter_path("labextensions"))
    if missing := {"@jupyter-widgets/jupyterlab-manager", "anywidget"} - extensions.keys():
        raise ValueError(f"JupyterLab lacks {', '.join(missing)}. Install ipywidgets and anywidget in its environment.")
    socket.create_server(("127.0.0.1", 0)).close()
    return "a kernel, the widget extensions and a loopback port are available"


def run_checks(runs: str | None = None) -> Iterator[CheckResult]:
    """Run every check, also after one has failed."""
    checks: dict[str, Callable[[], str]] = {
        "Packages": _check_packages,
        "PyG": _check_pyg,
        "Machine": _check_machine,
        "Device": _check_device,
        "Run store": partial(_check_store, runs),
        "Jupyter": _check_jupyter,
        "Training": _check_training,
        "Workers": _check_workers,
        "UMAP": _check_umap,
    }
    for name, check in checks.items():
        start = time.perf_counter()
        try:
            ok, detail = True, check()
        except Exception as error:
            ok, detail = False, str(error) if isinstance(error, ValueError) else f"{type(error).__name__}: {error}"
        yield CheckResult(name, ok, detail, time.perf_counter() - start)
