"""Reads text, workbook and Parquet tables, with any separator, a title above the header, blank rows or no header."""

import csv
import io
import re
import zipfile
from collections import Counter
from dataclasses import dataclass, field, replace
from itertools import islice, pairwise

import numpy as np
import pandas as pd

from graphcl_lab.data.input_files import InputFile
from graphcl_lab.data.limits import BYTES, LIMITS, check_limit
from graphcl_lab.data.options import ReaderOptions
from graphcl_lab.data.tables import layout_detection
from graphcl_lab.data.tables.column_parsing import format_cell, to_strings
from graphcl_lab.data.tables.cxsmiles import quote_cxsmiles, separate_names
from graphcl_lab.data.tables.headers import find_endpoint_columns, find_smiles_columns
from graphcl_lab.data.tables.layout_detection import COMMENT_PATTERN, SPACE, Rows, detect_layout
from graphcl_lab.data.tables.networkx_edge_list import parse_networkx_edge_list

SMILES_SUFFIXES = (".smi", ".smiles", ".ism", ".can")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")
EDGE_SUFFIXES = (".edges", ".edgelist", ".el", ".ncol", ".cites")
TEXT_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".dat", ".content", *EDGE_SUFFIXES, *SMILES_SUFFIXES)
TABLE_SUFFIXES = (*TEXT_SUFFIXES, *WORKBOOK_SUFFIXES, ".parquet")
SAMPLE_ROW_COUNT = 200  # for layout detection
CELLS_PER_CHUNK = 1_000_000  # as Python strings, cells take ten times their final memory
LONG_CELL_PATTERN = re.compile(r'([^,;\t| "]{1000})[^,;\t| "]+')  # the csv module refuses a cell above 128 KiB


@dataclass
class Table:
    """`frame` is indexed by 1-based row number. Without a header, its columns are "column 1", "column 2" and so on."""

    name: str
    frame: pd.DataFrame
    has_header: bool = True
    notes: list[str] = field(default_factory=list)
    preamble: str = ""  # the lines of a text file above the table, including comments

    @classmethod
    def from_frame(cls, frame: pd.DataFrame, name: str = "the DataFrame") -> Table:
        if any(frame.index.names) or frame.index.dtype.kind not in "iu":
            frame = frame.reset_index(names=[level or "name" for level in frame.index.names], allow_duplicates=True)
        has_header = not all(isinstance(column, int) for column in frame.columns)
        names = _deduplicate_names([format_cell(column) if has_header else "" for column in frame.columns])
        return cls(name, frame.set_axis(names, axis=1), has_header)


def read_tables(file: InputFile, options: ReaderOptions) -> list[Table]:
    """Return the table in `file`, or one table for each non-empty sheet."""
    if file.suffix == ".parquet":
        return [_read_parquet(file)]
    tables = _read_workbook(file, options) if file.suffix in WORKBOOK_SUFFIXES else [_read_text(file, options)]
    if not (tables := [table for table in tables if len(table.frame)]):
        raise ValueError(f"{file} has no rows of data.")
    return tables


def _read_parquet(file: InputFile) -> Table:
    from pyarrow import ArrowException
    from pyarrow.parquet import ParquetFile

    try:
        parquet = ParquetFile(io.BytesIO(file.read()))
        check_limit(parquet.metadata.num_rows, "edge rows", str(file))
        groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
        check_limit(sum(group.total_byte_size for group in groups), BYTES, str(file))
        return Table.from_frame(parquet.read().to_pandas(), str(file))
    except ArrowException as error:
        raise ValueError(f"Cannot read Parquet file {file}: truncated or corrupt ({error}). Write it again.") from None


def _read_workbook(file: InputFile, options: ReaderOptions) -> list[Table]:
    from python_calamine import CalamineError

    content = io.BytesIO(file.read())
    try:
        if zipfile.is_zipfile(content):
            check_limit(sum(item.file_size for item in zipfile.ZipFile(content).infolist()), BYTES, str(file))
        content.seek(0)
        sheets = pd.read_excel(content, None, header=None, dtype=object, na_filter=False, engine="calamine")
    except (CalamineError, zipfile.BadZipFile) as error:
        raise ValueError(f"Cannot read workbook {file}: corrupt or encrypted ({error}). Save it again.") from None
    tables = []
    for name, sheet in sheets.items():
        frame = pd.DataFrame({column: to_strings(sheet[column]) for column in sheet})
        if (frame != "").any(axis=None):
            frame = frame.loc[:, (frame != "").any()]
            rows = frame.head(SAMPLE_ROW_COUNT).to_numpy().tolist()
            start, has_header = detect_layout(rows, options, is_space_separated=False)
            tables.append(_build_table(f"{file}/{name}", frame.iloc[start + has_header :], rows, start, has_header))
    return tables


def _read_text(file: InputFile, options: ReaderOptions) -> Table:
    if file.size > LIMITS["edge rows"] // 1000:
        with file.open() as stream:
            comment_count = sum(line.strip()[:1] in b"#%" for line in islice(stream, SAMPLE_ROW_COUNT))
        file.check_record_count(b"\n", "edge rows", tolerance=comment_count + 1)
    data = quote_cxsmiles(file.read_utf8(options.encoding))
    if re.match(rb"\s*<(!doctype|html|\?xml)", data[:200], re.IGNORECASE):
        raise ValueError(f"{file} is a web page or XML, not a table. If it was downloaded, fetch the raw file.")
    if (frame := parse_networkx_edge_list(data, str(file))) is not None:
        return Table.from_frame(frame, str(file))
    lines = _sample_lines(data)
    separator = layout_detection.detect_separator(lines, file.suffix in SMILES_SUFFIXES)
    data = _uncomment_header(data) if separator == SPACE else data
    rows = _sample_rows(data, separator, file)
    if not any(map(any, rows)):
        raise ValueError(f"{file} is empty.")
    if (index := layout_detection.find_short_header(lines, rows, separator, options)) is not None:
        data = data.replace(lines[index].encode(), f'""{separator}{lines[index]}'.encode(), 1)
        rows = _sample_rows(data, separator, file)
    if (header_index := layout_detection.find_known_header(rows, options)) is None:
        # Comments are removed only now, since a header may start with % or #. Blanking them preserves row numbers.
        if any(prefix in data for prefix in (b"#", b"%", b"```", b"sep=")):
            data = re.sub(f"(?m)^(?:{COMMENT_PATTERN.pattern})$".encode(), b"", data)
        if file.suffix in SMILES_SUFFIXES and separator == SPACE:  # the rest of the line after the SMILES is its name
            data, separator = separate_names(data), "\t"
        rows = _sample_rows(data, separator, file)
    start, has_header = detect_layout(rows, options, is_space_separated=separator == SPACE)
    if header_index is None and file.suffix in (*SMILES_SUFFIXES, ".cites", ".content") and not options.header:
        start, has_header = next((index for index, row in enumerate(rows) if any(row)), 0), False
    if has_header and find_smiles_columns(rows[start]):
        check_limit(data.count(b"\n") - start - 1, "graphs", str(file))
    width = max(map(len, rows[start:]))
    try:
        chunks = pd.read_csv(
            io.BytesIO(data),
            sep=r"\s+" if separator == SPACE else separator,
            header=None,
            names=range(width + (width < 100)),  # one extra column, for a trailing separator
            skiprows=start,
            dtype=str,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            chunksize=max(1, CELLS_PER_CHUNK * (8 if width > 256 else 1) // width),  # each column has a fixed cost
        )
        frame = pd.concat(pd.DataFrame({column: to_strings(chunk[column]) for column in chunk}) for chunk in chunks)
    except pd.errors.ParserError as error:
        reason = str(error).removeprefix("Error tokenizing data. C error: ").strip()
        raise ValueError(f"{file} has an unclosed quote or a row with too many cells ({reason}).") from None
    frame.index += start
    table = _build_table(str(file), frame.iloc[int(has_header) :], rows, start, has_header)
    return replace(table, preamble="\n".join(lines[:start]).strip())


def _uncomment_header(data: bytes) -> bytes:
    """Strip the "#" from a header such as NumPy's "# source target", where it would count as a column."""
    for line, next_line in pairwise(_sample_lines(data)):
        names = line.split()[1:] if COMMENT_PATTERN.fullmatch(line) and not COMMENT_PATTERN.fullmatch(next_line) else []
        if len(names) == len(next_line.split()) and (find_endpoint_columns(names) or find_smiles_columns(names)):
            return data.replace(line.encode(), SPACE.join(names).encode(), 1)
    return data


def _sample_lines(data: bytes) -> list[str]:
    return [line.decode().rstrip("\n") for line in islice(io.BytesIO(data), SAMPLE_ROW_COUNT)]


def _sample_rows(data: bytes, separator: str, file: InputFile) -> Rows:
    lines = [LONG_CELL_PATTERN.sub(r"\1", line) if len(line) > 100_000 else line for line in _sample_lines(data)]
    lines = [SPACE.join(line.split()) if separator == SPACE else line for line in lines]
    try:
        return [[cell.strip() for cell in row] for row in csv.reader(lines, delimiter=separator, skipinitialspace=True)]
    except csv.Error as error:
        raise ValueError(f"Cannot parse {file} as a table ({error}).") from None


def _build_table(name: str, frame: pd.DataFrame, rows: Rows, start: int, has_header: bool) -> Table:
    header = rows[start] if has_header else []
    is_filled = (frame != "").to_numpy()
    if has_header and (is_too_long := is_filled[:, len(header) :].any(1)).any():
        raise ValueError(
            f"Row {frame.index[is_too_long.argmax()] + 1} of {name} has more cells than the header in row {start + 1}. "
            "Quote any value that contains the separator (such as a decimal comma), or name every column."
        )
    row_mask = is_filled.any(1)
    if has_header:  # concatenated files repeat their header
        repeats = np.flatnonzero((frame.iloc[:, 0] == header[0]).to_numpy())
        row_mask[repeats] &= (frame.iloc[repeats, : len(header)].to_numpy() != np.array(header, object)).any(1)
    names = [*header, *[""] * (frame.shape[1] - len(header))]
    frame = frame.set_axis(_deduplicate_names(names), axis=1).set_axis(frame.index + 1)
    frame = frame.loc[:, is_filled.any(0) | np.array(names, bool)]
    note = f"{name}: the table starts in row {start + 1}; the rows above it were ignored"
    return Table(name, frame if row_mask.all() else frame[row_mask], has_header, [note] * any(map(any, rows[:start])))


def _deduplicate_names(names: list[str]) -> list[str]:
    unique, counts = [], Counter[str]()
    for number, name in enumerate(names, 1):
        counts[name] += 1
        unique.append(f"column {number}" if not name else name if counts[name] == 1 else f"{name} ({counts[name]})")
    return unique
