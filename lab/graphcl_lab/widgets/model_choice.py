"""The next run's model: a recipe's settings for the data, overridden by those that the user has given."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from graphcl_core import Augmentation, Estimator, Graphs
from graphcl_core.data import Nodes
from graphcl_core.registry import METHODS, is_built_in
from graphcl_core.serialization import UnresolvedAugmentation, build_view, describe_view
from graphcl_lab.workflows.level import prepare_training
from graphcl_lab.workflows.recipes import RECIPES
from graphcl_lab.workflows.settings import build_model

type GivenSettings = Mapping[str, Any]  # may hold settings of components that are not chosen

COMPONENT_NAMES = ("method", "encoder", "loss")
MACHINE_SETTINGS = ("device", "threads")


def get_trait_values(model: Estimator) -> dict[str, Any]:
    """Return the settings of `model` that have an effect, and its method."""
    settings = model.get_active_settings()
    settings["method"] = METHODS.find_name(model.method) if is_built_in(model.method) else model.method
    return {name: value for name, value in settings.items() if name != "views" or model.active_views}


def resolve_model(graphs: Graphs, given: GivenSettings) -> Estimator:
    """Return the unfitted model for `graphs`, with those of `given` that apply to its components."""

    def prepare_model(*names: str) -> Estimator:
        # For molecules, `prepare_training` would choose a method that has no views to explore.
        settings: dict[str, Any] = {} if isinstance(graphs, Nodes) else {"method": "graphcl"}
        settings |= {name: given[name] for name in ("recipe", *names) if name in given}
        if len(graphs) == 1 and not isinstance(graphs, Nodes):  # it can only be embedded, by a trained model
            return build_model(None, graphs, **settings)
        return prepare_training(graphs, **settings)[1]

    model = prepare_model("method", "encoder")
    if "loss" in given and "loss" in model.method.defaults:
        model = prepare_model(*COMPONENT_NAMES)
    names = (get_trait_values(model).keys() & given.keys()) - {"level"}
    return prepare_model(*names) if names - {*COMPONENT_NAMES} else model


def list_changed_settings(model: Estimator, baseline: Estimator) -> dict[str, Any]:
    """Return the settings of `model` whose values differ in `baseline`."""
    defaults = get_trait_values(baseline) | {"level": model.level}
    return {name: value for name, value in get_trait_values(model).items() if value != defaults.get(name)}


def list_required_settings(graphs: Graphs, given: GivenSettings, settings: GivenSettings) -> dict[str, Any]:
    """Return those of `settings` that must be added to `given`, for the model to have all of `settings`."""
    required: dict[str, Any] = {}
    # The components determine the other defaults, and the batch size determines the epochs at node level.
    for names in (["method"], ["encoder"], ["loss"], ["batch_size"], settings):
        defaults = get_trait_values(resolve_model(graphs, {**given, **required})) | {"level": settings.get("level")}
        required |= {
            name: settings[name] for name in names if name in settings and settings[name] != defaults.get(name)
        }
    return required


def derive_given_settings(graphs: Graphs, settings: GivenSettings) -> dict[str, Any]:
    """Return the recipe that is closest to `settings`, and those of `settings` that differ from it."""
    candidates = []
    for recipe in RECIPES:
        with suppress(ValueError):  # the recipe does not apply to the method
            candidates.append({"recipe": recipe} | list_required_settings(graphs, {"recipe": recipe}, settings))
    return min(candidates, key=len, default=dict(settings))


def describe_given(given: GivenSettings) -> dict[str, Any]:
    """Return `given` as JSON values, without a user's classes and functions."""
    description = {name: value for name, value in given.items() if isinstance(value, str | int | float | None)}
    return description | ({"views": list(map(describe_view, given["views"]))} if "views" in given else {})


def parse_given(description: Mapping[str, Any]) -> dict[str, Any]:
    """The inverse of `describe_given`."""
    given = dict(description)
    views = tuple(map(build_view, given.pop("views", ())))
    return given | ({"views": views} if views and all(map(is_resolved, views)) else {})


def is_resolved(view: Augmentation) -> bool:
    """Whether the code of `view`, and of all its parts, is available."""
    return not isinstance(view, UnresolvedAugmentation) and all(map(is_resolved, getattr(view, "parts", ())))


def switch_graphs(given: GivenSettings, old: Graphs, new: Graphs) -> dict[str, Any]:
    """Return `given` without the components that cannot train on `new`, or views that suit another kind of data."""
    kept = {name: value for name, value in given.items() if name not in ("recipe", *COMPONENT_NAMES)}
    for name in given.keys() - kept.keys():
        with suppress(ValueError):
            resolve_model(new, {name: given[name]}).check_settings(new)
            kept[name] = given[name]
    if resolve_model(old, {}).views != resolve_model(new, {}).views:
        kept.pop("views", None)
    return kept


def switch_recipe(graphs: Graphs, given: GivenSettings, recipe: str) -> dict[str, Any]:
    """Return `given` with `recipe`, and without the settings in which that differs from the previous recipe."""
    baseline = {name: given[name] for name in ("recipe", "method") if name in given}
    old, new = resolve_model(graphs, baseline), resolve_model(graphs, baseline | {"recipe": recipe})
    replaced = list_changed_settings(new, old)
    return {name: value for name, value in given.items() if name not in replaced} | {"recipe": recipe}
