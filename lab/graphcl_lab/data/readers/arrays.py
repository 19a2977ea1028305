"""Decides whether arrays are images or adjacency matrices, and finds the labels among named arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import sparse

from graphcl_lab.data.formatting import format_list
from graphcl_lab.data.options import AmbiguousInputError, ReaderOptions
from graphcl_lab.data.read_result import ReadLog, ReadResult
from graphcl_lab.data.readers import images, matrices
from graphcl_lab.data.readers.matrices import Array, MatrixSet
from graphcl_lab.data.readers.path_conventions import partition_split_name
from graphcl_lab.data.tables import headers
from graphcl_lab.data.tables.table_reader import Table

SAMPLE_SIZE = 64  # arrays of a stack that are inspected
LABEL_KEYS = ("y", "label", "labels", "target", "targets", "class", "classes")
NAME_KEYS = ("name", "names", "id", "ids")
ADJACENCY_KEYS = ("a", "adj", "adjs", "adjacency", "matrix", "matrices", "connectivity")


@dataclass
class ImageSet:
    pixels: np.ndarray
    names: Sequence[str] | None = None
    frame: pd.DataFrame | None = None  # one row per image


def convert_arrays(
    source: MatrixSet | ImageSet, nodes: Table | None, options: ReaderOptions, log: ReadLog
) -> ReadResult:
    if isinstance(source, MatrixSet):
        return matrices.convert_matrices(source, nodes, options, log)
    result = images.read_array(source.pixels, options)
    result.log.notes += log.notes
    if not options.arrays and source.pixels.ndim == 3 and source.pixels.shape[1] == source.pixels.shape[2]:
        result.log.add_note("The arrays are read as images (--arrays matrices reads them as adjacency matrices)")
    graphs = replace(result.graphs, names=np.array(source.names, object)) if source.names else result.graphs
    return replace(result, graphs=graphs, graph_frame=source.frame)


def parse_array(array: Array, subject: str, options: ReaderOptions) -> MatrixSet | ImageSet:
    """Parse one matrix, or a stack of matrices or images."""
    if array.ndim < 3 and options.arrays != "images":
        return MatrixSet([matrices.parse_matrix(array, subject)])
    if not isinstance(array, np.ndarray):
        rows, size = sparse.csr_array(array.reshape(-1, array.shape[-1])), array.shape[-2]
        return matrices.parse_matrices([rows[start : start + size] for start in range(0, rows.shape[0], size)])
    stack = _orient_stack(array)
    if stack is None and options.arrays == "matrices":
        raise ValueError(
            f"{subject} must have the shape [matrices, n, n] or [n, n, matrices]; got {list(array.shape)}."
        )
    if stack is None or _is_image_stack(stack, array.shape, subject, options):
        return ImageSet(array)
    return matrices.parse_matrices(stack)


def parse_array_list(
    arrays: Sequence[Array], names: Sequence[str] | None, options: ReaderOptions
) -> MatrixSet | ImageSet:
    dense = [array for array in arrays if isinstance(array, np.ndarray)]
    if len(dense) == len(arrays) and len({array.shape for array in dense}) == 1:
        stack = np.stack(dense)
        if stack.ndim == 3 and stack.shape[1] != stack.shape[2]:  # the first axis is known to count the items
            return ImageSet(stack, names) if options.arrays != "matrices" else matrices.parse_matrices(stack, names)
        return replace(parse_array(stack, "The list of arrays", options), names=names)
    return matrices.parse_matrices(arrays, names)


def _orient_stack(array: np.ndarray) -> np.ndarray | None:
    """Return `array` as [matrices, n, n], or None if it has no such axes."""
    if array.ndim == 4 and 1 in array.shape[1::2]:  # a single channel
        array = array[:, 0] if array.shape[1] == 1 else array[..., 0]
    if array.ndim != 3 or not array.size or array.dtype.kind not in "biuf":
        return None
    stacks = [stack for stack in (array, np.moveaxis(array, 2, 0)) if stack.shape[1] == stack.shape[2]]
    return max(stacks, key=_has_adjacency_structure, default=None)


def _sample_stack(stack: np.ndarray) -> np.ndarray:
    return stack[:: -(-len(stack) // SAMPLE_SIZE)]


def _has_adjacency_structure(stack: np.ndarray) -> bool:
    """Return whether most matrices are symmetric, or all have one value on the diagonal, and not as a background."""
    sample = np.nan_to_num(_sample_stack(stack).astype(np.float32), posinf=0, neginf=0)
    if np.mean([matrices.is_symmetric(matrix, matrix.T) for matrix in sample]) > 0.5:
        return True
    return np.unique(np.diagonal(sample, axis1=1, axis2=2)).tolist() in ([0], [1])


def _is_image_stack(stack: np.ndarray, shape: tuple[int, ...], subject: str, options: ReaderOptions) -> bool:
    if options.arrays:
        return options.arrays == "images"
    if images.COLOR_FEATURE in options.features or options.segments != ReaderOptions.segments:
        return True
    if {matrices.INDEX_FEATURE, matrices.NAME_FEATURE} & set(options.features) or _has_adjacency_structure(stack):
        return False
    values = np.unique(_sample_stack(stack)).astype(float)
    levels = values * (255 if values[-1] <= 1 else 1)
    has_pixel_range = levels[0] >= 0 and levels[-1] <= 255
    has_gray_levels = len(values) > 2 or values[-1] == 255
    if has_pixel_range and (shape[1] != shape[2] or (has_gray_levels and np.allclose(levels, levels.round(), 0, 1e-3))):
        return True
    raise AmbiguousInputError(
        f"{subject} has the shape {list(shape)} and is not symmetric, so it could hold images or the adjacency "
        "matrices of directed graphs. Specify --arrays images or --arrays matrices.",
        ["arrays"],
        ["images", "matrices"],
    )


def parse_named_arrays(arrays: Mapping[str, Array], subject: str, options: ReaderOptions) -> MatrixSet | ImageSet:
    """Parse a stack, one stack per split or several matrices. Vectors of matching length are their columns."""
    keys = _select_keys(arrays, subject, options)
    if arrays[keys[0]].ndim == 2:
        source = parse_array_list([arrays[key] for key in keys], keys, options)
    else:
        stack = arrays[keys[0]] if len(keys) == 1 else np.concatenate([arrays[key] for key in keys])
        source = parse_array(stack, subject, options)
    count, columns = len(source.items if isinstance(source, MatrixSet) else source.pixels), {}
    others = {key: np.asarray(array) for key, array in arrays.items() if key not in keys and not sparse.issparse(array)}
    if len(keys) > 1 and arrays[keys[0]].ndim > 2:
        splits = [partition_split_name(key)[0] for key in keys]
        columns["split"] = np.repeat(splits, [arrays[key].shape[0] for key in keys])
        parts = {partition_split_name(key): key for key in others}
        for name in [name for split, name in parts if split == splits[0]]:
            if all((split, name) in parts for split in splits):
                others[name] = np.concatenate([others.pop(parts[split, name]) for split in splits])
    ignored = []
    for key, array in others.items():
        array = array.astype(str) if array.dtype.kind == "S" else array
        array = array.ravel() if array.ndim == 2 and 1 in array.shape else array
        if array.shape == (count,) and key.lower() in NAME_KEYS:
            source.names = array.astype(str).tolist()
        elif array.shape == (count,):
            columns["label" if key.lower() in LABEL_KEYS and "label" not in others.keys() | columns else key] = array
        elif not _set_node_names(source, array):
            if key.lower() in LABEL_KEYS and count > 1 and not options.label and options.labels is None:
                raise ValueError(f"{subject} has {count:,} graphs, but {key!r} has the shape {list(array.shape)}.")
            ignored.append(key)
    if ignored and isinstance(source, MatrixSet):
        source.notes.append(f"Arrays of {subject} that are ignored: {format_list(ignored)}")
    return replace(source, frame=pd.DataFrame(columns) if columns else None)


def _select_keys(arrays: Mapping[str, Array], subject: str, options: ReaderOptions) -> list[str]:
    if options.sheet:
        return [headers.require_column(arrays, options.sheet, "sheet", subject)]
    if not (keys := [key for key, array in arrays.items() if array.ndim > 2]):
        keys = [key for key, array in arrays.items() if array.ndim == 2 and array.shape[0] == array.shape[1] > 1]
        if not keys:
            shapes = format_list([f"{key} {list(array.shape)}" for key, array in arrays.items()])
            raise ValueError(f"{subject} has no square matrix and no stack of matrices or images. It has: {shapes}.")
        return keys
    splits, names = zip(*map(partition_split_name, keys), strict=True)
    if len(keys) == 1 or (all(splits) and len(set(names)) == 1):
        return keys
    square_keys = [key for key in keys if arrays[key].shape[1] == arrays[key].shape[2]]
    if len(selected := headers.match_columns(keys, ADJACENCY_KEYS) or square_keys) == 1:
        return selected
    raise AmbiguousInputError(
        f"{subject} has several stacks: {format_list(keys)}. Choose one with --sheet.", ["sheet"], keys
    )


def _set_node_names(source: MatrixSet | ImageSet, array: np.ndarray) -> bool:
    """Use `array` as the node names if it holds a distinct string for each row of every matrix."""
    if isinstance(source, ImageSet) or array.dtype.kind != "U" or array.shape != (len(np.unique(array)),):
        return False
    items, names = [item for item in source.items if isinstance(item, matrices.Matrix)], array.tolist()
    if any(item.size != len(names) or item.node_names for item in items):
        return False
    for item in items:
        item.node_names = names
    return True
