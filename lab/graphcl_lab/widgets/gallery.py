"""Draws the map's selection page by page, and exports it as a table."""

import math
from collections.abc import Callable
from pathlib import Path

import ipywidgets as w
import numpy as np
import pandas as pd

from graphcl_core import Graphs
from graphcl_lab.data.node_items import get_level
from graphcl_lab.evaluation.projection import Projection
from graphcl_lab.figures.embedding import SMILES_KEYS, collect_graph_columns, format_value
from graphcl_lab.widgets import markup as m
from graphcl_lab.widgets.components import Panel, build_box, set_visible
from graphcl_lab.widgets.controls import Binding
from graphcl_lab.widgets.executor import Task
from graphcl_lab.widgets.instrument import Instrument

PAGE_SIZE = 20


def count_pages(item_count: int) -> int:
    return max(math.ceil(item_count / PAGE_SIZE), 1)


def tabulate_selection(graphs: Graphs, selection: tuple[int, ...], projection: Projection | None) -> pd.DataFrame:
    """Return a row for each selected item: its index, name, SMILES, color columns and map coordinates."""
    columns = {"index": np.arange(len(graphs)), "name": graphs.names}
    columns |= {name: graphs.extras[name] for name in SMILES_KEYS if name in graphs.extras}
    coordinates = (
        {f"{projection.method}_{axis + 1}": projection.points[:, axis] for axis in (0, 1)} if projection else {}
    )
    for name, values in collect_graph_columns(graphs).items():
        columns[f"column: {name}" if name in columns or name in coordinates else name] = values
    return pd.DataFrame({name: values[list(selection)] for name, values in (columns | coordinates).items()})


def render_item_card(instrument: Instrument, task: Task, index: int, detail: str = "") -> str:
    with task.lock_for_update():  # raises if `graphs` has changed, which would make `index` invalid
        get_layout = instrument.state.get_layout
    return m.render_card(get_layout(int(index), small=True), int(index), detail)


def build_gallery(owner: Instrument, page: Binding[int], color: Binding[str], save: Callable[[Path], None]) -> w.Box:
    """Return the gallery's box. `page` counts from 1, and `save` writes the selection's table."""
    state, controls, executor = owner.state, owner.controls, owner.create_executor()
    cards_panel, page_label = Panel("gcl-selected"), Panel("gcl-page-count")
    previous_button = controls.create_button("Previous", lambda: page.set(page.get() - 1))
    next_button = controls.create_button("Next", lambda: page.set(page.get() + 1))
    pager = build_box(
        "row centered pager interactive", previous_button, controls.create_field("Page", page), page_label, next_button
    )
    actions = build_box(
        "row centered",
        owner.create_download_button("Download selection", lambda: f"{state.graphs.title}-selection.csv", save),
        controls.create_button("Clear selection", lambda: state.update(selection=())),
        pager,
    )

    def render_page() -> None:
        selection, noun, column = np.array(state.selection, int), get_level(state.graphs), color.get()
        page_count, start = count_pages(len(selection)), (page.get() - 1) * PAGE_SIZE
        set_visible(actions, len(selection))
        set_visible(pager, page_count > 1)
        previous_button.disabled, next_button.disabled = page.get() == 1, page.get() == page_count
        page_label.html = m.render_note(f"of {page_count:,}")
        if not len(selection):
            executor.cancel()
            subject = "neighborhoods" if state.is_node_level else "graphs"
            tip = f"Drag a lasso around some points to see their {subject} here. Hold Shift to add another lasso."
            cards_panel.html = m.render_tip(tip)
            return
        indices = selection[start : start + PAGE_SIZE]
        counts = pd.Series(collect_graph_columns(state.graphs)[column][selection]).value_counts()
        top_values = ", ".join(f"{format_value(value)} ({count:,})" for value, count in counts.head(4).items())
        details = [f"{start + 1:,} to {start + len(indices):,} shown"] * (page_count > 1)
        details += [f"by {column}: {top_values}{', …' * (len(counts) > 4)}"] * (0 < len(counts) <= 10)
        title = m.render_heading(f"{m.format_count(len(selection), noun)} selected", " · ".join(details))

        def render_cards(task: Task) -> None:
            cards = [render_item_card(owner, task, index) for index in indices]
            with task.lock_for_update():
                cards_panel.html = title + m.tag("div", "cards", *cards)

        executor.restart(render_cards)

    owner.add_listener(cards_panel, "pick", lambda index: state.update(index=int(index)))
    owner.subscribe(f"selection {page.names} {color.names}", render_page)
    return build_box("stack ruled", cards_panel, actions)
