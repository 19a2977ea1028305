"""Parses specifications such as `node_drop:0.2` or `my_file:MyAugmentation` into augmentations and models."""

import ast
import importlib
import sys
from pathlib import Path
from typing import Any

from sklearn.base import clone

from graphcl_core import Augmentation, Compose, Estimator, GraphCL, Graphs, Identity, OneOf, get_estimator_class
from graphcl_core.registry import AUGMENTATIONS, ENCODERS, LOSSES, METHODS, Registry, is_built_in
from graphcl_core.runtime import check_pyg_failure
from graphcl_lab.workflows.recipes import RECIPES, resolve_recipe

UNNAMED_SETTINGS = ("seed", "device", "threads", "backend", "level")  # no recipe sets them


def parse_value(text: str) -> Any:
    """Return the Python literal (such as a number or boolean) in `text`, or else the stripped `text`."""
    try:
        return ast.literal_eval(text.strip().capitalize())
    except ValueError, SyntaxError:
        return text.strip()


def parse_view(spec: Augmentation | str) -> Augmentation:
    """Parse `NAME[:STRENGTH][:setting=value]…`. NAME may be `module:Class`; `a+b` is Compose and `a/b` is OneOf."""
    if isinstance(spec, Augmentation):
        return spec
    if not isinstance(spec, str):
        raise ValueError(f"Expected an augmentation, such as NodeDrop(0.2) or 'node_drop:0.2'; got {spec!r}.")
    for separator, combine in (("/", OneOf), ("+", Compose)):
        if separator in spec:
            return combine(*map(parse_view, spec.split(separator)))
    name, *arguments = (part.strip() for part in spec.split(":"))
    registry = {key.replace("_", ""): cls for key, cls in AUGMENTATIONS.items()}
    cls = registry.get(name.lower().replace("_", "").replace("-", ""))
    if cls is None and arguments and arguments[0].isidentifier():
        cls = import_object(f"{name}:{arguments.pop(0)}")
    if not (isinstance(cls, type) and issubclass(cls, Augmentation)):
        raise ValueError(f"{spec!r} is not an augmentation. Use {', '.join(AUGMENTATIONS)}, or a custom module:Class.")
    settings = {key or "strength": parse_value(value) for key, _, value in (part.rpartition("=") for part in arguments)}
    try:
        strength = settings.pop("strength", None)
        view = cls(**settings)
    except TypeError as error:
        raise ValueError(f"Cannot build {spec!r}: {error}") from None
    if strength is not None:
        Augmentation(strength)  # validates `strength`, which Identity would ignore
    return view if strength is None else view.with_strength(strength)


def format_view(view: Augmentation) -> str:
    """The inverse of `parse_view`."""
    if isinstance(view, Compose | OneOf):
        return ("+" if isinstance(view, Compose) else "/").join(map(format_view, view.parts))
    cls, settings = type(view), view.get_settings()
    parts = [view.name if is_built_in(cls) else f"{cls.__module__}:{cls.__name__}"]
    parts += [f"{settings.pop('strength'):g}"] if "strength" in settings else []
    return ":".join(parts + [f"{key}={value}" for key, value in settings.items() if value != getattr(cls, key, None)])


def import_object(spec: str) -> Any:
    """Import `module:name`, where the module is installed or is a file in the working directory."""
    module, _, name = spec.rpartition(":")
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        return getattr(importlib.import_module(module.removesuffix(".py")), name)
    except Exception as error:
        check_pyg_failure(error)
        raise ValueError(f"Cannot load {spec} ({type(error).__name__}: {error}).") from None


def build_model(model: Estimator | None = None, graphs: Graphs | None = None, /, **settings: Any) -> Estimator:
    """Clone `model`, then apply `recipe` as it is for `graphs`, then the other `settings`, which may include `method`.

    `views` may be strings, and `method`, `loss` and `encoder` may be `module:Name[:setting=value]…`.
    """
    recipe = settings.pop("recipe", "default")
    graphs = None if model is not None and recipe == "default" else graphs
    inherited_method = {"method": METHODS.find_name(model.method)} if isinstance(model, Estimator) else {}
    if not isinstance(model := GraphCL() if model is None else clone(model, safe=False), Estimator):
        raise ValueError(f"Expected a model such as GraphCL(); got {model!r}.")
    explicit, settings = set(settings), resolve_recipe(recipe, graphs, inherited_method | settings)[1] | settings
    for registry in (METHODS, LOSSES, ENCODERS):
        spec = settings.get(registry.kind, model.get_given_settings().get(registry.kind))
        parsed = _parse_component(registry, spec) if isinstance(spec, str) else {}
        explicit, settings = explicit | parsed.keys(), settings | parsed
    invalid = model.list_unused_settings()
    if (model_class := get_estimator_class(settings.pop("method", model.method))).method is not model.method:
        inherited, model = model.get_given_settings(), model_class()
        unused = {"loss"} - model.method.defaults.keys() | ({"views"} if not model.method.view_count else set())
        model.__dict__.update({name: value for name, value in inherited.items() if name not in unused})
    if model.method.is_supervised:
        raise ValueError(f"{type(model).__name__} trains on labels. To fine-tune, use the probe 'finetune'.")
    if isinstance(views := settings.get("views"), list | tuple):
        settings["views"] = tuple(map(parse_view, views))
        if not model.method.view_count and any(view != Identity() for view in settings["views"]):
            raise ValueError(f"{type(model).__name__} trains on the original graphs, so views have no effect on it.")
    for name in set(model.set_params(**settings).list_unused_settings()) - explicit - set(invalid):
        delattr(model, name)  # it belonged to the recipe, or to a component that was replaced
    return model


def find_closest_recipe(graphs: Graphs, model: Estimator) -> tuple[str, list[str]]:
    """Return the name of the recipe that is closest to `model`, and the settings in which `model` differs from it."""
    settings, candidates = model.get_active_settings(), []
    for recipe in RECIPES:
        expected = build_model(None, graphs, recipe=recipe, **_get_components(model))
        expected.data_defaults_ = expected.infer_defaults(graphs)
        changed = [name for name, value in settings.items() if value != getattr(expected, name, None)]
        candidates.append((recipe, [name for name in changed if name not in UNNAMED_SETTINGS]))
    return min(candidates, key=lambda candidate: len(candidate[1]))


def describe_recipe(graphs: Graphs, model: Estimator) -> str:
    recipe, changed = find_closest_recipe(graphs, model)
    title = resolve_recipe(recipe, graphs, _get_components(model))[0]
    return f"{title}, with other {', '.join(changed)}" if changed else title


def _get_components(model: Estimator) -> dict[str, Any]:
    return {"method": METHODS.find_name(model.method) or model.method, "level": model.active_level}


def _parse_component(registry: Registry, spec: str) -> dict[str, Any]:
    """A user's component becomes the class itself, since a worker may not have registered its name."""
    parts = [part.strip() for part in spec.split(":")]
    name = ":".join(part for part in parts if "=" not in part)
    settings = {key: parse_value(value) for key, _, value in (part.partition("=") for part in parts) if value}
    if ":" in name:
        return {registry.kind: import_object(name), **settings}
    name = name if name in registry else name.lower().replace("-", "_")
    return {registry.kind: registry[name] if name in registry and not is_built_in(registry[name]) else name, **settings}
