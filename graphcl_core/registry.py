"""Registries of methods, losses, encoders and augmentations, and the hyperparameters that they declare."""

import inspect
import math
import pkgutil
from annotationlib import Format
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from importlib import import_module
from numbers import Integral, Real
from typing import Any, get_args, get_type_hints

import numpy as np

type Component = Callable[..., Any]  # a class, or a function for a loss or a PyG encoder


@dataclass(frozen=True)
class Hyperparameter:
    """Declares a constructor argument: `temperature: Annotated[float, Hyperparameter("...", above=0)] = 0.2`.

    CLI flags, widget controls, sweep axes, cache keys and the reference page are generated from the declaration.
    """

    help: str = ""
    minimum: float | None = None
    maximum: float | None = None
    above: float | None = None  # an exclusive minimum
    choices: tuple[str, ...] = ()
    label: str = ""  # of the widget control, if not the name
    off_flag: str = ""  # the CLI flag that sets a boolean to False, if not `no-NAME`
    value_type: type | None = None  # this and `default` are read from the signature
    default: Any = field(default=None, hash=False)

    @property
    def domain(self) -> str:
        """The valid values, in words."""
        if self.choices:
            return f"one of {', '.join(self.choices)}"
        bounds = {"above": self.above, "of at least": self.minimum, "up to": self.maximum}
        if self.minimum is not None and self.maximum is not None:
            bounds = {"from": self.minimum, "to": self.maximum}
        nouns: dict[type | None, str] = {int: "an integer", float: "a number", bool: "True or False"}
        limits = [f"{word} {bound}" for word, bound in bounds.items() if bound is not None]
        return " ".join([nouns.get(self.value_type, "text"), *limits])

    def validate(self, name: str, value: Any) -> Any:
        """Return `value` as the declared type, or raise ValueError. An undeclared argument accepts any value."""
        if not self.help or (value is None and self.default is None):
            return value
        if self.value_type in (int, float):
            is_valid = (
                isinstance(value, Integral if self.value_type is int else Real)
                and math.isfinite(number := float(value))
                and (self.minimum is None or number >= self.minimum)
                and (self.maximum is None or number <= self.maximum)
                and (self.above is None or number > self.above)
            )
        elif self.value_type is bool:
            is_valid = isinstance(value, Integral | np.bool_) and value in (0, 1)
        else:
            is_valid = not self.choices or value in self.choices
        if not is_valid:
            raise ValueError(f"{name} must be {self.domain}; got {value!r}. {self.help}")
        return self.value_type(value) if self.value_type in (int, float, bool) else value


def list_hyperparameters(component: Component) -> dict[str, Hyperparameter]:
    """The arguments of `component` that have a default value, by name."""
    return _read_signature(component.__init__ if isinstance(component, type) else component)  # type: ignore[misc]


@lru_cache(maxsize=256)
def _read_signature(function: Component) -> dict[str, Hyperparameter]:
    # FORWARDREF: a user's annotation may name something that is imported for type checking only.
    hints = get_type_hints(function, include_extras=True, format=Format.FORWARDREF)
    declarations = {}
    for name, parameter in inspect.signature(function, annotation_format=Format.FORWARDREF).parameters.items():
        if parameter.default is parameter.empty:
            continue
        declaration, value_type = Hyperparameter(), type(parameter.default)
        match get_args(hints.get(name)):
            case (annotation, Hyperparameter() as declaration):
                value_type = (get_args(annotation) or [annotation])[0]  # `int | None` is an optional int
        declarations[name] = replace(declaration, value_type=value_type, default=parameter.default)
    return declarations


class Registry(dict[str, Component]):
    """The components of one kind, by name."""

    def __init__(self, kind: str) -> None:
        self.kind = kind

    def register[T: Component](self, name: str) -> Callable[[T], T]:
        def add_component(component: T) -> T:
            self[name] = component
            return component

        return add_component

    def resolve(self, value: str | Component) -> Component:
        """Return the component that is registered as `value`, or `value` itself if it is a class or function."""
        if callable(value):
            return value
        if not isinstance(value, str) or value not in self:
            raise ValueError(f"{self.kind} must be one of {', '.join(sorted(self))}, or your own; got {value!r}.")
        return self[value]

    def list_unsupervised(self) -> dict[str, Component]:
        """The components that can train without labels."""
        return {name: item for name, item in self.items() if not getattr(item, "is_supervised", False)}

    def find_name(self, component: object) -> str | None:
        return next((name for name, registered in self.items() if registered is component), None)


METHODS, LOSSES = Registry("method"), Registry("loss")
ENCODERS, AUGMENTATIONS = Registry("encoder"), Registry("augmentation")


def import_submodules(package_name: str, package_path: Iterable[str]) -> None:
    """Import every module of a package, so that a new file registers its component with no other edit."""
    for module in pkgutil.iter_modules(package_path):
        import_module(f"{package_name}.{module.name}")


def is_built_in(component: object) -> bool:
    return getattr(component, "__module__", "").startswith("graphcl_core.")
