import numpy as np
import pytest

from graphcl_lab.evaluation.projection import Projection
from graphcl_lab.figures.embedding import plot_embedding_map


def make_projection(count):
    return Projection("pca", np.random.default_rng(0).normal(size=(count, 2)), 1)


@pytest.mark.parametrize(
    "values",
    [np.arange(60) % 3, np.r_[np.nan, np.arange(59.0)], np.array([None, *map(str, range(59))]), np.full(60, np.nan)],
    ids=["categorical", "numeric with a missing value", "high cardinality", "all missing"],
)
def test_each_graph_is_one_point_and_only_the_selection_is_highlighted(values):
    figure = plot_embedding_map(make_projection(60), values, "column", selection=[0, 7, 59])
    assert sorted(index for trace in figure.data for index in trace.customdata) == list(range(60))
    assert sorted(trace.customdata[point] for trace in figure.data for point in trace.selectedpoints) == [0, 7, 59]


def test_large_map_uses_webgl():
    figure = plot_embedding_map(make_projection(50_000), np.arange(50_000) % 10, "label")
    assert {trace.type for trace in figure.data} == {"scattergl"}
