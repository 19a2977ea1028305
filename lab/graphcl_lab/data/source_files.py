"""Expands a path to the files on disk that belong to its data set."""

import re
from collections.abc import Iterator
from pathlib import Path

from graphcl_lab.data.input_files import walk_files
from graphcl_lab.data.readers import images, tu
from graphcl_lab.data.tables.table_reader import TABLE_SUFFIXES
from graphcl_lab.data.tables.table_writer import is_output_table

IGNORED_FILE_PATTERN = re.compile(r"(readme|licen[cs]e|copying|citation|changelog|sources)\b", re.IGNORECASE)
OUTPUT_SUFFIXES = (".html", ".svg", ".pdf", ".tex", ".safetensors")  # written by the lab, but never read as data


def add_companion_files(path: Path) -> list[Path]:
    """Return `path` and, if it is one part of a format with several files, the other parts."""
    name = path.name.removesuffix(".gz")
    if path.is_dir():
        return [path]
    if match := tu.FILE_PATTERN.fullmatch(name):
        pattern = re.escape(match[1]) + tu.FILE_PATTERN.pattern.removeprefix("(.*)")
    elif name.endswith((".cites", ".content")):
        pattern = re.escape(name.rpartition(".")[0]) + r"\.(cites|content)"
    elif match := images.IDX_IMAGES_PATTERN.search(name):
        pattern = re.escape(name[: match.start()]) + r"labels[-.]idx1-ubyte"
    else:
        return [path]
    siblings = sorted(other for other in path.parent.iterdir() if other != path)
    return [path, *(other for other in siblings if re.fullmatch(f"(?i){pattern}(\\.gz)?", other.name))]


def list_data_files(path: Path) -> Iterator[Path]:
    """Yield `path` or, for a directory, its files except the lab's outputs, unless an output is the only data."""
    files = list(walk_files(path)) if path.is_dir() else [path]
    is_single = sum(not IGNORED_FILE_PATTERN.match(file.name) for file in files) == 1
    yield from (file for file in files if is_single or len(files) == 1 or not _is_output_file(file))


def _is_output_file(path: Path) -> bool:
    suffix = path.suffix.lower()
    return is_output_table(suffix, lambda: path.open("rb")) if suffix in TABLE_SUFFIXES else suffix in OUTPUT_SUFFIXES
