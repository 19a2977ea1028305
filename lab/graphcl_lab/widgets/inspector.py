"""The map's sidebar: draws the hovered or current item, and the current item's nearest neighbors."""

import numpy as np

from graphcl_lab.widgets import markup as m
from graphcl_lab.widgets.components import Panel, build_box
from graphcl_lab.widgets.controls import Binding
from graphcl_lab.widgets.executor import Task
from graphcl_lab.widgets.gallery import render_item_card
from graphcl_lab.widgets.instrument import Instrument
from graphcl_lab.widgets.run_labels import format_view_summary

DEBOUNCE_SECONDS = 0.1


class Inspector:
    def __init__(self, owner: Instrument, hovered: Binding[int | None]) -> None:
        self._owner, self.state = owner, owner.state
        self._graph, self._neighbors = Panel("gcl-drawing", "gcl-half", file_stem="graph"), Panel("gcl-neighbors")
        self._view_pair, self._view_executor = Panel("gcl-view-pair"), owner.create_executor()
        self.sidebar = build_box("stack side", self._graph, self._view_pair, self._neighbors)
        owner.subscribe("index views dice recording", self._render_view_pair)
        owner.add_listener(self._neighbors, "pick", lambda index: self.state.update(index=int(index)))
        owner.subscribe("graphs", lambda: setattr(self._neighbors, "html", ""))
        owner.subscribe("index", lambda: hovered.set(None))
        owner.subscribe(f"index {hovered.names}", lambda: self._render_graph(hovered.get()))

    def render_neighbors(self, task: Task, name: str, indices: np.ndarray, distances: np.ndarray) -> None:
        nearest = zip(indices, distances, strict=True)
        cards = [render_item_card(self._owner, task, item, f"distance {distance:.3g}") for item, distance in nearest]
        with task.lock_for_update():
            title = m.render_heading("Nearest in the full space", f"to {name}")
            self._neighbors.html = title + m.tag("div", "cards", *cards)

    def _render_view_pair(self) -> None:
        """Draw the chosen node's neighborhood under both views, since the map has no marks for a node's views."""
        state, views = self.state, self.state.views
        if not (state.is_node_level and state.recording.settings.active_views):
            self._view_executor.cancel()
            self._view_pair.html = ""
            return
        get_layout, index, seed = state.get_layout, state.index, state.dice

        def render_views(task: Task) -> None:
            layout, cards = get_layout(index), []
            for augmentation, view in zip(views, layout.sample_views(views, seed), strict=True):
                caption = m.tag("figcaption", "", format_view_summary(augmentation))
                cards.append(m.tag("figure", "", m.render_drawing(layout, view, small=True), caption))
            with task.lock_for_update():
                title = m.render_heading("Under both views", layout.graph.names[0])
                self._view_pair.html = title + m.tag("div", "pair", *cards)

        self._view_executor.restart(render_views, DEBOUNCE_SECONDS)

    def _render_graph(self, hovered: int | None) -> None:
        layout = self.state.get_layout(self.state.index if hovered is None else hovered, small=True)
        title = m.render_heading("Chosen" if hovered is None else "Under the pointer", layout.graph.names[0])
        self._graph.html = (
            title + m.render_drawing(layout) + m.tag("div", "keys", m.format_graph_metadata(layout.graph))
        )
