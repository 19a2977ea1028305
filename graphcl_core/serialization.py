"""A model file: weights as safetensors, and everything else as JSON in its header. Nothing is pickled."""

import json
import re
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from graphcl_core.augmentations import Augmentation, Compose, OneOf
from graphcl_core.data import ConnectivityEncoder, FeatureEncoder, Graphs, View
from graphcl_core.registry import AUGMENTATIONS, ENCODERS, LOSSES, METHODS, Component, Registry
from graphcl_core.runtime import open_output
from graphcl_core.settings import Settings

FORMAT = 2
MODEL_FILE = "model.safetensors"
COMBINATIONS: dict[str, Component] = {"compose": Compose, "one_of": OneOf}
FORMAT_1_MODULE_NAMES = {
    "bonds": "edge_linears",
    "widen": "hidden_linears",
    "narrow": "output_linears",
    "own": "input_linear",
    "neighbours": "neighbor_linear",
}


@dataclass(frozen=True, repr=False)
class UnresolvedAugmentation(Augmentation):
    """The placeholder for a user-defined augmentation in a loaded model, which embeds without it."""

    description: str = ""

    def __repr__(self) -> str:
        return self.description

    def apply(self, graphs: Graphs, rng: np.random.Generator) -> View:
        raise ValueError(f"The code of {self} is not stored with a model. Give it with set_params(views=...).")


def describe_view(view: Augmentation) -> dict[str, Any]:
    if type(view) in COMBINATIONS.values():
        return {"name": view.name, "parts": [describe_view(part) for part in view.parts]}  # type: ignore[attr-defined]
    if view.is_built_in and (name := AUGMENTATIONS.find_name(type(view))):
        return {"name": name, **view.get_settings()}
    return {"name": "custom", "strength": view.strength, "description": repr(view)}


def build_view(description: dict[str, Any]) -> Augmentation:
    settings = dict(description)
    if (name := settings.pop("name")) in COMBINATIONS:
        return COMBINATIONS[name](*map(build_view, settings["parts"]))
    if name in AUGMENTATIONS and "description" not in settings:
        return AUGMENTATIONS[name](**settings)
    return UnresolvedAugmentation(settings.get("strength", 0), settings.get("description", name))


def describe_component(registry: Registry, component: str | Component) -> str:
    """The registered name, or else the name of the class or function."""
    if isinstance(component, str):
        return component
    return registry.find_name(component) or getattr(component, "__name__", type(component).__name__)


def describe_settings(model: Settings) -> dict[str, Any]:
    """The settings that have an effect, as JSON values."""
    settings = model.get_active_settings() | {
        "views": list(map(describe_view, model.views)),
        "device": str(model.device),
    }
    if "loss" in settings:
        settings["loss"] = describe_component(LOSSES, model.loss)
    if callable(model.encoder):
        settings["encoder"] = ENCODERS.find_name(model.encoder) or {
            "custom": describe_component(ENCODERS, model.encoder)
        }
    return json.loads(
        json.dumps(settings, default=lambda item: item.item() if isinstance(item, np.generic) else repr(item))
    )


def serialize_model(model: Any) -> bytes:
    import safetensors.torch

    header = {
        "format": FORMAT,
        "method": describe_component(METHODS, model.method),
        "backend": model.backend_,
        "settings": describe_settings(model),
        "nodes": asdict(model.node_encoding_),
        "edges": asdict(model.edge_encoding_),
        "connectivity": asdict(model.connectivity_),
        "embedding_size": model.embedding_size_,
        "history": model.history_,
        "reading": model.reader_options_,
    }
    weights = {name: tensor.cpu().contiguous().clone() for name, tensor in model.method_.state_dict().items()}
    return safetensors.torch.save(weights, {"graphcl": json.dumps(header)})


def save_model(model: Any, path: Path) -> None:
    path = path / MODEL_FILE if path.is_dir() else path
    path.parent.mkdir(parents=True, exist_ok=True)
    with open_output(path, model.input_paths_) as temporary_path:
        temporary_path.write_bytes(serialize_model(model))


def read_model(path: Path) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """The header and the weights, migrated to the present format."""
    import safetensors

    path = path / MODEL_FILE if path.is_dir() else path
    try:
        with safetensors.safe_open(path, "pt") as file:
            header = json.loads((file.metadata() or {})["graphcl"])
            weights = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (it is not a dict)
    except (safetensors.SafetensorError, KeyError, json.JSONDecodeError) as error:
        raise ValueError(f"{path} is damaged, or is not a GraphCL model ({error}).") from None
    if header["format"] > FORMAT:
        raise ValueError(f"{path} has format {header['format']}, from a newer GraphCL Lab. Upgrade to read it.")
    if header["format"] == 1:  # only a run's record names its method
        header = {"method": None, "backend": "unknown", "reading": {}} | header
        weights = {
            re.sub(r"(?<=^encoder\.)\w+", lambda match: FORMAT_1_MODULE_NAMES.get(match[0], match[0]), name): tensor
            for name, tensor in weights.items()
        }
    if "connectivity" not in header:  # the readers of that time found less in a file
        header["reading"] |= {"reader_version": 1}
    return header, weights


def restore_model[T](
    model: T, header: dict[str, Any], weights: dict[str, Tensor], device: str, encoder: Component | str | None
) -> T:
    """Give the unfitted `model` the settings and state from `read_model`."""
    settings = header["settings"] | {"device": device, "views": tuple(map(build_view, header["settings"]["views"]))}
    if isinstance(stored := settings["encoder"], dict) or stored not in ENCODERS:
        if not callable(encoder):
            name = next(iter(stored.values())) if isinstance(stored, dict) else stored
            raise ValueError(f"This model has your own encoder: use load(path, encoder={name}).")
        settings["encoder"] = encoder
    state = {"node_encoding_": FeatureEncoder(**header["nodes"]), "edge_encoding_": FeatureEncoder(**header["edges"])}
    vars(model).update(settings, **state, embedding_size_=header["embedding_size"], history_=header["history"])
    vars(model).update(connectivity_=ConnectivityEncoder(**header.get("connectivity", {})))
    vars(model).update(backend_=header["backend"], reader_options_=header["reading"], input_paths_=())
    if header["format"] == 1:  # it stored the size of a user's encoder, which has no effect
        for name in model.list_unused_settings():  # type: ignore[attr-defined]
            delattr(model, name)
    model.build_modules()  # type: ignore[attr-defined]
    method = model.method_  # type: ignore[attr-defined]
    if header["format"] == 1:  # it stored only the encoder and the head
        weights |= {key: value for key, value in method.state_dict().items() if key.startswith("node_head.")}
    if getattr(method, "loss", True) is None:
        weights = {name: tensor for name, tensor in weights.items() if not name.startswith("loss.")}
    try:
        method.load_state_dict(weights)
    except RuntimeError as error:
        raise ValueError(f"The stored weights do not fit this encoder or method: {error}") from None
    return model
