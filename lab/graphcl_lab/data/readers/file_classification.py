"""Parses each file of a source, and classifies it as graphs, a node table or a label table."""

from collections.abc import Container
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

import pandas as pd

from graphcl_lab.data.formatting import format_list
from graphcl_lab.data.input_files import InputFile
from graphcl_lab.data.limits import SizeLimitError
from graphcl_lab.data.options import AmbiguousInputError, ReaderOptions
from graphcl_lab.data.read_result import ReadLog
from graphcl_lab.data.readers import array_files, graph_files, matrix_tables, molecules, networks
from graphcl_lab.data.readers.arrays import LABEL_KEYS, ImageSet
from graphcl_lab.data.readers.graph_files import ParsedGraph
from graphcl_lab.data.readers.matrices import MatrixSet
from graphcl_lab.data.readers.matrix_tables import SquareTable
from graphcl_lab.data.readers.path_conventions import parse_role, partition_split_name
from graphcl_lab.data.tables import headers
from graphcl_lab.data.tables.table_reader import EDGE_SUFFIXES, SMILES_SUFFIXES, WORKBOOK_SUFFIXES, Table, read_tables
from graphcl_lab.data.tables.table_writer import is_output_table

SUBJECT_NAMES = ("subject", "patient", "participant")
# The content of a graph file, an edge list, a molecule frame, arrays, or a parse error.
type FileContent = list[ParsedGraph] | Table | pd.DataFrame | MatrixSet | ImageSet | ValueError


@dataclass
class ClassifiedFiles:
    graphs: dict[PurePosixPath, FileContent] = field(default_factory=dict)
    nodes: dict[PurePosixPath, Table] = field(default_factory=dict)
    labels: list[Table] = field(default_factory=list)
    undecided: dict[PurePosixPath, SquareTable] = field(default_factory=dict)  # matrices or edge lists


def _is_output(file: InputFile, inputs: Container[Path], file_count: int) -> bool:
    if file.disk_path:
        return file.disk_path not in inputs
    return file_count > 1 and is_output_table(file.suffix, file.open)


def classify_files(
    files: list[InputFile], inputs: Container[Path], options: ReaderOptions, log: ReadLog
) -> ClassifiedFiles:
    """`inputs` already excludes the lab's outputs on disk, so only archive members and gzip files are inspected."""
    contents, label_files = ClassifiedFiles(), _pair_label_arrays(files)
    for file in files:
        try:
            if file.suffix in array_files.NUMPY_SUFFIXES:
                if file not in label_files.values():
                    contents.graphs[file.path] = array_files.read_numpy_file(file, options, label_files.get(file.path))
            elif file.suffix in graph_files.READERS:
                contents.graphs[file.path] = graph_files.read_graph_file(file, options)
            elif file.suffix in molecules.SDF_SUFFIXES:
                contents.graphs[file.path] = molecules.read_sdf(file, options)
            elif _is_output(file, inputs, len(files)):
                log.add_note(f"{file} is an output of GraphCL Lab, and is ignored")
            elif array_files.has_matrix_market_banner(file):
                contents.graphs[file.path] = array_files.read_matrix_market(file, options)
            elif not _add_matrix_tables(contents, file, len(files) == 1, options, log):
                _add_tables(contents, file, len(files) == 1, options, log)
        except ValueError as error:
            is_required = (
                parse_role(file.path)[0] in ("nodes", "labels") and file.suffix not in array_files.NUMPY_SUFFIXES
            )
            if isinstance(error, SizeLimitError) or len(files) == 1 or is_required:
                raise
            contents.graphs[file.path] = error
            log.unresolved_options.update(error.options if isinstance(error, AmbiguousInputError) else ())
    _resolve_small_tables(contents, options)
    _reclassify_attribute_table(contents, options)
    return contents


def _pair_label_arrays(files: list[InputFile]) -> dict[PurePosixPath, InputFile]:
    """Map a NumPy file to the labels beside it, such as X_train.npy to y_train.npy, if there are only those two."""
    groups: dict[tuple[PurePosixPath, str], tuple[list[InputFile], list[InputFile]]] = {}
    for file in files:
        if file.suffix in array_files.NUMPY_SUFFIXES:
            split, name = partition_split_name(file.path.stem)
            is_labels = file.suffix == ".npy" and (name in LABEL_KEYS or parse_role(file.path)[0] == "labels")
            groups.setdefault((file.path.parent, split), ([], []))[is_labels].append(file)
    return {stacks[0].path: labels[0] for stacks, labels in groups.values() if len(stacks) == len(labels) == 1}


def _add_matrix_tables(
    contents: ClassifiedFiles, file: InputFile, is_only_file: bool, options: ReaderOptions, log: ReadLog
) -> bool:
    """Return whether `file` is certain to hold matrices. Those of a workbook are named by their sheets."""
    has_role = not is_only_file and parse_role(file.path)[0] in ("nodes", "labels")
    if has_role or file.suffix in (*SMILES_SUFFIXES, *EDGE_SUFFIXES):
        return False
    sheets = matrix_tables.find_matrices(file, options)
    if options.sheet and file.suffix in WORKBOOK_SUFFIXES:
        selected = headers.find_columns(sheets, [options.sheet])
    else:
        selected = [name for name in sheets if len(sheets) == 1 or not _parse_sheet_role(name)]
    if not (found := {name: table for name in selected if (table := sheets[name])}):
        return False
    if len(sheets) == 1 and (table := next(iter(found.values()))).could_be_edge_list:
        contents.undecided[file.path] = table
        return False
    if others := [name for name in sheets if not sheets[name] or _parse_sheet_role(name)]:
        tables = {name: table for name, table in _read_sheets(file, options).items() if name in others}
        if any(name in selected and _has_graphs(table, options) for name, table in tables.items()):
            return False
        contents.labels += [table for name, table in tables.items() if _parse_sheet_role(name) == "labels"]
        contents.nodes |= {file.path / name: tables[name] for name in tables if _parse_sheet_role(name) == "nodes"}
        log.add_note(f"Of the sheets of {file}, these are read as matrices: {format_list(found)}")
    contents.graphs[file.path] = MatrixSet(
        [table.matrix for table in found.values()], list(found) if len(found) > 1 else None
    )
    return True


def _resolve_small_tables(contents: ClassifiedFiles, options: ReaderOptions) -> None:
    """Read tables that could be matrices or edge lists as the kind that the other files are."""
    others = [item for path, item in contents.graphs.items() if path not in contents.undecided]
    if not contents.undecided or any(isinstance(item, Table) and is_edge_list(item, options) for item in others):
        return
    if any(isinstance(item, MatrixSet) for item in others):
        contents.graphs |= {path: MatrixSet([table.matrix]) for path, table in contents.undecided.items()}
    elif all(table.is_likely_matrix for table in contents.undecided.values()):
        raise matrix_tables.build_ambiguity_error(format_list(contents.undecided, 3))


def _parse_sheet_role(sheet: str) -> str | None:
    return role if (role := parse_role(PurePosixPath(f"{sheet}.sheet"))[0]) != "edges" else None


def _read_sheets(file: InputFile, options: ReaderOptions) -> dict[str, Table]:
    return {table.name.removeprefix(f"{file}/"): table for table in read_tables(file, options)}


def _reclassify_attribute_table(contents: ClassifiedFiles, options: ReaderOptions) -> None:
    """Treat the only table that is not an edge list as the label table or, next to a single graph, its node table."""
    tables = {path: item for path, item in contents.graphs.items() if isinstance(item, Table)}
    # Beside matrices, a table of two columns without a header is more likely labels than edges.
    has_matrices = sum(len(item.items) for item in contents.graphs.values() if isinstance(item, MatrixSet)) > 2
    paths = [
        path
        for path, table in tables.items()
        if not is_edge_list(table, options) or (has_matrices and not table.has_header)
    ]
    if len(contents.graphs) > len(paths) + 1:  # among many files, one that cannot be read may be a corrupt graph
        paths = [path for path in paths if _could_describe_files(path, tables[path], list(contents.graphs))]
    if (
        len(paths) != 1
        or len(contents.graphs) == 1
        or contents.labels
        or not (tables[paths[0]].has_header or has_matrices)
    ):
        return
    del contents.graphs[paths[0]]
    first, *rest = contents.graphs.values()
    is_one_graph = isinstance(first, Table) and not networks.find_graph_column(first, options)
    if not rest and not contents.nodes and (is_one_graph or (isinstance(first, MatrixSet) and len(first.items) == 1)):
        contents.nodes[paths[0]] = tables[paths[0]]
    else:
        contents.labels.append(tables[paths[0]])


def _could_describe_files(path: PurePosixPath, table: Table, paths: list[PurePosixPath]) -> bool:
    others = [other for other in paths if other != path]
    if not any((other.parent, other.suffix) == (path.parent, path.suffix) for other in others):
        return True
    names = {name for other in others for name in (other.name, other.stem)}
    has_key = headers.match_columns(table.frame, [*headers.COMMON_NAMES, *SUBJECT_NAMES]) or any(
        map(headers.is_identifier, table.frame)
    )
    return bool(has_key or table.frame.isin(names).any(axis=None))


def is_edge_list(table: Table, options: ReaderOptions) -> bool:
    try:
        return bool(networks.require_endpoint_columns(table, options))
    except AmbiguousInputError:
        return False


def _add_tables(
    contents: ClassifiedFiles, file: InputFile, is_only_file: bool, options: ReaderOptions, log: ReadLog
) -> None:
    sheets = _read_sheets(file, options)
    requested, graph_tables = options.sheet if file.suffix in WORKBOOK_SUFFIXES else None, {}
    if requested and not (requested := headers.find_column(sheets, requested)):
        message = f"{file} has no sheet {options.sheet!r}. It has: {format_list(sheets)}."
        raise AmbiguousInputError(message, ["sheet"], list(sheets))
    for sheet, table in sheets.items():
        role, _ = parse_role(PurePosixPath(f"{sheet}.sheet") if len(sheets) > 1 else file.path)
        if (is_only_file and len(sheets) == 1) or sheet == requested or headers.find_endpoint_columns(table.frame):
            role = None
        if role == "nodes":
            if file.suffix == ".content":  # the LINQS format: id, words, class
                table.frame = table.frame.rename(columns={table.frame.columns[-1]: "label"})
            contents.nodes[parse_role(file.path)[1]] = table
        elif role == "labels":
            contents.labels.append(table)
        elif not requested or sheet == requested:
            graph_tables[sheet] = table
    if len(names := list(graph_tables)) > 1:
        names = [name for name, table in graph_tables.items() if table.has_header and _has_graphs(table, options)]
        if len(names) != 1:
            message = f"{file} has several sheets: {format_list(names or graph_tables)}. Choose one with --sheet."
            raise AmbiguousInputError(message, ["sheet"], names or list(graph_tables))
        log.add_note(f"Of the sheets {format_list(graph_tables)}, only {names[0]} is read")
    if len(sheets) > 1 and names:
        log.detected["sheet"] = names[0]
        log.add_candidates(sheets, "sheet")
    for table in map(graph_tables.__getitem__, names):
        log.notes += table.notes if len(log.notes) < 3 else []  # the files of a directory usually have the same notes
        column = molecules.find_smiles_column(table, options)
        contents.graphs[file.path] = table
        if column:
            contents.graphs[file.path] = frame = molecules.build_molecule_frame(table, column, options)
            name_column = next((name for name in table.frame if name != column and name not in frame), None)
            log.add_table(table.frame, table.has_header, smiles_column=column, name_column=name_column)


def _has_graphs(table: Table, options: ReaderOptions) -> bool:
    requested = options.smiles_column and headers.find_column(table.frame, options.smiles_column)
    return bool(requested or headers.find_smiles_columns(table.frame)) or is_edge_list(table, options)
