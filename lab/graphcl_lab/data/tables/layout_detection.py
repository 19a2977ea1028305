"""Detects the separator, first row and header of a table from a sample of its rows."""

import re
from collections import Counter
from collections.abc import Iterable

from graphcl_lab.data.options import ReaderOptions
from graphcl_lab.data.tables import headers

MAX_PREAMBLE_ROWS = 50
SPACE = " "
COMMENT_PATTERN = re.compile(r"[#%]+(?: .*)?|```\w*|sep=.")
NUMBER_PATTERN = re.compile(r"[-+]?[\d.,]*\d\.?(e[-+]?\d+)?", re.IGNORECASE)
type Rows = list[list[str]]


def looks_like_smiles(cells: Iterable[str]) -> bool:
    """Return whether most `cells` parse as SMILES. Single letters such as B, C and N could be node names."""
    cells = [cell for cell in cells if cell]
    if sum(bool(re.fullmatch(r"[BCNOPSFIbcnops\[*][!-~]{2,}", cell)) for cell in cells) <= len(cells) / 2:
        return False
    from graphcl_lab.data.readers.smiles import is_valid_smiles

    return sum(map(is_valid_smiles, cells)) >= 0.7 * len(cells)


def detect_separator(lines: list[str], is_smiles_file: bool) -> str:
    """Return the separator that occurs in the most `lines`. Space is the last resort, since names contain spaces."""
    lines = [re.sub(r'"[^"]*"', "_", line).strip(" ") for line in lines if not COMMENT_PATTERN.fullmatch(line)]
    lines = [line.split(SPACE)[0] if is_smiles_file else line for line in lines if line.strip()]
    counts = {separator: sum(separator in line for line in lines) for separator in "\t;,|"}
    best = max(counts, key=counts.__getitem__)
    space_count = sum(len(line.split()) > 1 for line in lines)
    has_equal_widths = len({len(line.split()) for line in lines}) == 1
    if best == "\t" and has_equal_widths and counts[best] < space_count:  # a mix of tabs and spaces
        return SPACE
    if counts[best] >= len(lines) / 2 or (counts[best] > 1 and best in lines[-1]):
        return best
    return SPACE if space_count >= len(lines) / 2 or is_smiles_file else best if counts[best] else ","


def find_known_header(rows: Rows, options: ReaderOptions) -> int | None:
    """Return the index of the row with the most known column names. Ties go to the widest row, then the first."""
    requested = {headers.normalize_name(name) for name in options.column_names if not name.isdigit()} - {""}
    widths = [sum(map(bool, row)) for row in rows]
    min_width = min(2, _get_modal_width(widths))
    best_index, best_score = None, (0, 0)
    for index, row in enumerate(rows[:MAX_PREAMBLE_ROWS]):
        names = {cell: headers.normalize_name(cell) for cell in set(row) if cell and not NUMBER_PATTERN.fullmatch(cell)}
        if widths[index] < min_width and "smiles" not in names.values():
            continue
        if widths[index] > max(filter(None, map(len, rows[index + 1 :])), default=len(row)):
            continue  # a title that was split into words
        strong = (requested & set(names.values())).union(headers.find_endpoint_columns(names, allow_weak=False))
        strong |= {cell for cell in headers.find_smiles_columns(names) if len(cell) < 30}
        weak = {cell for cell, name in names.items() if name in headers.COMMON_NAMES}
        # A word such as "graph" or "source" may be a node name if it recurs in other rows or follows a full row.
        recurs = any((strong | weak) & set(other) for other in rows[index + 1 :] if other != row)
        follows_data = best_index is None and index > 0 and widths[index - 1] >= widths[index]
        if (recurs and follows_data) if strong else (recurs or follows_data):
            continue
        if (strong or weak) and (score := (3 * len(strong) + len(weak), widths[index])) > best_score:
            best_index, best_score = index, score
    return best_index


def find_short_header(lines: list[str], rows: Rows, separator: str, options: ReaderOptions) -> int | None:
    """Return the index of a header that has no cell above the row names, as R's `write.table` writes it.

    Unquoted decimal commas also make rows longer than their header, so unique first cells do not suffice.
    """
    known_index = find_known_header(rows, options)
    index = next((i for i, row in enumerate(rows) if any(row)), 0) if known_index is None else known_index
    body = [row for row in rows[index + 1 :] if any(row)]
    if not body or any(len(row) != len(rows[index]) + 1 for row in body) or not any(row[-1] for row in body):
        return None
    row_names = [row[0] for row in body]
    is_quoted = all(line.startswith('"') for line in lines[index:] if line.strip())
    is_numbered = row_names == [str(number) for number in range(1, len(body) + 1)]
    is_unambiguous = is_quoted or separator == "\t" or (is_numbered and separator != "," and known_index is not None)
    return index if is_unambiguous and len(set(row_names)) == len(row_names) else None


def _get_modal_width(widths: list[int]) -> int:
    """Return the most common nonzero width. Ties go to the later rows."""
    return Counter(filter(None, reversed(widths))).most_common(1)[0][0] if any(widths) else 0


def detect_layout(rows: Rows, options: ReaderOptions, is_space_separated: bool) -> tuple[int, bool]:
    """Return the index of the table's first row, and whether that row is a header."""
    may_have_header = options.header is not False or "header" in options.defaults
    if may_have_header and (header_index := find_known_header(rows, options)) is not None:
        return header_index, True
    widths = [sum(map(bool, row)) for row in rows]
    if not (modal_width := _get_modal_width(widths)):
        return 0, False
    is_number = NUMBER_PATTERN.fullmatch

    def is_table_row(row: list[str], width: int) -> bool:
        if width < min(modal_width, 2) or (width != modal_width and row[0].startswith(("#", "%"))):
            return False
        return not is_space_separated or width + (not row[0]) == modal_width or any(map(is_number, row[:2]))

    start = next(index for index, row in enumerate(rows) if is_table_row(row, widths[index]))
    if options.header is not None:
        return start, options.header
    first, body = rows[start], [row for row in rows[start + 1 :] if any(row)]
    body_cells = {cell for row in body for cell in row if cell}
    if body and body_cells.isdisjoint(first):
        for index, cell in enumerate(first):
            column = [row[index] for row in body if index < len(row) and row[index]]
            if column and not is_number(cell) and all(map(is_number, column)):
                return start, True
    if body and not first[0]:  # pandas and R write an empty header cell above their row numbers
        return start, True
    if body_cells and (stem := headers.find_pair_stem(first[:2])):  # a header, unless the nodes are named alike
        return start, not any(stem in headers.normalize_name(cell) for cell in body_cells)
    is_data = (cell in body_cells or is_number(cell) or looks_like_smiles([cell]) for cell in first)
    return start, not (is_space_separated or any(is_data))
