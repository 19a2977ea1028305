from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import graphcl_lab as lab
from graphcl_core import Graphs
from graphcl_lab.data.duplicates import find_duplicate_groups
from graphcl_lab.evaluation.protocol import EvaluationProtocol, Probe

SPELLINGS = (["train", " Training", "TRAIN_set"], ["val", "Validation", "dev"], ["test", "TEST ", "hold-out"])


def build_column(**counts):
    return np.repeat(np.array(list(counts), object), list(counts.values()))


@given(st.integers(0, 999), st.sampled_from(["split", "Split", "SET", "subset", "Partition", "data_split"]))
def test_a_split_column_is_the_default_split(make_graphs, seed, name):
    rng = np.random.default_rng(seed)
    parts = rng.permutation(np.repeat(range(4), [20, 6, 10, 3]))  # part 3 is blank
    column = np.array([rng.choice(np.array([*SPELLINGS, [None, "", "NA"]][part], object)) for part in parts], object)
    graphs = make_graphs(np.arange(39) / 7, **{name: column})
    protocol = EvaluationProtocol.from_graphs(graphs)
    selection, held_out = protocol.split_for_selection()
    train, valid, test = (np.flatnonzero(parts == part).tolist() for part in range(3))
    assert [rows.tolist() for rows in protocol.splits[0]] == [train, test] and held_out is protocol
    assert [selection.rows[rows].tolist() for rows in selection.splits[0]] == [train, valid]
    assert lab.select_pretraining_graphs(graphs).names.tolist() == graphs.names[np.isin(parts, (0, 3))].tolist()
    assert "is empty: 3" in protocol.notes[0]


def test_a_random_split_can_be_requested(make_graphs):
    graphs = make_graphs([0, 1] * 20, split=build_column(train=30, test=10))
    protocol = EvaluationProtocol.from_graphs(graphs, Probe(split="random"))
    assert protocol.test_mask.all() and protocol.holdout is None and "ignores the column split" in protocol.notes[0]


def test_the_label_rate_samples_the_given_training_set(make_graphs):
    graphs = make_graphs([0, 1] * 25, split=build_column(train=40, test=10))
    protocol = EvaluationProtocol.from_graphs(graphs, Probe(label_rate=0.5))
    assert all(len(train) == 20 and train.max() < 40 <= test.min() for train, test in protocol.splits)
    assert protocol.split_for_selection()[0].rows.max() < 40


@pytest.mark.parametrize(
    ("column", "labels", "scored", "text"),
    [
        (build_column(train=30, val=10), [0, 1] * 20, range(30, 40), "10 validation graphs"),
        (build_column(train=30, test=10), [0, 1] * 15 + [None] * 10, range(30), "no test graph has a label"),
        (np.array([None] * 30 + ["test"] * 10), [0, 1] * 20, range(30, 40), "30 training, 10 test"),
        (build_column(test=40), [0, 1] * 20, range(40), "at random"),
    ],
)
def test_a_split_with_a_missing_part(make_graphs, column, labels, scored, text):
    protocol = EvaluationProtocol.from_graphs(make_graphs(labels, split=column))
    assert protocol.rows[protocol.test_mask].tolist() == list(scored) and text in protocol.description


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"split": build_column(train=30, tset=10)}, "got tset"),
        ({"split": np.arange(40) % 3}, "--split random"),
        ({"set": build_column(train=30, test=10), "subset": build_column(test=10, train=30)}, "different splits"),
    ],
)
def test_an_ambiguous_split_is_refused(make_graphs, columns, message):
    with pytest.raises(ValueError, match=message):
        EvaluationProtocol.from_graphs(make_graphs([0, 1] * 20, **columns))


def test_a_set_column_without_a_training_part_is_no_split(make_graphs):
    assert EvaluationProtocol.from_graphs(make_graphs([0, 1] * 20, set=build_column(test=20, control=20))).given is None


def test_ego_graphs_are_not_left_out_of_pretraining(make_graphs):
    graphs = make_graphs([0, 1] * 20, split=build_column(train=30, test=10))
    protocol = EvaluationProtocol.from_graphs(replace(graphs, info={"reading": {"ego": 1}}))
    assert protocol.holdout is None and protocol.test_mask.sum() == 10


@pytest.mark.parametrize("name", ["subject", "Patient ID", "participant_id", "GROUP"])
def test_sessions_with_a_random_label_for_each_subject_score_at_chance(make_graphs, name):
    rng, subjects = np.random.default_rng(0), np.repeat(range(40), 6)
    ids = np.array([f"{'sS'[row % 2]}{subject}" for row, subject in enumerate(subjects)], object)
    graphs = make_graphs(rng.permutation([0, 1] * 20)[subjects], **{name: ids})
    embeddings = rng.normal(size=(40, 30))[subjects] + rng.normal(0, 0.01, (240, 30))
    assert lab.score_embeddings(graphs, embeddings) < 65
    assert lab.score_embeddings(graphs, embeddings, Probe(split="random", label_rate=1)) > 85
    protocol = EvaluationProtocol.from_graphs(graphs)
    assert len(set(protocol.groups)) == 40 and protocol.description.endswith(f"split by {name}")


@pytest.mark.parametrize(
    ("group", "reason"),
    [(np.arange(120) // 60, "follows the label"), (np.arange(120) // 58, "follows"), (np.arange(120) % 2, "only 2")],
)
def test_an_unusable_group_column_is_reported(make_graphs, group, reason):
    protocol = EvaluationProtocol.from_graphs(make_graphs([0] * 60 + [1] * 60, group=group))
    assert protocol.description.endswith("at random") and reason in protocol.notes[0]


def test_a_coarse_group_does_not_replace_the_subjects(make_graphs):
    rows = np.arange(240)
    protocol = EvaluationProtocol.from_graphs(make_graphs(rows // 120, group=rows // 6 % 4, subject=rows // 6))
    assert protocol.group_columns == ("subject",) and "too few groups" in protocol.notes[0]


def test_a_subject_on_both_sides_of_a_given_split_is_reported(make_graphs):
    graphs = make_graphs([0, 1] * 20, split=build_column(train=30, test=10), subject=np.arange(40) // 4)
    protocol = EvaluationProtocol.from_graphs(graphs)
    assert "1 of 3 test values of subject on both sides" in protocol.notes[0] and len(set(protocol.groups)) == 10


def test_weights_and_direction_distinguish_graphs():
    stars = [[0, 1], [0, 2], [4, 3], [5, 3], [6, 7], [6, 8]]
    for options in ({"directed": True}, {"weights": [1, 2, 1, 3, 2, 1]}):
        graphs = Graphs.from_edges([3] * 3, stars, **options)
        assert find_duplicate_groups(graphs).tolist() == [0, 1, 0]
