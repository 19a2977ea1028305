"""Imports PyTorch Geometric, and reports when its layers cannot be constructed."""

import platform
import traceback
import warnings
from types import ModuleType


class PygUnavailableError(ValueError):
    """The installed Python, torch and PyG are incompatible."""

    def _render_traceback_(self) -> list[str]:
        """IPython shows this in place of a traceback."""
        return [str(self)]


def import_pyg() -> ModuleType:
    """Without torch's warning about `torch.jit.script`, which PyG calls at import."""
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        import torch_geometric

    return torch_geometric


def check_pyg_layers() -> None:
    """Raise `PygUnavailableError` if PyG cannot construct a message-passing layer."""
    pyg = import_pyg()
    try:
        pyg.nn.SimpleConv()
    except TypeError as error:
        raise PygUnavailableError(
            f"PyTorch Geometric {pyg.__version__} cannot construct its layers under Python {platform.python_version()} "
            f"({error}). To use a PyG layer, install GraphCL Lab under Python 3.14. The built-in encoders need none."
        ) from None


def check_pyg_failure(error: Exception) -> None:
    """If `error` comes from inside PyG and no layer can be constructed, raise `PygUnavailableError` instead."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(error.__traceback__))
    if any(module.startswith("torch_geometric.") for module in modules):
        check_pyg_layers()
