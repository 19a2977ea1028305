"""Generates the script for "Copy as Python". Strings are formatted with `repr`, so user text cannot become code."""

import ast
import inspect
import linecache
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from textwrap import indent

import numpy as np

from graphcl_core import Augmentation, Compose, Estimator, Graphs, OneOf, get_estimator_class
from graphcl_core.registry import is_built_in
from graphcl_lab.data.load_arguments import LOAD_ARGUMENTS
from graphcl_lab.evaluation.given_split import find_holdout
from graphcl_lab.evaluation.protocol import Probe
from graphcl_lab.widgets.model_choice import (
    MACHINE_SETTINGS,
    derive_given_settings,
    get_trait_values,
    is_resolved,
    list_required_settings,
)
from graphcl_lab.widgets.state import DEFAULTS, State
from graphcl_lab.widgets.training import TrainingController
from graphcl_lab.workflows.recording import Recording

type Formatter = Callable[[object], str]  # converts a value to source code

EXPORTED_TRAITS = ("augmentations", "dice", "index", "removed_nodes", "removed_edges", "selection", "probe", "workers")


def generate_script(
    training: TrainingController, class_name: str, name: str, get_extra_lines: Callable[[str, Formatter], list[str]]
) -> str:
    """Return a script that assigns an instrument of class `class_name`, in the state of `training`, to `name`."""
    state, run = training.state, training.state.recording
    is_trainer = class_name == "Trainer"  # it shows the whole run, whichever epoch the other instruments display
    writer = _SourceWriter(None if is_trainer else state.epoch)
    lines, arguments = [writer.format_load(state.graphs)], ["graphs"]
    changed = {key: value for key in EXPORTED_TRAITS if (value := getattr(state, key)) != state.trait_defaults(key)}
    if state.index and not state.is_node_level:
        lines.append(f"assert graphs.names[{state.index}] == {str(state.graphs.names[state.index])!r}")
    if run.number:
        checkpoint = run.get_checkpoint(writer.epoch)
        if not run.stored and run is not training.recording:
            lines.append("# The model came from Python. This assumes that it was trained on these graphs.")
        if class_name == "Dashboard" and checkpoint is not run.frames[-1] and _is_retrainable(run):
            # The trainer shows the last epoch and the map an earlier one, so the script needs every checkpoint.
            lines += [f"trainer = {writer.format_training(run)}", f"trainer.epoch = {checkpoint.epoch:g}"]
            lines.append("model, embeddings = trainer.model, trainer.embeddings")
            arguments = ["trainer"]
        else:
            lines += [f"model = {writer.format_value(run)}", "embeddings = model.transform(graphs)"]
            arguments.append("model")
    # The form of a trainer may already hold the settings of the next run, which are not part of the displayed one.
    next_settings = {} if is_trainer and run.number else _list_next_settings(state)
    is_map = class_name in ("EmbeddingMap", "Dashboard")  # whose argument `method` is the projection
    deferred = next_settings if is_map and "method" in next_settings else {}
    changed |= {} if deferred else next_settings
    lines += ["", f"{name} = {writer.format_call(f'lab.{class_name}', *arguments, **changed)}"]
    lines += [writer.format_call(f"{name}.state.update", **deferred)] * bool(deferred)
    lines += [*get_extra_lines(name, writer.format_value), f"{name}.wait()"]
    imports = [f"from {module} import {', '.join(sorted(names))}" for module, names in writer.imports.items()]
    definitions = [f"\n{source}\n" for source in writer.definitions.values()]
    return "\n".join(["import graphcl_lab as lab", *imports, *definitions, "", *lines, ""])


def _list_next_settings(state: State) -> dict[str, object]:
    """Return the settings that give the next run's model, once the displayed run, if any, has been opened."""
    run, settings = state.recording, get_trait_values(state.create_model())
    if not run.number:
        recipe = {"recipe": state.recipe} if state.recipe != DEFAULTS["recipe"] else {}
        return recipe | list_required_settings(state.graphs, recipe, settings)
    opened = get_trait_values(run.settings) | {name: DEFAULTS[name] for name in MACHINE_SETTINGS}
    required = list_required_settings(state.graphs, derive_given_settings(state.graphs, opened), settings)
    # The script's model has fewer epochs if the run was stopped, or an earlier epoch is displayed.
    return required | ({"epochs": state.epochs} if state.checkpoint.epoch != run.settings.epochs else {})


def _is_retrainable(recording: Recording) -> bool:
    """Whether training from the seed gives the run: it ended with an epoch, and its data and views are known."""
    is_known = recording.is_stored_for_graphs and all(map(is_resolved, recording.settings.views))
    return not recording.stored or (is_known and not recording.frames[-1].epoch % 1)


class _SourceWriter:
    """Converts values to source code, and collects the imports and definitions which that code needs."""

    def __init__(self, epoch: float | None) -> None:
        self.epoch = epoch
        self.imports: dict[str, set[str]] = {}
        self.definitions: dict[str, str] = {}

    def format_call(self, function: str, /, *arguments: str, **options: object) -> str:
        parts = [*arguments, *(f"{key}={self.format_value(value)}" for key, value in options.items())]
        line = f"{function}({', '.join(parts)})"
        return (
            line
            if len(line) < 100
            else f"{function}(\n" + "".join(indent(f"{part},\n", "    ") for part in parts) + ")"
        )

    def format_load(self, graphs: Graphs) -> str:
        if origin := LOAD_ARGUMENTS.get(graphs):
            return f"graphs = {self.format_call('lab.load', *map(self.format_value, origin[0]), **origin[1])}"
        return f"# These {len(graphs):,} graphs were made in Python: run this where they are called `graphs`."

    def format_recording(self, recording: Recording) -> str:
        """Retrain the run from its seed, or load it if it ended mid-epoch or its data or views are unknown."""
        model, epoch = recording.settings, recording.get_checkpoint(self.epoch).epoch
        if recording.stored and epoch == recording.frames[-1].epoch and not _is_retrainable(recording):
            custom = {key: value for key in ("encoder", "method") if callable(value := get_trait_values(model)[key])}
            directory = self.format_value(recording.stored.directory)
            return self.format_call(f"{self.format_reference(Estimator)}.load", directory, **custom)
        if epoch < model.epochs and model.schedule != "constant":  # fewer epochs would change the learning rates
            return f"{self.format_training(recording)}.recording.get_checkpoint({epoch:g}).model"
        holdout = recording.holdout
        data = f"lab.select_pretraining_graphs(graphs, {holdout.column!r})" if holdout else "graphs"
        return f"{self.format_model(model, epochs=int(epoch))}.fit({data})"

    def format_training(self, recording: Recording) -> str:
        """Return a trainer that has repeated the run, with its checkpoints."""
        model, holdout = recording.settings, recording.holdout
        epochs = int(recording.frames[-1].epoch) if model.schedule == "constant" else model.epochs
        has_other_split = holdout or find_holdout(recording.graphs)
        options = {"probe": Probe(split=holdout.column if holdout else "random")} if has_other_split else {}
        return (
            f"{self.format_call('lab.Trainer', 'graphs', self.format_model(model, epochs=epochs), **options)}.train()"
        )

    def format_model(self, model: Estimator, **overrides: object) -> str:
        settings = model.get_active_settings() | overrides
        options: dict[str, object] = {}
        for names in (["level"], ["encoder", "loss"], settings):  # the first two determine the other defaults
            defaults = type(model)(**options).get_active_settings()
            options |= {key: settings[key] for key in names if key in settings and settings[key] != defaults.get(key)}
        options |= {key: settings[key] for key in ("views", "epochs", "seed")}
        if is_built_in(model.method):
            name = self.format_reference(type(model))
        else:
            name = f"{self.format_reference(get_estimator_class)}({self.format_reference(model.method)})"
        views = options.pop("views")
        return self.format_call(name, *[self.format_value(views)] if model.active_views else [], **options)

    def format_value(self, value: object) -> str:
        if isinstance(value, Compose | OneOf):
            return f"{self.format_reference(type(value))}({', '.join(map(self.format_value, value.parts))})"
        if isinstance(value, Augmentation | Probe):
            options = {
                field.name: getattr(value, field.name)
                for field in fields(value)
                if field.init and (field.name == "strength" or getattr(value, field.name) != field.default)
            }
            class_name = "lab.Probe" if isinstance(value, Probe) else self.format_reference(type(value))
            return self.format_call(class_name, **options)
        if isinstance(value, Recording):
            return self.format_recording(value)
        if isinstance(value, Estimator):
            return self.format_model(value)
        if isinstance(value, tuple | list):
            parts = list(map(self.format_value, value))
            return f"({parts[0]},)" if len(parts) == 1 else self.format_call("", *parts)
        if callable(value):
            return self.format_reference(value)
        return repr(str(value) if isinstance(value, Path) else value.item() if isinstance(value, np.generic) else value)

    def format_reference(self, definition: Callable) -> str:
        """Return the name of a class or function, and add its import or, if a notebook defines it, its source."""
        name, module = getattr(definition, "__name__", ""), definition.__module__
        if not name.isidentifier():
            name = f"custom_function_{len(self.definitions)}"
            self.definitions[name] = f"# Your function has no name to copy: run this where it is `{name}`."
        elif module != "__main__" and definition.__qualname__ == name:
            self.imports.setdefault("graphcl_core" if module.startswith("graphcl_core") else module, set()).add(name)
        elif name not in self.definitions:
            self._add_definition(name, definition)
        return name

    def _add_definition(self, name: str, definition: Callable) -> None:
        """Copy the source of `definition` from its cell, after the globals that it references."""
        self.definitions[name] = f"# Run this where {name} is defined."
        for function in filter(inspect.isfunction, [definition, *vars(definition).values()]):
            source = "".join(linecache.getlines(function.__code__.co_filename))
            for node in ast.walk(ast.parse(source)):
                if isinstance(node, ast.ClassDef | ast.FunctionDef) and node.name == name:
                    for reference in dict.fromkeys(item.id for item in ast.walk(node) if isinstance(item, ast.Name)):
                        if reference != name and reference in function.__globals__:
                            self._add_global(reference, function.__globals__[reference])
                    del self.definitions[name]  # reinserted after its dependencies
                    self.definitions[name] = ast.unparse(node)
                    return

    def _add_global(self, name: str, value: object) -> None:
        if inspect.ismodule(value):
            self.definitions[name] = f"import {value.__name__}" + f" as {name}" * (name != value.__name__)
        elif (isinstance(value, str | int | float | tuple) or callable(value)) and self.format_value(value) != name:
            self.definitions[name] = f"{name} = {self.format_value(value)}"
