"""The sentences of a verdict about precision: the effect size that is ruled out, and what could decide the rest."""

from collections.abc import Sequence

import numpy as np

from graphcl_lab.evaluation.protocol import EvaluationProtocol
from graphcl_lab.evaluation.statistics import ALPHA, Difference


def format_effect_size(value: float, protocol: EvaluationProtocol) -> str:
    return f"{protocol.format_score(value)} {'in R²' if protocol.metric == 'r2' else 'points'}"


def describe_precision(differences: Sequence[Difference], protocol: EvaluationProtocol, noun: str = "gain") -> str:
    """Return sentences, each after a space, about the `differences` that are not significant, or else about all."""
    estimated = [item for item in differences if item.margin > 0]  # a setting against itself has a margin of 0
    if not estimated or protocol.insufficiency_reason:
        return ""
    undecided = [item for item in estimated if not item.significant]
    bound = max(item.high for item in undecided or estimated)
    effect = f"a {noun} above {format_effect_size(bound, protocol)}" if bound >= 0 else f"any {noun}"
    scope = " for those that are not significant" * (0 < len(undecided) < len(estimated))
    intervals = "intervals rule" if len(estimated) > 1 else "interval rules"
    return f" The {1 - ALPHA:.0%} {intervals} out {effect}{scope}.{_describe_remedy(undecided, protocol)}"


def _describe_remedy(undecided: Sequence[Difference], protocol: EvaluationProtocol) -> str:
    if not undecided:
        return ""
    decidable, items = [item for item in undecided if item.is_decidable_by_seeds], f"labelled {protocol.level}s"
    margins = np.mean([(item.margin, item.min_margin) for item in decidable or undecided], 0)
    present, limit = (f"±{protocol.format_score(margin)}" for margin in margins)
    if not decidable:
        return (
            f" Only more {items} could decide: with any number of seeds, the margin is about {limit} (now {present})."
        )
    subject = "it" if len(undecided) == 1 else "them"
    if len(decidable) < len(undecided):
        subject = f"{len(decidable)} of the {len(undecided)} undecided"
    rest = f"; for the rest, only more {items} could" * (len(decidable) < len(undecided))
    return f" More seeds could decide {subject}, by narrowing the margin from {present} toward {limit}{rest}."
