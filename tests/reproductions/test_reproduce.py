"""Each of the paper's experiments at a small scale."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from rdkit.Chem.Scaffolds.MurckoScaffold import MurckoScaffoldSmiles

import graphcl_lab as lab
from graphcl_core import Estimator, GraphCL, Identity
from graphcl_lab.evaluation.finetune import score_finetuned
from graphcl_lab.evaluation.metrics import Score
from graphcl_lab.reproductions import published
from graphcl_lab.reproductions.budget import Budget
from graphcl_lab.reproductions.observations import evaluate_claims
from graphcl_lab.reproductions.semi_supervised import build_protocol
from graphcl_lab.reproductions.transfer import exclude_molecules, split_by_scaffold

FAST_OPTIONS = {"seeds": 2, "epochs": 1, "finetune_epochs": 2, "workers": 0, "progress": False}


@pytest.fixture(scope="module")
def chembl():
    return lab.load("chembl")[np.random.default_rng(0).permutation(1017)]  # the file is sorted by activity


def set_title(graphs, title):
    return replace(graphs, info=graphs.info | {"title": title})


def test_unsupervised_on_the_command_line(run_cli, real_data, tmp_path):
    flags = ["--data", "mutag", "--seeds", 2, "--workers", 0, "--json", "--figure", tmp_path / "f.html"]
    output = json.loads(run_cli("reproduce", "unsupervised", *flags, "--csv", tmp_path / "t.csv").stdout)
    rows = {row["method"]: row for row in output["rows"]}
    assert {"GraphCL", "Untrained", "No augmentation", "Simple counts"} <= rows.keys()
    assert rows["GraphCL"]["paper"] == 86.8 and abs(rows["GraphCL"]["mean"] - 86.8) < 5 and rows["GraphCL"]["std"] >= 0
    assert output["budget"].startswith("quick, changed (seeds 2") and len(pd.read_csv(tmp_path / "t.csv")) == len(rows)
    assert "Table 4" in (tmp_path / "f.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("recipe", ["paper", "strong"])
def test_unsupervised_accepts_custom_graphs(small, recipe):
    result = lab.reproduce.unsupervised(small[:60], recipe=recipe, seeds=2, epochs=1, workers=0)
    model = result.sweeps["digits"].plans[0].model
    assert result.table["paper"].isna().all() and result.table["mean"][0] > 70
    assert (model.views[0] == Identity() and not model.symmetric) == (recipe == "paper")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("unsupervised --budget huge", "quick or paper"),
        ("unsupervised --folds 2", "takes no folds"),
        ("heatmap --folds 11", "from 1 to 10"),
        ("adversarial --data digits", "always 'components'"),
        ("transfer --data digits", "molecules"),
    ],
)
def test_invalid_options_are_reported(run_cli, arguments, message):
    result = run_cli("reproduce", *arguments.split())
    assert result.exit_code == 1 and message in result.stderr


def test_semi_supervised_has_the_published_rows_and_reuses_stored_runs(digits):
    graphs = set_title(digits[digits.labels < 2], "PROTEINS")
    result = lab.reproduce.semi_supervised(graphs, folds=2, width=8, **FAST_OPTIONS)
    rows = result.table.set_index("method").loc[list(published.SEMI_SUPERVISED_METHODS)]
    assert rows["paper"].tolist() == [70.40, 70.29, 70.51, 72.27, 74.17] and (rows["optimistic"] >= rows["mean"]).all()
    stored = lab.RunStore().table()
    assert stored["views"].value_counts()[["GAE", "Infomax"]].tolist() == [2, 2]
    assert lab.RunStore()[stored.set_index("views")["run"]["Infomax"].iloc[0]].model().transform(graphs[:3]).size
    assert lab.reproduce.semi_supervised(graphs, folds=2, width=8, **FAST_OPTIONS).rows == result.rows
    assert lab.RunStore().table().equals(stored) and len(lab.plot(result).data) == 3


def test_semi_supervised_splits_are_stratified_and_disjoint(digits):
    protocol = build_protocol(digits, 0.1, Budget((), 1, 1, finetune_epochs=1, folds=10))
    assert sorted(np.concatenate([test for _, test in protocol.splits])) == list(range(len(digits)))
    for train, test in protocol.splits:
        assert not set(train) & set(test) and set(np.bincount(digits.labels[train])) <= {15, 16, 17}


def test_heatmap_reports_published_gains_and_evaluates_observations(digits):
    graphs = set_title(digits[digits.labels < 2][:260], "MNIST")
    result = lab.reproduce.heatmap(graphs, folds=1, width=6, **FAST_OPTIONS)
    pairs = result.table[result.table["study"] == "pairs"].set_index("setting")
    assert len(pairs) == 25
    assert pairs["paper"][["identity + attr_mask", "attr_mask + identity"]].tolist() == [-15.07, -6.43]
    assert result.findings["rank_correlations"]["MNIST"] == pytest.approx(
        pairs["mean"].corr(pairs["paper"], "spearman")
    )
    assert set(result.table["study"]) == {"pairs", "strength", "pattern"} and len(lab.plot(result).data) == 2
    json.dumps(result.to_dict(), allow_nan=False)

    # With synthetic scores, each verdict must match the injected effect.
    sweep = result.sweeps["MNIST, pairs"]
    effects = {"identity": 0, "node_drop": 9, "subgraph": 9, "edge_perturb": -5, "attr_mask": 1}
    synthetic = dict.fromkeys(sweep.job_results, 0)
    synthetic |= {
        key: sum(effects[view.name] for view in plan.model.views) for plan in sweep.plans for key in plan.keys
    }
    first_seeds = {plan.keys[0] for plan in sweep.plans}
    job_results = {
        key: replace(sweep.job_results[key], score=Score(value + (key in first_seeds) / 99, np.zeros(len(graphs))))
        for key, value in synthetic.items()
    }
    rows = evaluate_claims([(graphs, replace(sweep, job_results=job_results))])
    assert [row["verdict"] for row in rows] == ["supports", "cannot tell", "contradicts", "cannot tell", "supports"]
    assert rows[2]["paper"] == pytest.approx((11.39 + 11.77) / 2) and rows[2]["rules_out_paper"]


def test_linear_heatmap_has_unordered_pairs_and_no_published_gains(small):
    options = {"seeds": 1, "epochs": 1, "width": 4, "workers": 0, "progress": False}
    result = lab.reproduce.heatmap(set_title(small, "MNIST"), probe="linear", studies="pairs", **options)
    assert len(result.table) == 15 and result.table["paper"].isna().all() and result.reference == "Untrained"
    assert all(row["paper"] is None for row in result.findings["observations"])
    for mistake, message in (({"probe": "svm"}, "finetune or linear"), ({"studies": "all"}, "pairs, strength")):
        with pytest.raises(ValueError, match=message):
            lab.reproduce.heatmap(small, **mistake)


@pytest.mark.parametrize("epochs", [0, 1])
def test_few_label_protocol_refits_batch_norm_to_the_labeled_graphs(small, monkeypatch, epochs):
    protocol, refitted = build_protocol(small, 0.1, Budget((), 1, 1, finetune_epochs=2, folds=2)), []
    model = GraphCL(encoder="resgcn", width=4, epochs=epochs).fit(small)
    monkeypatch.setattr(Estimator, "fit_batch_norm", lambda _, graphs: refitted.append(len(graphs)))
    score_finetuned(protocol, model, small)
    assert refitted == [len(train) for train, _ in protocol.splits]


def test_transfer_excludes_test_molecules_from_all_training(chembl):
    labeled, pool = chembl[::4], chembl[::2]
    result = lab.reproduce.transfer(labeled, pretrain=pool, width=8, **FAST_OPTIONS)
    protocol = result.sweeps["chembl"].task
    train, test = (labeled[protocol.rows[rows]] for rows in protocol.splits[0])
    scaffolds = [
        {MurckoScaffoldSmiles(s, includeChirality=True) for s in part.extras["smiles"]} for part in (train, test)
    ]
    assert not scaffolds[0] & scaffolds[1] and 0.7 < len(train) / len(labeled) <= 0.8
    unseen = exclude_molecules(pool, [test])
    assert not set(unseen.extras["smiles"]) & set(test.extras["smiles"]) and len(unseen) > len(pool) - 2 * len(test)
    (run,) = lab.RunStore().table()["run"]
    assert lab.RunStore()[run].record["data"]["graphs"] == len(unseen)
    assert result.table["method"][:2].tolist() == ["No pre-training", "GraphCL"]
    from_run = lab.reproduce.transfer(labeled, run=run, width=8, **FAST_OPTIONS)
    assert from_run.table["mean"][1] == pytest.approx(result.table["mean"][1])


def test_scaffold_split_matches_the_paper():
    train, test = split_by_scaffold(np.array(list("aaaaabbbcd")))
    assert train.tolist() == list(range(8)) and test.tolist() == [8]  # ties in size go to the later scaffold


def test_adversarial_reports_scores_and_adversarial_examples():
    result = lab.reproduce.adversarial(graphs=300, depths=[2], **FAST_OPTIONS | {"finetune_epochs": 30})
    scores = result.table[result.table["method"] == "GraphCL"].set_index("attack")
    assert scores["mean"].idxmax() == "Unattacked" and scores["mean"].min() == scores["mean"]["Exhaustive"]
    assert scores["paper"].tolist() == [94.73, 80.68, 69.26, 42.20]
    protocol = result.sweeps["components"].task
    assert not set(protocol.groups[protocol.splits[0][0]]) & set(protocol.groups[protocol.splits[0][1]])
    assert result.pictures and all(view.counts["added_edges"] == 1 for view in result.pictures.values())
    assert len(lab.plot(result).layout.images) == len(result.pictures)
