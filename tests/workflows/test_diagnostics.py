import networkx as nx
import numpy as np
import pytest

import graphcl_lab as lab
from graphcl_core import GraphCL, Graphs, Identity, NodeDrop
from graphcl_lab.workflows.diagnostics import compute_effective_rank


def test_effective_rank_counts_the_spanned_dimensions():
    axes = np.vstack([np.eye(5), -np.eye(5)])
    assert compute_effective_rank(axes + 3) == pytest.approx(5)
    assert compute_effective_rank(np.outer(np.arange(9.0), [1, 2, 3])) == pytest.approx(1)
    assert compute_effective_rank(np.ones((9, 3))) == 0


def test_diagnostics_match_a_naive_implementation(small):
    graphs = small[:30].drop_labels()
    model = GraphCL(epochs=10).fit(graphs)
    z = [row / np.linalg.norm(row) for row in model.project(model.transform(graphs))]
    kernel = [np.exp(-2 * ((z[i] - z[j]) ** 2).sum()) for i in range(30) for j in range(i)]
    clean, augmented = lab.diagnose(graphs, model, (Identity(), Identity())), lab.diagnose(graphs, model)
    assert (clean.alignment, clean.positive_rank, clean.chance_rank) == (0, 1, 15.5)
    assert clean.uniformity == pytest.approx(np.log(np.mean(kernel)), abs=1e-4)
    assert augmented.alignment > 0 and 1 < augmented.positive_rank < 15.5 and augmented.warning is None


def test_collapse_gives_a_warning():
    graphs = Graphs.from_networkx([nx.cycle_graph(size) for size in range(3, 40)])  # they differ only in size
    assert "Collapse" in lab.diagnose(graphs, GraphCL(epochs=2).fit(graphs)).warning


def test_label_preservation_decreases_with_strength(small):
    table = lab.label_preservation(small, [NodeDrop(), Identity()], [0, 0.1, 0.8]).set_index("augmentation")
    unchanged, weak, strong = table["changed"]["node_drop"]
    assert (
        unchanged == 0 < weak < strong and not table["changed"]["identity"].any() and table["clean_accuracy"].min() > 80
    )
