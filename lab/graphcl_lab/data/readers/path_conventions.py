"""Derives a file's role, its graph's name, and classes and splits from the paths in a directory or archive."""

import re
from collections import Counter
from dataclasses import replace
from itertools import takewhile
from pathlib import PurePosixPath

import numpy as np
import pandas as pd

from graphcl_lab.data.read_result import ReadResult
from graphcl_lab.data.tables.headers import LABEL_NAMES, match_columns

ROLE_PATTERNS = {
    "labels": "labels?|classes|metadata|targets",
    "nodes": "nodes?|node_?list|vertices",
    "edges": "edges|edge_?list|links",
}
SPLIT_PATTERN = re.compile(
    r"(?<![a-z])(train(?:ing)?|test(?:ing)?|val(?:id(?:ation)?)?|dev)(?:[-_ ]?(?:set|data))?(?![a-z])", re.I
)
UNLABELED_NAMES = ("unlabelled", "unlabeled", "unknown")


def parse_role(path: PurePosixPath) -> tuple[str | None, PurePosixPath]:
    """Return the role of a file and the graph that it belongs to: g1_nodes.csv gives "nodes" and g1."""
    if role := {".content": "nodes", ".cites": "edges"}.get(path.suffix.lower()):
        return role, path.with_suffix("")
    for role, pattern in ROLE_PATTERNS.items():
        if match := re.fullmatch(rf"(?:(.*)[-_. ])?(?:{pattern})", path.stem, re.IGNORECASE):
            return role, path.parent / (match[1] or "")
    return None, path.with_suffix("")


def partition_split_name(name: str) -> tuple[str, str]:
    """Return the split that `name` mentions, or "", and the rest in lower case: X_train gives "train" and "x"."""
    match = SPLIT_PATTERN.search(name)
    return match[1] if match else "", SPLIT_PATTERN.sub("", name, 1).strip("-_. ").lower()


def find_splits(paths: list[PurePosixPath]) -> list[str]:
    """Return each file's split, or "": from its directory or, if every file's name has one, from that name."""
    paths = _strip_common_prefix(paths)
    splits = [
        next((match[1] for part in path.parts[:-1] if (match := SPLIT_PATTERN.fullmatch(part))), "") for path in paths
    ]
    if not any(splits):
        splits = [partition_split_name(str(path.with_suffix("")))[0] for path in paths]
        splits = splits if all(splits) and len(set(map(str.lower, splits))) > 1 else [""] * len(paths)
    has_train = any(split.lower().startswith("train") for split in splits)
    # Beside control/, test/ is a class.
    is_class = not has_train and any(
        len(path.parts) > 1 and not split for path, split in zip(paths, splits, strict=True)
    )
    return [""] * len(paths) if is_class and all(len(path.parts) <= 2 for path in paths) else splits


def _strip_common_suffix(stems: list[PurePosixPath]) -> list[str]:
    """Map both sub-01_matrix and sub-01/matrix to sub-01, if all `stems` end alike."""
    tokens = [re.split(r"(?=[-_./ ])", str(stem)) for stem in stems]
    count = len(list(takewhile(lambda ends: len(set(ends)) == 1, zip(*map(reversed, tokens), strict=False))))
    return ["".join(parts[: len(parts) - count]).rpartition("/")[2] for parts in tokens]


def _strip_common_prefix(paths: list[PurePosixPath]) -> list[PurePosixPath]:
    levels = zip(*(path.parts[:-1] for path in paths), strict=False)
    prefix_length = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
    return [PurePosixPath(*path.parts[prefix_length:]) for path in paths]


def _get_graph_stem(path: PurePosixPath) -> PurePosixPath:
    """Map both g1/edges.csv and g1_edges.csv to g1."""
    role, stem = parse_role(path)
    return stem if role == "edges" and stem.name else path.with_suffix("")


def derive_graph_names(paths: list[PurePosixPath]) -> list[str]:
    """Return the shortest form of `paths` that is unique."""
    stems = list(map(_get_graph_stem, paths := _strip_common_prefix(paths)))
    forms = ([stem.name for stem in stems], list(map(str, stems)))
    return next((names for names in forms if len(set(names)) == len(names)), list(map(str, paths)))


def add_path_columns(result: ReadResult, paths: list[PurePosixPath], file_index: np.ndarray) -> ReadResult:
    """Subdirectories become classes, or a split if so named. `file_index` maps each graph to one of `paths`."""
    stems = list(map(_get_graph_stem, relative := _strip_common_prefix(paths)))
    forms = (
        [path.name for path in relative],
        [stem.name for stem in stems],
        relative,
        stems,
        _strip_common_suffix(stems),
        paths,
    )
    aliases = [np.array([str(name) for name in names], object)[file_index] for names in forms]
    frame = pd.DataFrame(index=aliases[-1]) if result.graph_frame is None else result.graph_frame
    splits = find_splits(paths)
    has_splits = any(splits)
    directories = [
        [part for part in stem.parts[:-1] if not (has_splits and SPLIT_PATTERN.fullmatch(part))] for stem in stems
    ]
    classes = [next(iter(parts), "") for parts in directories]
    labels = np.array(["" if name.lower() in UNLABELED_NAMES else name for name in classes], object)[file_index]
    if has_splits:
        frame = frame.assign(split=np.array(splits, object)[file_index])
    counts = Counter(filter(None, labels))
    if len(counts) > 1 and (max(counts.values()) > 1 or len(counts) == 2):
        column = "folder" if match_columns(frame, LABEL_NAMES) else "label"
        frame = frame.assign(**{column: labels})
        result.log.add_note(f"The names of the subdirectories are the column {column}")
    return replace(result, graph_frame=frame, aliases=aliases)
