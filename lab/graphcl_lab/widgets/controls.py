"""Buttons, and sliders, fields and menus with a two-way binding to a value."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple, Protocol

import ipywidgets as w

from graphcl_lab.widgets.slider_priority import record_slider_step
from graphcl_lab.widgets.state import State
from graphcl_lab.workflows.settings import parse_value

type Options = Mapping[str, object] | Callable[[], Mapping[str, object]]


class Binding[T](NamedTuple):
    """A value's getter and setter. `names` lists the traits that it depends on, separated by spaces."""

    get: Callable[[], T]
    set: Callable[[T], object]
    names: str


def bind_trait(owner: object, name: str) -> Binding:
    return Binding(partial(getattr, owner, name), partial(setattr, owner, name), name)


class ControlOwner(Protocol):
    state: State
    layout: w.Layout

    def subscribe(self, names: str, callback: Callable[[], object]) -> None: ...
    def run_action(self, action: Callable[[], object]) -> bool: ...


class ControlFactory:
    """Creates an instrument's controls. Each `value` is a trait name or a `Binding`."""

    def __init__(self, owner: ControlOwner) -> None:
        self._owner, self.is_suppressed = owner, False
        self._common = {"layout": owner.layout}  # a Layout per control would double the widgets sent to the page

    @contextmanager
    def suppress_callbacks(self) -> Iterator[None]:
        """Change controls without writing their values back to the bindings."""
        was_suppressed, self.is_suppressed = self.is_suppressed, True
        try:
            yield
        finally:
            self.is_suppressed = was_suppressed

    def create_button(self, label: str, action: Callable[[], object], primary: bool = False) -> w.Button:
        button = w.Button(description=label, _dom_classes=("gcl-primary",) * primary, **self._common)
        button.on_click(lambda _: self._owner.run_action(action))
        return button

    def create_slider(
        self, label: str, value: str | Binding, low: float, high: float, step: float, readout: str = ".2f"
    ) -> w.IntSlider | w.FloatSlider:
        slider_type = w.IntSlider if isinstance(step, int) else w.FloatSlider
        slider = slider_type(description=label, min=low, max=high, step=step, readout_format=readout, **self._common)
        slider.observe(lambda _: None if self.is_suppressed else record_slider_step(), "value")
        return self._bind_control(slider, self._to_binding(value))

    def create_field(self, label: str, value: str | Binding, number_type: type = int) -> w.FloatText:
        """An `IntText` would truncate 2.5 in the page, so a fraction is passed on for the binding to reject."""
        binding, is_integer = self._to_binding(value), number_type is int
        field = w.FloatText(description=label, step=1 if is_integer else None, **self._common)

        def set_number(number: float) -> None:
            binding.set(int(number) if is_integer and number.is_integer() else number)

        return self._bind_control(field, binding._replace(set=set_number))

    def create_optional_field(self, label: str, binding: Binding) -> w.Text:
        """Return a field for a number that may be None, which is the empty text."""
        field = w.Text(description=label, placeholder="Auto", continuous_update=False, **self._common)
        text_binding = Binding(
            lambda: "" if binding.get() is None else str(binding.get()),
            lambda text: binding.set(parse_value(text) if text.strip() else None),
            binding.names,
        )
        return self._bind_control(field, text_binding)

    def create_text_field(self, label: str, value: str | Binding, placeholder: str) -> w.Text:
        field = w.Text(description=label, placeholder=placeholder, continuous_update=False, **self._common)
        return self._bind_control(field, self._to_binding(value))

    def create_checkbox(self, label: str, value: str | Binding) -> w.Checkbox:
        checkbox = w.Checkbox(description=label, indent=False, **self._common)
        return self._bind_control(checkbox, self._to_binding(value))

    def create_menu(self, label: str, value: str | Binding, options: Options, option_traits: str = "") -> w.Dropdown:
        """`options` maps labels to values, and depends on `option_traits`. A value that it lacks is appended."""
        menu, binding = w.Dropdown(description=label, **self._common), self._to_binding(value)
        items: dict[str, object] = {}

        def refresh_options() -> str:
            current = binding.get()
            items.clear()
            items.update(options() if callable(options) else options)
            if current not in items.values():
                items[getattr(current, "__name__", None) or str(current)] = current
            if menu.options != tuple(items):
                menu.options = tuple(items)
            return menu.options[list(items.values()).index(current)]

        names = f"{binding.names} {option_traits}"
        return self._bind_control(menu, Binding(refresh_options, lambda label: binding.set(items[label]), names))

    def _to_binding(self, value: str | Binding) -> Binding:
        return bind_trait(self._owner, value) if isinstance(value, str) else value

    def _bind_control(self, control: w.ValueWidget, binding: Binding) -> w.ValueWidget:
        """Unlike `traitlets.link`, this takes the lock, and displays and reverts a value that is rejected."""

        def refresh() -> None:
            with self.suppress_callbacks():
                control.value = binding.get()

        def handle_change(_change: object) -> None:
            with self._owner.state.lock:
                if not self.is_suppressed and not self._owner.run_action(lambda: binding.set(control.value)):
                    refresh()

        control.observe(handle_change, "value")
        self._owner.subscribe(binding.names, refresh)
        return control
