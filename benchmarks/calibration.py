"""The false-positive rate and the power of a sweep's significance rule, beside those of the Bonferroni rule.

A trial is a sweep of 15 cells with three seeds, in which no cell has a true gain:
- shuffled labels: a real sweep, scored on permuted labels;
- subsamples: a real sweep, scored on a random subset of the graphs, with each setting's mean over the trials removed;
- same setting: every cell and control is drawn from the seeds of one setting.
The false-positive rate is the fraction of trials that mark any cell, and should be at most 5%. The power is the
fraction in which a cell is marked as a gain after 2 points are added to its scores. The reference is the untrained
encoder or, under "Tied", the highest of three controls that have equal true scores.
Runs are kept in the run store, so it resumes. MUTAG and NCI1 must be under GRAPHCL_DATA, or downloadable.
"""

import argparse
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache

import numpy as np
from scipy.special import stdtrit

import graphcl_lab as lab
from graphcl_core import GraphCL
from graphcl_lab.evaluation.controls import NO_AUGMENTATION
from graphcl_lab.evaluation.metrics import Score
from graphcl_lab.evaluation.probes import score_features
from graphcl_lab.evaluation.protocol import EvaluationProtocol
from graphcl_lab.execution.jobs import FITTED_NORM, FRESH_NORM, JobResult
from graphcl_lab.execution.results import Plan, SweepResult

RATE_FORMATS = ("{:.1%} → {:.1%}", "{:.0%} → {:.0%}")
CELL_COUNT, SEEDS, CONTROL_SEEDS, POOL_SIZE = 15, 3, 10, 80
# The indices of each setting's runs. The first cell is identity + identity, and the last two settings are untrained.
*CELLS, FRESH, FITTED = np.split(
    np.arange(CELL_COUNT * SEEDS + 2 * CONTROL_SEEDS),
    np.cumsum([SEEDS] * CELL_COUNT + [CONTROL_SEEDS]),
)

type Trial = tuple[EvaluationProtocol, list[Score]]
load_graphs = cache(lab.load)


@cache
def embed_sweep(name: str) -> list[np.ndarray]:
    graphs = load_graphs(name)
    result = lab.reproduce.heatmap(graphs, probe="linear", studies="pairs", workers=0).sweeps[f"{name}, pairs"]
    embeddings = [result.run(row, seed).embeddings for row in range(CELL_COUNT) for seed in range(SEEDS)]
    untrained = [GraphCL(seed=seed).initialize(graphs) for seed in range(CONTROL_SEEDS)]
    embeddings += [model.transform(graphs) for model in untrained]
    for model in untrained:
        model.fit_batch_norm(graphs)
    return embeddings + [model.transform(graphs) for model in untrained]


def score_sweep(name: str, rows: np.ndarray, labels: np.ndarray, probe: lab.Probe) -> Trial:
    protocol = EvaluationProtocol.from_graphs(replace(load_graphs(name)[rows], labels=labels), probe)
    return protocol, [score_features(protocol, embeddings[rows]) for embeddings in embed_sweep(name)]


def sample_shuffled_trials(name: str, metric: str, count: int) -> Iterator[Trial]:
    labels = load_graphs(name).labels
    for trial in range(count):
        rng = np.random.default_rng(trial)
        shuffled = rng.normal(size=len(labels)) if metric == "r2" else rng.permutation(labels)
        yield score_sweep(name, np.arange(len(labels)), shuffled, lab.Probe(metric=metric, seed=trial))


def sample_subset_trials(name: str, size: int, label_rate: float, count: int) -> Iterator[Trial]:
    labels, trials = load_graphs(name).labels, []
    for trial in range(count):
        rows = np.random.default_rng(trial).choice(len(labels), size, replace=False)
        trials.append(score_sweep(name, rows, labels[rows], lab.Probe(label_rate=label_rate, seed=trial)))
    values = np.array([[score.value for score in scores] for _, scores in trials])
    for runs in (*CELLS, FRESH, FITTED):
        values[:, runs] -= values[:, runs].mean()
    values /= np.sqrt((1 - size / len(labels)) * (1 - 1 / count))  # subsets overlap, and the mean is an estimate
    for (protocol, scores), centered in zip(trials, values, strict=True):
        yield protocol, [replace(score, value=value) for score, value in zip(scores, centered, strict=True)]


@cache
def score_seed_pool(name: str) -> Trial:
    graphs = load_graphs(name)
    protocol = EvaluationProtocol.from_graphs(graphs)
    models = (GraphCL(epochs=2, seed=seed) for seed in range(POOL_SIZE))
    return protocol, [score_features(protocol, model.fit_transform(graphs)) for model in models]


def sample_seed_trials(name: str, count: int) -> Iterator[Trial]:
    protocol, pool = score_seed_pool(name)
    for trial in range(count):
        yield protocol, [pool[index] for index in np.random.default_rng(trial).permutation(POOL_SIZE)[: FITTED[-1] + 1]]


def build_result(protocol: EvaluationProtocol, scores: list[Score], has_tied_controls: bool) -> SweepResult:
    assert not protocol.insufficiency_reason
    *cells, fresh, fitted = (tuple(map(str, runs)) for runs in (*CELLS, FRESH, FITTED))
    controls = {FITTED_NORM: fitted} | ({FRESH_NORM: fresh, NO_AUGMENTATION: cells[0]} if has_tied_controls else {})
    model = GraphCL()
    job_results = {str(index): JobResult(score) for index, score in enumerate(scores)}
    plans = [Plan({}, model, keys, controls) for keys in cells]
    return SweepResult(protocol, plans, job_results, len(scores), lab.RunStore())


def compute_bonferroni_margins(result: SweepResult) -> np.ndarray:
    """The rule of version 0.5: a sum of seed and sampling variances, and Bonferroni's correction."""
    cells = [result.get_scores(plan.keys) for plan in result.plans]
    reference = result.get_control_scores(result.plans[0])[result.reference]
    *variances, reference_variance = (np.var([run.value for run in runs], ddof=1) for runs in (*cells, reference))
    *influences, reference_influence = (np.mean([run.influence for run in runs], 0) for runs in (*cells, reference))
    pooled = np.mean(variances)
    total = np.maximum(variances, pooled) / SEEDS + max(reference_variance, pooled) / len(reference)
    total += [(np.bincount(result.task.groups, item - reference_influence) ** 2).sum() for item in influences]
    return stdtrit(CELL_COUNT * (SEEDS - 1), 1 - 0.05 / (2 * CELL_COUNT)) * np.sqrt(total)


def evaluate_rules(result: SweepResult) -> np.ndarray:
    """Return whether any cell is marked, the power and the mean margin, each for Bonferroni's rule and the present."""
    gains, planted_gain = result.table["gain"].to_numpy(), 0.02 if result.metric == "r2" else 2
    margins = compute_bonferroni_margins(result)
    low, high = np.array([(gains - margins, result.table["low"]), (gains + margins, result.table["high"])])
    # A shift changes no margin. The first cell can be the reference, so no gain is planted in it.
    power = (low + planted_gain > 0)[:, 1:].mean(1)
    return np.array([((low > 0) | (high < 0)).any(1), power, (gains - low)[:, 1:].mean(1)])


def measure_rules(trials: Iterable[Trial]) -> list[str]:
    """Return the trial count and the other columns of the table."""
    outcomes = [[evaluate_rules(build_result(*trial, is_tied)) for is_tied in (False, True)] for trial in trials]
    single, tied = np.mean(outcomes, 0)
    cells = [text.format(*pair) for part in (single, tied) for text, pair in zip(RATE_FORMATS, part, strict=False)]
    return [str(len(outcomes)), *cells, "±{:.3g} → ±{:.3g}".format(*single[2])]


def list_scenarios(count: int) -> dict[str, Iterator[Trial]]:
    return {
        "MUTAG (188), shuffled labels, accuracy": sample_shuffled_trials("MUTAG", "accuracy", count),
        "MUTAG, shuffled labels, ROC-AUC": sample_shuffled_trials("MUTAG", "roc_auc", count // 2),
        "MUTAG, random numbers, R²": sample_shuffled_trials("MUTAG", "r2", count // 2),
        "NCI1, subsamples of 200, five folds": sample_subset_trials("NCI1", 200, 1, count),
        "NCI1, subsamples of 1,000, 10% of labels": sample_subset_trials("NCI1", 1000, 0.1, count),
        "MUTAG, same setting": sample_seed_trials("MUTAG", 10 * count),
        "NCI1 (4,110), same setting": sample_seed_trials("NCI1", 10 * count),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--trials", type=int, default=60)
    scenarios = list_scenarios(parser.parse_args().trials)
    print(
        "| Null | Trials | False positives | Power | Tied: false positives | Tied: power | Margin |\n"
        + "|---" * 7
        + "|"
    )
    for name, trials in scenarios.items():
        print(f"| {' | '.join([name, *measure_rules(trials)])} |", flush=True)


if __name__ == "__main__":
    main()
