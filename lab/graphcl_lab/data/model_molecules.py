"""Reads molecules for an estimator, with the normalization that it was trained with, and computes its targets."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from graphcl_core import Graphs
from graphcl_core.data import Columns
from graphcl_lab.data import load
from graphcl_lab.data.hashing import compute_digest
from graphcl_lab.data.readers.molecules import INPUT_SMILES, RING_FEATURES, to_smiles

type Names = Sequence[str] | None
_LATEST_TARGETS: dict[str, np.ndarray] = {}  # by the digest of the graphs, so that a sweep's runs share them


def get_normalization(reading: Mapping[str, Any], features: Names) -> int:
    """Return the version for a model's `reader_options_` and node `features`. Version 1 was not stored."""
    return reading.get("normalization", 1 if set(RING_FEATURES).isdisjoint(features or ()) else 2)


def read_smiles(
    molecules: Sequence[object], features: Names, edge_features: Names, reading: Mapping[str, Any] | None
) -> Graphs:
    """Read exactly one graph for each SMILES or RDKit molecule, since an estimator's rows must match `y`."""
    smiles = list(map(to_smiles, molecules))
    options: dict[str, Any] = {"features": features or None, "edge_features": edge_features or None}
    if reading is not None:
        options |= {"normalization": get_normalization(reading, features), "as_written": reading.get("as_written")}
    graphs = load(smiles, **options)
    for skipped in graphs.info.get("skipped", ()):
        raise ValueError(f"Cannot read the SMILES {skipped['name']!r}: {skipped['reason']}. Leave it out.")
    return graphs


def match_normalization(graphs: Graphs, reading: Mapping[str, Any], features: Names) -> Graphs:
    """Read the molecules of `graphs` again if the model with `reading` and `features` has another normalization.

    Graphs that were edited after loading, such as augmented views, are returned unchanged.
    """
    actual, version = graphs.info.get("reading", {}), get_normalization(reading, features)
    if actual.get("normalization", version) == version or "smiles" not in graphs.extras:
        return graphs
    smiles = graphs.extras.get(INPUT_SMILES, graphs.extras["smiles"]).tolist()
    if not _is_unedited(graphs, read_smiles(smiles, None, None, actual)):
        return graphs
    reading = actual | {"normalization": version}
    molecules = read_smiles(smiles, features, None, reading)
    extras, info = graphs.extras | molecules.extras, graphs.info | {"reading": reading}
    return replace(molecules, names=graphs.names, labels=graphs.labels, extras=extras, info=info)


def compute_targets(graphs: Graphs) -> np.ndarray:
    """Return the descriptors that `DescriptorRegression` trains on. The caller must not modify them."""
    from graphcl_lab.data.descriptors import compute_descriptors

    columns = [(part.arrays, part.categories) for part in (graphs.node_features, graphs.edge_features)]
    digest = compute_digest(graphs.node_ptr, graphs.edges, columns, graphs.node_names, graphs.extras.get("smiles"))
    if (targets := _LATEST_TARGETS.get(digest)) is None:
        targets = compute_descriptors(graphs)
        _LATEST_TARGETS.clear()
        _LATEST_TARGETS[digest] = targets
    return targets


def _is_unedited(graphs: Graphs, original: Graphs) -> bool:
    def is_subset(part: Columns, whole: Columns) -> bool:
        return all(name in whole.arrays and pd.Index(part[name]).equals(pd.Index(whole[name])) for name in part.arrays)

    return (
        np.array_equal(graphs.node_ptr, original.node_ptr)
        and np.array_equal(graphs.edges, original.edges)
        and is_subset(graphs.node_features, original.node_features)
        and is_subset(graphs.edge_features, original.edge_features)
    )
