"""Scores a recipe beside its untrained encoder, on image sets (linear probe) or on TU sets (the paper's SVM).

python benchmarks/recipes.py digits MNIST --recipe strong --seeds 1
"""

import argparse

import numpy as np
from sklearn.base import clone

import graphcl_lab as lab
from graphcl_core import Graphs
from graphcl_lab.workflows.level import prepare_training
from graphcl_lab.workflows.train_run import fit_and_store

DEVELOPMENT_SEED, DEVELOPMENT_FRACTION = 2027, 0.3  # the images whose labels the recipes were chosen on


def score_images(graphs: Graphs, features: np.ndarray) -> dict[str, float]:
    """On all images and on the held-out ones, with equally many training labels."""
    order = np.random.default_rng(DEVELOPMENT_SEED).permutation(len(graphs))
    parts = {"all": np.arange(len(graphs)), "held out": order[int(DEVELOPMENT_FRACTION * len(graphs)) :]}
    return {
        f"{rate:.0%} {name}": lab.score_embeddings(
            graphs[rows], features[rows], lab.Probe(label_rate=rate * len(graphs) / len(rows))
        )
        for rate in ((0.1, 0.01) if len(graphs) >= 10_000 else (0.1,))
        for name, rows in parts.items()
    }


def score_tu_set(graphs: Graphs, features: np.ndarray) -> dict[str, float]:
    return {"SVM": lab.score_embeddings(graphs, features, lab.Probe("svm", split="paper", metric="accuracy"))}


def print_row(title: str, scores: dict[str, float]) -> None:
    print(title, *(f"{name} {value:.2f}" for name, value in scores.items()), sep=" | ", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="+")
    parser.add_argument("--recipe", default="default")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    for name in arguments.data:
        graphs = lab.load(name)
        score = score_images if "image" in graphs.extras else score_tu_set
        if "image" in graphs.extras:
            print_row(f"{name}, raw pixels", score(graphs, graphs.extras["image"].reshape(len(graphs), -1)))
        for seed in range(arguments.seeds):
            _, model = prepare_training(graphs, recipe=arguments.recipe, seed=seed)
            untrained = clone(model).initialize(graphs)
            untrained.fit_batch_norm(graphs)
            print_row(f"{name}, seed {seed}, untrained", score(graphs, untrained.transform(graphs)))
            run, model = fit_and_store(graphs, model)
            seconds = sum(epoch["seconds"] for epoch in model.history_)
            print_row(f"{name}, seed {seed}, {model.epochs} epochs in {seconds:.0f} s", score(graphs, run.embeddings))


if __name__ == "__main__":
    main()
