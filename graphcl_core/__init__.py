"""Graph contrastive learning (You et al., NeurIPS 2020).

Five files are the method: methods/graphcl.py, augmentations/node_drop.py, encoders/gin.py, losses/nt_xent.py and
trainer.py. An edit to any of them takes effect. backends/ only makes them faster.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from graphcl_core.exports import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        """Reading a file needs only the data classes, and takes less time than importing torch."""
        if name in ("Graphs", "Nodes", "View"):
            return getattr(import_module("graphcl_core.data"), name)
        if name[0].isupper() or name in ("get_estimator_class", "nt_xent", "__all__"):  # and not a subpackage
            return getattr(import_module("graphcl_core.exports"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __getattr__("__all__")
