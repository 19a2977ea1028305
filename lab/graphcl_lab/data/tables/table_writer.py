"""Writes tables atomically, with text escaped so that a spreadsheet does not evaluate it as a formula."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import IO

import numpy as np
import pandas as pd

from graphcl_core.runtime import open_output

MAX_SHEET_ROWS = 2**20  # including the header
OUTPUT_HEADER_PATTERN = re.compile(
    r"name,(.*,)?(e0(,e1\b|$)|uncertainty.*,nearest,)"  # embed and predict
    r"|query,rank,name,distance\b"  # search
    r"|name,node,(.*,)?importance,"  # explain
    r"|(.*,)?views,score,std,seeds,gain,"  # sweep
    r"|data,method,against,metric,"  # compare
    r"|data,.*,mean,std,seeds,paper,"  # reproduce
)


def _escape_formula(value: object) -> object:
    """Prefix an apostrophe to text that a spreadsheet would evaluate, unless it is a negative number."""
    is_formula = isinstance(value, str) and value.lstrip(" ").startswith(tuple("=+-@\t\r\n"))
    return f"'{value}" if is_formula and not re.fullmatch(r"-[0-9]+(\.[0-9]+)?", str(value)) else value


def write_csv(table: pd.DataFrame, path: str | Path, input_paths: Iterable[str], separator: str = ",") -> None:
    escaped = table.copy()
    for name in table.select_dtypes(exclude=["number", "bool"]):
        escaped[name] = pd.Series([_escape_formula(value) for value in table[name]], table.index, dtype=object)
    with open_output(path, input_paths) as temporary_path:
        escaped.rename(columns=_escape_formula).to_csv(temporary_path, index=False, sep=separator)


def write_table(table: pd.DataFrame, path: str | Path, input_paths: Iterable[str]) -> None:
    """Write `table` in the format that the suffix of `path` specifies."""
    check_table_format(path)
    suffix = Path(path).suffix.lower()
    if suffix in (".csv", ".tsv"):
        return write_csv(table, path, input_paths, "\t" if suffix == ".tsv" else ",")
    with open_output(path, input_paths) as temporary_path, temporary_path.open("wb") as file:
        if suffix == ".npy":
            np.save(file, np.ascontiguousarray(table.to_numpy(np.float32)), allow_pickle=False)
        elif suffix == ".xlsx":
            _write_workbook(table, file)
        else:
            table.to_parquet(file, index=False)


def _write_workbook(table: pd.DataFrame, file: IO[bytes]) -> None:
    from xlsxwriter.worksheet import Worksheet

    def write_text(sheet: Worksheet, row: int, column: int, text: str, *style: object) -> int | None:
        return sheet.write_string(row, column, text, *style) if text else None

    if len(table) >= MAX_SHEET_ROWS:
        raise ValueError(f"A sheet holds {MAX_SHEET_ROWS - 1:,} rows, and there are {len(table):,}. Write a .csv.")
    with pd.ExcelWriter(file, engine="xlsxwriter") as workbook:
        workbook.book.add_worksheet("graphs").add_write_handler(str, write_text)  # disables formulas and links
        table.to_excel(workbook, sheet_name="graphs", index=False, freeze_panes=(1, 1))


def check_table_format(path: str | Path, allow_array: bool = True) -> None:
    suffixes = [".csv", ".tsv", ".xlsx", ".parquet", *[".npy"] * allow_array]
    if Path(path).suffix.lower() not in suffixes:
        raise ValueError(f"The output must be a file whose name ends in {', '.join(suffixes)}; got {str(path)!r}.")


def is_output_table(suffix: str, open_file: Callable[[], IO[bytes]]) -> bool:
    """Return whether the file's header is that of one of the lab's output tables."""
    with open_file() as stream:
        try:
            return bool(OUTPUT_HEADER_PATTERN.match(",".join(map(str, _read_header(suffix.lower(), stream)))))
        except Exception:  # each parser has its own exception types, and the lab's outputs raise none
            return False


def _read_header(suffix: str, stream: IO[bytes]) -> Iterable[object]:
    if suffix == ".xlsx":
        return pd.read_excel(stream, nrows=0, engine="calamine").columns
    if suffix == ".parquet":
        from pyarrow.parquet import read_schema

        return read_schema(stream).names
    return stream.readline(2**16).decode().rstrip().split("\t")
