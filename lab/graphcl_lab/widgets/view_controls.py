"""The controls of one view: a row for each of its augmentations, with the settings that this declares."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import cache, lru_cache

import ipywidgets as w

from graphcl_core import Augmentation, Compose, Graphs, Hyperparameter, Identity
from graphcl_core.data import CONSTANT, find_coordinates
from graphcl_core.registry import AUGMENTATIONS, list_hyperparameters
from graphcl_lab.figures.theme import format_label
from graphcl_lab.widgets.components import Panel, build_box, set_visible
from graphcl_lab.widgets.controls import Binding
from graphcl_lab.widgets.instrument import Instrument
from graphcl_lab.widgets.markup import render_note, tag


def _list_numeric_features(graphs: Graphs) -> set[str]:
    return graphs.node_features.arrays.keys() - {*graphs.node_features.categories, CONSTANT}


def _list_coordinates(graphs: Graphs) -> list[str]:
    return find_coordinates(graphs.node_features.numeric_widths)


# Every registered augmentation is offered; these only where the graphs have what they change.
REQUIREMENTS: dict[str, Callable[[Graphs], object]] = {
    "feature_mask": lambda graphs: graphs.node_features.arrays.keys() - {CONSTANT},
    "feature_noise": _list_numeric_features,
    "weight_noise": lambda graphs: graphs.edge_weights is not None,
    "affine": _list_coordinates,
    "jitter": _list_coordinates,
    "intensity": lambda graphs: (
        not graphs.node_features.is_sparse and _list_numeric_features(graphs) - {*_list_coordinates(graphs)}
    ),
    "substituent_drop": lambda graphs: graphs.has_molecules,
    "fragment_drop": lambda graphs: graphs.has_molecules,
}
USUAL_RANGES = {"degree_bias": (-2, 2)}  # for a slider, where the declaration has no bounds
MAX_PARTS = 6


def list_inapplicable_views(graphs: Graphs) -> set[str]:
    return {name for name, is_met in REQUIREMENTS.items() if not is_met(graphs)}


def list_parts(view: Augmentation) -> list[Augmentation]:
    """Return the augmentations that `view` applies in sequence."""
    return [item for part in view.parts for item in list_parts(part)] if type(view) is Compose else [view]


def compose_parts(parts: list[Augmentation]) -> Augmentation:
    return Compose(*parts) if len(parts) > 1 else next(iter(parts), Identity())


def get_prior(view: Augmentation) -> str:
    """Return the sentence after "Prior:" in the augmentation's docstring."""
    if isinstance(view, Identity):
        return "nothing, since the graph stays as it is."
    if parts := getattr(view, "parts", ()):
        first, *rest = dict.fromkeys(map(get_prior, parts))
        return " ".join([first, *(text[0].upper() + text[1:] for text in rest)])
    match = re.search(r"Prior: (.+?\.)(\s|$)", type(view).__doc__ or "", re.DOTALL)
    return match[1] if match else "not stated. End its docstring with a sentence that starts “Prior:”."


class ViewControls:
    """`box` edits `views[side]`. A control is created when it is first needed, and kept."""

    def __init__(self, instrument: Instrument, side: int) -> None:
        self.instrument, self.state, self.side = instrument, instrument.state, side
        self._get_row, self._get_setting = cache(self._create_row), cache(self._create_setting)
        self._get_offered = lru_cache(maxsize=1)(self._list_offered)
        self._types: list[object] = []
        self._rows, self._prior = build_box("stack parts"), Panel()
        self._add_button = instrument.controls.create_button("+ Add a step", self._add_part).add_class("gcl-quiet")
        self.box = build_box("stack", self._rows, build_box("row interactive", self._add_button), self._prior)
        instrument.subscribe("views", self._update_rows)

    @property
    def _parts(self) -> list[Augmentation]:
        return list_parts(self.state.views[self.side])

    @property
    def _offered(self) -> dict[str, Augmentation]:
        return self._get_offered(self.state.graphs, tuple(map(id, self.state.augmentations)))

    def _list_offered(self, graphs: Graphs, _augmentation_ids: tuple[int, ...]) -> dict[str, Augmentation]:
        offered = {part.name: part for item in (Identity(), *self.state.augmentations) for part in list_parts(item)}
        offered = {item.name: item for item in (kind() for kind in AUGMENTATIONS.values())} | offered
        names = offered.keys() - list_inapplicable_views(graphs)
        return {name: offered[name] for name in sorted(names, key=lambda name: (name != "identity", name))}

    def _replace_parts(self, start: int, stop: int, *new: Augmentation) -> None:
        parts, views = self._parts, list(self.state.views)
        parts[start:stop] = new
        views[self.side] = compose_parts(parts)
        self.state.views = views

    def _add_part(self) -> None:
        parts = self._parts
        unused = [item for name, item in self._offered.items() if name not in {"identity", *(p.name for p in parts)}]
        self._replace_parts(len(parts), len(parts), unused[0])

    def _bind(self, index: int, get: Callable[[Augmentation], object], edit: Callable[..., Augmentation]) -> Binding:
        return Binding(
            lambda: get((self._parts[index:] or [Identity()])[0]),  # a hidden row may have no part
            lambda value: self._replace_parts(index, index + 1, edit(self._parts[index], value)),
            "views",
        )

    def _switch_part(self, previous: Augmentation, name: str) -> Augmentation:
        view = self._offered[name]
        return view if isinstance(previous, Identity) else view.with_strength(previous.strength)

    def _create_row(self, index: int) -> w.Box:
        controls, label = self.instrument.controls, f"View {self.side + 1}" + f", step {index + 1}" * bool(index)
        name = self._bind(index, lambda view: view.name, self._switch_part)
        menu = controls.create_menu(label, name, lambda: _label_names(*self._offered), "augmentations")
        strength = self._bind(
            index, lambda view: view.strength, lambda view, value: view.with_strength(round(value, 4))
        )
        slider = controls.create_slider("Strength", strength, 0, 1, 0.01)
        remove_button = controls.create_button("×", lambda: self._replace_parts(index, index + 1))
        slider.tooltip, remove_button.tooltip = "Strength", "Remove this step"
        return build_box("part", menu, slider, remove_button.add_class("gcl-quiet"))

    def _create_setting(self, index: int, name: str, declaration: Hyperparameter) -> w.ValueWidget:
        controls, label = self.instrument.controls, declaration.label or format_label(name)
        value = self._bind(
            index, lambda view: getattr(view, name, declaration.default), lambda view, new: replace(view, **{name: new})
        )
        low, high = USUAL_RANGES.get(name, (declaration.minimum, declaration.maximum))
        if declaration.value_type is bool:
            control = controls.create_menu(label, value, {"Yes": True, "No": False})
        elif declaration.choices:
            control = controls.create_menu(label, value, {format_label(item): item for item in declaration.choices})
        elif declaration.value_type is float and low is not None and high is not None:
            control = controls.create_slider(label, value, low, high, 0.01 if high - low <= 1 else 0.1)
        else:
            control = controls.create_field(label, value, declaration.value_type or float)
        control.tooltip = declaration.help
        return control

    def _update_rows(self) -> None:
        parts = self._parts
        if (types := [(type(part), len(getattr(part, "parts", ()))) for part in parts]) == self._types:
            return
        self._types, children = [*types], []
        for index, part in enumerate(parts):
            children.append(row := self._get_row(index))
            row.children[1].disabled = isinstance(part, Identity)
            set_visible(row.children[2], len(parts) > 1)
            children += [
                self._get_setting(index, name, item)
                for name, item in list_hyperparameters(type(part)).items()
                if name in part.get_settings().keys() - {"strength"} and _has_control(item)
            ]
        self._rows.children = (*children, *(child for child in self._rows.children if child not in children))
        for child in self._rows.children:
            set_visible(child, child in children)
        set_visible(self._add_button, len(parts) < MAX_PARTS and parts != [Identity()])
        self._prior.html = render_note(tag("b", "", "Prior: "), get_prior(self.state.views[self.side]))


def _has_control(declaration: Hyperparameter) -> bool:
    return declaration.default is not None and bool(declaration.choices or declaration.value_type in (bool, int, float))


@lru_cache(maxsize=4)  # each step of a slider refreshes every menu
def _label_names(*names: str) -> dict[str, str]:
    return {format_label(name): name for name in names}
