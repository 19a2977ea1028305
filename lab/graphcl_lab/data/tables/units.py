"""Parses a column of measurements that are written with their unit, such as "12%" or "3.5 nM"."""

import re
import unicodedata

import numpy as np
import pandas as pd

from graphcl_lab.data.formatting import format_list
from graphcl_lab.data.options import ReaderOptions
from graphcl_lab.data.tables.column_parsing import MISSING_NUMBER_PATTERN, factorize_strings, parse_column

MEASUREMENT_PATTERN = re.compile(
    r"((?:[<>]=?|[≤≥~≈])?\s*[-+−]?[.,]?\d(?:[\d.,' ]*\d)?(?:[eE][-+]?\d+)?)\s*(%|°[CF]?|[^\W\d_]+(?:/[^\W\d_]+)*)?"
)
MOLAR_EXPONENTS = {"fM": -15, "pM": -12, "nM": -9, "uM": -6, "mM": -3, "M": 0}
# Other suffixes may belong to classes, such as the stages 1a and 2b.
KNOWN_UNIT_PATTERN = re.compile(
    r"%|°[cf]?|[fpnumck]m|[pnumk]g|[num]s|[umd]l|ppm|ev|k?hz|k?da|k?cal|kj|min|sec|(hour|day|week|month|year)s?|.+/.+",
    re.IGNORECASE,
)
MAX_CLASS_COUNT = 10


def parse_measurements(column: pd.Series, options: ReaderOptions) -> tuple[np.ndarray, str] | None:
    """Return the numbers and their unit, or None if `column` does not hold measurements with a unit.

    Molar concentrations are converted to their most frequent unit. Any other mixture of units raises ValueError.
    """
    codes, cells = factorize_strings(column)
    cells = [unicodedata.normalize("NFKC", cell).replace("μ", "u") for cell in cells]
    matches = [MEASUREMENT_PATTERN.fullmatch(cell) for cell in cells]
    cell_units = np.array([match and (match[2] or "") for match in matches], object)[codes]
    units = pd.Series(cell_units).value_counts().index.tolist()
    present_count = sum(not MISSING_NUMBER_PATTERN.fullmatch(cell.lower()) for cell in cells)
    numbers = {match[1] for match in matches if match}
    if not any(units) or sum(map(bool, matches)) <= present_count / 2:
        return None
    is_continuous = len(numbers) > MAX_CLASS_COUNT or any("." in number for number in numbers)
    is_spaced = all(" " in match[0] for match in matches if match) and len(numbers) > 2
    if not (is_continuous or is_spaced or any(map(KNOWN_UNIT_PATTERN.fullmatch, units))):
        return None
    if len(units) > 1 and not MOLAR_EXPONENTS.keys() >= set(units):
        rows = [f"{unit or 'no unit'} in row {column.index[np.argmax(cell_units == unit)]}" for unit in units]
        raise ValueError(f"Column {column.name!r} mixes units: {format_list(rows)}. Convert them to one unit.")
    stripped = np.array([match[1] if match else cell for match, cell in zip(matches, cells, strict=True)], object)
    values = parse_column(pd.Series(stripped[codes], column.index, str, column.name), options)
    if values.dtype == object:
        return None
    if len(units) > 1:
        values = values * 10.0 ** np.array(
            [MOLAR_EXPONENTS[unit or units[0]] - MOLAR_EXPONENTS[units[0]] for unit in cell_units]
        )
    return values, units[0]
