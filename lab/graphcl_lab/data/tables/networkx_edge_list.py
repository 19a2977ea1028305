"""Parses the output of `nx.write_edgelist`, whose tuples and attribute dicts contain unquoted separators."""

import ast
import re
from functools import cache

import pandas as pd

TUPLE = r"\((?:[^()]|\([^()]*\))*\)"
NUMPY_SCALAR_PATTERN = re.compile(r"np\.\w+\(([^()]*)\)|np\.(True|False)_")
FIRST_LINE_PATTERN = re.compile(rb"(?:\s|#.*\n)*+(.*)")


def parse_networkx_edge_list(data: bytes, name: str) -> pd.DataFrame | None:
    """Return the rows of `data` by 1-based line number, or None if its first row has no tuple and no dict.

    With dicts, the columns are "source", "target" and their keys. Otherwise they are numbered from 0.
    """
    first = next(FIRST_LINE_PATTERN.finditer(data))[1].decode().strip()
    start = re.match(rf"{TUPLE}([ \t,;|])", first) or re.search(r"([ \t,;|])(?:\{(?:'.*)?\}$|\(.*,.*\))", first)
    if start is None:
        return None
    separator = r"\s" if start[1] == " " else re.escape(start[1])
    node = rf"({TUPLE}|[^{separator}]+)"
    pattern = re.compile(rf"{node}{separator}+{node}(?:{separator}+(.*))?")
    has_dicts = first.endswith("}")
    if not has_dicts and not ((match := pattern.fullmatch(first)) and re.fullmatch(TUPLE, match[1])):
        return None
    parse_attributes, rows = cache(_parse_dict), {}
    for number, line in enumerate(map(str.strip, data.decode().split("\n")), 1):
        if not line or line.startswith("#"):
            continue
        try:
            if not (match := pattern.fullmatch(line)):
                raise ValueError(line)
            source, target, rest = match.groups("")
            rows[number] = (
                {**parse_attributes(rest or "{}"), "source": source, "target": target}
                if has_dicts
                else dict(enumerate([source, target, *filter(None, re.split(separator, rest))]))
            )
        except ValueError, SyntaxError, TypeError, RecursionError, MemoryError:
            raise ValueError(
                f"Row {number} of {name} is not two nodes followed by their edge's attributes: {line[:80]!r}. If node "
                "names contain spaces, write the file with delimiter='\\t'."
            ) from None
    frame = pd.DataFrame(list(rows.values()), index=list(rows))
    return frame.fillna({"weight": 1}) if "weight" in frame else frame  # the default of networkx


def _parse_dict(text: str) -> dict[str, object]:
    attributes = {**ast.literal_eval(NUMPY_SCALAR_PATTERN.sub(r"\1\2", text))}
    return {str(key): value for key, value in attributes.items() if not isinstance(value, dict)}
