"""Dispatches the arguments of `load` to a reader, through the cache."""

import re
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from graphcl_core import Graphs
from graphcl_core.data import Nodes
from graphcl_lab.data.builtin import BUILT_IN_DATASETS, find_built_in
from graphcl_lab.data.cache import read_cached
from graphcl_lab.data.dataset_registry import LocatedSource, locate_source
from graphcl_lab.data.formatting import format_list
from graphcl_lab.data.input_files import open_files
from graphcl_lab.data.node_items import is_feature_matrix, to_graph, to_nodes
from graphcl_lab.data.options import AmbiguousInputError, ReaderOptions, format_flag, normalize_options
from graphcl_lab.data.postprocess import postprocess_graphs
from graphcl_lab.data.provenance import TABLE_OPTIONS, describe_source, get_table_paths, list_input_paths
from graphcl_lab.data.read_result import ReadResult
from graphcl_lab.data.readers.array_files import load_vector
from graphcl_lab.data.readers.directory_reader import read_files
from graphcl_lab.data.readers.matrices import add_index_column
from graphcl_lab.data.tables.headers import GRAPH_NAMES
from graphcl_lab.data.tables.table_reader import Table, read_tables


def load_source(source: object, arguments: dict[str, Any]) -> Graphs:
    arguments = normalize_options(arguments)
    ReaderOptions(**arguments)  # validates before any download
    if isinstance(source, Graphs) and not arguments:
        return source
    if isinstance(source, Nodes):
        source, arguments = to_graph(source), arguments | {"per_node": not arguments.get("ego")}
    defaults = {name: value for name, value in arguments.pop("defaults", {}).items() if name not in arguments}
    if isinstance(source, str | Path) and not find_built_in(source):
        source = locate_source(source)
    graphs = _read_with_defaults(source, arguments, defaults)
    if pyarrow := sys.modules.get("pyarrow"):  # its pool retains the parsed text: 0.5 GB for ten million edges
        pyarrow.default_memory_pool().release_unused()
    provenance = {
        "input_paths": tuple(dict.fromkeys([*graphs.input_paths, *list_input_paths(source, arguments)])),
        "source": describe_source(source, graphs.info.get("reading", {}) | arguments),
    }
    graphs = replace(graphs, info=graphs.info | provenance)
    return to_nodes(graphs) if arguments.get("per_node") and not arguments.get("ego") else graphs


def _read_with_defaults(source: object, arguments: dict[str, object], defaults: dict[str, object]) -> Graphs:
    """Retry with the subset of a model's `defaults` that the reader's errors show to apply to `source`.

    A column or sheet that the data lacks is dropped. The encoding is added only for text that is not UTF-8, since a
    legacy encoding would decode UTF-8 incorrectly without raising an error.
    """
    active = {name: value for name, value in defaults.items() if name != "encoding"}
    deferred = defaults.keys() - active.keys()
    while True:
        try:
            graphs = _read_source(source, arguments | active, active)
            if not deferred.intersection(graphs.info.get("unresolved_options", ())):
                return graphs
        except AmbiguousInputError as error:
            if not deferred.intersection(error.options):
                if not active.keys() & error.options:
                    raise
                active = {name: value for name, value in active.items() if name not in error.options}
                continue
        active, deferred = active | {name: defaults[name] for name in deferred}, set()


def _read_source(source: object, arguments: dict[str, Any], defaults: dict[str, object]) -> Graphs:
    if name := find_built_in(source):
        source = BUILT_IN_DATASETS[name]()
    if isinstance(source, Graphs) and not arguments:
        return source
    options = ReaderOptions(**arguments, defaults=defaults)
    if isinstance(source, LocatedSource):
        has_labels = options.label or options.labels is not None
        is_overridden = has_labels or options.per_node
        return _read_paths(source, options if is_overridden else replace(options, **normalize_options(source.options)))

    from graphcl_lab.data.readers import objects  # imports networkx, which few file formats need

    def read() -> Graphs:
        result = objects.read_object(source, options, _read_table_option(options, "nodes"))
        return _postprocess(result, options, None)

    if isinstance(source, np.ndarray) and source.ndim > 2:
        return read_cached([source, *_list_cache_key_parts(options)], read)
    return read()


def _postprocess(result: ReadResult, options: ReaderOptions, label_table: Table | None) -> Graphs:
    """`options.labels` overrides `label_table`, which was found among the source's files."""
    if (path := _require_table_path(options, "labels")) and path.suffix.lower() == ".npy":
        with open_files([path]) as (file,):
            options = replace(options, labels=load_vector(file))
    label_table = label_table if options.labels is None else _read_table_option(options, "labels")
    if label_table and (count := result.graphs.info.get("stack_size", 0)) > 1 and not options.has_node_items:
        label_table = add_index_column(label_table, count, GRAPH_NAMES[0], "matrices")
    return postprocess_graphs(result, options, label_table)


def _read_paths(source: LocatedSource, options: ReaderOptions) -> Graphs:
    first = source.paths[0]

    def read() -> Graphs:
        excluded = [Path(path).resolve() for path in get_table_paths(vars(options)).values() if first.is_dir()]
        data_files = [file for file in files if not (excluded and (first / file.path).resolve() in excluded)]
        result, label_table = read_files(data_files, source, options, _read_table_option(options, "nodes"))
        title = first.resolve().name if first.is_dir() else re.sub(r"(?i)(?<=.)\.\w+(\.gz)?$", "", first.name)
        result.graphs = replace(result.graphs, info={"title": title, **result.graphs.info, **source.info})
        return _postprocess(result, options, label_table)

    with open_files(source.paths) as files:  # checks the size limit before the cache hashes the files
        if options.ego:  # ego graphs are much larger than their source, and fast to rebuild
            return read()
        return read_cached([*source.paths, first.resolve().name, source.info, *_list_cache_key_parts(options)], read)


def _list_cache_key_parts(options: ReaderOptions) -> list[object]:
    tables = [_require_table_path(options, name) or getattr(options, name) for name in TABLE_OPTIONS]
    return [*tables, vars(replace(options, nodes=None, labels=None))]


def _require_table_path(options: ReaderOptions, name: str) -> Path | None:
    if not isinstance(value := getattr(options, name), str | Path):
        return None
    if not (path := Path(value).expanduser()).is_file():
        hint = " To name a column, use --label." * (name == "labels")
        raise ValueError(f"There is no file {str(value)!r} for {format_flag(name)}.{hint}")
    return path


def _read_table_option(options: ReaderOptions, name: str) -> Table | None:
    """Return the option "nodes" or "labels" as a table; None if it is unset or is a plain sequence of labels."""
    value = getattr(options, name)
    if isinstance(value, dict) or (isinstance(value, pd.Series) and value.index.dtype.kind not in "iu"):
        value = pd.DataFrame(list(value.items()), columns=["name", "label"])
    if isinstance(value, pd.DataFrame):
        return Table.from_frame(value, f"the table of {name}")
    if (path := _require_table_path(options, name)) is None:
        if value is not None and name == "nodes" and not is_feature_matrix(value):
            raise ValueError(f"nodes must be a path, a DataFrame or a matrix; got {type(value).__name__}.")
        return None
    with open_files([path]) as files:
        tables = [table for file in files for table in read_tables(file, options)]
    matches = [table for table in tables if name[:-1] in table.name.rpartition("/")[2].lower()]
    if len(tables) != 1 and len(matches) != 1:
        table_names = format_list([table.name for table in tables])
        raise ValueError(f"{path} has several tables ({table_names}). Name one of them {name!r}.")
    return (matches or tables)[0]
