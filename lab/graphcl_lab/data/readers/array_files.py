"""Reads the files of NumPy, SciPy and Matrix Market. Nothing is unpickled."""

import io
import re
import tokenize
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from scipy import sparse

from graphcl_lab.data.input_files import ARCHIVE_ERRORS, InputFile
from graphcl_lab.data.limits import BYTES, SizeLimitError, check_limit
from graphcl_lab.data.options import ReaderOptions
from graphcl_lab.data.readers.arrays import ImageSet, parse_array, parse_named_arrays
from graphcl_lab.data.readers.matrices import Array, MatrixSet

NUMPY_SUFFIXES = (".npy", ".npz")
MATRIX_MARKET_SUFFIX = ".mtx"
BANNER_PATTERN = re.compile(rb"%+ ?MatrixMarket(.*)", re.IGNORECASE)  # Network Repository writes a single %


def read_numpy_file(file: InputFile, options: ReaderOptions, labels: InputFile | None = None) -> MatrixSet | ImageSet:
    """`labels` is an .npy file with a label for each item of `file`."""
    content = load_arrays(file)
    if labels:
        content = (content if isinstance(content, dict) else {"matrices": content}) | {"label": load_vector(labels)}
    if isinstance(content, dict):
        return parse_named_arrays(content, str(file), options)
    return parse_array(content, str(file), options)


def load_vector(file: InputFile) -> np.ndarray:
    if not isinstance(content := load_arrays(file), np.ndarray) or not content.ndim:
        raise ValueError(f"{file} must hold one array, with a label for each graph.")
    return content


@contextmanager
def _translate_errors(message: str) -> Iterator[None]:
    try:
        yield
    except SizeLimitError:
        raise
    except (
        ValueError,
        KeyError,
        OverflowError,
        MemoryError,
        RuntimeError,
        tokenize.TokenError,
        *ARCHIVE_ERRORS,
    ) as error:
        raise ValueError(message.replace("{reason}", str(error).rstrip("."))) from None


def load_arrays(file: InputFile) -> Array | dict[str, Array]:
    message = f"{file} is truncated or is not an array of numbers or strings. Pickled objects are never loaded."
    with file.open() as stream, _translate_errors(message):
        # NumPy would read the file descriptor of a gzip stream, and seeking in an archive member is slow.
        source = stream if file.disk_path else io.BytesIO(stream.read())
        if isinstance(content := np.load(source, allow_pickle=False), np.ndarray):
            return content
        with content:
            check_limit(sum(member.file_size for member in zipfile.ZipFile(source).infolist()), BYTES, str(file))
            if not {"format", "shape", "data"} <= set(content):
                return {key: np.asarray(array) for key, array in content.items()}
            check_limit(int(content["shape"].max()), "nodes", str(file))
        source.seek(0)
        if hasattr(matrix := sparse.load_npz(source), "check_format"):
            matrix.check_format()  # SciPy's kernels do not check indices
        return matrix


def has_matrix_market_banner(file: InputFile) -> bool:
    with file.open() as stream:
        return bool(BANNER_PATTERN.search(stream.read(256).replace(b"\0", b"")))


def read_matrix_market(file: InputFile, options: ReaderOptions) -> MatrixSet | ImageSet:
    from scipy.io import mminfo, mmread

    data = file.read_utf8(options.encoding)
    with _translate_errors(f"Cannot read Matrix Market file {file}: {{reason}}."):
        if not (banner := BANNER_PATTERN.search(data)):
            raise ValueError("no banner")
        data = (
            b"%%MatrixMarket"
            + banner[1].lower()
            + re.sub(rb"\n(?:[ \t]*(?:%.*)?\n)+", b"\n", data[banner.end() :] + b"\n")
        )
        row_count, column_count, entry_count, *_ = mminfo(io.BytesIO(data))
        check_limit(max(row_count, column_count), "nodes", str(file))
        check_limit(entry_count, "edge rows", str(file))
        matrix = mmread(io.BytesIO(data), spmatrix=False)
    return parse_array(matrix, str(file), options)
