"""Scores `predict` and each of its candidates on unseen scaffolds, and checks its uncertainty.

Usage: python benchmarks/prediction.py DATA:LABEL...
The uncertainty of each fold is calibrated on the other folds. It runs on one thread, and reports CPU seconds.
"""

import sys
import tempfile
import time

import numpy as np

import graphcl_lab as lab
from graphcl_lab.evaluation.protocol import EvaluationProtocol
from graphcl_lab.prediction.selection import JobRunner
from graphcl_lab.prediction.tasks import NumberTask
from graphcl_lab.workflows.predictor_training import AUTO, PredictorTrainer, use_one_repeat

DISTANT_MOLECULES = {"peptide": "N" + "C(CC(C)C)C(=O)NC(CO)C(=O)N" * 10, "ferrocene": "[Fe](C1C=CC=C1)C1C=CC=C1"}


def report_calibration(trainer, estimates):
    task, folds, targets = trainer.tasks[0], trainer.folds, trainer.targets
    outputs, novelty = estimates.outputs[trainer.rows], estimates.novelty[trainer.rows]
    errors, uncertainty = np.zeros((2, len(folds)))
    for fold in range(folds.max() + 1):
        rows = folds == fold
        calibrated = task.calibrate(outputs[~rows], targets[~rows], novelty[~rows])
        predictions, uncertainty[rows] = calibrated.predict(outputs[rows], novelty[rows])
        labels = trainer.labels[trainer.rows][rows, 0]
        errors[rows] = np.abs(predictions - labels) if isinstance(task, NumberTask) else predictions != labels
    is_certain = uncertainty <= np.median(uncertainty)
    subsets = {"all": folds >= 0, "in domain": novelty <= 1, "out of domain": novelty > 1}
    for name, rows in (subsets | {"certain half": is_certain, "uncertain half": ~is_certain}).items():
        coverage = f", coverage {np.mean(errors[rows] <= uncertainty[rows]):.1%}" * isinstance(task, NumberTask)
        means = f"error {errors[rows].mean():.3f}, uncertainty {uncertainty[rows].mean():.3f}"
        print(f"  {name} ({rows.sum()}): {means}{coverage}")


def run_benchmark(source, label):
    start = time.process_time()
    with tempfile.TemporaryDirectory() as runs:
        embedded = lab.embed(source, label=label, runs=runs, progress=False)
    pretrained = time.process_time()
    protocol = use_one_repeat(EvaluationProtocol.from_graphs(embedded.graphs, lab.Probe(label_rate=1)))
    trainer = PredictorTrainer(embedded, protocol, AUTO, JobRunner())
    predictor, estimates = trainer.fit()
    print(f"\n{source}, {label}: {pretrained - start:.0f} s to embed, {time.process_time() - pretrained:.0f} s to fit")
    print(predictor)
    report_calibration(trainer, estimates)
    table = predictor.tabulate(predictor.read(list(DISTANT_MOLECULES.values()))).set_axis(DISTANT_MOLECULES)
    print(table[["prediction", "uncertainty", "in_domain"]], flush=True)


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        run_benchmark(*argument.rsplit(":", 1))
