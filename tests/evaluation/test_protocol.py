from dataclasses import replace

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from graphcl_core import Graphs
from graphcl_lab.data.duplicates import find_duplicate_groups
from graphcl_lab.evaluation.protocol import EvaluationProtocol, Probe
from graphcl_lab.evaluation.targets import InsufficientLabelsError


@pytest.mark.parametrize(
    ("labels", "description"),
    [
        ([0, 1] * 100, "10% of"),
        ([0, 1] * 99, "5-fold"),
        ([0, 1] * 150 + [None] * 2000, "5-fold"),
        (np.arange(300) / 7, "5-fold"),
    ],
)
def test_scarce_labels_are_cross_validated(make_graphs, labels, description):
    assert EvaluationProtocol.from_graphs(make_graphs(labels)).description.startswith(description)


def test_training_labels_are_counted_and_a_shortage_is_reported(make_graphs):
    graphs = make_graphs(["a"] * 200 + ["b"] * 100)
    protocol = EvaluationProtocol.from_graphs(graphs)
    assert protocol.train_label_counts == {"a": 20, "b": 10} and not protocol.insufficiency_reason
    assert "only 2 labels" in EvaluationProtocol.from_graphs(graphs, Probe(label_rate=0.02)).insufficiency_reason
    with pytest.raises(InsufficientLabelsError, match="too few"):
        EvaluationProtocol.from_graphs(graphs, Probe(label_rate=0.001))


@given(st.integers(0, 999), st.sampled_from([0.3, 1]), st.sampled_from(["random", "auto", "Batch"]))
def test_duplicates_and_groups_never_leak_across_splits(seed, rate, split):
    rng = np.random.default_rng(seed)
    sizes, columns = rng.integers(2, 90, 100), {name: rng.integers(900, size=100) for name in ("scaffold", "batch")}
    paths = Graphs.from_networkx([nx.path_graph(rng.permutation(size)) for size in sizes], rng.integers(2, size=100))
    protocol = EvaluationProtocol.from_graphs(replace(paths, extras=columns), Probe(label_rate=rate, split=split))
    selection, held_out = protocol.split_for_selection()
    group_keys = [sizes] + ([] if split == "random" else [columns["scaffold" if split == "auto" else "batch"]])
    for train, test in protocol.splits + held_out.splits:
        assert not any(set(keys[train]) & set(keys[test]) for keys in group_keys)
    assert not set(selection.rows) & set(held_out.rows[held_out.test_mask])


def test_duplicate_groups_are_invariant_to_node_order():
    graphs = [nx.gnp_random_graph(5, 0.5, seed=seed) for seed in range(40)]
    groups = find_duplicate_groups(Graphs.from_networkx(graphs))
    assert all((groups[i] == groups[j]) == nx.is_isomorphic(graphs[i], graphs[j]) for i in range(40) for j in range(i))


def test_a_column_defines_the_split(make_graphs):
    graphs = make_graphs([0, 1] * 6, part=np.array(["Train"] * 6 + ["valid"] * 2 + ["test "] * 4))[[*range(12), 0]]
    graphs.extras["part"][-1] = "test"
    ((train, test),) = EvaluationProtocol.from_graphs(graphs, Probe(split="part")).splits
    assert (train.tolist(), test.tolist()) == ([0, 1, 2, 3, 4, 5], [8, 9, 10, 11])
    with pytest.raises(ValueError, match="no column 'fold'"):
        EvaluationProtocol.from_graphs(graphs, Probe(split="fold"))
