"""Describes a model in one phrase, for captions."""

from graphcl_core import Estimator
from graphcl_core.registry import LOSSES
from graphcl_lab.widgets import markup as m
from graphcl_lab.widgets.run_labels import format_component_label


def format_model_summary(model: Estimator) -> str:
    settings = model.get_active_settings()
    encoder = "GIN" if model.encoder == "auto" else format_component_label(model.encoder_class)
    size = f"{model.layers} × {model.width} " if {"layers", "width"} <= settings.keys() else ""
    text = f"{format_component_label(model.method)}, {m.format_count(model.epochs, 'epoch')} of a {size}{encoder}"
    text += f" with {format_component_label(LOSSES.get(model.loss, model.loss))}" if "loss" in settings else ""
    return text + (f" at temperature {model.temperature:g}" if "temperature" in settings else "")
