import numpy as np
import pytest

from graphcl_core import Graphs


@pytest.fixture(scope="session")
def make_graphs():
    """Returns a function that builds one distinct single-node graph for each label."""

    def make(labels, **extras):
        features = {"x": np.arange(len(labels), dtype=float)}
        return Graphs.from_edges([1] * len(labels), [], node_features=features, labels=labels, extras=extras)

    return make
