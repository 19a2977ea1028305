"""The TUDataset format (Morris et al. 2020): a directory or zip of NAME_A.txt, NAME_graph_indicator.txt and so on."""

import io
import re
from dataclasses import replace
from itertools import islice
from pathlib import PurePosixPath

import numpy as np
import pandas as pd

from graphcl_core import Graphs
from graphcl_core.data import check_indices
from graphcl_lab.data.edge_attributes import could_be_weights
from graphcl_lab.data.features import is_legacy_reading
from graphcl_lab.data.formatting import format_list
from graphcl_lab.data.input_files import InputFile
from graphcl_lab.data.limits import check_limit
from graphcl_lab.data.options import NONE, ReaderOptions
from graphcl_lab.data.read_result import ReadLog, ReadResult, has_asymmetric_rows
from graphcl_lab.data.tables.headers import require_column
from graphcl_lab.data.tables.layout_detection import MAX_PREAMBLE_ROWS, SPACE, detect_separator

FILE_PATTERN = re.compile(r"(.*)_(a|graph_indicator|(?:graph|node|edge)_(?:labels|attributes))\.txt", re.IGNORECASE)
DATA_LINE_PATTERN = re.compile(r'[\s"]*([-+.]?\d|nan\b)|.*[,;\t|] *[-+.\d]+ *$', re.IGNORECASE)


def is_tu_dataset(files: list[InputFile]) -> bool:
    """A single file such as patient_A.txt is an edge list, not a TUDataset."""
    parts = {match[2].lower() for file in files if (match := FILE_PATTERN.fullmatch(str(file)))}
    return "graph_indicator" in parts or ("a" in parts and len(parts) > 1)


def read_tu_dataset(files: list[InputFile], options: ReaderOptions) -> ReadResult:
    """Features are as in the paper: node labels and any continuous attributes, or else a constant."""
    matches = [(match, file) for file in files if (match := FILE_PATTERN.fullmatch(str(file)))]
    if len(stems := list({match[1].lower(): match[1] for match, _ in matches}.values())) > 1:
        raise ValueError(f"There are several TUDatasets here: {format_list(stems)}. Name the directory of one.")
    name, parts = PurePosixPath(stems[0]).name, {match[2].lower(): file for match, file in matches}
    for part, quantity in {"A": "edge rows", "graph_indicator": "nodes"}.items():
        if (file := parts.get(part.lower())) is None:
            raise ValueError(f"{name}_{part}.txt is missing; it lists the {quantity} of each graph.")
        file.check_record_count(b"\n", quantity)

    def read_features(entity: str, row_count: int) -> dict[str, np.ndarray]:
        features: dict[str, np.ndarray] = {}
        for suffix, dtype in {"labels": np.int64, "attributes": np.float32}.items():
            if file := parts.get(f"{entity}_{suffix}"):
                if len(matrix := _read_matrix(file, dtype)) > row_count:  # rows of only separators
                    matrix = matrix[~np.isnan(matrix).all(1)]
                if len(matrix) != row_count:
                    raise ValueError(f"There are {row_count:,} {entity} rows but {len(matrix):,} lines in {file}.")
                types = {f"type{index or ''}": column for index, column in enumerate(matrix.T)}
                features |= types if suffix == "labels" else {"attributes": matrix}
        return features

    indicator = _read_matrix(parts["graph_indicator"], np.int64)[:, 0]
    if (np.diff(indicator) < 0).any():
        raise ValueError(f"{name}_graph_indicator.txt must be sorted by graph.")
    ids, sizes = np.unique(indicator, return_counts=True)
    check_limit(len(ids), "graphs", name)
    edges = _read_matrix(parts["a"], np.int64) - 1
    if edges.shape[1] != 2:
        raise ValueError(f"{name}_A.txt must have two node numbers per line.")
    edges = check_indices(edges, len(indicator), f"With 1 subtracted from its node numbers, {name}_A.txt")
    log, node_features = ReadLog(), read_features("node", len(indicator))
    targets = {
        part: _read_targets(parts[part], ids, log) for part in ("graph_labels", "graph_attributes") if part in parts
    }
    edge_features = read_features("edge", len(edges))
    weights = _select_weights(edge_features, sizes, options)
    if options.edge_features:
        requested = [item for item in options.edge_features if item != NONE]
        edge_features = {
            item: edge_features[require_column(edge_features, item, "edge_features", name)] for item in requested
        }
    elif weights is not None:
        del edge_features["attributes"]
    label_kind = "multiclass" if "graph_labels" in parts else "regression"

    def build_graphs(directed: bool) -> Graphs:
        return Graphs.from_edges(
            sizes,
            edges,
            weights=weights,
            directed=directed,
            node_features=node_features,
            edge_features=edge_features,
            names=ids,
            labels=next(iter(targets.values()), None),
            info={"title": name, "kind": "graphs" if node_features else "social", "label_kind": label_kind},
        )

    graphs = build_graphs(bool(options.directed))
    if options.directed is None and not is_legacy_reading(options) and has_asymmetric_rows(graphs, len(edges)):
        # The file is an adjacency matrix, and one triangle of it is the usual way to store a symmetric one.
        if (edges[:, 0] <= edges[:, 1]).all() or (edges[:, 0] >= edges[:, 1]).all():
            graphs = replace(graphs, info=graphs.info | {"asymmetric_rows": True})
        else:
            graphs = build_graphs(True)
            log.add_note(f"The matrix in {name}_A.txt is not symmetric, so it is directed (--undirected ignores that)")
    log.add_dropped_edges(graphs, edges, pd.RangeIndex(1, len(edges) + 1), weights)
    if weights is not None:
        log.add_note(f"Edge weights are read from {name}_edge_attributes.txt (--weight-column none makes it a feature)")
    if len(targets) < 2:
        return ReadResult(graphs, log)
    frame = pd.DataFrame(targets["graph_attributes"], index=ids)
    frame.columns = [f"graph_attributes_{index + 1}" for index in frame] if frame.shape[1] > 1 else ["graph_attributes"]
    log.add_note(f"The label is graph_labels; --label can also name {format_list(frame.columns)}")
    return ReadResult(replace(graphs, info=graphs.info | {"label_candidates": ["label", *frame]}), log, frame)


def _select_weights(
    edge_features: dict[str, np.ndarray], sizes: np.ndarray, options: ReaderOptions
) -> np.ndarray | None:
    """The format has no file of weights, so weighted data sets store them as their only edge attribute."""
    attributes = edge_features.get("attributes")
    if attributes is None or attributes.shape[1] != 1 or options.weight_column == NONE or is_legacy_reading(options):
        return None
    return attributes[:, 0] if could_be_weights(attributes[:, 0], sizes) else None


def _read_targets(file: InputFile, graph_ids: np.ndarray, log: ReadLog) -> np.ndarray:
    """Return a row of `file` for each of `graph_ids`, which omit the graphs that have no nodes."""
    values = _read_matrix(file, float)
    if len(values) > len(graph_ids) > 0 and graph_ids[0] >= 1 and graph_ids[-1] == len(values):
        for position in [] if log.skipped else np.setdiff1d(np.arange(len(values)), graph_ids - 1).tolist():
            log.add_skipped(position + 1, "the graph has no nodes", str(position + 1), position)
        values = values[graph_ids - 1]
    if len(values) != len(graph_ids):
        raise ValueError(f"There are {len(graph_ids):,} graphs but {len(values):,} lines in {file}.")
    return values.astype(np.int64) if np.isfinite(values).all() and not (values % 1).any() else values


def _read_matrix(file: InputFile, dtype: type) -> np.ndarray:
    """Read numbers with any separator. A title or header, blank rows and empty columns are skipped."""
    try:
        with io.TextIOWrapper(file.open(), "utf-8-sig") as stream:
            lines = [line.rstrip("\n") for line in islice(stream, MAX_PREAMBLE_ROWS)]
        start = next((index for index, line in enumerate(lines) if DATA_LINE_PATTERN.match(line)), 0)
        separator = detect_separator(lines[start:], is_smiles_file=False)
        with io.TextIOWrapper(file.open(), "utf-8-sig") as stream:
            frame = pd.read_csv(
                stream,
                sep=r"\s+" if separator == SPACE else separator,
                decimal="," if separator != "," and any("," in line for line in lines[start:]) else ".",
                header=None,
                skiprows=start,
                dtype=float,
                skipinitialspace=True,
            )
    except pd.errors.EmptyDataError:
        return np.empty((0, 2), dtype)
    except ValueError as error:
        raise ValueError(f"{file} should hold equally many numbers in each line: {error}") from None
    matrix = frame.dropna(axis=1, how="all").to_numpy() if frame.notna().any(axis=None) else frame.to_numpy()
    if dtype is not np.int64:
        return matrix.astype(dtype, copy=False)
    matrix = matrix[~np.isnan(matrix).all(1)]
    if not (np.abs(matrix) < 2**53).all() or ((integers := matrix.astype(dtype)) != matrix).any():
        raise ValueError(f"{file} should hold integers, and equally many in each line.")
    return integers
