"""Scores the recipes for molecules against their controls, with the linear probe on scaffold splits.

    LOKY_MAX_CPU_COUNT=1 python benchmarks/molecules.py BBBP.csv.gz:p_np freesolv.csv:expt solubility.test.sdf:SOL

Each row has the score at 10% of the labels and in cross-validation, and the CPU seconds of `fit` on one thread. Only
the first fit on a data set computes the descriptors, so they have a row of their own.
The variable keeps their computation in this process, whose time is measured.
"""

import argparse
import time

import numpy as np

import graphcl_lab as lab
from graphcl_core import Estimator, Graphs
from graphcl_lab.data.model_molecules import compute_targets
from graphcl_lab.evaluation.controls import score_baseline
from graphcl_lab.evaluation.probes import score_features
from graphcl_lab.evaluation.protocol import EvaluationProtocol, Probe
from graphcl_lab.workflows.level import prepare_training

RECIPES = {
    "untrained": {"epochs": 0},
    "basic": {"recipe": "basic"},
    "graphcl": {"method": "graphcl"},
    "default": {},
    "strong, untrained": {"recipe": "strong", "epochs": 0},
    "strong": {"recipe": "strong"},
}


def measure_model(graphs: Graphs, model: Estimator, protocols: list[EvaluationProtocol]) -> list[float]:
    """Return the score for each protocol, and the CPU seconds of `fit`."""
    start_time = time.process_time()
    model.fit(graphs)
    seconds = time.process_time() - start_time
    if not model.epochs:
        model.fit_batch_norm(graphs)
    embeddings = model.transform(graphs)
    return [*(score_features(item, embeddings[item.rows], threads=1).value for item in protocols), seconds]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", nargs="+", metavar="PATH:LABEL")
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    for path, _, label in (item.rpartition(":") for item in args.data):
        graphs = lab.load(path, label=label)
        protocols = [EvaluationProtocol.from_graphs(graphs, Probe(label_rate=r, split="scaffold")) for r in (0.1, 1)]
        start_time = time.process_time()
        compute_targets(graphs)
        print(f"{graphs.title}, {len(graphs):,} molecules, {protocols[0].metric}")
        print(f"descriptors | | | {time.process_time() - start_time:.1f}")
        scores = [score_baseline("fingerprint_forest", graphs, item, threads=1).value for item in protocols]
        print("fingerprint forest |", " | ".join(f"{score:.3f}" for score in scores), flush=True)
        for name, settings in RECIPES.items():
            models = [prepare_training(graphs, seed=seed, threads=1, **settings)[1] for seed in range(args.seeds)]
            rows = np.array([measure_model(graphs, model, protocols) for model in models])
            print(name, *(f"{column.mean():.3f} ± {column.std():.3f}" for column in rows.T), sep=" | ", flush=True)


if __name__ == "__main__":
    main()
