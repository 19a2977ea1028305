from dataclasses import replace

import networkx as nx
import numpy as np
import pytest

import graphcl_lab as lab
from graphcl_core import AttrMask, NodeDrop
from graphcl_lab.evaluation.protocol import EvaluationProtocol

FAST_SETTINGS = {"epochs": 2, "width": 8, "workers": 0, "progress": False}


def test_held_out_labels_do_not_affect_the_selection(digits, monkeypatch):
    graphs, options = digits[digits.labels < 3], {"augmentations": [NodeDrop(), AttrMask()], "strengths": [0.2, 0.6]}
    first = lab.recommend(graphs, 1e4, **options, **FAST_SETTINGS)
    assert first.search.groupby("round").size().tolist() == [10, 8, 3] and first.check.finished

    def split_with_shuffled_test_labels(protocol, halves=EvaluationProtocol.split_for_selection):
        validation, held_out = halves(protocol)
        values = protocol.targets.values.copy()
        values[held_out.test_mask] = np.random.default_rng(0).permutation(values[held_out.test_mask])
        return [replace(half, targets=replace(protocol.targets, values=values)) for half in (validation, held_out)]

    monkeypatch.setattr(EvaluationProtocol, "split_for_selection", split_with_shuffled_test_labels)
    second = lab.recommend(graphs, 1e4, **options, **FAST_SETTINGS)
    assert second.search.equals(first.search) and second.views == first.views
    assert second.to_dict()["score"] < 45 and first.to_dict()["score"] > 75


@pytest.mark.parametrize(
    ("name", "views"), [("chembl", ["node_drop", "subgraph"]), ("dense", ["edge_perturb", "subgraph"])]
)
def test_unlabeled_graphs_get_the_heuristic_pair(name, views):
    graphs = lab.load([nx.complete_graph(9)] * 3 if name == "dense" else name).drop_labels()
    result = lab.recommend(graphs).to_dict()
    assert result["views"] == views and result["rule_of_thumb"] and "rule of thumb" in result["verdict"]


def test_verdict_reports_an_exhausted_budget(small):
    assert "No run finished" in lab.recommend(small, 1e-9, **FAST_SETTINGS).verdict
