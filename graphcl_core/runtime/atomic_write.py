"""Atomic file replacement."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary file that replaces `path` when the block ends, so that a failure leaves the old file."""
    if path.exists() and not path.is_file():  # a pipe or a device cannot be replaced
        yield path
        return
    path = path.resolve()
    temporary_path = path.with_name(f".{uuid.uuid4().hex}{path.suffix}")
    try:
        if path.exists():  # a private file stays private
            temporary_path.touch()
            shutil.copymode(path, temporary_path)
        yield temporary_path
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)
