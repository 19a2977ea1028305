"""The instruments on one page, linked."""

from typing import Any, Self

import ipywidgets as w

from graphcl_lab.widgets.components import Panel, build_box, set_visible
from graphcl_lab.widgets.data_picker import build_data_picker
from graphcl_lab.widgets.embedding_map import EmbeddingMap
from graphcl_lab.widgets.instrument import Instrument
from graphcl_lab.widgets.leaderboard import Leaderboard
from graphcl_lab.widgets.loss_explorer import LossExplorer
from graphcl_lab.widgets.markup import tag
from graphcl_lab.widgets.pair_heatmap import PairHeatmap
from graphcl_lab.widgets.prediction_explorer import PredictionExplorer
from graphcl_lab.widgets.python_export import Formatter
from graphcl_lab.widgets.session import Session
from graphcl_lab.widgets.state import RunSource
from graphcl_lab.widgets.trainer import Trainer
from graphcl_lab.widgets.view_explorer import ViewExplorer

# Each is built when it is first opened, and is the dashboard's attribute `variable_name`.
OPTIONAL_INSTRUMENTS: tuple[type[Instrument], ...] = (LossExplorer, Leaderboard, PredictionExplorer)


class Dashboard(Instrument):
    """Holds `explorer`, `trainer`, `map` and `heatmap`. Reading an attribute such as `loss` opens that instrument.

    Set `graphs` to switch them all to other data.
    """

    title = "GraphCL Lab"
    hint = "Augment a graph, train on the views, and find out whether it helped."
    variable_name = "dashboard"

    def __init__(
        self, graphs: object = "digits", model: RunSource | None = None, *, method: str = "umap", **settings: Any
    ) -> None:
        self._projection_method = method  # a constructor argument, so that "pca" never starts UMAP
        super().__init__(graphs, model, **settings)

    @property
    def error(self) -> str | None:
        return "\n".join(filter(None, [super().error, *(child.error for child in self.instruments.values())])) or None

    def wait(self, timeout: float | None = None) -> Self:
        self.map.wait(timeout)
        return self

    def open_instrument(self, name: str) -> Instrument:
        """Return the optional instrument whose `variable_name` is `name`. The first call adds it to the page."""
        with self.state.callbacks.hold():
            if name not in self.instruments:
                self.instruments[name] = self._optional_classes[name](self)
                self._optional_box.children += (self.instruments[name],)
                self._render_launchers()
            return self.instruments[name]

    def get_script_lines(self, name: str, format_value: Formatter) -> list[str]:
        children = self.instruments.items()
        return [line for key, child in children for line in child.get_script_lines(f"{name}.{key}", format_value)]

    def _initialize(self) -> None:
        # Registered first, so that the optional instruments exist when their own values are restored.
        self.persist("opened", lambda: list(self.instruments), lambda names: list(map(self.open_instrument, names)))
        self.explorer, self.trainer = ViewExplorer(self), Trainer(self)
        self.map, self.heatmap = EmbeddingMap(self, method=self._projection_method), PairHeatmap(self)
        self.instruments = {name: getattr(self, name) for name in ("explorer", "trainer", "map", "heatmap")}
        self._optional_classes = {item.variable_name: item for item in OPTIONAL_INSTRUMENTS}

    def _build_header(self, *extras: w.DOMWidget) -> w.Box:
        links = [tag("button", "", item.title, data_jump=item.variable_name) for item in self.instruments.values()]
        links += [
            tag("button", "optional", item.title, data_jump=name, data_open=name)
            for name, item in self._optional_classes.items()
        ]
        navigation = Panel("gcl-interactive", "gcl-navigation", html=tag("nav", "", *links, aria_label="Instruments"))
        self.add_listener(navigation, "open", self.open_instrument)
        return super()._build_header(navigation)

    def _build_children(self) -> list[w.DOMWidget]:
        self._optional_box, self._launchers = build_box("stack optional-instruments"), Panel("gcl-interactive")
        self.add_listener(self._launchers, "open", self.open_instrument)
        self._render_launchers()
        self.session = Session(self)
        main = [build_data_picker(self), *self.instruments.values()]
        return [self.session.link, *main, self._optional_box, self._launchers]

    def _render_launchers(self) -> None:
        buttons = [
            tag("button", "launcher", tag("b", "", item.title), item.hint, data_jump=name, data_open=name)
            for name, item in self._optional_classes.items()
            if name not in self.instruments
        ]
        self._launchers.html = tag("div", "launchers", *buttons) if buttons else ""
        set_visible(self._optional_box, self._optional_box.children)


def _create_instrument_property(name: str) -> property:
    return property(lambda self: self.open_instrument(name))


for _class in OPTIONAL_INSTRUMENTS:  # `loss` hides the shared trait, which is `trainer.loss`
    setattr(Dashboard, _class.variable_name, _create_instrument_property(_class.variable_name))
