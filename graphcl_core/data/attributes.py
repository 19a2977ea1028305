"""What the name and values of a node or edge attribute say about its role, whatever the source."""

import re
from collections.abc import Collection, Mapping, Sequence
from numbers import Real

import numpy as np
import pandas as pd

type Values = np.ndarray | pd.Series | pd.Categorical
WEIGHT = "weight"
MAX_CATEGORY_CODE = 20
CATEGORY_PATTERN = re.compile(
    r"type|class|label|group|kind|categor|element|atom|communit|partition|cluster$|role|[\W_]id$", re.I
)
PYG_COLUMN_PATTERN = re.compile(r"(x|edge_attr)\d*")  # in PyG graphs, integers under these names are categories
# These three patterns match normalized names.
IDENTIFIER_PATTERN = re.compile(
    r"(node|edge|vertex|shared)?(id|name)|node|vertex|suid|idoriginal|networkxkey|num|no|index|idx|row|unnamed0|"
)
WEIGHT_SYNONYM_PATTERN = re.compile(
    r"value|wt?|\w*(weight|strength)|weight\w+|counts?|freq(uency)?|corr(elation)?|similarity|connectivity"
)
GROUPING_PATTERN = re.compile(r"(.*split|set|subset|partition|fold|subject|patient|participant|group)(id)?")
IDENTIFIER_SUFFIX_PATTERN = re.compile(r"(?i:[\W_](id|name))$|[a-z](ID|Id|Name)$")
# If a tool's marker attributes are present, its other attributes describe a drawing.
LAYOUT_ATTRIBUTES = {
    ("r", "g", "b", "size"): ("x", "y", "z", "r", "g", "b", "size"),  # Gephi
    ("vx",): ("x", "y", "vx", "vy", "fx", "fy"),  # D3
    ("SUID",): ("selected", "shared_interaction", "shared interaction"),  # Cytoscape
}
MAX_GRID_STEPS = 128
MAX_UNIQUE_FRACTION = 0.8  # of the values of a vocabulary; names have more


def normalize_name(name: object) -> str:
    return re.sub(r"[\W_]+", "", str(name).casefold())


def is_category_name(name: str) -> bool:
    """Whether integers under `name` are codes of categories, as opposed to quantities."""
    return CATEGORY_PATTERN.search(name) is not None


def has_few_levels(numbers: np.ndarray) -> bool:
    """Whether `numbers` have a few distinct values that are small integers in some unit, so that they may be codes."""
    levels = pd.unique(numbers).astype(float)
    if not 1 < len(levels := levels[~np.isnan(levels)]) <= MAX_CATEGORY_CODE or np.isinf(levels).any():
        return False
    positions = np.outer(np.arange(1, MAX_GRID_STEPS + 1), (levels - levels.min()) / np.ptp(levels))
    return bool((abs(positions - positions.round()) < 0.001).all(1).any())


def is_grouping_name(name: object) -> bool:
    """Whether a column of this name assigns graphs to a split, or to groups such as subjects."""
    return GROUPING_PATTERN.fullmatch(normalize_name(name)) is not None


def list_layout_attributes(names: Collection[str]) -> list[str]:
    layouts = [layout for markers, layout in LAYOUT_ATTRIBUTES.items() if all(name in names for name in markers)]
    return [name for name in names if any(name in layout for layout in layouts)]


def is_identifier(name: str, values: Values, graph_index: np.ndarray, ids: Values | None = None) -> bool:
    """Whether an attribute names its nodes or edges, or their graph's group, as opposed to describing them.

    `values`, `graph_index` and the node `ids` have one item for each node or edge. A missing value is None or NaN.
    """
    normalized = normalize_name(name)
    if IDENTIFIER_PATTERN.fullmatch(normalized) or normalized in ("split", "fold"):
        return True
    array = np.asarray(values)
    array, graph_index = array[rows := np.flatnonzero(pd.notna(array))], graph_index[rows]
    if not len(array) or (pd.api.types.infer_dtype(array).startswith("mixed") and any(map(np.ndim, array))):
        return False
    codes, distinct = pd.factorize(array)

    def count_pairs() -> int:
        return len(pd.unique(graph_index.astype(np.int64) << 32 | codes))

    if is_grouping_name(name) and count_pairs() == len(pd.unique(graph_index)):
        return True
    if IDENTIFIER_SUFFIX_PATTERN.search(name) and count_pairs() > MAX_UNIQUE_FRACTION * len(array):
        return True
    if normalized in ("label", "value") and ids is not None:
        pairs = zip(array, np.asarray(ids)[rows], strict=True)
        if all(str(value).removesuffix(".0") == str(node_id) for value, node_id in pairs):
            return True
    limit = MAX_UNIQUE_FRACTION * len(array) if normalized == "label" else max(MAX_CATEGORY_CODE, len(array) / 2)
    if len(distinct) <= limit:
        return False
    numbers = np.asarray(pd.to_numeric(distinct, errors="coerce"), float)
    is_text = np.isnan(numbers).mean() >= 0.5
    return bool(is_text or (is_category_name(name) and not np.nan_to_num(numbers % 1).any()))


def list_weight_attributes(edges: Sequence[Mapping[str, object]]) -> list[str]:
    """The keys that hold the weights: "weight" in any letter case, and the first that matches WEIGHT_SYNONYM_PATTERN.

    Such a synonym is an ordinary attribute if it is ever 0 or not a number, or if its edge has a "weight" too.
    """
    all_keys = dict.fromkeys(key for edge in edges for key in edge)
    keys = [key for key in all_keys if normalize_name(key) == WEIGHT]
    for key in all_keys:
        if key not in keys and WEIGHT_SYNONYM_PATTERN.fullmatch(normalize_name(key)):
            values = [edge[key] if edge.keys().isdisjoint(keys) else None for edge in edges if key in edge]
            if all(isinstance(value, Real) and value for value in values):
                return [*keys, key]
    return keys


def get_weight(edge: Mapping[str, object], keys: Sequence[str]) -> object:
    """The first value of `keys` that is not missing, or else 1."""
    return next((value for key in keys if (value := edge.get(key)) is not None and value == value), 1)
