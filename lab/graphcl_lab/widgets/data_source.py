"""A source of data in the dashboard's menu, with the options that it is read with."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from graphcl_core import Graphs
from graphcl_lab.data import load
from graphcl_lab.data.load_arguments import LOAD_ARGUMENTS
from graphcl_lab.data.provenance import TABLE_OPTIONS
from graphcl_lab.widgets.state import SESSION_DIRECTORY
from graphcl_lab.widgets.upload import UPLOAD_DIRECTORY_NAME


@dataclass(frozen=True)
class DataSource:
    location: str | Graphs  # a data set's name, a path, or graphs that were made in Python
    name: str  # in exported Python, which must not name the directory of an upload
    options: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def from_graphs(cls, graphs: Graphs) -> DataSource:
        """A selection of graphs keeps the `info` of their source, but has no LOAD_ARGUMENTS."""
        if (arguments := LOAD_ARGUMENTS.get(graphs)) and (source := graphs.info.get("source")):
            return cls(source["data"], str(arguments[0][0]), dict(arguments[1]))
        return cls(graphs, graphs.title)

    @property
    def upload_directory(self) -> Path | None:
        """The directory that holds the uploaded files, if this is an upload."""
        paths = (Path(self.location), Path(self.location).parent) if isinstance(self.location, str) else ()
        matches = (path for path in paths if path.name == UPLOAD_DIRECTORY_NAME)
        return next((path for path in matches if path.parent.parent.name == SESSION_DIRECTORY), None)

    @property
    def label(self) -> str:
        if isinstance(self.location, Graphs):
            return f"{self.name} (from Python)"
        name = Path(self.location).name or self.location
        return name + " (uploaded)" * bool(self.upload_directory and name != UPLOAD_DIRECTORY_NAME)

    def load(self) -> Graphs:
        """The table of labels or of nodes may be given by the name of an uploaded file."""
        directory, tables = self.upload_directory, self.options.keys() & TABLE_OPTIONS
        paths = {name: directory / self.options[name] for name in tables if directory}
        graphs = load(self.location, **self.options | {name: path for name, path in paths.items() if path.exists()})
        if isinstance(self.location, str):
            LOAD_ARGUMENTS[graphs] = ((self.name,), self.options)
        return graphs
