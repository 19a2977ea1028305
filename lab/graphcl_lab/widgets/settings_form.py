"""The form for the next run's settings, generated from the declared hyperparameters."""

from dataclasses import replace
from functools import cache, partial

import ipywidgets as w

from graphcl_core import Hyperparameter
from graphcl_core.registry import ENCODERS, LOSSES, METHODS, Registry, is_built_in
from graphcl_core.runtime import list_devices, resolve_device
from graphcl_lab.data.node_items import get_level
from graphcl_lab.evaluation.given_split import list_split_columns
from graphcl_lab.evaluation.grouping import list_group_columns
from graphcl_lab.figures.theme import format_label
from graphcl_lab.widgets import markup as m
from graphcl_lab.widgets.components import Panel, build_box
from graphcl_lab.widgets.controls import Binding
from graphcl_lab.widgets.executor import Task
from graphcl_lab.widgets.instrument import Instrument
from graphcl_lab.widgets.model_choice import list_changed_settings, resolve_model
from graphcl_lab.widgets.run_labels import format_component_label, format_setting_name
from graphcl_lab.widgets.state import DEFAULTS, State
from graphcl_lab.workflows.recipes import RECIPES, resolve_recipe

OMITTED_SETTINGS = ("views", "device", "threads", "backend", "level")  # these have other controls, or are for Python
LEADING_SETTINGS = ("epochs", "lr", "batch_size", "seed")
SETTING_TRAITS = " ".join([*DEFAULTS, "custom_settings"])
DEBOUNCE_SECONDS = 0.2
MAX_NARROW_LABEL = 14  # characters
BOOLEAN_OPTIONS = {"include_positive": ("Denominator", {"GraphCL": False, "SimCLR": True})}


def _list_components(state: State, registry: Registry) -> dict[str, object]:
    level, has_molecules = get_level(state.graphs), state.graphs.has_molecules
    items = {
        name: item
        for name, item in registry.list_unsupervised().items()
        if level in getattr(item, "levels", [level])
        and (has_molecules or not getattr(item, "requires_molecules", False))
    }
    return {format_component_label(item): name if is_built_in(item) else item for name, item in items.items()}


def list_recipe_changes(state: State) -> list[str]:
    """Return the settings of the next run that differ from its recipe's, apart from the method and the device."""
    baseline = {name: getattr(state, name) for name in ("recipe", "method", "device")}
    return list(list_changed_settings(state.create_model(), resolve_model(state.graphs, baseline)))


def _build_recipe_controls(instrument: Instrument) -> list[w.DOMWidget]:
    """Return the Recipe menu, and a note on what has been changed with a link that resets it."""
    state, note, executor = instrument.state, Panel("gcl-wide"), instrument.create_executor()

    def render_note(task: Task) -> None:
        with task.lock_for_update():
            changes = [format_setting_name(name).lower() for name in list_recipe_changes(state)]
            name = resolve_recipe(state.recipe, state.graphs, {"method": state.method})[0]
            text = f"Recipe: {name}" if name.startswith(state.recipe) else f"Recipe: {state.recipe} (same as {name})"
            reset = m.tag("span", "link", "Reset", data_pick="reset")
            note.html = m.render_note(
                *[f"{text}, with your {', '.join(changes)}. ", reset] if changes else [f"{text}."]
            )

    def reset_settings(_value: str) -> None:
        state.replace_settings({name: getattr(state, name) for name in ("recipe", "method", "device")})

    instrument.add_listener(note, "pick", reset_settings)
    instrument.subscribe(SETTING_TRAITS, lambda: executor.submit(render_note, DEBOUNCE_SECONDS))
    return [instrument.controls.create_menu("Recipe", "recipe", {format_label(name): name for name in RECIPES}), note]


def build_settings_form(instrument: Instrument) -> w.Box:
    """Return a form that shows only the settings of the chosen method, loss and encoder."""
    state, controls, devices = instrument.state, instrument.controls, list_devices()
    device_options = {f"Auto: {devices.get(f'{resolve_device()}:0', 'CPU')}": "auto"}
    device_options |= {title if name == "cpu" else f"{title} ({name})": name for name, title in devices.items()}
    device_menu = controls.create_menu("Device", "device", device_options)
    menus = {
        item.kind: controls.create_menu(format_label(item.kind), item.kind, partial(_list_components, state, item))
        for item in (METHODS, LOSSES, ENCODERS)
    }
    recipe_menu, recipe_note = _build_recipe_controls(instrument)

    def list_splits() -> dict[str, str]:
        columns = [*list_split_columns(state.graphs), *list_group_columns(state.graphs)]
        return {"Auto": "auto", "Random": "random", **{f"Column {name}": name for name in columns}}

    split = Binding(
        lambda: state.probe.split, lambda value: state.update(probe=replace(state.probe, split=value)), "probe"
    )
    split_menu = controls.create_menu("Split", split, list_splits)

    @cache
    def create_control(name: str, declaration: Hyperparameter) -> w.ValueWidget:
        binding = Binding(
            lambda: getattr(state.create_model(), name, declaration.default),
            lambda value: state.update(**{name: value}),
            name if state.has_trait(name) else "custom_settings",
        )
        label = declaration.label or format_label(name)
        if declaration.value_type is bool:
            label, options = BOOLEAN_OPTIONS.get(name, (label, {"Yes": True, "No": False}))
            control = controls.create_menu(label, binding, options)
        elif declaration.choices:
            control = controls.create_menu(label, binding, {format_label(item): item for item in declaration.choices})
        elif declaration.default is None:
            control = controls.create_optional_field(label, binding)
        else:
            control = controls.create_field(label, binding, declaration.value_type or float)
        control.tooltip = declaration.help
        return control.add_class("gcl-wide") if len(label) > MAX_NARROW_LABEL else control

    def update_children() -> None:
        model = state.create_model()
        omitted = (*OMITTED_SETTINGS, *["readout"] * state.is_node_level)  # nodes are not pooled
        declarations = dict.fromkeys(LEADING_SETTINGS) | model.hyperparameters
        fields = [
            create_control(name, item)
            for name, item in declarations.items()
            if item and name not in omitted and (item.choices or item.value_type in (bool, int, float))
        ]
        method_menu, *others = (menu for name, menu in menus.items() if name != "loss" or name in model.method.defaults)
        form.children = (method_menu, recipe_menu, recipe_note, *others, *fields, split_menu, device_menu)

    form = build_box("form interactive")
    instrument.subscribe("recipe method loss encoder", update_children)
    return form
