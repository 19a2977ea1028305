"""Resolves a path or a name to files: a path that exists, a local copy of a named set, and only then a download."""

import difflib
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from graphcl_lab.data.builtin import BUILT_IN_DATASETS
from graphcl_lab.data.catalog import CATALOG, NAME_PATTERN, TU_PREFIX, build_tu_entry, find_entry
from graphcl_lab.data.download import DownloadError, download_entry
from graphcl_lab.data.local_copies import find_local_copy
from graphcl_lab.data.source_files import add_companion_files, list_data_files


class SourceNotFoundError(ValueError):
    pass


@dataclass(frozen=True)
class LocatedSource:
    """A source's files, the reader options that it needs unless the user passes labels, and metadata for `info`."""

    source: str  # the argument of `load` that resolves to `paths` from any working directory
    paths: list[Path]
    options: dict[str, str] = field(default_factory=dict)
    info: dict[str, str] = field(default_factory=dict)

    @cached_property
    def input_files(self) -> dict[Path, None]:
        """The data files under `paths`, as an ordered set. Cached, since it reads the header of every table."""
        return dict.fromkeys(file for path in self.paths for file in list_data_files(path))


def locate_source(source: str | Path, allow_download: bool = True) -> LocatedSource:
    if not (name := str(source).strip()):
        raise SourceNotFoundError("Name a data set, a file or a directory.")
    if (path := Path(source).expanduser().absolute()).exists():
        return LocatedSource(str(path), add_companion_files(path))
    public_entry = find_entry(name)
    if public_entry is None and not NAME_PATTERN.fullmatch(name):
        raise SourceNotFoundError(f"There is no file or directory {name!r}.")
    entry = public_entry or build_tu_entry(name)  # any other TUDataset is found by name if it is on this machine
    paths, rejections = find_local_copy(entry)
    if not paths and public_entry and allow_download:
        try:
            paths = download_entry(public_entry)
        except DownloadError as error:
            raise SourceNotFoundError(" ".join([str(error), *rejections])) from None
    if not paths:
        raise SourceNotFoundError(" ".join([_describe_unknown_name(name), *rejections]))
    return LocatedSource(name, paths, entry.options, entry.info)


def _describe_unknown_name(name: str) -> str:
    candidates = [*BUILT_IN_DATASETS, *(entry.name for entry in CATALOG)]
    by_lowercase = {candidate.lower(): candidate for candidate in candidates}
    matches = [path.name for path in sorted(Path.cwd().glob(f"{name}.*", case_sensitive=False))]
    matches += [by_lowercase[match] for match in difflib.get_close_matches(name.lower(), by_lowercase, n=1)]
    suggestion = f" Did you mean {matches[0]}?" if matches else ""
    return (
        f"There is no file, directory or data set {name!r}.{suggestion} Built in: {', '.join(BUILT_IN_DATASETS)}. "
        f"To download a TUDataset that the manual does not list, write {TU_PREFIX}{name}."
    )
