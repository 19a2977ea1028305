"""Verdicts of sweeps and comparisons whose scores are synthetic."""

from dataclasses import replace

import numpy as np
import pytest

from graphcl_core import GraphCL
from graphcl_lab import RunStore
from graphcl_lab.evaluation.metrics import Score
from graphcl_lab.evaluation.protocol import EvaluationProtocol
from graphcl_lab.execution.jobs import FRESH_NORM, JobResult
from graphcl_lab.execution.results import Plan, SweepResult
from graphcl_lab.workflows.comparison import Comparison


@pytest.fixture(scope="module")
def build_result(small):
    protocol = EvaluationProtocol.from_graphs(small)

    def build_result(gains, seed_std=0.0, sampling_std=0.0):
        """The cells are m0, m1 and so on. Their mean gains are exactly `gains`."""
        rng, job_results, keys = np.random.default_rng(0), {}, []
        for index, gain in enumerate([0, *gains]):
            influence = rng.normal(size=len(small)) * sampling_std / np.sqrt(len(small))
            keys.append(tuple(f"{index}-{seed}" for seed in range(3)))
            for key, deviation in zip(keys[-1], (-seed_std, 0, seed_std), strict=True):
                job_results[key] = JobResult(Score(70 + gain + deviation, influence))
        plans = [Plan({"method": f"m{i}"}, GraphCL(), cell, {FRESH_NORM: keys[0]}) for i, cell in enumerate(keys[1:])]
        return SweepResult(protocol, plans, job_results, len(job_results), RunStore(), "pair")

    return build_result


def test_verdict_counts_every_significant_cell(build_result):
    result = build_result([9, 12, -8, -0.01, 1], seed_std=1)
    assert result.table["significant"].tolist() == [True, True, True, False, False]
    assert result.verdict.startswith("2 of 5 pairs beat an untrained encoder, led by m1 with +12.0")
    assert "; 1 of 5 is significantly worse: m2 with -8.0" in result.verdict
    assert f"rule out a gain above {result.table['high'][4]:.1f} points for those that are not" in result.verdict
    assert "-0.0" not in repr(result) + repr(Comparison({"digits": result}))
    assert "2 of 2 are significantly worse, most of all m1" in build_result([-8, -9], seed_std=1).verdict
    assert build_result([-8], seed_std=1).verdict.startswith("The pair is significantly worse than")
    assert build_result([-8], seed_std=1).verdict.endswith("rules out any gain.")


@pytest.mark.parametrize(
    ("seed_std", "sampling_std", "expected"),
    [
        (3, 0.1, "More seeds could decide them,"),
        (0.1, 3, "Only more labelled graphs could decide"),
        (3, 0.25, "More seeds could decide 1 of the 2 undecided"),
    ],
)
def test_verdict_names_what_could_decide(build_result, seed_std, sampling_std, expected):
    result = build_result([0.6, 2], seed_std, sampling_std)
    assert result.verdict.startswith("No pair beats") and expected in result.verdict


def test_comparison_states_the_differences_that_it_rules_out(build_result):
    comparison = Comparison({"digits": build_result([0, 1], seed_std=1)})
    between_methods, _, gain = comparison.differences.to_dict("records")
    assert f"a difference between methods above {-between_methods['low']:.1f} points" in comparison.verdict
    assert f"a gain above {gain['high']:.1f} points is ruled out" in comparison.verdict


@pytest.mark.parametrize(("job_count", "expected"), [(0, "no run has finished yet"), (4, "so far"), (7, "so far")])
def test_unfinished_comparison_has_a_table_and_a_verdict(build_result, tmp_path, job_count, expected):
    result = build_result([0, 1], seed_std=1)
    comparison = Comparison({"digits": replace(result, job_results=dict([*result.job_results.items()][:job_count]))})
    comparison.to_csv(tmp_path / "comparison.csv")
    assert expected in comparison.verdict and len(comparison.get_leaderboard("digits")) == 2
