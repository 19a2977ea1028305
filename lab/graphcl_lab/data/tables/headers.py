"""Identifies columns by their conventional names, ignoring case, spaces and punctuation."""

import re
from collections.abc import Collection, Iterable, Sequence
from itertools import chain

from graphcl_lab.data.formatting import format_list
from graphcl_lab.data.options import AmbiguousInputError, format_flag

ENDPOINT_NAMES = (
    *[("source", "target"), ("from", "to"), ("src", "dst"), ("src", "dest"), ("src", "tgt"), ("src", "trg")],
    *[("origin", "destination"), ("source", "destination"), ("sender", "receiver"), ("sender", "recipient")],
    *[(f"{stem}1", f"{stem}2") for stem in ("node", "vertex", "id", "protein", "gene")],
    *[("nodea", "nodeb"), ("follower", "followee"), ("caller", "callee"), ("citing", "cited"), ("ego", "alter")],
)
WEAK_ENDPOINT_NAMES = (("u", "v"), ("head", "tail"), ("v1", "v2"))  # these could also be the names of two nodes
PAIR_PATTERN = re.compile(
    r"(\w{3,}?)[1a] \1[2b]"
    r"|(?:source|from|src|first)(\w+) (?:target|to|dst|second)\2|(\w+)(?:source|from) \3(?:target|to)"
)
ROW_NAME_COLUMN = "column 1"  # pandas and R leave the header cell above their row names empty
GRAPH_NAMES = ("graphid", "graph", "graphname", "gid", "networkid", "network")
NODE_NAMES = ("id", "nodeid", "node", "vertex", "name", "nodename")
RECORD_NAMES = (
    *("name", "moleculename", "compoundname", "id", "molid", "moleculeid", "compoundid", "cid", "chemblid"),
    *("moleculechemblid", "cmpdchemblid", "zincid", "compound", "molecule", "title", "iupac", "identifier"),
)
KEY_NAMES = (*GRAPH_NAMES, "file", "filename", "image", "path", *RECORD_NAMES, *NODE_NAMES)
LABEL_NAMES = ("label", "labels")
COMMON_NAMES = frozenset((*KEY_NAMES, *LABEL_NAMES))
NON_FEATURE_NAMES = (*NODE_NAMES, "num", "no", "index", "idx", "row", "unnamed0", "", "split", "fold")
NON_LABEL_NAMES = (*KEY_NAMES, *NON_FEATURE_NAMES, "set", "subset", "weight", "scaffold")


def normalize_name(name: object) -> str:
    return re.sub(r"[\W_]+", "", str(name).casefold())


def match_columns(columns: Iterable[str], names: Sequence[str]) -> list[str]:
    """Return the `columns` whose normalized name is in `names`, in the order of `names`."""
    matches = (column for column in columns if normalize_name(column) in names)
    return sorted(matches, key=lambda column: names.index(normalize_name(column)))


def find_column(columns: Collection[str], name: str) -> str | None:
    """Return the only column that matches `name`, which may be a 1-based number in a table without a header."""
    if name in columns:
        return name
    matches = match_columns(columns, [normalize_name(name)]) or match_columns(columns, [f"column{name}"])
    return matches[0] if normalize_name(name) and len(matches) == 1 else None


def find_columns(columns: Collection[str], names: Iterable[str]) -> list[str]:
    return [column for name in names if (column := find_column(columns, name))]


def require_column(columns: Collection[str], name: str, option: str, subject: str) -> str:
    if (column := find_column(choices := list(columns), name)) is None:
        hint = f"There are: {format_list(choices, 30)}." if choices else "There are none to choose from."
        message = f"{subject} has no column {name!r} for {format_flag(option)}. {hint}"
        raise AmbiguousInputError(message, [option], choices)
    return column


def find_smiles_columns(columns: Collection[str]) -> list[str]:
    return match_columns(columns, ["smiles", "smi"]) or [name for name in columns if "smiles" in normalize_name(name)]


def find_endpoint_columns(columns: Iterable[str], allow_weak: bool = True) -> list[str]:
    """Return the source and target columns of an edge list, or an empty list."""
    pairs = (*ENDPOINT_NAMES, *WEAK_ENDPOINT_NAMES) if allow_weak else ENDPOINT_NAMES
    suffixes = ("", "id", "node", "nodeid", "name")
    variants = [[name + suffix for name in pair] for pair in pairs for suffix in suffixes]
    columns = match_columns(columns, list(chain(*variants)))  # one pass over cells that may be many or long
    for names in variants:
        if len(matches := match_columns(columns, names)) == 2 == len(set(map(normalize_name, matches))):
            return matches
    return []


def find_pair_stem(names: Sequence[str]) -> str | None:
    """Return what two `names` such as "Person A" and "Person B", or "from_city" and "to_city", have in common."""
    match = PAIR_PATTERN.fullmatch(" ".join(map(normalize_name, names)))
    return next(filter(None, match.groups())) if match else None


def is_identifier(column: str) -> bool:
    """Match names such as "Compound ID" and "drug_name"."""
    return bool(re.search(r"(?i:[\W_](id|name))$|[a-z](ID|Id|Name)$", column))
