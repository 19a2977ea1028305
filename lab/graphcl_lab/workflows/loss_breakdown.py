"""The parts of a batch's loss, for each built-in loss and method. NT-Xent's are in `batch_loss`."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import torch
from scipy.special import expit

from graphcl_core import Estimator
from graphcl_core.registry import LOSSES, METHODS
from graphcl_lab.workflows.batch_loss import ContrastedBatch, compute_cosines
from graphcl_lab.workflows.training_step import to_array

MAX_COLUMNS = 96  # of a matrix over the embedding's columns that are shown; the summands cover all of them
DIGITS = 4  # of the values in a cell's equation, whose result is computed from them as printed


@dataclass(frozen=True, eq=False)
class Matrix:
    """`values` are printed. The rows are the batch's items or, without `terms`, the columns of the embedding."""

    values: np.ndarray
    value_name: str
    axis_titles: tuple[str, str]  # of the rows and of the columns
    describe_cell: Callable[[int, int], tuple[str, str]]  # returns an equation and a sentence
    terms: np.ndarray | None = None  # these determine the color; NaN where a cell is not in the loss
    term_name: str = ""
    has_negatives: bool = True


@dataclass(frozen=True, eq=False)
class LossBreakdown:
    """`summands` add up to `loss`. The figure is `matrix` or else a histogram of each of `samples`."""

    batch: ContrastedBatch
    summands: dict[str, float]
    explanation: str
    matrix: Matrix | None = None
    samples: dict[str, np.ndarray] = field(default_factory=dict)
    sample_name: str = ""

    @property
    def loss(self) -> float:
        """The result of the method's `loss` module, if it has one; the method may add a penalty to that."""
        step = self.batch.step
        return float(step.results["loss"][0]) if self.batch.projections else step.metrics["loss"]


def get_objective_name(model: Estimator) -> str | None:
    """Return the registered name of the model's loss or, if its method has no choice of loss, of the method."""
    if "loss" not in model.method.defaults:
        return METHODS.find_name(model.method)
    return model.loss if isinstance(model.loss, str) else LOSSES.find_name(model.loss)


def break_down_loss(batch: ContrastedBatch) -> LossBreakdown:
    """If the summands do not add up to the loss, as after an edit to its source, only the total is returned."""
    model = batch.step.model
    function = BREAKDOWNS.get(get_objective_name(model) or "")
    if function and (batch.projections or "loss" not in model.method.defaults):
        with torch.no_grad():
            result = function(batch)
        if math.isclose(sum(result.summands.values()), result.loss, rel_tol=1e-3, abs_tol=1e-3):
            return result
    if not batch.projections:
        return LossBreakdown(batch, {}, "The terms of this loss are not known here, so only its total is shown.")
    cosines = batch.cosines
    matrix = Matrix(
        cosines,
        "Cosine",
        ("View 1", "View 2"),
        lambda row, column: (f"cos = {cosines[row, column]:.{DIGITS}f}", ""),
        (1 + cosines) / 2,
        "(1 + cosine) / 2",
        has_negatives=False,
    )
    text = "The terms of this loss are not known here. The matrix shows the cosines of its two inputs."
    return LossBreakdown(batch, {}, text, matrix)


def _softplus(values: np.ndarray | float) -> np.ndarray:
    return np.logaddexp(0, values)


def _round(value: float) -> float:
    return round(float(value), DIGITS)


def _format_operand(value: float) -> str:
    return f"({value})" if value < 0 else str(value)


def _break_down_hard_negative(batch: ContrastedBatch) -> LossBreakdown:
    (z1, z2), loss, size = batch.projections, batch.step.method.loss, len(batch.rows)
    losses, log_terms = loss.compute_terms(z1, z2)
    fractions = np.roll(to_array(log_terms.softmax(1)[:size]), size, axis=1)
    fractions[np.tile(np.eye(size, dtype=bool), 2)] = np.nan

    def describe_cell(row: int, column: int) -> tuple[str, str]:
        ratio = float(f"{math.expm1(min(losses[row], 700)):.5g}")
        equation = f"ℓ = log(1 + G / p) = log(1 + {ratio:g}) = {math.log1p(ratio):.3f}"
        if column % size == row:
            return equation, "p is the positive's exp(cosine / τ). G sums the negatives', reweighted and debiased."
        return equation, f"With its weight for hardness, this negative is {fractions[row, column]:.0%} of the sum in G."

    cosines = np.hstack([batch.cosines, compute_cosines(z1, z1)])
    matrix = Matrix(cosines, "Cosine", ("View 1", "View 2"), describe_cell, fractions, "Fraction of the weighted sum")
    summands = {f"anchors of view {side}": float(part.mean()) / 2 for side, part in enumerate(losses.chunk(2), 1)}
    text = "Negatives come from both views. The more similar one is to the anchor, the more weight it gets."
    return LossBreakdown(batch, summands, text, matrix)


def _break_down_triplet(batch: ContrastedBatch) -> LossBreakdown:
    (z1, z2), margin = batch.projections, batch.step.method.loss.margin
    distances = to_array(torch.cdist(z1, z2))
    hinges = np.maximum(distances.diagonal()[:, None] - distances + margin, 0)
    np.fill_diagonal(hinges, np.nan)

    def describe_cell(row: int, column: int) -> tuple[str, str]:
        positive, negative = _round(distances[row, row]), _round(distances[row, column])
        if row == column:
            return f"‖a − p‖ = {positive}", f"A negative adds to the loss unless it is {margin:g} farther than this."
        equation = f"max(0, {positive} − {negative} + {margin:g}) = {max(positive - negative + margin, 0):.{DIGITS}f}"
        return equation, "The positive's distance, minus this negative's, plus the margin."

    matrix = Matrix(distances, "Distance", ("View 1", "View 2"), describe_cell, hinges, "Violation of the margin")
    text = f"{np.count_nonzero(hinges > 0)} of {hinges.size - len(hinges)} triplets violate the margin."
    return LossBreakdown(batch, {"mean violation": np.nanmean(hinges)}, f"{text} The others have no gradient.", matrix)


def _break_down_scores(
    batch: ContrastedBatch, score_sets: list[np.ndarray], owners: np.ndarray, titles: tuple[str, str], text: str
) -> LossBreakdown:
    """The Jensen-Shannon estimator. Row i of each of `score_sets` is a positive in column `owners[i]`."""
    size, scores = len(batch.rows), np.array(score_sets)
    is_positive = owners[:, None] == np.arange(size)
    terms, averages = _softplus(np.where(is_positive, -scores, scores)), is_positive.T / is_positive.sum(0)[:, None]
    mean_scores, mean_terms = averages @ scores.mean(0), averages @ terms.mean(0)

    def describe_cell(row: int, column: int) -> tuple[str, str]:
        sign, direction = ("−", "raises") if row == column else ("", "lowers")
        if (count := np.count_nonzero(owners == row) * len(scores)) > 1:
            equation = f"mean of log(1 + exp({sign}s)) over {count} scores s = {mean_terms[row, column]:.3f}"
            return equation, f"The loss {direction} these scores. The matrix prints their mean."
        exponent = _round(mean_scores[row, column]) * (-1 if sign else 1)
        equation = f"log(1 + exp({sign}s)) = log(1 + exp({exponent})) = {_softplus(exponent):.3f}"
        return equation, f"The loss {direction} this score s, whatever the other cells of its row are."

    summands = {
        "positives": len(scores) * terms[:, is_positive].mean(),
        "negatives": len(scores) * terms[:, ~is_positive].mean(),
        f"{2 * len(scores)} log 2, the loss at chance": -2 * len(scores) * math.log(2),
    }
    return LossBreakdown(batch, summands, text, Matrix(mean_scores, "Score", titles, describe_cell, mean_terms, "Term"))


def _break_down_jensen_shannon(batch: ContrastedBatch) -> LossBreakdown:
    (z1, z2), text = batch.projections, "Each dot product is a logit: above 0 for a positive, below 0 for a negative."
    return _break_down_scores(batch, [to_array(z1 @ z2.T)], np.arange(len(z1)), ("View 1", "View 2"), text)


def _break_down_node_scores(batch: ContrastedBatch) -> LossBreakdown:
    """MVGRL has two branches, and scores the nodes of each against the graphs of the other."""
    nodes, graphs = (batch.step.results[name] for name in ("node_head", "head"))
    scores = [to_array(rows @ columns.T) for rows, columns in zip(nodes, reversed(graphs), strict=True)]
    text = "Each node is scored against each graph's vector: above 0 for its own graph, below 0 for the others."
    text += " The nodes pass through one view and the graphs through the other, both ways." * (len(scores) > 1)
    return _break_down_scores(batch, scores, batch.step.batch.graph_index.cpu().numpy(), ("Nodes", "Vector"), text)


def _break_down_bgrl(batch: ContrastedBatch) -> LossBreakdown:
    predictions, targets = (batch.step.results[name][0].chunk(2) for name in ("head", "target"))
    cosines, reverse = compute_cosines(predictions[0], targets[1]), compute_cosines(predictions[1], targets[0])

    def describe_cell(row: int, column: int) -> tuple[str, str]:
        cosine = _round(cosines[row, column])
        if row == column:
            return (
                f"1 − cos = 1 − {_format_operand(cosine)} = {1 - cosine:.{DIGITS}f}",
                "The prediction should match this target.",
            )
        return f"cos = {cosine}", "This cell is not in the loss. If it were as high as the diagonal, that is collapse."

    titles = ("Prediction from view 1", "Target from view 2")
    matrix = Matrix(cosines, "Cosine", titles, describe_cell, (1 + cosines) / 2, "(1 + cosine) / 2", False)
    summands = {"view 1 predicts view 2": 1 - cosines.diagonal().mean(), "the reverse": 1 - reverse.diagonal().mean()}
    text = "Only the diagonal is in the loss. No negative prevents collapse: the predictor and the slow target do."
    return LossBreakdown(batch, summands, text, matrix)


def _build_column_matrix(
    values: np.ndarray, name: str, titles: tuple[str, str], describe: Callable[[float, bool], tuple[str, str]]
) -> Matrix:
    suffix = f" (first {MAX_COLUMNS} of {len(values)})" * (len(values) > MAX_COLUMNS)
    values = values[:MAX_COLUMNS, :MAX_COLUMNS]
    titles = (titles[0] + suffix, titles[1] + suffix)
    return Matrix(values, name, titles, lambda row, column: describe(_round(values[row, column]), row == column))


def _sum_off_diagonal(matrix: np.ndarray) -> float:
    return float(np.square(matrix).sum() - np.square(matrix.diagonal()).sum())


def _describe_redundancy(weight: float, value: float) -> tuple[str, str]:
    equation = f"λ C² = {weight:.4g} × {_format_operand(value)}² = {float(f'{weight:.4g}') * value**2:.3g}"
    return equation, "Two different columns should be uncorrelated, so that each holds information of its own."


def _break_down_barlow_twins(batch: ContrastedBatch) -> LossBreakdown:
    loss = batch.step.method.loss
    correlation = to_array(loss.compute_correlation(*batch.projections))
    weight = loss.redundancy_weight / len(correlation)

    def describe(value: float, is_diagonal: bool) -> tuple[str, str]:
        if not is_diagonal:
            return _describe_redundancy(weight, value)
        return (
            f"(1 − C)² = (1 − {_format_operand(value)})² = {(1 - value) ** 2:.3g}",
            "A column should be equal in both views.",
        )

    matrix = _build_column_matrix(correlation, "Cross-correlation", ("Column of view 1", "Column of view 2"), describe)
    summands = {"invariance": np.square(1 - correlation.diagonal()).sum()}
    summands["redundancy"] = weight * _sum_off_diagonal(correlation)
    text = "The loss drives the cross-correlation matrix of the two views' projections to the identity."
    return LossBreakdown(batch, summands, text, matrix)


def _break_down_vicreg(batch: ContrastedBatch) -> LossBreakdown:
    loss, (z1, z2) = batch.step.method.loss, batch.projections
    covariances, size = [to_array(loss.compute_covariance(z)) for z in (z1, z2)], z1.shape[1]

    def describe(value: float, is_diagonal: bool) -> tuple[str, str]:
        if not is_diagonal:
            return _describe_redundancy(1 / size, value)
        equation = f"max(0, 1 − √({value} + 0.0001)) = {max(1 - math.sqrt(value + 1e-4), 0):.3f}"
        return equation, "A column's standard deviation should be at least 1, which prevents collapse."

    shortfalls = np.maximum(1 - np.sqrt([item.diagonal() + 1e-4 for item in covariances]), 0)
    summands = {
        "invariance": loss.invariance_weight * float((z1 - z2).square().mean()),
        "variance": loss.variance_weight * shortfalls.mean(),
        "covariance": sum(map(_sum_off_diagonal, covariances)) / size,
    }
    matrix = _build_column_matrix(covariances[0], "Covariance", ("Column of view 1",) * 2, describe)
    text = "The loss makes the two views equal, and keeps each one's covariance matrix diagonal and at least 1."
    return LossBreakdown(batch, summands, text, matrix)


def _break_down_cca_ssg(batch: ContrastedBatch) -> LossBreakdown:
    weight, z = batch.step.method.decorrelation, batch.step.results["embed_standardized"][0]
    within, across = to_array(z.mT @ z), to_array((z[0] * z[1]).sum(0))

    def describe(value: float, is_diagonal: bool) -> tuple[str, str]:
        if not is_diagonal:
            return _describe_redundancy(weight, value)
        return f"−C = {-value}", "The diagonal correlates a column across the views, which the loss raises."

    values = np.where(np.eye(len(across), dtype=bool), across, within[0])
    matrix = _build_column_matrix(values, "Correlation", ("Column",) * 2, describe)
    summands = {"redundancy": weight * np.square(within - np.eye(len(across))).sum(), "agreement": -across.sum()}
    text = "On the diagonal, each column across the two views. Elsewhere, two columns within view 1."
    return LossBreakdown(batch, summands, text, matrix)


def _break_down_dgi(batch: ContrastedBatch) -> LossBreakdown:
    real, corrupted = map(to_array, batch.step.results["compute_scores"][0])
    summands = {"real nodes": _softplus(-real).mean() / 2, "shuffled nodes": _softplus(corrupted).mean() / 2}
    samples = {"Real nodes": expit(real), "Shuffled features": expit(corrupted)}
    text = "A discriminator tells real nodes from shuffled ones. The loss is log 2 = 0.693 at chance."
    return LossBreakdown(batch, summands, text, samples=samples, sample_name="Probability of being real")


def _break_down_graphmae(batch: ContrastedBatch) -> LossBreakdown:
    sharpness, (_, predictions, targets) = batch.step.method.sharpness, batch.step.results["reconstruct"][0]
    cosines = to_array(torch.cosine_similarity(predictions, targets))
    samples = {"Masked nodes": cosines}
    samples["Against another node's features"] = to_array(torch.cosine_similarity(predictions, targets.flip(0)))
    summands = {f"mean of (1 − cos) to the power {sharpness:g}": np.mean(np.maximum(1 - cosines, 0) ** sharpness)}
    text = f"The features of {len(cosines):,} masked nodes are reconstructed. The second histogram is a control."
    return LossBreakdown(batch, summands, text, samples=samples, sample_name="Cosine of reconstruction and features")


def _break_down_gae(batch: ContrastedBatch) -> LossBreakdown:
    z, inputs = batch.step.results["head"][0], batch.step.batch
    graph_index, (sources, targets) = inputs.graph_index.cpu().numpy(), inputs.edge_index.cpu().numpy()
    starts, sizes = graph_index.searchsorted(graph_index[sources]), np.bincount(graph_index)[graph_index[sources]]
    others = starts + np.random.default_rng(0).integers(sizes)
    is_absent = (others != sources) & ~np.isin(sources * len(z) + others, sources * len(z) + targets)
    pairs = {"Edges": (sources, targets), "A sample of the other pairs": (sources[is_absent], others[is_absent])}
    samples = {name: expit(to_array((z[first] * z[second]).sum(1))) for name, (first, second) in pairs.items()}
    summands = {"binary cross-entropy of all pairs": batch.step.metrics["loss"]}
    text = "The dot product of two nodes' vectors predicts whether they are adjacent."
    return LossBreakdown(batch, summands, text, samples=samples, sample_name="Predicted probability of an edge")


def _break_down_descriptors(batch: ContrastedBatch) -> LossBreakdown:
    targets = to_array(batch.step.method.targets)
    errors = (to_array(batch.step.results["head"][0])[:, : targets.shape[1]] - targets)[~np.isnan(targets)]
    samples = {"The model": errors, "Predicting the mean": -targets[~np.isnan(targets)]}
    text = "Each descriptor is standardized, here over this batch. The second histogram is a control."
    summands = {"mean squared error": np.square(errors).mean()}
    return LossBreakdown(batch, summands, text, samples=samples, sample_name="Error, in standard deviations")


ITEM_BREAKDOWNS = {
    "hard_negative": _break_down_hard_negative,
    "triplet": _break_down_triplet,
    "jensen_shannon": _break_down_jensen_shannon,
    "bgrl": _break_down_bgrl,
} | dict.fromkeys(("infograph", "infomax", "mvgrl"), _break_down_node_scores)
# These show statistics over a batch, so they need one of the size that training uses.
STATISTICAL_BREAKDOWNS = {
    "barlow_twins": _break_down_barlow_twins,
    "vicreg": _break_down_vicreg,
    "cca_ssg": _break_down_cca_ssg,
    "dgi": _break_down_dgi,
    "graphmae": _break_down_graphmae,
    "gae": _break_down_gae,
    "descriptors": _break_down_descriptors,
}
BREAKDOWNS = ITEM_BREAKDOWNS | STATISTICAL_BREAKDOWNS
