"""Reads a list of files, by dispatching their contents to the reader of that kind of data."""

from dataclasses import replace
from pathlib import PurePosixPath

import numpy as np
import pandas as pd

from graphcl_lab.data.dataset_registry import LocatedSource
from graphcl_lab.data.formatting import format_list
from graphcl_lab.data.input_files import InputFile
from graphcl_lab.data.limits import SizeLimitError, check_limit
from graphcl_lab.data.options import ReaderOptions
from graphcl_lab.data.read_result import ReadLog, ReadResult
from graphcl_lab.data.readers import arrays, graph_files, images, matrices, molecules, networks, tu
from graphcl_lab.data.readers.array_files import MATRIX_MARKET_SUFFIX, NUMPY_SUFFIXES
from graphcl_lab.data.readers.arrays import ImageSet
from graphcl_lab.data.readers.file_classification import ClassifiedFiles, classify_files, is_edge_list
from graphcl_lab.data.readers.graph_files import ParsedGraph
from graphcl_lab.data.readers.matrices import Matrix, MatrixSet
from graphcl_lab.data.readers.path_conventions import add_path_columns, derive_graph_names, find_splits, parse_role
from graphcl_lab.data.source_files import IGNORED_FILE_PATTERN
from graphcl_lab.data.tables.table_reader import TABLE_SUFFIXES, Table

SUPPORTED_FORMATS = (
    "tables of SMILES or edges (CSV, TSV, text, Excel, Parquet), SMI, SDF, GraphML, GML, GEXF, node-link JSON, "
    "adjacency matrices (NPY, NPZ, MTX, square tables), TUDataset, images, and directories or archives of them"
)
GRAPH_SUFFIXES = {*TABLE_SUFFIXES, *graph_files.READERS, *molecules.SDF_SUFFIXES, *NUMPY_SUFFIXES, MATRIX_MARKET_SUFFIX}
PICKLE_SUFFIXES = (".pkl", ".pickle", ".gpickle", ".pt", ".pth", ".joblib")


def read_files(
    files: list[InputFile], source: LocatedSource, options: ReaderOptions, nodes: Table | None
) -> tuple[ReadResult, Table | None]:
    """Return the graphs in `files`, and the label table among `files` if there is one."""
    if tu.is_tu_dataset(files):
        return tu.read_tu_dataset(files, options), None
    if any(images.IDX_IMAGES_PATTERN.search(str(file)) for file in files):
        return images.read_idx(files, options), None
    log, source_name = ReadLog(), source.paths[0].name or str(source.paths[0])
    candidates = [file for file in files if len(files) == 1 or not IGNORED_FILE_PATTERN.match(file.path.name)]
    image_files = [file for file in candidates if file.suffix in images.IMAGE_SUFFIXES]
    data_files = [file for file in candidates if file.suffix in GRAPH_SUFFIXES or (len(files) == 1 and not file.suffix)]
    if len(image_files) <= len(data_files):
        image_files = []  # they illustrate the graphs
    if not image_files and not data_files:
        has_pickle = any(file.suffix in PICKLE_SUFFIXES for file in files)
        hint = " Pickles are never opened, since they can run code." * has_pickle
        raise ValueError(f"{source_name} has no file in a supported format.{hint} Supported: {SUPPORTED_FORMATS}.")
    check_limit(len(data_files), "graphs", source_name)
    used_paths = {file.path for file in (*image_files, *data_files)}
    data_files = [file for file in data_files if not image_files or file.suffix in TABLE_SUFFIXES]
    contents = classify_files(data_files, source.input_files, options, log)
    if ignored := [file for file in candidates if file.path not in used_paths]:
        log.add_note(f"Files of other types are ignored: {format_list(ignored)}")
    if image_files:
        contents.labels = contents.labels or [item for item in contents.graphs.values() if isinstance(item, Table)]
        paths = [file.path for file in image_files]
        graphs, is_valid = images.read_images(map(InputFile.read, image_files), derive_graph_names(paths), options, log)
        result = add_path_columns(ReadResult(graphs, log), paths, np.flatnonzero(is_valid))
    elif _separate_arrays(contents, options, log):
        result = _read_arrays(contents, options, nodes, log)
    elif any(isinstance(item, pd.DataFrame) for item in contents.graphs.values()):
        result = _read_molecules(contents, source_name, options, log)
    else:
        result = _read_networks(contents, source_name, options, nodes, log)
    contents.labels = _merge_label_tables(contents.labels)
    if len(contents.labels) > 1 and options.labels is None:
        names = [table.name for table in contents.labels]
        raise ValueError(f"Several tables could hold the labels: {format_list(names)}. Choose one with --labels FILE.")
    return result, next(iter(contents.labels), None)


def _merge_label_tables(tables: list[Table]) -> list[Table]:
    """Concatenate the label tables of different splits."""
    if not all(find_splits([PurePosixPath(table.name) for table in tables]) or [""]):
        return tables
    if len({tuple(table.frame) for table in tables}) > 1:
        return tables
    frame = pd.concat(table.frame.rename(lambda row, name=table.name: f"{row} of {name}") for table in tables)
    return [replace(tables[0], name=format_list([table.name for table in tables]), frame=frame)]


def _separate_arrays(contents: ClassifiedFiles, options: ReaderOptions, log: ReadLog) -> bool:
    """Return whether the source consists of arrays. If not, remove the arrays that are not graphs of their own."""
    kinds = [item for item in contents.graphs.values() if not isinstance(item, ValueError)]
    has_networks = any(
        isinstance(item, list) or (isinstance(item, Table) and is_edge_list(item, options)) for item in kinds
    )
    has_molecules = any(isinstance(item, pd.DataFrame) for item in kinds)
    is_array_source = not (has_networks or has_molecules) and any(
        isinstance(item, MatrixSet | ImageSet) for item in kinds
    )
    ignored = []
    for path, item in list(contents.graphs.items()) if has_networks or has_molecules else ():
        if (
            isinstance(item, MatrixSet)
            and isinstance(item.items[0], Matrix)
            and len(item.items) == 1
            and len(kinds) > 2
            and not has_molecules
        ):
            contents.graphs[path] = [graph_files.parse_networkx(item.items[0].to_networkx())]
        elif isinstance(item, MatrixSet | ImageSet) or path.suffix.lower() in NUMPY_SUFFIXES:
            ignored.append(path)
            del contents.graphs[path]
    if ignored:
        log.add_note(f"Arrays beside other data are ignored: {format_list(ignored)}")
    return is_array_source


def _read_arrays(contents: ClassifiedFiles, options: ReaderOptions, nodes: Table | None, log: ReadLog) -> ReadResult:
    if len(contents.nodes) > 1 and not nodes:
        raise ValueError("Several tables could describe the nodes of the matrices. Choose one with --nodes FILE.")
    nodes, paths = nodes or next(iter(contents.nodes.values()), None), list(contents.graphs)
    if len(paths) == 1 and isinstance(item := contents.graphs[paths[0]], MatrixSet | ImageSet):
        is_single = isinstance(item, MatrixSet) and len(item.items) == 1 and not item.names
        return arrays.convert_arrays(replace(item, names=[paths[0].stem]) if is_single else item, nodes, options, log)
    parts = []
    for (path, item), name in zip(contents.graphs.items(), derive_graph_names(paths), strict=True):
        if isinstance(item, ImageSet):
            raise ValueError(f"{path} holds images, so it must be read by itself. For matrices, use --arrays matrices.")
        if not isinstance(item, MatrixSet):
            item = MatrixSet([item if isinstance(item, ValueError) else ValueError(f"{path} is not a square matrix.")])
        names = [name] if len(item.items) == 1 else [f"{name}/{key}" for key in item.names or range(len(item.items))]
        parts.append(replace(item, names=names))
    file_index = np.arange(len(paths)).repeat([len(part.items) for part in parts])
    source = MatrixSet.concat(parts)
    if len(file_index) > len(paths):  # so that patients.npy and controls.npy can be classes
        frame = pd.DataFrame(index=source.names) if source.frame is None else source.frame
        source.frame = frame.assign(file=[paths[index].stem for index in file_index])
    result = matrices.convert_matrices(source, nodes, options, log, [str(paths[index]) for index in file_index])
    return add_path_columns(result, paths, file_index[[isinstance(item, Matrix) for item in source.items]])


def _read_networks(
    contents: ClassifiedFiles, source_name: str, options: ReaderOptions, nodes: Table | None, log: ReadLog
) -> ReadResult:
    paths = list(contents.graphs)
    parts, part_names, file_index, errors = [], [], [], list[ValueError]()
    pending: list[tuple[ParsedGraph, str, str]] = []  # consecutive graph files are converted together, for speed

    def flush_pending() -> None:
        if pending:
            graphs, names, locations = map(list, zip(*pending, strict=True))
            parts.append(graph_files.build_network(graphs, names, locations))
            part_names.append(locations[0] if len(set(locations)) == 1 else source_name)
            pending.clear()

    for index, ((path, item), name) in enumerate(zip(contents.graphs.items(), derive_graph_names(paths), strict=True)):
        if isinstance(item, list):
            names = [name] if len(item) == 1 else _derive_member_names(item, f"{name}/" if len(paths) > 1 else "")
            pending += zip(item, names, names if len(item) > 1 else [str(path)], strict=True)
            file_index += [index] * len(item)
            continue
        role, stem = parse_role(path)
        try:
            if isinstance(item, ValueError):
                raise item
            assert isinstance(item, Table)
            network = networks.read_edge_list(item, name, options, log)
        except ValueError as error:
            if isinstance(error, SizeLimitError) or (role == "edges" and len(contents.nodes) == 1):
                raise
            log.add_skipped(str(path), str(error), name, len(file_index) + len(errors))
            errors.append(error)
            continue
        flush_pending()
        node_table = contents.nodes.get(stem) if len(contents.nodes) > 1 else None
        parts.append(networks.add_node_table(network, node_table, options, ReadLog()))
        part_names.append(str(path))
        file_index += [index] * len(network.names)
    flush_pending()
    if not parts:
        raise errors[0] if errors else ValueError(f"{source_name} has tables of nodes or labels, but no edges.")
    nodes = nodes or (next(iter(contents.nodes.values())) if len(contents.nodes) == 1 else None)
    result = networks.convert_network(networks.concat_networks(parts, part_names), nodes, options, log)
    if len(paths) == 1 or len(file_index) != len(result.graphs):  # a node table may have added graphs
        return result
    return add_path_columns(result, paths, np.array(file_index))


def _derive_member_names(graphs: list[ParsedGraph], prefix: str) -> list[str]:
    """Name the `graphs` of one file by their name or id attribute if it is unique, or else by number."""
    names = [str(graph.attributes.get("name") or graph.attributes.get("id") or "") for graph in graphs]
    is_unique = all(names) and len(set(names)) == len(names)
    return [f"{prefix}{name if is_unique else number}" for number, name in enumerate(names, 1)]


def _read_molecules(contents: ClassifiedFiles, source_name: str, options: ReaderOptions, log: ReadLog) -> ReadResult:
    if other_paths := [path for path, item in contents.graphs.items() if isinstance(item, list | Table)]:
        raise ValueError(f"{source_name} mixes molecules with other data ({format_list(other_paths)}). Name one file.")
    for path, error in contents.graphs.items():
        if isinstance(error, ValueError):
            log.add_skipped(str(path), str(error))
    frames = {path: item for path, item in contents.graphs.items() if isinstance(item, pd.DataFrame)}
    if len(frames) == 1:
        return molecules.read_molecules(next(iter(frames.values())), options, log)
    canonical_names: dict[str, str] = {}
    combined = pd.concat(
        frame.rename(columns=lambda name: canonical_names.setdefault(name.casefold(), name))
        .set_axis([f"{row} of {path}" for row in frame.index])
        .assign(**{"\0file": index})
        for index, (path, frame) in enumerate(frames.items())
    )
    result = molecules.read_molecules(combined, options, log)
    assert result.graph_frame is not None
    file_index = result.graph_frame.pop("\0file").to_numpy()
    result.graph_frame["file"] = np.array([path.stem for path in frames], object)[file_index]
    return add_path_columns(result, list(frames), file_index)
