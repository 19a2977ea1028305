"""Digests of user-defined objects, computed from their by-value pickles."""

import inspect
import io
import re
import sys
import sysconfig
from dataclasses import fields
from os.path import expanduser
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import TypeVar

import cloudpickle
import numpy as np
import torch

from graphcl_core import Graphs
from graphcl_lab.data.cache import compute_file_checksum
from graphcl_lab.data.hashing import compute_digest

BUILT_IN_PACKAGES = {"graphcl_core", "graphcl_lab", *sys.stdlib_module_names} - {"__main__"}
LIBRARY_DIRECTORIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib"))
FILE_NAME_PATTERN = re.compile(r"[^\0\n]{1,1000}\.\w{1,12}")  # requires a suffix, to avoid a system call per string
# Source locations, documentation and caches (`_source_dict` is PyG's), which vary while the behavior stays the same.
IGNORED_ATTRIBUTES = frozenset(
    {"__file__", "__path__", "__cached__", "__spec__", "__loader__", "__firstlineno__", "__builtins__", "__doc__"}
    | {"__annotate__", "__annotate_func__", "__annotations__", "__annotations_cache__", "__dataclass_fields__"}
    | {
        "__classdictcell__",
        "__slotnames__",
        "__warningregistry__",
        "_abc_impl",
        "_source_dict",
        "_cloudpickle_submodules",
    }
)


def is_user_module(module_name: str) -> bool:
    """Return whether the module is a notebook or a file that the user may edit, rather than an installed library."""
    package = module_name.partition(".")[0]
    # Generated and extension submodules have no file in the library's directory, and namespace packages have none.
    files = [getattr(sys.modules.get(name), "__file__", None) or "" for name in (package, module_name)]
    is_installed = any(file.startswith(LIBRARY_DIRECTORIES) or "site-packages" in file for file in files)
    return package == "__main__" or not (package in BUILT_IN_PACKAGES or is_installed)


def get_module_name(value: object) -> str | None:
    """Return the name of a module, or of the module that defines a class or function; None for other values."""
    if isinstance(value, ModuleType):
        return value.__name__
    return value.__module__ or "__main__" if isinstance(value, type | FunctionType) else None


def copy_function(function: FunctionType) -> FunctionType:
    """Return a copy without annotations. cloudpickle pickles it by value, since it cannot be imported."""
    result = FunctionType(function.__code__, function.__globals__, None, function.__defaults__, function.__closure__)
    result.__kwdefaults__, result.__dict__ = function.__kwdefaults__, function.__dict__
    return result


def compute_object_digest(value: object) -> str:
    """Return a digest of any object, class or function, which is equal across processes while `value` is unchanged.

    It covers attributes, user-defined code, the globals and files that they name, and the versions of the libraries
    that they use. Raises if `value` cannot be pickled.
    """
    pickler = _DigestPickler(buffer := io.BytesIO())
    pickler.dump(value)
    # A relative name is looked up in the working directory, and beside the source file of each function.
    paths = {directory / name for directory in pickler.directories for name in map(expanduser, pickler.file_names)}
    checksums = sorted({compute_file_checksum(path) for path in paths if path.suffix != ".py" and path.is_file()})
    return compute_digest(np.frombuffer(buffer.getvalue(), np.uint8), pickler.library_versions, checksums)


class _DigestPickler(cloudpickle.Pickler):
    """Writes a deterministic pickle, which cannot be loaded."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.directories = {Path.cwd()}
        self.file_names: set[str] = set()
        self.library_versions: dict[str, object] = {}

    def persistent_id(self, value: object) -> object:
        """Replace values whose pickles depend on object identity, hash order or memory addresses."""
        if isinstance(value, Path) or (isinstance(value, str) and FILE_NAME_PATTERN.fullmatch(value)):
            self.file_names.add(str(value))
        match value:
            case str() | bytes() if type(value) in (str, bytes):
                return repr(value)  # a new object, which pickle cannot replace by a back reference
            case tuple() if type(value) is tuple:
                return ["tuple", *value]
            case set() | frozenset() if type(value) in (set, frozenset):
                return ["set", *sorted(value, key=repr)]
            case dict() if type(value) is dict and not IGNORED_ATTRIBUTES.isdisjoint(value):
                return {name: item for name, item in value.items() if name not in IGNORED_ATTRIBUTES}
            case np.ndarray() if type(value) is np.ndarray:
                return compute_digest(value)
            case torch.Tensor():
                return ["tensor", value.numpy(force=True), value.requires_grad]
            case Graphs():  # without its cached properties
                return [getattr(value, field.name) for field in fields(value)]
            case TypeVar():
                return repr(value)
        return None

    def reducer_override(self, value: object) -> object:
        """Reduce user code to its content. Members go in the state, the third item, which may refer back to `value`."""
        if isinstance(value, CodeType):
            self.directories.add(Path(value.co_filename).absolute().parent)
            return self.dispatch_table[CodeType](value.replace(co_filename="", co_firstlineno=1, co_linetable=b""))
        name = get_module_name(value)
        if name is None:
            # Decorators such as functools.cache and numba.njit pickle a name or a random id.
            wrapped = inspect.getattr_static(value, "__wrapped__", None)
            if isinstance(wrapped, FunctionType) and not is_user_module(type(value).__module__):
                return type(value), (), wrapped
        elif not is_user_module(name):
            package = name.partition(".")[0]
            self.library_versions[package] = getattr(sys.modules.get(package), "__version__", None)
        elif isinstance(value, FunctionType):
            return FunctionType, (value.__code__,), super().reducer_override(copy_function(value))[2]
        else:  # a class or a module; cloudpickle would add a random id to a class
            return (
                type(value),
                (getattr(value, "__qualname__", name), getattr(value, "__bases__", ())),
                dict(vars(value)),
            )
        return super().reducer_override(value)
