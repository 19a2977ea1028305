"""The controls that load the dashboard's data into `state.graphs`."""

import shutil
from collections import Counter
from functools import cached_property
from pathlib import Path
from typing import Any

import ipywidgets as w
import traitlets as t

from graphcl_core import Graphs
from graphcl_lab.data.builtin import BUILT_IN_DATASETS
from graphcl_lab.widgets.components import Panel, build_box
from graphcl_lab.widgets.controls import Binding
from graphcl_lab.widgets.data_source import DataSource
from graphcl_lab.widgets.executor import Task
from graphcl_lab.widgets.instrument import Instrument
from graphcl_lab.widgets.markup import render_note, tag
from graphcl_lab.widgets.reader_form import ReaderForm, render_summary_lines
from graphcl_lab.widgets.upload import Upload


def build_data_picker(instrument: Instrument) -> w.Box:
    return DataPicker(instrument).box


class DataPicker:
    """Every source that was read stays in the menu, with its options.

    The displayed data has one form, and a source that could not be read another, so that neither replaces the other.
    """

    def __init__(self, instrument: Instrument) -> None:
        self.instrument, self.state, self._executor = instrument, instrument.state, instrument.create_executor()
        self._sources: dict[str | Graphs, DataSource] = {name: DataSource(name, name) for name in BUILT_IN_DATASETS}
        self._requested: DataSource | None = None  # the source whose graphs are being assigned
        self._loading_location: str | Graphs = ""
        self._is_form_open, self._has_failure = False, False
        self._summary, self._upload = Panel("gcl-fill", "gcl-summary"), Upload(instrument, self._load_upload)
        self._field = w.Text(description="Or a name, file or folder", placeholder="MUTAG, then Enter")
        self._field.continuous_update = False
        self._field.observe(lambda change: instrument.run_action(lambda: self._load_name(change.new.strip())), "value")
        self.box = build_box("stack")
        instrument.subscribe("graphs", self._adopt_graphs)
        instrument.subscribe("loading_source", self._render_summary)
        instrument.persist("sources", self._describe_sources, self._restore_sources)
        location = Binding(self._get_selected_location, self._select_source, "loading_source")
        menu = instrument.controls.create_menu("Data", location, self._list_menu_items)
        button = instrument.controls.create_button("Reader options", lambda: self._show_form(not self._is_form_open))
        controls = menu, self._field.add_class("gcl-wide"), self._upload.file_chooser, button
        self.box.children = (build_box("row data", *controls, self._summary), *self.box.children)

    @cached_property
    def _form(self) -> ReaderForm:
        form = ReaderForm(self.instrument, self._start_loading, lambda: self._show_form(False))
        self.box.children += (form.box,)
        return form

    @cached_property
    def _failure_form(self) -> ReaderForm:
        form = ReaderForm(self.instrument, self._start_loading, self._discard_failure)
        self.box.children = (*self.box.children[:1], form.box, *self.box.children[1:])
        return form

    def _get_selected_location(self) -> str | Graphs:
        is_loading = self.state.loading_source and self._loading_location in self._sources
        return self._loading_location if is_loading else self._current.location

    def _list_menu_items(self) -> dict[str, object]:
        items, counts = dict[str, object](), Counter[str]()
        for location, source in self._sources.items():
            counts[label := source.label] += 1
            items[label + f" {counts[label]}" * (counts[label] > 1)] = location
        return items

    def _adopt_graphs(self) -> None:
        """The graphs may also come from Python, from the command line or from a restored session."""
        graphs, source, self._requested = self.state.graphs, self._requested, None
        self._current = source if source and isinstance(source.location, Graphs) else DataSource.from_graphs(graphs)
        self._sources[self._current.location], self._field.value = self._current, ""
        self._discard_failure()
        is_file = isinstance(location := self._current.location, str) and Path(location).is_absolute()
        is_open = source is not None and (is_file or (self._is_form_open and self._is_in_form(self._current)))
        self._show_form(is_open or "label_problem" in graphs.info)

    def _is_in_form(self, source: DataSource) -> bool:
        return bool(self._form.source and self._form.source.location == source.location)

    def _show_form(self, is_open: bool) -> None:
        if is_open:
            self._form.show(self._current, self.state.graphs)
        elif self._is_form_open:
            self._form.hide()
        self._is_form_open = is_open

    def _discard_failure(self, kept: DataSource | None = None) -> None:
        """Hide the source that could not be read. If it is an upload, other than `kept`, delete its files."""
        if not self._has_failure or (source := self._failure_form.source) is None:
            return
        if kept is None or kept.location != source.location:
            self._has_failure = False
            self._failure_form.hide()
            if source.upload_directory and source.location not in self._sources:
                shutil.rmtree(source.upload_directory.parent, ignore_errors=True)

    def _render_summary(self) -> None:
        if self.state.loading_source:
            self._summary.html = render_note(f"Loading {self.state.loading_source}…")
        else:
            headline, notes = render_summary_lines(self.state.graphs)
            self._summary.html = tag("details", "", tag("summary", "", headline), *notes)

    def _select_source(self, location: str | Graphs) -> None:
        self._start_loading(self._sources[location])

    def _load_name(self, name: str) -> None:
        if name:
            self._start_loading(DataSource(name, name))

    def _load_upload(self, path: Path) -> None:
        self._start_loading(DataSource(str(path), path.name))

    def _start_loading(self, source: DataSource) -> None:
        def load_graphs(task: Task) -> None:
            try:
                graphs = source.load()
            except Exception as error:
                with task.lock_for_update():
                    self._loading_location = self.state.loading_source = ""
                    self._show_failure(source, error)
                return
            with task.lock_for_update(), self.state.callbacks.hold():
                self._requested, self._loading_location = source, ""
                self.state.update(graphs=graphs, loading_source="")

        self._upload.cancel()
        self._loading_location, self.state.loading_source = source.location, source.label
        self._executor.restart(load_graphs)

    def _show_failure(self, source: DataSource, error: Exception) -> None:
        if source.location == self._current.location:
            self._is_form_open = True
            self._form.show(source, error)
        else:
            self._discard_failure(kept=source)
            self._has_failure = True
            self._failure_form.show(source, error)

    def _describe_sources(self) -> list[dict[str, Any]]:
        return [vars(source) for source in self._sources.values() if isinstance(source.location, str)]

    def _restore_sources(self, descriptions: list[dict[str, Any]]) -> None:
        restored = {item["location"]: DataSource(**item) for item in descriptions}
        self._sources |= restored | {self._current.location: self._current}
        self.state.notify_change(t.Bunch(name="loading_source", type="change"))  # refreshes the menu
