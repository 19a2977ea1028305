"""The arguments of `load` for graphs that came from a name or a path, so that an exported script can reload them."""

from pathlib import Path
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

if TYPE_CHECKING:
    from graphcl_core import Graphs

LOAD_ARGUMENTS: WeakKeyDictionary[Graphs, tuple[tuple[str | Path], dict[str, object]]] = WeakKeyDictionary()
