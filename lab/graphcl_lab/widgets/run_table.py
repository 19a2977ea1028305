"""The table of the runs on the current graphs, in memory and in the store. It sorts, opens, overlays and deletes."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from markupsafe import Markup

from graphcl_lab.figures.theme import DARK_COLOR_MAP
from graphcl_lab.figures.training import get_run_color
from graphcl_lab.storage.run_store import Run
from graphcl_lab.widgets import run_labels as labels
from graphcl_lab.widgets.components import Panel, build_box, set_visible
from graphcl_lab.widgets.controls import Binding
from graphcl_lab.widgets.executor import Task
from graphcl_lab.widgets.instrument import Instrument
from graphcl_lab.widgets.markup import format_count, render_heading, render_tip, tag
from graphcl_lab.workflows.recording import Recording, list_stored_runs

MAX_ROW_COUNT = 200
TIP = "Click a name to open that run, a box to compare its curves, or a heading to sort."


class RunRow(NamedTuple):
    """`key` is the title of a run in memory, or else the id of a stored run."""

    key: str
    source: Recording | Run
    settings: labels.Description
    score: float | None
    created: datetime | None  # None until the run is stored

    @property
    def stored(self) -> Run | None:
        return self.source.stored if isinstance(self.source, Recording) else self.source

    @property
    def title(self) -> str:
        return self.key if isinstance(self.source, Recording) else self.key[:6]

    def get_value(self, column: str) -> str | float | datetime | None:
        fixed = {"run": self.title.rjust(12), "score": self.score, "date": self.created or datetime.now().astimezone()}
        return fixed.get(column, self.settings.get(column))  # type: ignore[return-value]


class RunTable:
    def __init__(self, owner: Instrument, overlaid: Binding[Sequence[Recording]]) -> None:
        self.state, self._overlaid, self._executor = owner.state, overlaid, owner.create_executor()
        self._sort_column, self._is_descending = "date", True
        self._key_to_delete: str | None = None  # its row asks for confirmation
        self._heading, self.table = Panel(), Panel("gcl-run-table")
        self.box = build_box("stack ruled", self._heading, self.table)
        owner.add_listener(self.table, "pick", self._handle_pick)
        owner.subscribe("graphs", lambda: setattr(self, "_stored_rows", []))
        owner.subscribe("store_revision protocol", self._read_store)
        owner.subscribe(f"recordings recording score_revision store_revision {overlaid.names}", self._render)
        self._stored_rows: list[RunRow] = []

    @property
    def rows(self) -> list[RunRow]:
        """In the displayed order. Rows without a value in the sort column are last."""
        stored = {row.key: row for row in self._stored_rows}
        rows = [
            self._build_row(run, stored.get(run.stored.id) if run.stored else None) for run in self.state.recordings
        ]
        open_ids = {row.stored.id for row in rows if row.stored}
        rows = rows[::-1] + [row for row in self._stored_rows if row.key not in open_ids]
        present = [row for row in rows if row.get_value(self._sort_column) is not None]
        present.sort(key=self._get_sort_key, reverse=self._is_descending)
        return present + [row for row in rows if row.get_value(self._sort_column) is None]

    def _get_sort_key(self, row: RunRow) -> tuple:
        value = row.get_value(self._sort_column)
        return isinstance(value, str), value  # a setting may be a number in one run and "auto" in another

    def _build_row(self, run: Recording, stored_row: RunRow | None) -> RunRow:
        score = None if run.is_training else labels.get_final_score(self.state, run)
        score = stored_row.score if score is None and stored_row else score
        return RunRow(run.title, run, labels.describe_recording(run), score, run.stored.created if run.stored else None)

    def _read_store(self) -> None:
        graphs, store, protocol = self.state.graphs, self.state.store, self.state.protocol

        def read_rows(task: Task) -> None:
            rows = []
            for run in list_stored_runs(store, graphs):
                task.raise_if_superseded()
                stored_score = store.read_score(run.id, protocol, is_run=True) if protocol else None
                score = stored_score.value if stored_score else None
                rows.append(RunRow(run.id, run, labels.describe_stored_run(run), score, run.created))
            with task.lock_for_update():
                self._stored_rows = rows
                self._render()

        self._executor.restart(read_rows)

    def _handle_pick(self, value: str) -> None:
        """`value` is "ACTION:KEY", or "sort:COLUMN"."""
        action, _, key = value.partition(":")
        state, row = self.state, next((row for row in self.rows if row.key == key), None)
        self._key_to_delete = key if action == "delete" else None
        if action == "sort":
            self._is_descending = not self._is_descending if key == self._sort_column else key in ("score", "date")
            self._sort_column = key
        elif row and action == "open":
            state.open_model(row.source)
        elif row and action == "overlay":
            run, overlaid = state.resolve_recording(row.source), self._overlaid.get()
            is_hidden = isinstance(row.source, Recording) and run in overlaid  # a run that was just loaded is shown
            self._overlaid.set([item for item in overlaid if item is not run] + [run] * (not is_hidden))
        elif row and action == "confirm":
            self._stored_rows = [item for item in self._stored_rows if not row.stored or item.key != row.stored.id]
            state.delete_run(row.source)
        self._render()

    def _render(self) -> None:
        rows = self.rows
        set_visible(self.box, rows)
        columns = labels.list_differing_settings([row.settings for row in rows]) or ["method", "epochs"]
        count = format_count(len(rows), "run") + f", of which {MAX_ROW_COUNT} are shown" * (len(rows) > MAX_ROW_COUNT)
        self._heading.html = render_heading("Runs on these data", count) + render_tip(TIP)
        headings = [self._render_heading(name) for name in ("run", "score", *columns, "date")]
        head = tag("thead", "", tag("tr", "", tag("td", ""), *headings, tag("td", "interactive")))
        body = tag("tbody", "", *(self._render_row(row, columns) for row in rows[:MAX_ROW_COUNT]))
        self.table.html = tag("table", "", head, body) if rows else ""

    def _render_heading(self, column: str) -> Markup:
        order = ("descending" if self._is_descending else "ascending") if column == self._sort_column else None
        label = tag("span", "", labels.format_setting_name(column), data_pick=f"sort:{column}")
        return tag("th", "", label, aria_sort=order, scope="col")

    def _render_row(self, row: RunRow, columns: list[str]) -> Markup:
        run, protocol = row.source if isinstance(row.source, Recording) else None, self.state.protocol
        is_current, color = run is self.state.recording, get_run_color(run) if run else None
        swatch = tag(
            "i",
            "swatch",
            style=color and f"--gcl-run:light-dark({color},{DARK_COLOR_MAP.get(color, color)})",
            data_pick=None if is_current else f"overlay:{row.key}",
            aria_pressed=str(is_current or run in self._overlaid.get()).lower(),
            aria_label=f"Compare {row.title}",
        )
        name = tag("span", "link", row.title, data_pick=f"open:{row.key}", title=row.stored and row.stored.id)
        score = labels.format_score(protocol, row.score) if protocol and row.score is not None else "–"
        values = [labels.format_setting_value(row.settings.get(column, "–")) for column in columns]
        unstored = "training" if run and run.is_training else "not stored"
        date = f"{row.created.astimezone():%Y-%m-%d %H:%M}" if row.created else unstored
        cells = [
            *(tag("td", "", item) for item in (swatch, name, tag("b", "", score))),
            *(tag("td", "", value, title=value) for value in values),
            tag("td", "date", date),
            tag("td", "interactive actions", None if run and run.is_training else self._render_delete_action(row)),
        ]
        return tag("tr", "current" * is_current, *cells)

    def _render_delete_action(self, row: RunRow) -> Markup:
        if row.key != self._key_to_delete:
            return tag("span", "link", "Delete", data_pick=f"delete:{row.key}", aria_label=f"Delete {row.title}")
        confirm = tag("span", "link danger", "Delete permanently", data_pick=f"confirm:{row.key}")
        return confirm + tag("span", "link", "Keep", data_pick=f"keep:{row.key}")
