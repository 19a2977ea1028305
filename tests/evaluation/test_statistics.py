from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import integrate, stats

from graphcl_lab.evaluation.metrics import Score
from graphcl_lab.evaluation.splits import sample_folds, sample_splits
from graphcl_lab.evaluation.statistics import (
    BLOCK_SIZE,
    Contrast,
    compute_differences,
    compute_max_t_level,
    compute_overlap_factor,
)

GRAPH_COUNT = 200


def build_protocol(groups=range(GRAPH_COUNT), splits=(([0], [1]),)):
    test_mask = np.ones(len(groups), bool)
    return SimpleNamespace(groups=np.array(groups), test_mask=test_mask, splits=splits, insufficiency_reason=None)


def sample_scores(rng, seed_count, accuracy=0.8, seed_std=0.0):
    """`accuracy` is a probability, or one for each graph. `seed_std` is that of a shift of the whole score."""
    correct = 100.0 * (rng.random((seed_count, GRAPH_COUNT)) < accuracy)
    return [Score(row.mean() + seed_std * rng.normal(), (row - row.mean()) / GRAPH_COUNT) for row in correct]


def compute_margins(contrasts, protocol=None):
    return np.array([item.margin for item in compute_differences(contrasts, protocol or build_protocol())])


@pytest.mark.parametrize("alpha", [0.05, 1e-4])
@pytest.mark.parametrize("correlation", [0, 0.5, 0.9])
def test_max_t_level_matches_dunnetts_integral(alpha, correlation):
    threshold = stats.norm.isf(compute_max_t_level(correlation + (1 - correlation) * np.eye(15), alpha) / 2)
    shared = np.linspace(-9, 9, 2001)
    low, high = stats.norm.cdf([[-threshold], [threshold]], np.sqrt(correlation) * shared, np.sqrt(1 - correlation))
    error_rate = integrate.trapezoid((1 - (high - low) ** 15) * stats.norm.pdf(shared), shared)
    assert error_rate == pytest.approx(alpha, rel=0.07)


def test_repeated_contrasts_need_no_correction():
    rng = np.random.default_rng(0)
    contrast = Contrast(sample_scores(rng, 3), sample_scores(rng, 10))
    assert compute_margins([contrast] * 10) == pytest.approx(compute_margins([contrast])[0])


def test_interval_without_sampling_variance_is_students():
    values = [70.0, 73.0, 71.0, 78.0]
    scores, reference = [Score(value, np.zeros(GRAPH_COUNT)) for value in values], [Score(0, np.zeros(GRAPH_COUNT))]
    (actual,) = compute_differences([Contrast(scores, reference, deterministic_reference=True)], build_protocol())
    assert (actual.low, actual.high) == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval())
    assert actual.min_margin == 0


def test_seeds_that_agree_leave_the_sampling_margin():
    rng = np.random.default_rng(0)
    (first,), (second,) = sample_scores(rng, 1), sample_scores(rng, 1)
    (actual,) = compute_differences([Contrast([first] * 3, [second] * 3)], build_protocol())
    expected = stats.t.ppf(0.975, GRAPH_COUNT - 1) * np.linalg.norm(first.influence - second.influence)
    assert (actual.margin, actual.min_margin) == pytest.approx((expected, expected))
    two_folds = build_protocol(splits=[([0], [1]), ([1], [0])])
    assert compute_margins([Contrast([first] * 3, [second] * 3)], two_folds) == pytest.approx([np.sqrt(2) * expected])


def test_overlap_factor_matches_a_count_of_pairs():
    rng, strata, groups = np.random.default_rng(0), np.zeros(GRAPH_COUNT, int), np.arange(GRAPH_COUNT)
    splits, counts = sample_splits(strata, groups, 0.1, 10, rng), np.zeros((GRAPH_COUNT, GRAPH_COUNT))
    for train, test in splits:
        counts[np.ix_(test, train)] += 1
    expected = 1 + (counts * counts.T).sum() / (counts**2).sum()
    assert compute_overlap_factor(build_protocol(splits=splits)) == pytest.approx(expected)
    assert compute_overlap_factor(build_protocol(splits=splits[:1])) == 1
    assert compute_overlap_factor(build_protocol(splits=sample_folds(strata, groups, 5, 2, rng))) == pytest.approx(2)


def test_min_margin_is_positive_if_seeds_explain_all_disagreement():
    rng = np.random.default_rng(0)
    contrasts = [Contrast(sample_scores(rng, 2), sample_scores(rng, 2)) for _ in range(8)]
    assert all(0 < item.min_margin < item.margin for item in compute_differences(contrasts, build_protocol()))


def test_a_selected_reference_raises_only_the_upper_bound():
    rng = np.random.default_rng(0)
    contrast = Contrast(sample_scores(rng, 3), sample_scores(rng, 10))
    (fixed,) = compute_differences([contrast], build_protocol())
    (corrected,) = compute_differences([contrast], build_protocol(), alpha=0.05 / 3)
    (selected,) = compute_differences([replace(contrast, candidate_count=3)], build_protocol())
    assert (selected.low, selected.high) == pytest.approx((fixed.low, corrected.high))


def test_a_noisy_setting_widens_only_its_own_interval():
    rng = np.random.default_rng(0)
    reference, *settings = (sample_scores(rng, 5, 1, seed_std=1) for _ in range(7))
    noisy = [replace(score, value=30 * score.value) for score in settings[0]]
    before = compute_margins([Contrast(scores, reference) for scores in settings])
    after = compute_margins([Contrast(scores, reference) for scores in (noisy, *settings[1:])])
    assert after[0] > 10 * before[0] and after[1:] == pytest.approx(before[1:], rel=0.15)


@pytest.mark.parametrize("trial_count", [60, pytest.param(2000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("seed_std", [0, 5])
def test_null_families_are_rarely_marked(seed_std, trial_count):
    rng, marked_count = np.random.default_rng(0), 0
    for _ in range(trial_count):
        reference, *cells = (sample_scores(rng, n, rng.beta(4, 1, GRAPH_COUNT), seed_std) for n in (10, *[3] * 6))
        differences = compute_differences([Contrast(scores, reference) for scores in cells], build_protocol())
        marked_count += any(item.significant for item in differences)
    assert marked_count <= stats.binom.ppf(0.95, trial_count, 0.05)


def test_margins_are_deterministic_and_grow_with_the_family():
    rng = np.random.default_rng(0)
    reference = sample_scores(rng, 10)
    contrasts = [Contrast(sample_scores(rng, 3), reference) for _ in range(BLOCK_SIZE + 2)]
    margins = compute_margins(contrasts[:5])
    assert np.array_equal(margins, compute_margins(contrasts[:5]))
    assert compute_margins(contrasts)[[0, -1]].min() > margins.mean()
    unfinished = compute_margins([*contrasts[:5], *[Contrast([], reference)] * 10])
    assert (unfinished[:5] > margins).all() and np.isnan(unfinished[5:]).all()


def test_one_seed_and_a_setting_against_itself_are_never_significant():
    rng = np.random.default_rng(0)
    scores, reference = sample_scores(rng, 1, 1), sample_scores(rng, 10, 0.1)
    single, same = compute_differences([Contrast(scores, reference), Contrast(reference, reference)], build_protocol())
    assert single.gain > 80 and not single.significant
    assert (same.low, same.high, same.significant) == (0, 0, False)


def test_rounding_error_is_not_significant():
    score = Score(100 / 3, np.random.default_rng(0).normal(size=GRAPH_COUNT))
    contrasts = [Contrast([replace(score)] * count, [score] * 10) for count in range(2, 9)]
    assert not any(item.significant for item in compute_differences(contrasts, build_protocol()))


def test_duplicates_do_not_narrow_an_interval():
    rng = np.random.default_rng(0)
    originals = sample_scores(rng, 2, 0.8), sample_scores(rng, 2, 0.5)
    duplicated = ([Score(score.value, score.influence.repeat(4) / 4) for score in scores] for scores in originals)
    actual = compute_margins([Contrast(*duplicated)], build_protocol(np.arange(GRAPH_COUNT).repeat(4)))
    assert actual == pytest.approx(compute_margins([Contrast(*originals)]))
