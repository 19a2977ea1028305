import numpy as np
import pytest
from sklearn.datasets import make_blobs

from graphcl_lab.evaluation import clustering


@pytest.mark.parametrize("clusters", [3, "auto"])
def test_blobs_are_recovered_from_a_sample_and_numbered_by_size(monkeypatch, clusters):
    monkeypatch.setattr(clustering, "FIT_SIZE", 70)
    vectors, expected = make_blobs([100, 60, 40], n_features=8, cluster_std=0.3, random_state=0)
    result = clustering.cluster_embeddings(vectors, clusters)
    assert result.assignments.tolist() == expected.tolist() and result.silhouette > 0.8
    assert bool(result.candidates) == (clusters == "auto")


@pytest.mark.parametrize(
    ("clusters", "message"), [(1, "from 2 to 9"), (10, "from 2 to 9"), ("many", "'auto' or"), ("auto", "distinct")]
)
def test_an_impossible_cluster_count_is_refused(clusters, message):
    with pytest.raises(ValueError, match=message):
        clustering.cluster_embeddings(np.ones((10, 4)), clusters)
