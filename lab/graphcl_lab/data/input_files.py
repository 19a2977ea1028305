"""Opens a file, a directory or an archive as a list of `InputFile`. Archives are never extracted to disk."""

import gzip
import io
import lzma
import os
import re
import tarfile
import unicodedata
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO

from graphcl_lab.data.limits import BYTES, LIMITS, check_limit
from graphcl_lab.data.options import AmbiguousInputError

ARCHIVE_ERRORS = (zipfile.BadZipFile, tarfile.TarError, gzip.BadGzipFile, zlib.error, lzma.LZMAError, EOFError)
ARCHIVE_SUFFIXES = (".zip", ".tar", ".tgz", ".tar.gz")
MAX_GZIP_RATIO = 1032
RUN_STORE_MARKER = ".writable"  # a directory that every run store has


@dataclass(frozen=True)
class InputFile:
    path: PurePosixPath  # relative to its directory or archive, without ".gz"
    size: int  # uncompressed, except for gzip
    open: Callable[[], IO[bytes]]
    disk_path: Path | None = None  # None for an archive member or a gzip stream

    def __str__(self) -> str:
        return str(self.path)

    @property
    def suffix(self) -> str:
        return self.path.suffix.lower()

    def read(self) -> bytes:
        with self.open() as stream:
            return stream.read()

    def read_blocks(self) -> Iterator[bytes]:
        with self.open() as stream:
            yield from iter(partial(stream.read, 2**22), b"")

    def read_utf8(self, encoding: str) -> bytes:
        """Return the text as UTF-8 with LF line endings and plain spaces, NFC-normalized so that equal names match."""
        data = self.read()
        if not data.isascii() or encoding != "utf-8-sig":
            try:
                data = unicodedata.normalize("NFC", data.decode(encoding)).replace("\xa0", " ").encode()
            except UnicodeError:
                raise AmbiguousInputError(
                    f"{self} is not {encoding.removesuffix('-sig').upper()} text. Save it as UTF-8, or name its "
                    "encoding, as in --encoding cp1252 (older Windows programs) or utf-16 (Excel's Unicode Text).",
                    ["encoding"],
                    ["cp1252", "utf-16", "mac-roman", "shift-jis", "gb18030", "cp1251"],
                ) from None
        if (position := data.find(b"\0")) >= 0:
            line = data.count(b"\n", 0, position) + 1
            message = f"{self} has a NUL character in line {line}: it is not text, or needs --encoding utf-16."
            raise AmbiguousInputError(message, ["encoding"], ["utf-16"])
        return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")

    def check_record_count(self, delimiter: bytes, quantity: str, tolerance: int = 0) -> None:
        """Check the count of `delimiter` against the limit on `quantity`, without holding the file in memory."""
        count = -tolerance
        for block in self.read_blocks():
            check_limit(count := count + block.count(delimiter), quantity, str(self))


def walk_files(directory: Path) -> Iterator[Path]:
    """Follow symbolic links, visit each directory once, and skip hidden entries and run stores."""
    visited: set[str] = set()
    for parent, children, names in os.walk(directory, followlinks=True):
        if visited and RUN_STORE_MARKER in children:
            children.clear()
            continue
        visited.add(os.path.realpath(parent))
        visible = (name for name in children if not _is_hidden(name))
        children[:] = sorted(name for name in visible if os.path.realpath(Path(parent, name)) not in visited)
        yield from (path for name in sorted(names) if not _is_hidden(name) and (path := Path(parent, name)).is_file())


@contextmanager
def open_files(paths: list[Path]) -> Iterator[list[InputFile]]:
    """Yield the files in a directory or archive `paths[0]`, or else `paths`, in natural order (2 before 10)."""
    first = paths[0]
    try:
        with ExitStack() as stack:
            if first.is_dir():
                files = [_wrap_path(path, path.relative_to(first).as_posix()) for path in walk_files(first)]
            elif first.suffix.lower() == ".zip":
                files = list(_list_zip_members(stack.enter_context(zipfile.ZipFile(first)), first))
            elif first.name.lower().endswith(ARCHIVE_SUFFIXES):
                files = list(_list_tar_members(stack.enter_context(tarfile.open(first)), first))
            else:
                files = [_wrap_path(path, path.name) for path in paths]
            files = [file for file in files if not any(map(_is_hidden, file.path.parts))]
            yield sorted(_wrap_gzip_files(files, first.name), key=_get_natural_sort_key)
    except ARCHIVE_ERRORS as error:
        reason = str(error).splitlines()[0] if str(error) else "unexpected end of file"
        raise ValueError(f"{first} is not a whole archive ({reason}). Download or create it again.") from None


def _is_hidden(name: str) -> bool:
    return name != ".." and (name.startswith((".", "~$")) or name in ("__MACOSX", "Thumbs.db", "desktop.ini"))


def _normalize_path(name: str) -> PurePosixPath:
    return PurePosixPath(unicodedata.normalize("NFC", name).replace("\\", "/").lstrip("/"))


def _get_natural_sort_key(file: InputFile) -> list[int | str]:
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]+)", str(file).lower()))]


def _wrap_path(path: Path, name: str) -> InputFile:
    return InputFile(_normalize_path(name), path.stat().st_size, lambda: path.open("rb"), path)


def _list_zip_members(archive: zipfile.ZipFile, path: Path) -> Iterator[InputFile]:
    def open_member(member: zipfile.ZipInfo) -> IO[bytes]:
        try:
            return archive.open(member)  # never yields more than the declared size
        except RuntimeError:
            raise ValueError(f"{path} is encrypted or uses an unsupported compression. Extract it first.") from None

    for member in archive.infolist():
        if not member.filename.endswith(("/", "\\")):
            yield InputFile(_normalize_path(member.filename), member.file_size, partial(open_member, member))


def _list_tar_members(archive: tarfile.TarFile, path: Path) -> Iterator[InputFile]:
    total_bytes = 0
    for member in archive:  # check sizes first, then read in order: random access to a compressed tar is slow
        check_limit(total_bytes := total_bytes + member.size, BYTES, path.name)
    for member in archive:
        if member.isfile() and (stream := archive.extractfile(member)):
            yield InputFile(_normalize_path(member.name), member.size, partial(io.BytesIO, stream.read()))


def _open_gzip(file: InputFile) -> IO[bytes]:
    return io.BufferedReader(gzip.GzipFile(fileobj=io.BytesIO(file.read())))


def _wrap_gzip_files(files: list[InputFile], source_name: str) -> Iterator[InputFile]:
    """Make ".gz" files decompress on reading, and check the total uncompressed size of `files`."""
    check_limit(total_bytes := sum(file.size for file in files), BYTES, source_name)
    may_exceed_limit = total_bytes * MAX_GZIP_RATIO > LIMITS[BYTES]
    for file in files:
        if file.suffix == ".gz":
            file = InputFile(file.path.with_suffix(""), file.size, partial(_open_gzip, file))
            if may_exceed_limit:  # gzip declares no size, so it is measured by decompressing once
                total_bytes -= file.size
                for block in file.read_blocks():
                    check_limit(total_bytes := total_bytes + len(block), BYTES, source_name)
        yield file
