"""Resolves the level of a workflow: whether its items are graphs or nodes, and the model that embeds them."""

from typing import Any

from graphcl_core import Estimator, Graphs
from graphcl_core.data import Nodes
from graphcl_lab.data import load
from graphcl_lab.data.load_arguments import LOAD_ARGUMENTS
from graphcl_lab.data.node_items import get_level, to_nodes
from graphcl_lab.data.options import ReaderOptions
from graphcl_lab.workflows.settings import build_model
from graphcl_lab.workflows.type_aliases import DataSource

DEFAULT_NODE_METHOD = "grace"


def load_items(source: DataSource, level: str = "auto", **reader: Any) -> Graphs:
    """Load `source` with the `reader` options: as `Nodes` at node level, which "auto" selects for a single graph."""
    if level not in ("auto", "graph", "node"):
        raise ValueError(f"level must be auto, graph or node; got {level!r}.")
    if level == "node" and reader.get("ego"):
        raise ValueError("--ego turns each node into a graph, so it trains at graph level. Omit it or --level node.")
    loaded = source if isinstance(source, Graphs) and not reader else None
    if level == "node" and (loaded is None or len(loaded.whole) > 1):
        if loaded is not None and loaded in LOAD_ARGUMENTS:
            (source,), reader = LOAD_ARGUMENTS[loaded]  # a node attribute that was read as a feature may be the label
        return load(source, **reader | {"per_node": True})
    graphs = load(source, **reader)
    if len(graphs) > 1 and not isinstance(graphs, Nodes):
        return graphs
    if level == "graph":
        raise ValueError(
            "Graph level trains on batches of graphs, and this is a single graph. Omit --level graph to embed its "
            "nodes, or make each node's neighborhood a graph with --ego HOPS."
        )
    return to_nodes(graphs)


def prepare_training(source: DataSource, model: Estimator | None = None, **settings: Any) -> tuple[Graphs, Estimator]:
    """Return the items of `source` and an unfitted model for their level.

    `settings` are those of `build_model`, and reader options. Without `model`, the default recipe follows the data.
    The defaults that follow the data become explicit, so that clones, cache keys and workers agree on them.
    """
    reader = {name: settings.pop(name) for name in settings.keys() & ReaderOptions.__dataclass_fields__}
    graphs = load_items(source, settings.get("level", getattr(model, "level", "auto")), **reader)
    level = get_level(graphs)
    if level == "node" and model is None:
        settings.setdefault("method", DEFAULT_NODE_METHOD)
    model = build_model(model, graphs, **settings)
    if level not in model.method.levels:
        model.check_settings(graphs)  # raises with the reason
    if level == "node":
        epochs = model.set_params(level=level).infer_defaults(graphs)["epochs"]
        if "epochs" not in model.get_given_settings() and epochs != model.epochs:
            model.set_params(epochs=epochs)
    return graphs, model
