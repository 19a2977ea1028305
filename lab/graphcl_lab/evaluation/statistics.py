"""Simultaneous confidence intervals that cover seeds and the finite sample. Formulas: docs/experiments.md."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import batched

import numpy as np
from scipy.special import chdtri, ndtr, ndtri, stdtrit

from graphcl_lab.evaluation.metrics import Score
from graphcl_lab.evaluation.protocol import EvaluationProtocol

ALPHA = 0.05  # the family-wise error rate
BLOCK_SIZE = 128  # contrasts whose correlations are used; Bonferroni's correction between blocks keeps the time linear
DRAW_COUNT = 2048
TOLERANCE = 1e-10  # a gain or variance below it is rounding error, as between encoders that have all collapsed
MAX_POOLED_RATIO = 3  # the part of a seed variance above this multiple of the typical one is not pooled


@dataclass(frozen=True)
class Difference:
    """A mean `gain` and the half-width of its confidence interval. Each is NaN where it cannot be estimated.

    `min_margin` is the limit of `margin` for infinitely many seeds, which only more graphs reduce. `is_withheld`
    is set where the labels are too few for a verdict. `selection_margin` extends the interval upward.
    """

    gain: float = np.nan
    margin: float = np.nan
    min_margin: float = np.nan
    selection_margin: float = 0.0
    is_withheld: bool = False

    @property
    def low(self) -> float:
        return self.gain - self.margin

    @property
    def high(self) -> float:
        return self.gain + self.margin + self.selection_margin

    @property
    def significant(self) -> bool:
        return (self.low > 0 or self.high < 0) and abs(self.gain) > TOLERANCE and not self.is_withheld

    @property
    def is_decidable_by_seeds(self) -> bool:
        """Whether `gain`, if it stayed the same, would be significant with enough seeds."""
        return abs(self.gain) > self.min_margin


@dataclass(frozen=True)
class Contrast:
    """The mean of `scores` minus that of `reference`. Each has one score per seed, in the order of the seeds.

    `reference` scores highest of `candidate_count` controls. That choice biases the difference downward.
    """

    scores: Sequence[Score]
    reference: Sequence[Score]
    candidate_count: int = 1
    deterministic_reference: bool = False

    @property
    def has_interval(self) -> bool:
        return len(self.scores) > 1 and len(self.reference) > (0 if self.deterministic_reference else 1)


def compute_mean_score(scores: Sequence[Score]) -> float:
    return float(np.mean([score.value for score in scores])) if scores else np.nan


def compute_seed_variance(scores: Sequence[Score]) -> float:
    return float(np.var([score.value for score in scores], ddof=1)) if len(scores) > 1 else np.nan


def compute_sampling_variance(first: Sequence[Score], second: Sequence[Score], groups: np.ndarray) -> float:
    """Return the variance of the paired difference over samples of graphs, with `groups` as the sampling units."""
    influence = np.mean([score.influence for score in first], 0) - np.mean([score.influence for score in second], 0)
    return float((np.bincount(groups, influence) ** 2).sum())


def compute_differences(
    contrasts: Sequence[Contrast], protocol: EvaluationProtocol, alpha: float = ALPHA
) -> list[Difference]:
    """Return max-t intervals for `contrasts`: all hold together with probability 1 − `alpha`.

    A contrast that has no interval yet keeps its part of `alpha`.
    """
    differences = [Difference(compute_mean_score(c.scores) - compute_mean_score(c.reference)) for c in contrasts]
    indices = [index for index, contrast in enumerate(contrasts) if contrast.has_interval]
    for block in batched(indices, BLOCK_SIZE, strict=False):
        margins = _compute_margins([contrasts[index] for index in block], protocol, alpha * len(block) / len(contrasts))
        for index, (margin, min_margin, selection_margin) in zip(block, margins.T.tolist(), strict=True):
            gain, is_withheld = differences[index].gain, bool(protocol.insufficiency_reason)
            differences[index] = Difference(gain, margin, min_margin, selection_margin, is_withheld)
    return differences


def _compute_margins(contrasts: Sequence[Contrast], protocol: EvaluationProtocol, alpha: float) -> np.ndarray:
    """Return `margin`, `min_margin` and `selection_margin` as an array [3, contrasts]."""
    # A setting is identified by its `Score` objects, so contrasts that share one are correlated.
    pairs = [(tuple(contrast.scores), tuple(contrast.reference)) for contrast in contrasts]
    settings = list(dict.fromkeys(scores for pair in pairs for scores in pair))
    weights = np.array([[(item == first) - (item == second) for item in settings] for first, second in pairs], float)
    seed_counts = np.array([len(scores) for scores in settings])
    groups = np.unique(protocol.groups, return_inverse=True)[1]
    sampling, interaction = _compute_graph_covariances(settings, groups)
    seed_variances, seed_uncertainties = _moderate_seed_variances(settings)

    # `sampling` already includes the seed variance that is independent between graphs, so only the rest is added.
    shared = np.diag((seed_variances / seed_counts - interaction.diagonal()).clip(0))
    covariance = weights @ (sampling + shared) @ weights.T
    if not (is_random := covariance.diagonal() > TOLERANCE).any():
        return np.zeros((3, len(contrasts)))
    level = compute_max_t_level(covariance[np.ix_(is_random, is_random)], alpha)
    total, noise = (((weights @ matrix) * weights).sum(1).clip(0) for matrix in (sampling, interaction))
    persistent, factor = (total - noise).clip(0), compute_overlap_factor(protocol)
    variances = np.where(is_random, covariance.diagonal() + (factor - 1) * persistent, 0)

    group_dof = max(len(np.unique(groups[protocol.test_mask])) - 1, 1)
    uncertainties = weights**2 @ (seed_uncertainties / seed_counts**2) + (factor * persistent) ** 2 / group_dof
    dof = np.divide(variances**2, uncertainties, out=np.ones_like(variances), where=uncertainties > 0)  # Satterthwaite
    # A loss to any candidate would show, so upper bounds correct for all of them. A gain must beat each one.
    tails = level / 2 / np.array([(1, contrast.candidate_count) for contrast in contrasts]).T
    margins, upper_margins = -stdtrit(dof.clip(1), tails) * np.sqrt(variances)
    # An estimate of `persistent` that is below its own standard error does not show that it is smaller than that.
    min_variances = factor * np.maximum(persistent, noise * np.sqrt(2 / group_dof))
    min_margins = np.minimum(-stdtrit(group_dof, level / 2) * np.sqrt(min_variances), margins)
    return np.array([margins, min_margins, upper_margins - margins])


def compute_overlap_factor(protocol: EvaluationProtocol) -> float:
    """Return the factor, from 1 to 2, by which influence values can understate the sampling variance.

    A graph that trains in one split and is tested in another correlates the errors. If A[i, j] splits test graph i and
    train on graph j, the factor is 1 + Σ A ∘ Aᵀ / Σ A ∘ A: 1 for a fixed test set, and 2 for cross-validation.
    """
    train, test = (
        np.array([np.bincount(rows, minlength=len(protocol.groups)) for rows in parts], float)
        for parts in zip(*protocol.splits, strict=True)
    )
    overlaps = test @ train.T
    return float(1 + (overlaps * overlaps.T).sum() / ((test @ test.T) * (train @ train.T)).sum())


def _compute_graph_covariances(settings: Sequence[Sequence[Score]], groups: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the covariance of the settings' mean scores over samples of graphs, and the part that is due to seeds."""
    means = np.array([np.bincount(groups, np.mean([s.influence for s in scores], 0, float)) for scores in settings])
    interaction = np.zeros((len(settings), len(settings)))
    for seed in range(max(map(len, settings))):
        residuals = np.zeros_like(means)
        for row, scores in enumerate(settings):
            if (count := len(scores)) > max(seed, 1):
                residuals[row] = (np.bincount(groups, scores[seed].influence) - means[row]) / np.sqrt(count**2 - count)
        interaction += residuals @ residuals.T
    return means @ means.T, interaction


def _moderate_seed_variances(settings: Sequence[Sequence[Score]]) -> tuple[np.ndarray, np.ndarray]:
    """Return each setting's seed variance, and its square over its degrees of freedom. Both are 0 for a single score.

    A few seeds can agree by chance, so the typical variance is a lower bound. It is at most the (unbiased) median, so
    that a noisy setting does not raise it.
    """
    dof = np.array([len(scores) - 1 for scores in settings])
    variances, is_seeded = np.nan_to_num([compute_seed_variance(scores) for scores in settings]), dof > 0
    median = np.quantile((variances * dof / chdtri(dof.clip(1), 0.5))[is_seeded], 0.5, method="lower")
    typical = min(median, np.average(variances, weights=dof))
    variances = np.maximum(variances, typical) * is_seeded
    excess = (variances - MAX_POOLED_RATIO * typical).clip(0)
    pooled_dof = np.maximum(dof, dof.sum() / 2)  # a median is about half as efficient as a mean
    return variances, (variances - excess) ** 2 / pooled_dof + excess**2 / dof.clip(1)


def compute_max_t_level(covariance: np.ndarray, alpha: float) -> float:
    """Return the two-sided level at which any of several correlated normal tests rejects with probability `alpha`.

    That probability is count × level × E[1 / rejections], given that a random one of the tests rejects. Sampling under
    this condition is accurate for any `alpha` (Owen, Maximov and Chertkov 2019).
    """
    scales, count = np.sqrt(covariance.diagonal()), len(covariance)
    correlation = covariance / np.outer(scales, scales)
    eigenvalues, axes = np.linalg.eigh(correlation)
    draws = _sample_normal_draws()
    statistics = draws[:, 1 : count + 1] @ ((axes * np.sqrt(eigenvalues.clip(0))) @ axes.T)
    tests, quantiles, level = np.arange(DRAW_COUNT) % count, ndtr(draws[:, 0]), alpha / count
    for _ in range(2):  # a fixed-point iteration, which rises from Bonferroni's level
        shifts = -ndtri(quantiles * level / 2) - statistics[np.arange(DRAW_COUNT), tests]
        rejections = (abs(statistics + shifts[:, None] * correlation[tests]) >= -ndtri(level / 2)).sum(1)
        level = alpha / (count * np.mean(1 / rejections.clip(1)))
    return float(level)


@cache
def _sample_normal_draws() -> np.ndarray:
    return np.random.default_rng(0).standard_normal((DRAW_COUNT, BLOCK_SIZE + 1))


def compute_single_run_difference(run: Score, untrained: Sequence[Score], groups: np.ndarray) -> Difference:
    """Compare one `run` with `untrained`, whose seed variance (usually the larger) substitutes for the run's."""
    variance = compute_seed_variance(untrained) * (1 + 1 / len(untrained))
    variance += compute_sampling_variance([run], untrained, groups)
    margin = stdtrit(len(untrained) - 1, 1 - ALPHA / 2) * np.sqrt(variance)
    return Difference(run.value - compute_mean_score(untrained), float(margin))
