from torch_geometric.nn.models import GraphSAGE

import graphcl_lab as lab
from graphcl_core import AttrMask

FAST_SETTINGS = {"epochs": 2, "width": 8, "workers": 0, "progress": False}


def test_only_a_real_difference_is_significant(digits):
    methods = {"wide": {"width": 32}, "narrow_1%": {"width": 1, "layers": 1}, "reseeded": {"width": 32, "seed": 50}}
    result = lab.compare({"few": digits[digits.labels < 4]}, methods, seeds=4, **FAST_SETTINGS)
    differences = result.differences.set_index(["method", "against"])
    assert differences["significant"]["wide", "narrow_1%"] and not differences["significant"]["wide", "reseeded"]
    assert "wide beats narrow_1% on few" in result.verdict and "reseeded beats narrow_1%" in result.verdict
    assert result.table["untrained"][1] < result.table["untrained"][0] - 10
    assert r"narrow\_1\%" in result.to_latex()


def test_tuning_gives_every_method_the_same_grid(small):
    methods = {"custom": {"encoder": lambda features: GraphSAGE(features, 8, 2)}, "masking": AttrMask()}
    result = lab.compare(small, methods, tune={"strength": [0.1, 0.9]}, seeds=2, **FAST_SETTINGS)
    assert "no part in the choice" in result.sweeps["digits"].task.description and result.table["error"].isna().all()
    tuning_runs = lab.RunStore().table().query("seed < 2")
    assert tuning_runs["views"].value_counts().tolist() == [2] * 4
