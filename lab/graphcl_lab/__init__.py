"""GraphCL Lab: data, experiments, figures and widgets around `graphcl_core`."""

from importlib import import_module
from typing import Any

# Each name is imported on first access, so that the CLI starts fast and a worker needs no widget library.
_NAMES_BY_MODULE = {
    "data": ["load"],
    "data.summary": ["describe"],
    "evaluation.given_split": ["select_pretraining_graphs"],
    "evaluation.protocol": ["Probe"],
    "storage.run_store": ["RunStore"],
    "workflows.train_run": ["train", "score_embeddings"],
    "workflows.sweep": ["sweep", "plan_sweep"],
    "workflows.recommend": ["recommend"],
    "workflows.compare": ["compare"],
    "workflows.embed": ["embed"],
    "workflows.predict": ["predict"],
    "workflows.predictor": ["Predictor"],
    "workflows.search": ["search"],
    "workflows.explain": ["explain"],
    "workflows.diagnostics": ["diagnose", "label_preservation"],
    "reproductions": ["reproduce"],
    "figures.comparison": ["plot"],
    "course.drawing": ["draw"],
    "course.exercises": ["check"],
    "widgets": [
        "ViewExplorer",
        "LossExplorer",
        "Trainer",
        "EmbeddingMap",
        "PairHeatmap",
        "Leaderboard",
        "PredictionExplorer",
        "Dashboard",
    ],
}
_MODULE_BY_NAME = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names}
__all__ = list(_MODULE_BY_NAME)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = import_module(f"{__name__}.{_MODULE_BY_NAME[name]}")
    return module if name == "reproduce" else getattr(module, name)


def __dir__() -> list[str]:
    return __all__
