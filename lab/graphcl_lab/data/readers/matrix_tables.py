"""Recognizes an adjacency matrix in a table: full or one triangle, with or without row and column names.

It works on raw rows, since a matrix's header may be numbers and its rows may differ in length.
"""

import csv
import io
import re
import zipfile
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np
import pandas as pd

from graphcl_lab.data.formatting import format_list
from graphcl_lab.data.input_files import InputFile
from graphcl_lab.data.limits import BYTES, check_limit
from graphcl_lab.data.options import AmbiguousInputError, ReaderOptions
from graphcl_lab.data.readers.matrices import Matrix, is_symmetric, parse_matrix
from graphcl_lab.data.tables import headers
from graphcl_lab.data.tables.column_parsing import MISSING_NUMBER_PATTERN, format_cell, parse_column
from graphcl_lab.data.tables.layout_detection import COMMENT_PATTERN, MAX_PREAMBLE_ROWS, SPACE, Rows, detect_separator
from graphcl_lab.data.tables.table_reader import WORKBOOK_SUFFIXES, read_tables

MAX_EDGE_LIST_WIDTH = 4  # without a header
MAX_SHEET_WIDTH = 2**14  # Excel's limit, so a longer sheet is not square
SAMPLE_BYTES = 2**18
VALUE_PATTERN = re.compile(
    rf"[-+−]?(?:[\d.,' ]*\d\.?(?:e[-+]?\d+)?|inf(?:inity)?)|true|false|{MISSING_NUMBER_PATTERN.pattern}", re.I
)


@dataclass
class SquareTable:
    matrix: Matrix
    could_be_edge_list: bool = False
    is_likely_matrix: bool = True


def build_ambiguity_error(subject: str) -> AmbiguousInputError:
    return AmbiguousInputError(
        f"{subject} could be an adjacency matrix or an edge list. Specify --arrays matrices, or "
        "--source-column 1 --target-column 2.",
        ["arrays", "source_column", "target_column"],
        ["1", "2"],
    )


def find_matrices(file: InputFile, options: ReaderOptions) -> dict[str, SquareTable | None]:
    """Return the result for each table of `file`, by sheet."""
    if file.suffix in WORKBOOK_SUFFIXES:
        return _find_sheet_matrices(file, options)
    if file.suffix != ".parquet":
        return {"": _find_text_matrix(file, options)}
    from pyarrow import ArrowException, parquet

    with suppress(ArrowException), file.open() as stream:
        if 0 <= (metadata := parquet.read_metadata(stream)).num_columns - metadata.num_rows <= 1:
            return {"": find_frame_matrix(read_tables(file, options)[0].frame, str(file), options)}
    return {}


def _find_text_matrix(file: InputFile, options: ReaderOptions) -> SquareTable | None:
    with file.open() as stream:
        lengths = [len(line) for line in stream.read(SAMPLE_BYTES).splitlines() if line.strip(b"\0\t ,;")]
    if not 1 < len(lengths) + (file.size > SAMPLE_BYTES) <= max(lengths, default=0) + MAX_PREAMBLE_ROWS:
        return None
    lines = (line.decode().rstrip("\n") for line in io.BytesIO(file.read_utf8(options.encoding)))
    lines = (line for line in lines if not COMMENT_PATTERN.fullmatch(line))
    sample = list(islice(lines, MAX_PREAMBLE_ROWS))
    separator = detect_separator(sample, False)
    if separator == "," and all(re.fullmatch(r"(?:\s*-?\d+(?:,\d+)?(?!\S)){2,}\s*", line) for line in sample[-2:]):
        separator = SPACE  # with decimal commas
    lines = (SPACE.join(line.split()) if separator == SPACE else line for line in chain(sample, lines))
    with suppress(csv.Error):
        rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        return _find_matrix(([cell.strip() for cell in row] for row in rows), str(file), options)
    return None


def _find_sheet_matrices(file: InputFile, options: ReaderOptions) -> dict[str, SquareTable | None]:
    """Return the result for each sheet that is not empty. A corrupt workbook is left for the table reader to report."""
    from python_calamine import CalamineError

    content, tables = io.BytesIO(file.read()), {}
    with suppress(CalamineError, zipfile.BadZipFile):
        if zipfile.is_zipfile(content):
            check_limit(sum(member.file_size for member in zipfile.ZipFile(content).infolist()), BYTES, str(file))
        content.seek(0)
        sheets = pd.read_excel(
            content, None, header=None, dtype=object, na_filter=False, nrows=MAX_SHEET_WIDTH, engine="calamine"
        )
        for name, sheet in sheets.items():
            if len(sheet):
                rows = (list(map(format_cell, row)) for row in sheet.to_numpy())
                tables[name] = _find_matrix(rows, f"{file}/{name}", options)
    return tables


def find_frame_matrix(frame: pd.DataFrame, subject: str, options: ReaderOptions) -> SquareTable | None:
    if frame.shape[1] - len(frame) not in (0, 1) or frame.columns.nlevels > 1:
        return None
    has_row_names = frame.shape[1] == len(frame) and not frame.index.equals(pd.RangeIndex(len(frame)))
    has_header = has_row_names or not frame.columns.equals(pd.RangeIndex(frame.shape[1]))
    rows = [*[list(frame.columns)] * has_header, *frame.itertuples(index=has_row_names, name=None)]
    return _find_matrix((list(map(format_cell, row)) for row in rows), subject, options)


def _find_matrix(raw_rows: Iterable[list[str]], subject: str, options: ReaderOptions) -> SquareTable | None:
    if options.source_column or options.target_column or options.smiles_column or options.graph_column:
        return None
    rows: Rows = []
    follows_blank, was_blank, width = [], False, 0
    for row in raw_rows:
        if any(row):
            rows.append(row)
            follows_blank.append(was_blank)
            if len(rows) > (width := max(width, len(row))) + MAX_PREAMBLE_ROWS:
                return None
        was_blank = not any(row)
    may_have_header = options.header is not False or "header" in options.defaults
    for start, first in enumerate(rows[: min(MAX_PREAMBLE_ROWS, len(rows) - 1)]):  # the rows above `start` are a title
        body, cell_count = rows[start + 1 :], sum(map(bool, first))
        if may_have_header and (table := _parse_with_header(first, body, subject, options)):
            return table
        if _has_graph_columns(first):
            return None
        if table := _parse_without_header(rows[start:], follows_blank[start], subject, options):
            return table
        is_data = cell_count > 1 and _are_values(first[1:]) and cell_count >= sum(map(bool, rows[-1])) - 1
        if is_data and cell_count > 2 * MAX_EDGE_LIST_WIDTH and 0 < abs(cell_count - len(body) - 1) <= 2:
            raise ValueError(f"{subject} has {len(body) + 1:,} rows of {cell_count:,} cells. A matrix must be square.")
        if (is_data and _are_values(first[:1])) or (cell_count > 1 and cell_count == sum(map(bool, body[0]))):
            return None  # the first row of another kind of table
    return None


def _has_graph_columns(header: list[str]) -> bool:
    names = [cell for cell in header if not VALUE_PATTERN.fullmatch(cell)]
    return bool(names and (headers.find_endpoint_columns(names) or headers.find_smiles_columns(names)))


def _are_values(cells: Iterable[str]) -> bool:
    return all(map(VALUE_PATTERN.fullmatch, cells))


def _count_cells(row: list[str]) -> int:
    """Count up to the last cell that is filled."""
    return next((count for count in range(len(row), 0, -1) if row[count - 1]), 0)


def _count_margin(rows: Rows) -> int:
    """Count the empty columns on the left."""
    return min(next(index for index, cell in enumerate(row) if cell) for row in rows)


def _is_numbering(names: Sequence[str]) -> bool:
    """Match 0, 1, 2 and 1, 2, 3, also after the prefix that R or a spreadsheet adds."""
    numbers = [re.sub(r"(?i)^(?:[vx]|column ?)", "", name) for name in names]
    return any(numbers == [str(index + base) for index in range(len(names))] for base in (0, 1))


def _parse_with_header(header: list[str], body: Rows, subject: str, options: ReaderOptions) -> SquareTable | None:
    margin, size = _count_margin([header, *body]), len(body)
    header, body = header[margin : _count_cells(header)], [row[margin:] for row in body]
    names, labels, width = header[-size:], [row[0] for row in body], max(map(_count_cells, body))
    shared_names = {name for name in set(labels) & set(header) if not VALUE_PATTERN.fullmatch(name)}
    is_certain = len(shared_names) >= max(MAX_EDGE_LIST_WIDTH, size * 0.75)
    if size < 2 or not (is_certain or _are_values(body[0][1:]) or _are_values(body[-1][1:])):
        return None
    is_named = len(shared_names) == size
    if (is_named or is_certain) and len(header) - size not in (0, 1):
        raise ValueError(f"{subject} has {size:,} rows for the {len(header) - 1:,} columns of its matrix.")
    if is_certain and (width > size + 1 or not all(names) or (not is_named and _has_moved_names(labels, names))):
        unmatched = format_list(sorted((set(labels) ^ set(header[1:])) - {""}))
        raise ValueError(
            f"The rows and columns of the matrix {subject} differ. Unmatched names: {unmatched or 'none'}."
        )
    if len(header) - size not in (0, 1) or len(set(names)) < size or not all(names) or width > size + 1:
        return None
    has_labels = len(header) > size or width > size
    if _are_values(names) and not _is_numeric_header(header, size):
        return None
    if (has_labels and sorted(labels) == sorted(names)) or is_named:
        values = _parse_values([row[1:] for row in body], size, labels, subject, options)
        return SquareTable(parse_matrix(values[:, pd.Index(names).get_indexer(labels)], subject, labels))
    rows = [row[has_labels:] for row in body]
    if _has_graph_columns(header) or not _are_values(rows[0] + rows[-1]) or (has_labels and len(set(labels)) < size):
        return None
    values = _parse_values(rows, size, labels if has_labels else names, subject, options)
    has_names = has_labels and not _is_numbering(labels)
    is_consistent = _is_numbering(names) or not has_names
    is_consistent |= list(map(headers.normalize_name, names)) == list(map(headers.normalize_name, labels))
    is_likely = size > 2 and (_is_adjacency_like(values) or (is_consistent and size > MAX_EDGE_LIST_WIDTH))
    if not is_likely and options.arrays != "matrices":
        return None  # a table of attributes or edges that happens to be square
    could_be_edge_list = _are_values(header) and width <= MAX_EDGE_LIST_WIDTH and options.arrays != "matrices"
    could_be_edge_list = could_be_edge_list and _has_distinct_endpoints(values)
    return SquareTable(parse_matrix(values, subject, labels if has_names else names), could_be_edge_list)


def _has_moved_names(labels: list[str], names: list[str]) -> bool:
    shared = set(labels) & set(names)
    return any(label != name and label in shared for label, name in zip(labels, names, strict=True))


def _is_numeric_header(header: list[str], size: int) -> bool:
    """Return whether the last `size` numbers of `header` are node ids, and not the first row of weights."""
    corner, names = header[:-size], header[-size:]
    if not corner:
        return size > 2 and _is_numbering(names)
    if corner[0]:
        return not _are_values(corner) and all(map(str.isdecimal, names))
    # An empty corner may be an empty diagonal.
    return all(map(str.isdecimal, names)) and (names == (ids := sorted(names, key=int)) or _is_numbering(ids))


def _parse_without_header(rows: Rows, follows_blank: bool, subject: str, options: ReaderOptions) -> SquareTable | None:
    margin, size = _count_margin(rows), len(rows)
    rows = [row[margin:] for row in rows]
    labels, width = [row[0] for row in rows], max(map(_count_cells, rows))
    has_labels = not _are_values(labels[:1]) and not _are_values(labels[-1:])
    has_labels |= width == size + 1 and size >= MAX_EDGE_LIST_WIDTH and _is_numbering(labels)
    rows = [row[has_labels:] for row in rows]
    counts = list(map(_count_cells, rows))
    if max(counts) not in (size, size - has_labels) or not _are_values(rows[0] + rows[-1]):
        return None
    is_lower = all(count <= index + 1 for index, count in enumerate(counts)) and counts[-1] >= size - 1
    is_upper = not any(any(row[:index]) for index, row in enumerate(rows))
    is_ragged = any(len(row) < size for row in rows)
    if (is_ragged and not is_lower) or (has_labels and len(set(labels)) < size):
        return None  # an adjacency list, or a truncated file
    values = _parse_values(rows, size, labels if has_labels else range(1, size + 1), subject, options)
    if (is_lower or is_upper) and not has_labels and size > 2:
        values = _restore_diagonal(values, is_lower, follows_blank if is_lower else margin > 0, is_ragged, subject)
    if options.arrays == "matrices" or size + has_labels > MAX_EDGE_LIST_WIDTH:
        return SquareTable(parse_matrix(values, subject, labels if has_labels else None))
    return _judge_small_table(values, subject, labels if has_labels else None)


def _restore_diagonal(values: np.ndarray, is_lower: bool, is_offset: bool, is_ragged: bool, subject: str) -> np.ndarray:
    """Without names, a triangle that omits its diagonal differs from a smaller one only by an empty row or column."""
    has_diagonal = _has_constant_diagonal(values)
    if is_offset and (not has_diagonal or np.isin(values[~np.isnan(values)], (0, 1)).all()):
        return np.pad(values, [(1, 0), (0, 1)] if is_lower else [(0, 1), (1, 0)], constant_values=np.nan)
    if is_ragged and not has_diagonal:
        raise ValueError(f"{subject} is a triangle that may omit its diagonal. Add row names, or a diagonal of 0.")
    return values


def _judge_small_table(values: np.ndarray, subject: str, names: list[str] | None) -> SquareTable | None:
    """A table without a header and with few columns has the shape of an edge list too."""
    is_likely = len(values) > 2 and _is_adjacency_like(values)
    if names and not is_likely:
        return None
    is_certain = (
        names or (np.nan_to_num(values[:, :2]) % 1).any() or (is_likely and not _has_distinct_endpoints(values))
    )
    return SquareTable(parse_matrix(values, subject, names), not is_certain, is_likely)


def _has_distinct_endpoints(values: np.ndarray) -> bool:
    """Return whether the first two columns are integer pairs without self-loops and repeats, as in an edge list."""
    pairs = np.sort(values[:, :2])
    is_valid = (pairs == pairs.round()).all() and (pairs[:, 0] != pairs[:, 1]).all()
    return bool(is_valid and len(np.unique(pairs, axis=0)) == len(pairs))


def _has_constant_diagonal(values: np.ndarray) -> bool:
    return np.unique(np.nan_to_num(np.diag(values), posinf=0, neginf=0).round(6)).tolist() in ([0], [1])


def _is_adjacency_like(values: np.ndarray) -> bool:
    finite = np.nan_to_num(values, posinf=0, neginf=0)
    return _has_constant_diagonal(values) or is_symmetric(finite, finite.T) or bool(np.isin(finite, (0, 1)).all())


def _parse_values(rows: Rows, size: int, labels: Iterable[object], subject: str, options: ReaderOptions) -> np.ndarray:
    """Return [size, size] numbers, with NaN for a missing cell."""
    cells = [cell for row in rows for cell in (row + [""] * size)[:size]]
    if options.decimal != "comma":
        with suppress(ValueError):
            return np.array([cell or "nan" for cell in cells], float).reshape(size, size)
    cells[:: size + 1] = [cell if re.search(r"\d", cell) else "" for cell in cells[:: size + 1]]  # X, a dash or Inf
    cells = [{"true": "1", "false": "0"}.get(cell.lower(), cell) for cell in cells]
    column = pd.Series(cells, np.repeat(list(labels), size), str, subject)
    try:
        values = parse_column(column, options)
    except ValueError as error:
        error.args = (str(error).replace(f"Column {subject!r}", subject),)
        raise
    if values.dtype == object:
        raise ValueError(f"{subject} is a square table with cells that are not numbers. Correct or clear them.")
    return values.astype(float).reshape(size, size)
