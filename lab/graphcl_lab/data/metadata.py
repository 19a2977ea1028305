"""Builds `Graphs.info`: the labels, notes and options of a source."""

from graphcl_core import Graphs
from graphcl_lab.data.labels import Labels
from graphcl_lab.data.node_items import (
    NODE_ITEMS,
)
from graphcl_lab.data.options import ReaderOptions
from graphcl_lab.data.read_result import ReadResult

# These options determine the graphs, so a model stores them. It stores the feature names separately.
CONVERSION_OPTIONS = ("ego", "ego_size", "as_written", "segments", "directed", "weighted", "arrays", "strongest")
STORED_OPTIONS = (
    *CONVERSION_OPTIONS,
    *("smiles_column", "source_column", "target_column", "graph_column", "weight_column"),
    *("sheet", "header", "encoding", "decimal", "censored", "reader_version"),
)


def describe_labels(labels: Labels) -> dict[str, object]:
    info = {
        "label_names": labels.columns,
        "label_kind": labels.has_units and "regression",
        "label_candidates": labels.candidates,
        "label_problem": labels.problem,
    }
    return {key: value for key, value in info.items() if value}


def build_info(graphs: Graphs, result: ReadResult, labels: Labels, options: ReaderOptions) -> dict[str, object]:
    info, log = dict(graphs.info), result.log
    if options.ego or not options.per_node:  # those of a graph that is loaded again
        info.pop(NODE_ITEMS, None)
    if labels.values is not result.graphs.labels:
        info = {key: value for key, value in info.items() if not key.startswith("label_")}
    if labels.problem:
        log.add_note(f"No label is used. {labels.problem}")
    stored = {
        name: value for name in STORED_OPTIONS if (value := getattr(options, name)) != getattr(ReaderOptions, name)
    }
    if defaults := [f"{name}={value!r}" for name, value in stored.items() if name in options.defaults]:
        log.add_note(f"Read with the model's options: {', '.join(defaults)}")
    metadata = {
        **describe_labels(labels),
        "notes": [*info.get("notes", []), *log.notes],
        "skipped": [*info.get("skipped", []), *log.skipped],
        "findings": info.get("findings", {}) | log.findings,
        "reading": info.get("reading", {}) | stored,
        "unresolved_options": sorted(log.unresolved_options),
        "detected": log.detected,
        "candidates": log.candidates,
    }
    info |= {key: value for key, value in metadata.items() if value}
    if options.ego:  # a skipped file has no position among the nodes
        info["skipped"] = [{"row": item["row"], "reason": item["reason"]} for item in info.get("skipped", [])]
    if any("position" in item for item in log.skipped):
        info["graphs_read"] = len(graphs)
    return info
