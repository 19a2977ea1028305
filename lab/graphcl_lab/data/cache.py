"""A disk cache for graphs that were slow to read, keyed by the source's content, the options and the code."""

import functools
import hashlib
import json
import os
import sys
import time
import zipfile
from collections.abc import Callable
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

import graphcl_core
from graphcl_core import Graphs
from graphcl_core.data import Columns
from graphcl_core.runtime import write_atomically
from graphcl_lab.data.hashing import compute_digest
from graphcl_lab.data.input_files import walk_files

MIN_READ_SECONDS = 0.5  # a source that is read faster is not cached
MAX_CACHE_BYTES = 8 * 2**30


def get_cache_directory() -> Path:
    if directory := os.environ.get("GRAPHCL_CACHE"):
        return Path(directory).expanduser()
    import platformdirs

    return Path(platformdirs.user_cache_dir("graphcl-lab"))


def read_cached(key_parts: list[object], read: Callable[[], Graphs]) -> Graphs:
    """Return the entry for `key_parts`, or call `read` if the entry is missing or the cache is unusable."""
    try:
        path = get_cache_directory() / "graphs" / f"{_compute_key(key_parts)}.npz"
    except ImportError:
        return read()
    with suppress(OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
        graphs = _load_entry(path)
        with suppress(OSError):
            path.touch()
        return graphs
    start = time.perf_counter()
    graphs = read()
    # The key is recomputed to detect a file that changed while it was read.
    if time.perf_counter() - start >= MIN_READ_SECONDS and _compute_key(key_parts) == path.stem:
        with suppress(OSError, TypeError, ValueError):
            _save_entry(graphs, path)
            _evict_entries(path.parent)
    return graphs


@functools.cache
def _hash_code() -> str:
    sources = sorted([*Path(__file__).parent.rglob("*.py"), *Path(graphcl_core.__file__).parent.rglob("*.py")])
    versions = [sys.version, np.__version__, pd.__version__]
    for library in ("rdkit", "scikit-image", "pillow", "networkx", "scipy", "python-calamine"):
        with suppress(metadata.PackageNotFoundError):
            versions.append(metadata.version(library))
    return compute_digest([_expand_key_part(path) for path in sources], versions)


def _compute_key(key_parts: list[object]) -> str:
    return compute_digest(_hash_code(), [_expand_key_part(part) for part in key_parts])


def _expand_key_part(part: object) -> object:
    """Return the full content of `part` for `digest`, which would otherwise hash a truncated `repr`."""
    if isinstance(part, Path):
        paths = walk_files(part) if part.is_dir() else [part]
        return [(path.relative_to(part.parent).as_posix(), compute_file_checksum(path)) for path in paths]
    if isinstance(part, pd.DataFrame):
        return repr(part.to_dict("tight"))
    if isinstance(part, pd.Series):
        return part.index.tolist(), part.tolist()
    return part.tolist() if hasattr(part, "tolist") and not isinstance(part, np.ndarray) else part


def compute_file_checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _save_entry(graphs: Graphs, path: Path) -> None:
    arrays: dict[str, np.ndarray] = {}

    def encode_value(value: object) -> object:
        if isinstance(value, Columns):
            return {"\0columns": [value.size, value.arrays, value.categories]}
        if isinstance(value, np.ndarray) and value.dtype == object:
            return {"\0objects": value.tolist()}
        if isinstance(value, np.ndarray):
            arrays[name := f"a{len(arrays)}"] = value
            return {"\0array": name}
        if isinstance(value, csr_array):
            return {"\0sparse": [value.data, value.indices, value.indptr, value.shape]}
        if isinstance(value, np.generic):
            return value.item()
        raise TypeError(type(value))

    header = json.dumps({name: getattr(graphs, name) for name in graphs.__dataclass_fields__}, default=encode_value)
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        np.savez(file, allow_pickle=False, header=np.frombuffer(header.encode(), np.uint8), **arrays)


def _load_entry(path: Path) -> Graphs:
    with path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:  # zip checksums detect corruption

        def decode_value(value: dict[str, Any]) -> object:
            if "\0columns" in value:
                size, columns, categories = value["\0columns"]
                return Columns(size, columns, {name: tuple(levels) for name, levels in categories.items()})
            if "\0sparse" in value:
                *parts, shape = value["\0sparse"]
                return csr_array(tuple(parts), tuple(shape))
            if "\0objects" in value:
                return np.array(value["\0objects"], object)
            return arrays[value["\0array"]] if "\0array" in value else value

        return Graphs(**json.loads(arrays["header"].tobytes(), object_hook=decode_value))


def _evict_entries(directory: Path) -> None:
    """Delete the least recently used entries beyond MAX_CACHE_BYTES, and no other file that `directory` may hold."""
    total_bytes = 0
    for path in sorted(directory.glob("[0-9a-f]" * 16 + ".npz"), key=lambda path: -path.stat().st_mtime):
        if (total_bytes := total_bytes + path.stat().st_size) > MAX_CACHE_BYTES:
            path.unlink()
