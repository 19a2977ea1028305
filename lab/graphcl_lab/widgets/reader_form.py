"""The form for a source's reader options, generated from their declarations."""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import ipywidgets as w
import traitlets as t

from graphcl_core import Graphs, Nodes
from graphcl_lab.data.formatting import format_list
from graphcl_lab.data.options import (
    OPTION_DECLARATIONS,
    AmbiguousInputError,
    OptionDeclaration,
    ReaderOptions,
    format_flag,
    normalize_options,
)
from graphcl_lab.data.read_result import COLUMN_OPTIONS, MAX_CANDIDATES
from graphcl_lab.data.readers.array_files import NUMPY_SUFFIXES
from graphcl_lab.data.summary import format_summary
from graphcl_lab.widgets import markup as m
from graphcl_lab.widgets.components import Panel, build_box, set_visible
from graphcl_lab.widgets.data_source import DataSource
from graphcl_lab.widgets.flag_text import replace_flags
from graphcl_lab.widgets.instrument import Instrument, format_error

AUTO = "Auto"
UNSET = object()


def render_summary_lines(graphs: Graphs) -> tuple[str, list[str]]:
    """Return the headline of the summary of `graphs`, and a note for each of its other lines."""
    headline, *details = map(replace_flags, format_summary(graphs))
    return headline, list(map(m.render_note, details))


class ReaderForm:
    """Shows how one source was read, or why it was not. A change of an option calls `on_change`."""

    def __init__(
        self, instrument: Instrument, on_change: Callable[[DataSource], object], on_close: Callable[[], object]
    ) -> None:
        self.instrument, self._on_change = instrument, on_change
        self.source: DataSource | None = None
        self._controls: dict[tuple[str, bool], w.ValueWidget] = {}  # by option, and whether it is a text field
        self._items: dict[str, dict[str, object]] = {}  # the values of each menu, by label
        self._candidates: dict[str, list[str]] = {}
        self._detected: dict[str, object] = {}
        self._relevant: set[str] = set()
        self._shows_all, self._status, self._row = False, Panel("gcl-upload-status"), build_box("options")
        create_button = instrument.controls.create_button
        self._all_button, self._reset_button = create_button("", self._toggle_all), create_button("Reset", self._reset)
        self._retry_button = create_button("Read again", lambda: self.source and on_change(self.source))
        buttons = self._all_button, self._reset_button, self._retry_button, create_button("Close", on_close)
        actions = build_box("row", *(button.add_class("gcl-quiet") for button in buttons))
        self.box = build_box("stack upload", self._status, self._row, actions)

    def show(self, source: DataSource, outcome: Graphs | Exception) -> None:
        """Display the graphs that `source` gave, or its error."""
        if not self.source or self.source.location != source.location:
            self._candidates, self._relevant, self._shows_all = {}, set(), False
        self.source, self._detected = source, {}
        if isinstance(outcome, Graphs):
            self._detected = _list_detected_values(outcome)
            self._candidates |= outcome.info.get("candidates", {})
            self._relevant |= _list_relevant_options(outcome)
            headline, notes = render_summary_lines(outcome)
            problem = replace_flags(outcome.info.get("label_problem", ""))
            self._status.html = m.tag("p", "", m.tag("b", "", headline), problem and f". {problem}") + m.join(notes)
        else:
            self._relevant |= {name for name in OPTION_DECLARATIONS if format_flag(name) in str(outcome)}
            if isinstance(outcome, AmbiguousInputError):
                self._add_question(outcome)
            text = replace_flags(format_error(outcome))
            if directory := source.upload_directory:
                text = text.replace(f"{directory}{os.sep}", "").replace(str(directory), directory.name)
            self._status.html = m.render_heading(source.label, "not read") + m.render_error(text)
        self._update_controls()
        set_visible(self._retry_button, isinstance(source.location, str) and not source.upload_directory)
        set_visible(self.box, True)

    def hide(self) -> None:
        self.source, self._status.html = None, ""
        set_visible(self.box, False)

    def _add_question(self, error: AmbiguousInputError) -> None:
        choices = [str(choice) for choice in error.choices[:MAX_CANDIDATES]]
        self._candidates |= dict.fromkeys(error.options, choices)
        self._relevant |= {*error.options}
        if "source_column" in error.options and choices:
            self._candidates = dict.fromkeys(COLUMN_OPTIONS, choices) | self._candidates
            self._relevant |= {"graph_column", "header"}

    def _toggle_all(self) -> None:
        self._shows_all = not self._shows_all
        self._update_controls()

    def _reset(self) -> None:
        assert self.source
        self._on_change(replace(self.source, options={}))

    def _update_controls(self) -> None:
        assert self.source
        options, shown = normalize_options(self.source.options), []
        with self.instrument.controls.suppress_callbacks():
            for name, declaration in OPTION_DECLARATIONS.items():
                if self._shows_all or name in self._relevant or name in options:
                    shown.append(self._update_control(name, declaration, options.get(name, UNSET)))
        hidden = [control for control in self._controls.values() if control not in shown]
        self._row.children = (*shown, *hidden)
        for control in self._row.children:
            set_visible(control, control in shown)
        self._all_button.description = "Fewer options" if self._shows_all else "All options"
        set_visible(self._reset_button, options)

    def _update_control(self, name: str, declaration: OptionDeclaration, value: Any) -> w.ValueWidget:
        candidates = self._candidates.get(name, []) if declaration.kind.startswith("name") else []
        is_text, detected = not (candidates or declaration.choices), self._detected.get(name, UNSET)
        if (control := self._controls.get((name, is_text))) is None:
            create = partial(w.Text, continuous_update=False) if is_text else w.Dropdown
            control = create(description=declaration.label, tooltip=declaration.help, layout=self.instrument.layout)
            control.observe(partial(self._handle_change, name), "value")
            self._controls[name, is_text] = control
        is_known = value is UNSET and detected is not UNSET
        automatic = f"{AUTO}: {_format_value(declaration, detected)}" if is_known else AUTO
        if is_text:
            control.placeholder, control.value = automatic, "" if value is UNSET else str(value)
            return control
        items = _list_menu_items(declaration, candidates, detected if value is UNSET else value)
        self._items[name] = items = {automatic: UNSET} | items
        if value not in items.values():
            items[_format_value(declaration, value)] = value
        control.options = tuple(items)
        control.value = control.options[list(items.values()).index(value)]
        return control

    def _handle_change(self, name: str, change: t.Bunch) -> None:
        with self.instrument.state.lock:
            if self.source and not self.instrument.controls.is_suppressed:
                self.instrument.run_action(partial(self._set_option, name, change.owner))

    def _set_option(self, name: str, control: w.ValueWidget) -> None:
        assert self.source
        if isinstance(control, w.Dropdown):
            value = self._items[name][control.value]
        else:  # the reader rejects other text for an integer, and names the valid range
            text = control.value.strip()
            value = int(text) if text.isdecimal() and OPTION_DECLARATIONS[name].kind == "integer" else text or UNSET
        value = value[0] if isinstance(value, tuple) and len(value) == 1 else value
        options = {key: item for key, item in (self.source.options | {name: value}).items() if item is not UNSET}
        self.source = replace(self.source, options=options)
        self._on_change(self.source)


def _format_value(declaration: OptionDeclaration, value: object) -> str:
    labels = {choice: label for label, choice in declaration.choices.items()}
    values = value if isinstance(value, tuple) else () if value is None else (value,)
    return format_list([labels.get(item, item) for item in values], 3) or "none"


def _list_menu_items(declaration: OptionDeclaration, candidates: list[str], current: object) -> dict[str, object]:
    """An option that takes several names also offers `current` with one name added or removed."""
    items = {name: name for name in candidates} | dict(declaration.choices)
    if declaration.kind != "names":
        return items
    selected = [name for name in current if name not in declaration.choices.values()] if type(current) is tuple else []
    return (
        {label: (name,) for label, name in (dict(zip(selected, selected, strict=True)) | items).items()}
        | {f"Add {name}": (*selected, name) for name in candidates if selected and name not in selected}
        | {f"Remove {name}": tuple(n for n in selected if n != name) for name in selected if len(selected) > 1}
    )


def _list_detected_values(graphs: Graphs) -> dict[str, object]:
    """Return the value that the reader used for each option, where that is known."""
    info, defaults = graphs.info, {name: getattr(ReaderOptions, name) for name in OPTION_DECLARATIONS}
    detected = {name: value for name, value in defaults.items() if value is not None} | {
        "label": () if graphs.labels is None else tuple(info.get("label_names", ["label"])),
        "features": tuple(graphs.node_features.arrays),
        "edge_features": tuple(graphs.edge_features.arrays),
        "per_node": isinstance(graphs, Nodes),
        "directed": graphs.directed,
        "weighted": graphs.edge_weights is not None or None,
        "ego": None,
        "strongest": "all",
    }
    if any(path.lower().endswith(NUMPY_SUFFIXES) for path in graphs.input_paths[:100]):
        detected["arrays"] = "images" if info.get("kind") == "superpixels" else "matrices"
    return detected | info.get("detected", {})


def _list_relevant_options(graphs: Graphs) -> set[str]:
    """Return the options that the form shows first."""
    kind, detected = graphs.info.get("kind"), _list_detected_values(graphs)
    is_network = kind not in ("molecules", "superpixels")
    conditions = {
        "label": True,
        "as_written": kind == "molecules" and "smiles_column" in detected,
        "arrays": "arrays" in detected,
        "features": is_network,
        "directed": is_network,
        "edge_features": is_network and detected["edge_features"],
        "weighted": detected["weighted"],
        "strongest": detected["weighted"],
        "ego": is_network and len(graphs.whole) == 1,
    }
    relevant = {name for name, is_met in conditions.items() if is_met}
    return relevant | {*graphs.info.get("detected", ()), *graphs.info.get("unresolved_options", ())}
