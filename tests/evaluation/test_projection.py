import numpy as np
import pytest

from graphcl_lab.evaluation import projection
from graphcl_lab.evaluation.projection import EmbeddingIndex, compute_neighbor_recall, compute_projection
from graphcl_lab.evaluation.umap_process import UMAP


@pytest.fixture(scope="module")
def blobs():
    rng = np.random.default_rng(0)
    return np.repeat(6 * rng.normal(size=(4, 12)), 75, axis=0) + rng.normal(size=(300, 12))


def test_neighbor_recall_is_one_for_a_similarity_transform_and_near_chance_for_random_points():
    points, unrelated = np.random.default_rng(0).normal(size=(2, 400, 2))
    assert compute_neighbor_recall(points, 3 * points[:, ::-1]) == 1
    assert compute_neighbor_recall(points, unrelated) < 0.06


def test_pca_is_aligned_and_projects_new_points_exactly(blobs):
    first = compute_projection(EmbeddingIndex(blobs), "pca")
    mirrored = EmbeddingIndex(-blobs[:, ::-1])
    second = compute_projection(mirrored, "pca", previous=first)
    np.testing.assert_allclose(second.points, first.points, atol=1e-3)
    np.testing.assert_allclose(second.transform_points(mirrored, mirrored.embeddings[:5]), second.points[:5], atol=1e-4)


@pytest.mark.parametrize("embeddings", [np.ones((3, 4)), np.arange(2.0)[:, None]])
def test_degenerate_embeddings_give_finite_points(embeddings):
    assert np.isfinite(compute_projection(EmbeddingIndex(embeddings), "pca").points).all()


def test_umap_preserves_cluster_positions_between_checkpoints(blobs, monkeypatch):
    monkeypatch.setattr(projection, "LANDMARK_COUNT", 200)
    try:
        first = compute_projection(EmbeddingIndex(blobs), "umap")
        second = compute_projection(
            EmbeddingIndex(blobs + np.random.default_rng(1).normal(0, 0.2, blobs.shape)), "umap", previous=first
        )
    finally:
        UMAP.close()
    centers = first.points.reshape(4, 75, 2).mean(1)
    for layout in (first, second):
        nearest = np.linalg.norm(layout.points[:, None] - centers, axis=2).argmin(1)
        assert (layout.method, nearest.tolist()) == ("umap", np.repeat(range(4), 75).tolist())
