"""Finds a catalog entry on this machine, and distinguishes it from other data sets that use the same file names."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from graphcl_lab.data.catalog import CatalogEntry
from graphcl_lab.data.download import get_download_directory
from graphcl_lab.data.input_files import InputFile, open_files, walk_files
from graphcl_lab.data.readers.images import read_idx_array
from graphcl_lab.data.source_files import add_companion_files

COUNT_TOLERANCE = 0.05  # copies of one set differ by a few records
VARIANT_DIRECTORIES = {
    "tu": re.compile(r"cleaned"),  # without isomorphic graphs, as in PyG's raw_cleaned
    "mnist": re.compile(r"fashion|kuzushiji|kannada|[a-z]mnist|\b[efkq].mnist|mnist.?[cm]\b"),
}


def find_local_copy(entry: CatalogEntry) -> tuple[list[Path], list[str]]:
    """Return the files of the first copy under GRAPHCL_DATA or in the cache, and a message per rejected candidate."""
    rejections = []
    if configured_root := os.environ.get("GRAPHCL_DATA"):
        root = Path(configured_root).expanduser().absolute()
        for paths in _find_candidates(entry, root):
            if (reason := _find_mismatch(entry, paths, root)) is None:
                return paths, []
            rejections.append(f"{paths[0]} was not accepted as {entry.name}: {reason}. To read it, give its path.")
    return next(_find_candidates(entry, get_download_directory()), []), rejections


def _normalize_name(file_name: str) -> str:
    return file_name.lower().removesuffix(".gz")


def _find_candidates(entry: CatalogEntry, root: Path) -> Iterator[list[Path]]:
    """Match file names ignoring case and ".gz". All files of a candidate come from one directory."""
    names = {_normalize_name(name) for name in (entry.file_names[0], entry.alternative_name) if name}
    for path in walk_files(root):
        if _normalize_name(path.name) in names and len(paths := add_companion_files(path)) >= len(entry.file_names):
            yield paths


def _find_mismatch(entry: CatalogEntry, paths: list[Path], root: Path) -> str | None:
    """Return the reason why `paths` are not a copy of `entry`, or None if they are."""
    directory_names = _list_directory_names(paths[0], root)
    if pattern := VARIANT_DIRECTORIES.get(entry.collection):
        for name in filter(pattern.search, directory_names):
            return f"the directory name {name!r} is that of another data set"
    if entry.record_count is None:
        return None
    try:
        with open_files(paths) as files:
            count = _count_records(entry, files)
            is_balanced = entry.collection == "mnist" and len(set(np.unique_counts(_read_labels(files)).counts)) == 1
    except (ValueError, OSError) as error:
        return str(error).rstrip(".")
    if abs(count - entry.record_count) > COUNT_TOLERANCE * entry.record_count:
        return f"it has {count:,} records, and {entry.name} has about {entry.record_count:,}"
    if is_balanced and not any("mnist" in name for name in directory_names):
        return "its classes have equal sizes, as in Fashion-MNIST, and those of MNIST do not"
    return None


def _list_directory_names(path: Path, root: Path) -> list[str]:
    """Return the directories of `path` below `root`, and the nearest one not named "raw", which may be `root`."""
    nearest = next(directory.name for directory in path.parents if directory.name.lower() != "raw")
    return [name.lower() for name in (*path.parent.relative_to(root).parts, nearest)]


def _count_records(entry: CatalogEntry, files: list[InputFile]) -> int:
    match entry.collection:
        case "tu":
            indicators = [file for file in files if str(file).lower().endswith("_graph_indicator.txt")]
            return len(set(indicators[-1].read().split())) if indicators else 0
        case "mnist":
            return len(_read_labels(files))
        case "cora":
            return sum(_count_lines(file) for file in files if file.suffix == ".cites")
        case "moleculenet":
            return _count_lines(files[0]) - 1


def _count_lines(file: InputFile) -> int:
    return sum(bool(line.strip(b", \t")) for line in file.read().splitlines())


def _read_labels(files: list[InputFile]) -> np.ndarray:
    return read_idx_array(next(file for file in files if "labels" in file.path.name.lower()), ndim=1)
