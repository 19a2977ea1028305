import json

import numpy as np
import pandas as pd
import pytest

import graphcl_lab as lab
from graphcl_core import Augmentation, GraphCL, NodeDrop

FAST_SETTINGS = {"epochs": 1, "width": 8, "seeds": 2, "workers": 0, "progress": False}
NOTEBOOK_SOURCE = """
import numpy as np
from graphcl_core import Augmentation, View
RARE_SIZE = {size}
def scale_strength(strength):
    return strength * {factor}
class Mine(Augmentation):
    def apply(self, graphs, rng):
        rare = (graphs.sizes == RARE_SIZE)[graphs.graph_of_node]
        return View.edit(graphs, drop_nodes=rare | (rng.random(graphs.num_nodes) < scale_strength(self.strength)))
"""


def define_notebook_augmentation(size=1000, factor=1):
    namespace = {"__name__": "__main__"}
    exec(NOTEBOOK_SOURCE.format(size=size, factor=factor), namespace)
    return namespace["Mine"](), namespace


@pytest.fixture
def fitted_views(monkeypatch):
    """The view names of every model that is fitted in this process."""
    names, fit = [], GraphCL.fit_epochs

    def record_fit(self, *arguments, **options):
        names.append(tuple(view.name for view in self.views))
        return fit(self, *arguments, **options)

    monkeypatch.setattr(GraphCL, "fit_epochs", record_fit)
    return names


def test_pairs_are_trained_in_seed_order_with_controls(small, fitted_views):
    result = lab.sweep(small, **FAST_SETTINGS)
    assert len(result.table) == len(set(fitted_views[:15])) == 15 and fitted_views[:15] == fitted_views[15:]
    baselines = ["majority", "counts", "weisfeiler_lehman", "raw_pixels"]
    assert list(result.controls) == [*baselines, "untrained", "no_augmentation"]
    stronger = max(["untrained", "no_augmentation"], key=result.controls.get)
    assert result.reference == stronger
    np.testing.assert_allclose(result.table["gain"], result.table["score"] - result.controls[stronger])
    np.testing.assert_allclose(
        result.table["score"], result.runs.groupby(["first", "second"], sort=False)["score"].mean()
    )
    assert result.against("majority").table["significant"].all()
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["cells"][1]["views"] == ["identity", "node_drop"]


def test_repeated_sweep_or_new_probe_reuses_stored_runs(small, fitted_views):
    options = FAST_SETTINGS | {"augmentations": [NodeDrop()]}
    first = lab.sweep(small, **options)
    fitted_views.clear()
    pd.testing.assert_frame_equal(lab.sweep(small, **options).table, first.table)
    for probe in ("knn", lab.Probe(label_rate=0.3), lab.Probe("finetune", finetune_epochs=1)):
        other = lab.sweep(small, probe=probe, **options)
        assert not other.failures and not other.table["score"].equals(first.table["score"])
    single = lab.train(small, recipe="basic", views=(NodeDrop(), NodeDrop()), epochs=1, width=8, progress=False)
    assert not fitted_views and single.score == first.runs["score"][4]
    assert {score["probe"] for score in single.run.scores} == {"linear", "knn", "finetune"}


def test_editing_an_augmentation_or_its_global_retrains_only_its_trials(small, fitted_views):
    def list_retrained_views(custom):
        fitted_views.clear()
        lab.sweep(small, augmentations=[NodeDrop(), custom], **FAST_SETTINGS | {"seeds": 1})
        return fitted_views

    custom, namespace = define_notebook_augmentation()
    custom_trials = [("identity", "mine"), ("node_drop", "mine"), ("mine", "mine")]
    assert len(list_retrained_views(custom)) == 6
    assert list_retrained_views(define_notebook_augmentation()[0]) == []
    assert list_retrained_views(define_notebook_augmentation(factor=2)[0]) == custom_trials
    namespace["RARE_SIZE"] = 999  # this changes no output for these graphs
    assert list_retrained_views(custom) == custom_trials


def test_failed_trial_is_reported_and_the_others_finish(small):
    class Broken(Augmentation):
        def apply(self, graphs, rng):
            raise KeyError("oops")

    result = lab.sweep(small, augmentations=[NodeDrop(), Broken()], **FAST_SETTINGS)
    failed = result.table["second"] == "broken"
    assert result.finished and "3 failed" in result.verdict and "oops" in repr(result)
    assert result.table["error"].notna().equals(failed) and result.table["score"].isna().equals(failed)


@pytest.mark.parametrize(
    ("options", "trial_count", "last_axes"),
    [
        ({"ordered": True}, 25, {"first": "subgraph", "second": "subgraph"}),
        ({"study": "strength", "strengths": [0, 0.5]}, 8, {"augmentation": "subgraph", "strength": 0.5}),
        ({"study": "pattern"}, 13, {"augmentation": "subgraph", "degree_bias": None, "walk": "depth"}),
        ({"study": "settings", "axes": {"lr": [1, 2], "encoder": ["gin", "gcn"]}}, 4, {"lr": 2, "encoder": "gcn"}),
    ],
)
def test_each_study_plans_the_expected_trials(small, options, trial_count, last_axes):
    plans = lab.plan_sweep(small, **options).plans
    assert len({plan.keys for plan in plans}) == trial_count and plans[-1].axes == last_axes
    assert plans[0].model.symmetric != ("ordered" in options)


def test_each_architecture_has_separate_controls(small, tmp_path):
    result = lab.sweep(small, "settings", axes={"layers": [1, 2]}, **FAST_SETTINGS)
    result.to_csv(tmp_path / "out.csv")
    table = pd.read_csv(tmp_path / "out.csv")
    assert table["layers"].tolist() == [1, 2] and table["control_untrained"].nunique() == 2


def test_too_few_labels_give_no_verdict(small):
    result = lab.sweep(small, "settings", probe=lab.Probe(label_rate=0.1), **FAST_SETTINGS).against("majority")
    assert result.verdict.startswith("No verdict") and not result.table["significant"].any()


@pytest.mark.slow
def test_augmentation_improves_the_score_on_digits(digits):
    """On three pairs. The claims of lesson 6 cover all 15, and their significance."""
    unaugmented, *augmented = lab.sweep(digits, augmentations=["edge_perturb"], workers=0).table["gain"]
    assert unaugmented < 0 and min(augmented) > 2
