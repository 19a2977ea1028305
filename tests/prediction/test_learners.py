from dataclasses import replace

import networkx as nx
import numpy as np
import pytest
from scipy import sparse
from sklearn.ensemble import ExtraTreesRegressor, RandomForestRegressor

import graphcl_lab as lab
from graphcl_core import Graphs
from graphcl_lab.evaluation.baseline_features import CountFeatures, MorganCounts, SubtreeCounts
from graphcl_lab.evaluation.ridge import fit_ridge
from graphcl_lab.prediction import learners, steps

COUNTS = np.random.default_rng(0).poisson(1, (60, 12)).astype(float)


@pytest.mark.parametrize("forest", [ExtraTreesRegressor(max_features=0.3), RandomForestRegressor(max_features="sqrt")])
@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_matrix])
def test_tree_arrays_predict_as_scikit_learn_does(forest, convert):
    targets, features = np.random.default_rng(1).normal(size=(40, 2)), convert(COUNTS)
    targets = (targets - targets.mean(0)) / targets.std(0)
    trees = learners.fit_trees(features[:40], targets, 5, isinstance(forest, ExtraTreesRegressor))
    forest.set_params(n_estimators=5, random_state=0).fit(features[:40], (targets - targets.mean(0)) / targets.std(0))
    np.testing.assert_allclose(trees.transform(features), forest.predict(features), atol=1e-6)
    with pytest.raises(ValueError, match="precedes its parent"):
        replace(trees, children=np.zeros_like(trees.children))


def test_trees_store_a_bounded_number_of_columns():
    targets = COUNTS[:, :3] @ np.random.default_rng(0).normal(size=(3, 100))
    trees = learners.fit_trees(COUNTS, targets, 2, is_extra=True)
    assert trees.leaf_values.shape[1] == learners.MAX_TREE_COLUMNS
    np.testing.assert_allclose(trees.transform(COUNTS), targets, atol=1e-4)


def test_tanimoto_kernel_equals_its_definition():
    counts = sparse.csr_matrix(COUNTS)
    expected = [[np.minimum(row, other).sum() / np.maximum(row, other).sum() for other in COUNTS[:5]] for row in COUNTS]
    np.testing.assert_allclose(steps.TanimotoKernel(counts[:5]).transform(counts), expected, atol=1e-12)


def test_imputed_fit_undoes_the_shrinkage_of_missing_labels():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(4000, 2))
    model = learners.fit_imputed(fit_ridge, features, np.where(rng.random((4000, 2)) < 0.3, 3 * features + 5, np.nan))
    np.testing.assert_allclose(model.transform(np.eye(2)), 3 * np.eye(2) + 5, atol=0.4)


@pytest.mark.parametrize("features", [CountFeatures, SubtreeCounts])
@pytest.mark.parametrize("values", [["b", "c", "d", "a"], [0.5, 1.5, 2.5, -9.0]])
def test_features_of_a_graph_do_not_depend_on_the_rest_of_its_file(features, values):
    graphs = [nx.path_graph(size) for size in (3, 4, 5, 6)]
    for graph, value in zip(graphs, values, strict=True):
        nx.set_node_attributes(graph, value, "value")
        nx.set_edge_attributes(graph, float(len(graph)), "weight")
    fitted = features.fit(training := Graphs.from_networkx(graphs[:3]))
    expected, actual = fitted.transform(training)[[2]], fitted.transform(Graphs.from_networkx(graphs[2:]))[[0]]
    assert abs(expected - actual).sum() == 0 < abs(expected).sum()


def test_morgan_counts_read_the_atoms_and_not_the_stored_smiles():
    graphs = lab.load(["CCO", "CCN"])
    stale = replace(graphs[1], extras=graphs[0].extras)
    assert (MorganCounts().transform(stale) != MorganCounts().transform(graphs)[1]).nnz == 0
