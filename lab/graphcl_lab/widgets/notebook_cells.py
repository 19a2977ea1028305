"""Closes a cell's instruments when the cell is run again: their output is gone, but their tasks would continue."""

from dataclasses import dataclass, field
from typing import NamedTuple

from IPython import get_ipython
from ipywidgets import Widget

from graphcl_lab.widgets.training import TrainingController


class Origin(NamedTuple):
    """The state that an instrument of `instrument_class` created, and the names of the settings that it was given."""

    instrument_class: type
    training: TrainingController
    setting_names: tuple[str, ...]


@dataclass
class CellRecord:
    request_id: str = ""
    instruments: list[Widget] = field(default_factory=list)
    origins: list[Origin] = field(default_factory=list)
    orphans: list[Origin] = field(default_factory=list)  # of earlier requests, while other cells' instruments use them

    def find_orphan(self, instrument_class: type) -> Origin | None:
        return next((item for item in self.orphans if item.instrument_class is instrument_class), None)


_CELLS: dict[str, CellRecord] = {}  # by cell id


def enter_cell() -> CellRecord:
    """Return the record of the running cell, after closing the instruments of its previous execution."""
    kernel = getattr(get_ipython(), "kernel", None)
    request = kernel.get_parent() if kernel else {}
    if not (cell_id := request.get("metadata", {}).get("cellId")):
        return CellRecord()
    cell = _CELLS.setdefault(cell_id, CellRecord())
    if cell.request_id != request["header"]["msg_id"]:
        while cell.instruments:
            _release_instrument(cell.instruments.pop())
        orphans = [item for item in cell.origins + cell.orphans if item.training.state.instrument_count]
        cell.request_id, cell.origins, cell.orphans = request["header"]["msg_id"], [], orphans
    return cell


def _release_instrument(instrument: Widget) -> None:
    """Close it, and remove it from IPython's output history, which would keep its graphs and runs in memory."""
    instrument.close()
    shell = get_ipython()
    history = shell.user_ns["_oh"]
    for number in [number for number, result in history.items() if result is instrument]:
        shell.drop_by_id({f"_{number}": history.pop(number)})
