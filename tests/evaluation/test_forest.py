import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics import roc_auc_score
from sklearn.tree import DecisionTreeRegressor

from graphcl_lab.evaluation import forest


@pytest.mark.parametrize("seed", range(3))
def test_tree_values_match_a_walk_along_each_decision_path(seed):
    rng = np.random.default_rng(seed)
    train, test, is_labeled = rng.random((30, 4)), rng.random((10, 4)), rng.random((30, 3)) < 0.5
    centered = rng.normal(size=(30, 3)) * is_labeled
    tree = DecisionTreeRegressor(random_state=0).fit(train, centered)
    members, expected = tree.decision_path(train).toarray().T, np.zeros((10, 3))
    for row, path in enumerate(tree.decision_path(test).toarray()):
        for node in np.flatnonzero(path)[1:]:
            expected[row] = (members[node] @ centered + expected[row]) / (members[node] @ is_labeled + 1)
    children = np.column_stack([tree.tree_.children_left, tree.tree_.children_right])
    labels, actual = np.stack([centered, is_labeled], 1, dtype=np.float32), np.zeros((10, 3), np.float32)
    forest._add_tree_values(children, labels, tree.apply(train), tree.apply(test), actual)
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_joint_forest_learns_each_task_from_its_own_labels():
    rng = np.random.default_rng(0)
    features = rng.integers(2, size=(300, 9))
    targets = np.where(rng.random((200, 6)) < 0.5, np.nan, features[:200, :6])
    targets[:, 5] = np.nan
    outputs = forest.predict_joint_forest(sparse.csr_matrix(features[:200]), targets, sparse.csr_matrix(features[200:]))
    assert roc_auc_score(features[200:, :5], outputs[:, :5], average=None).min() > 0.95
    assert (outputs[:, 5] == 0).all()
