"""Parses a column of free-form cells into identifiers, numbers or categories."""

import re
import unicodedata
from collections.abc import Callable

import numpy as np
import pandas as pd

from graphcl_lab.data.options import AmbiguousInputError, ReaderOptions

MISSING_VALUE_TOKENS = ("NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "<NA>", "?")  # not "Na", sodium
MISSING_NUMBER_PATTERN = re.compile(r"|n/?a|nan|null|none|n\.?d\.?|<na>|missing|unknown|[-–—?.]+|#[a-z/0]+[!?]?")
BOOLEANS = {"true": True, "false": False, "1": True, "0": False}
VECTOR_PATTERN = re.compile(r"[\[(]\s*([-+.\d][^\[\]()]*)[\])]")
CENSORED_PATTERN = re.compile(r"(?:[<>]=?|[≤≥~≈])\s*(?=[-+]?[\d.])")
NUMERIC_ID_PATTERN = re.compile(r"0[0-9]+|[0-9]{16,}")  # as a float, it would lose leading zeros or its last digits
DECIMAL_FORMATS = {
    "point": (r"[-+]?(?:\d*|[1-9]\d{0,2}(?:[, ']\d{3})+)(?:\.\d*)?(?:e[-+]?\d+)?", str.maketrans("", "", ", '")),
    "comma": (r"[-+]?(?:\d*|[1-9]\d{0,2}(?:[. ']\d{3})+)(?:,\d*)?(?:e[-+]?\d+)?", str.maketrans(",", ".", ". '")),
}


def format_cell(value: object) -> str:
    """Format integral floats without ".0", since spreadsheets and pandas can convert the id 7 to 7.0."""
    if isinstance(value, str):
        return unicodedata.normalize("NFC", value).replace("\xa0", " ").strip()
    if isinstance(value, float | np.floating):
        return "" if np.isnan(value) else str(int(value) if float(value).is_integer() else value)
    return "" if value is None or value is pd.NA or value is pd.NaT else str(value)


def to_strings(column: pd.Series) -> pd.Series:
    """Convert cells to stripped strings, with "" for a missing value."""
    if isinstance(column.dtype, pd.StringDtype):
        return column.fillna("").str.strip()
    if column.dtype.kind in "iu" and not column.hasnans:
        return column.astype(str)
    return pd.Series([format_cell(value) for value in column], column.index, dtype=str, name=column.name)


def to_floats(cells: list[str]) -> np.ndarray:
    return np.array(pd.to_numeric(np.array(cells, object), errors="coerce"), float)


def has_vectors(column: pd.Series) -> bool:
    first = column.dropna().head(1).tolist() if column.dtype == object else []
    return bool(first) and np.ndim(first[0]) > 0


def parse_vectors(column: pd.Series) -> list[object] | None:
    """Return a vector or None for each cell, if `column` holds lists of numbers or their text, such as "[1, 2]"."""
    if has_vectors(column):
        vectors = [cell if isinstance(cell, list | tuple) or np.ndim(cell) else None for cell in column]
        return (
            None
            if any(isinstance(item, str) for vector in vectors if vector is not None for item in vector)
            else vectors
        )
    if not VECTOR_PATTERN.fullmatch(next(filter(None, map(format_cell, column.array)), "")):
        return None
    codes, cells = factorize_strings(column)
    try:
        vectors = [list(map(float, re.split(r"[,;\s]+", cell[1:-1].strip(" ,")))) if cell else None for cell in cells]
    except ValueError:
        return None
    return [vectors[code] for code in codes]


def parse_booleans(values: np.ndarray) -> pd.Categorical | None:
    """Return the text `values` as booleans, if each is a spelling of one or is missing."""
    codes, cells = pd.factorize(values)
    if not len(cells) or not all(cell.lower() in BOOLEANS or cell in MISSING_VALUE_TOKENS for cell in cells):
        return None
    return pd.Categorical(np.array([*(BOOLEANS.get(cell.lower()) for cell in cells), None], object)[codes])


def factorize_strings(column: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Return a code per cell and the string of each code, so that a repeated value is parsed only once."""
    codes, raw_cells = pd.factorize(column if isinstance(column.dtype, pd.StringDtype) else to_strings(column))
    cells = [cell.strip() for cell in raw_cells.tolist()] + [""] * bool((codes < 0).any())
    merged_codes, unique_cells = pd.factorize(np.array(cells, object))
    return merged_codes[codes], unique_cells.tolist()


def parse_column(column: pd.Series, options: ReaderOptions, strict: bool = True) -> np.ndarray:
    """Return numbers with NaN for missing values, or else strings with None.

    If `strict`, an invalid cell in a numeric column is an error, since it would silently make the column categorical.
    """
    if pd.api.types.infer_dtype(column) in ("integer", "floating", "mixed-integer-float"):
        codes, numbers = np.arange(len(column)), column.astype("Float64").to_numpy(float, na_value=np.nan)
    else:
        codes, cells = factorize_strings(column)
        try:
            numbers = _parse_numbers(cells, column, codes, options)
        except ValueError:
            if strict:
                raise
            numbers = None
        if numbers is None:
            return np.array([cell or None for cell in cells], object)[codes]
    if strict and np.isinf(numbers).any():
        raise ValueError(f"{_describe_cell(column, np.isinf(numbers)[codes])}, which is infinite. Correct or clear it.")
    is_integral = (np.abs(numbers) < 2**53).all() and not (numbers % 1).any()
    return (numbers.astype(np.int64) if is_integral else numbers)[codes]


def _describe_cell(column: pd.Series, is_invalid: np.ndarray) -> str:
    first, *others = np.flatnonzero(is_invalid)
    suffix = f" (and {len(others):,} more like it)" if others else ""
    return f"Column {column.name!r} has {format_cell(column.iloc[first])!r} in row {column.index[first]}{suffix}"


def _compute_mask(predicate: Callable[[str], object], cells: list[str]) -> np.ndarray:
    return np.array([bool(predicate(cell)) for cell in cells], bool)


def _parse_numbers(cells: list[str], column: pd.Series, codes: np.ndarray, options: ReaderOptions) -> np.ndarray | None:
    """Return the number in each of the unique `cells`, or None if the column is text."""
    numbers = to_floats(cells)
    if np.isnan(numbers).sum() == ("" in cells) and options.decimal != "comma":
        return None if any(map(NUMERIC_ID_PATTERN.fullmatch, cells)) else numbers
    cells = [unicodedata.normalize("NFKC", cell).lower().replace("−", "-") for cell in cells]
    is_censored = _compute_mask(CENSORED_PATTERN.match, cells)
    if not is_censored.any() and not any(re.match(r"[-+.,]*\d", cell) for cell in cells):
        return None
    for index in np.flatnonzero(is_censored) if options.censored else ():
        cells[index] = "" if options.censored == "drop" else CENSORED_PATTERN.sub("", cells[index])
    is_missing = _compute_mask(MISSING_NUMBER_PATTERN.fullmatch, cells)
    parses = [
        to_floats([cell.translate(translation) if re.fullmatch(pattern, cell) else "" for cell in cells])
        for name, (pattern, translation) in sorted(DECIMAL_FORMATS.items(), key=lambda item: item[0] != options.decimal)
        if options.decimal in (None, name) or "decimal" in options.defaults
    ]
    valid_parses = [numbers for numbers in parses if (is_missing | ~np.isnan(numbers)).all()]
    # If no cell has a comma, the point in 1.234 is a decimal point.
    is_ambiguous = len(valid_parses) == 2 and not options.decimal
    if is_ambiguous and (has_comma := ~is_missing & _compute_mask(lambda cell: "," in cell, cells)).any():
        raise AmbiguousInputError(
            f"{_describe_cell(column, has_comma[codes])}, where the comma could be a decimal or thousands separator. "
            "Specify --decimal comma or --decimal point.",
            ["decimal"],
            list(DECIMAL_FORMATS),
        )
    if valid_parses:
        return valid_parses[0]
    numbers = max(parses, key=lambda numbers: np.isfinite(numbers).sum())
    is_valid, is_invalid = np.isfinite(numbers), ~is_missing & np.isnan(numbers)
    if is_valid.any() and (is_censored & is_invalid).any():
        raise AmbiguousInputError(
            f"{_describe_cell(column, (is_censored & is_invalid)[codes])}, which is a bound and not a measurement. "
            "Use --censored drop to treat such values as missing, or --censored bound to use the bound as the value.",
            ["censored"],
            ["drop", "bound"],
        )
    # A few integers mixed with text, such as 1, 2 and 3+, are classes.
    if is_valid[codes].sum() >= is_invalid[codes].sum() and (is_valid.sum() > 10 or (numbers[is_valid] % 1).any()):
        raise ValueError(f"{_describe_cell(column, is_invalid[codes])}, in a numeric column. Correct or clear it.")
    return None
