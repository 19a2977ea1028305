"""The guard that every output file passes: an output never replaces an input."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from graphcl_core.runtime.atomic_write import write_atomically

SOURCE_CODE_SUFFIXES = (".py", ".ipynb")
RUN_ID = re.compile(r"[0-9a-f]{12}")
RUN_FILES = ("run.json", "model.safetensors", "embeddings.npy")


def check_output(path: str | Path, input_paths: Iterable[str | Path] = ()) -> None:
    """Raise ValueError if `path` cannot be written, or is the same file as one of `input_paths`, through links too.

    Source code and stored runs are always inputs, since any command may read them. `input_paths` is consumed only if
    `path` exists.
    """
    path = Path(path)
    if path.is_dir():
        raise ValueError(f"The output {path} is a directory. Name a file.")
    target = path.resolve()
    written_paths = [path if path.exists() else target.parent]
    if path.is_file():  # replaced through a temporary file, whereas a pipe or a device is written in place
        written_paths.append(target.parent)
    if not all(os.access(written_path, os.W_OK) for written_path in written_paths):
        raise ValueError(f"Cannot write {path}: its directory does not exist, or it is read-only.")
    if not path.is_file():
        return
    is_stored_run = target.name in RUN_FILES and RUN_ID.fullmatch(target.parent.name)
    protected_paths = [target] if is_stored_run or target.suffix in SOURCE_CODE_SUFFIXES else map(Path, input_paths)
    for input_path in protected_paths:
        if input_path.exists() and target.samefile(input_path):
            raise ValueError(f"The output {path} would overwrite the input {input_path}. Choose another name.")


@contextmanager
def open_output(path: str | Path, input_paths: Iterable[str | Path]) -> Iterator[Path]:
    """Check `path`, and yield a temporary file that replaces it atomically."""
    check_output(path, input_paths)
    with write_atomically(Path(path)) as temporary_path:
        yield temporary_path


def write_text(text: str, path: str | Path, input_paths: Iterable[str | Path]) -> None:
    with open_output(path, input_paths) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8")
