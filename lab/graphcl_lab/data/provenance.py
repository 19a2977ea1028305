"""The provenance of graphs: the files that no output may replace, and the arguments that reload them."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from graphcl_core import Graphs
from graphcl_lab.data.builtin import find_built_in, get_chembl_paths
from graphcl_lab.data.dataset_registry import LocatedSource, SourceNotFoundError, locate_source

TABLE_OPTIONS = ("nodes", "labels")


def list_input_paths(source: object, options: Mapping[str, object]) -> Iterator[str]:
    """Yield the files that `load(source, **options)` reads, without loading or downloading anything."""
    if isinstance(source, Graphs):
        yield from source.input_paths
    elif isinstance(source, list | tuple) and source and all(isinstance(item, Graphs) for item in source):
        yield from Graphs.merge_input_paths(source)
    elif find_built_in(source) == "chembl":
        yield from map(str, get_chembl_paths())
    elif isinstance(source, str | Path) and not find_built_in(source):
        with suppress(SourceNotFoundError):  # `load` reports it
            source = locate_source(source, allow_download=False)
    if isinstance(source, LocatedSource):
        yield from map(str, source.input_files)
    yield from get_table_paths(options).values()


def describe_source(source: object, options: dict[str, object]) -> dict[str, object] | None:
    """Return `source` and the normalized `options` as JSON values, or None if one of them is an in-memory object."""
    name = source.source if isinstance(source, LocatedSource) else find_built_in(source)
    table_paths = get_table_paths(options)
    if name is None or any(key in options and key not in table_paths for key in TABLE_OPTIONS):
        return None
    return {"data": name, "options": options | table_paths}


def get_table_paths(options: Mapping[str, object]) -> dict[str, str]:
    tables = {name: options.get(name) for name in TABLE_OPTIONS}
    return {
        name: str(Path(path).expanduser().absolute()) for name, path in tables.items() if isinstance(path, str | Path)
    }
