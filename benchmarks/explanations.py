"""Scores `explain` at finding the NO₂ and NH₂ groups of Mutagenicity, whose archive marks their bonds in `edge_gt`.

Half of the graphs train the predictor. The settings of the method were chosen on the development quarter, and the
test quarter is reported. The graphs are read from a copy of the archive without `edge_gt`.
"""

import argparse
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

import graphcl_lab as lab
from graphcl_core import Graphs, View

MUTAGEN = 0  # the label, and its output column
DELETED_FRACTION = 0.15  # about the fraction of atoms in a motif


def read_archive(path: Path) -> tuple[Graphs, np.ndarray]:
    """Return the graphs, and whether each atom is an endpoint of a marked bond."""
    with zipfile.ZipFile(path) as archive, tempfile.TemporaryDirectory() as directory:
        archive.extractall(directory, [name for name in archive.namelist() if "edge_gt" not in name])
        graphs = lab.load(directory)
        bonds = np.loadtxt(archive.open("Mutagenicity_A.txt"), int, delimiter=",") - 1
        is_marked = np.loadtxt(archive.open("Mutagenicity_edge_gt.txt"), int) == 1
    return graphs, np.isin(np.arange(graphs.num_nodes), bonds[is_marked])


def compute_deletion_effects(predictor: lab.Predictor, graphs: Graphs, scores: np.ndarray) -> np.ndarray:
    """Return how far each mutagen score falls without the atoms that `scores` ranks highest. Ties are random."""
    shuffled = pd.Series(scores).sample(frac=1, random_state=0)
    ranks = shuffled.groupby(graphs.graph_of_node[shuffled.index]).rank(method="first", pct=True).sort_index()
    edited = View.edit(graphs, drop_nodes=ranks.to_numpy() > 1 - DELETED_FRACTION).graphs
    return (predictor.compute_outputs(graphs) - predictor.compute_outputs(edited))[:, MUTAGEN]


def compute_occlusion(predictor: lab.Predictor, graphs: Graphs) -> np.ndarray:
    """Return how far the mutagen score falls without each atom alone."""
    copies = graphs[graphs.graph_of_node]
    atoms = copies.node_ptr[:-1] + np.arange(graphs.num_nodes) - graphs.node_ptr[graphs.graph_of_node]
    edited_outputs = predictor.compute_outputs(View.edit(copies, drop_nodes=atoms).graphs)
    return (predictor.compute_outputs(graphs)[graphs.graph_of_node] - edited_outputs)[:, MUTAGEN]


def format_mean(values: np.ndarray, digits: int) -> str:
    return f"{values.mean():.{digits}f} ± {1.96 * values.std(ddof=1) / np.sqrt(len(values)):.{digits}f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("archive", type=Path, help="Mutagenicity.zip from PGExplainer's repository")
    parser.add_argument("--part", choices=["development", "test"], default="test")
    parser.add_argument("--predictor", type=Path, help="read this file if it exists, and otherwise write it")
    arguments = parser.parse_args()
    graphs, in_motif = read_archive(arguments.archive)
    order = np.random.default_rng(0).permutation(len(graphs))
    train, development, test = map(np.sort, np.split(order, [len(order) // 2, len(order) * 3 // 4]))
    if arguments.predictor and arguments.predictor.exists():
        predictor = lab.Predictor.load(arguments.predictor)
    else:
        predictor = lab.predict(graphs[train], save_predictor=arguments.predictor).predictor
    print(predictor)

    rows = test if arguments.part == "test" else development
    rows = rows[(graphs.labels[rows] == MUTAGEN) & np.logical_or.reduceat(in_motif, graphs.node_ptr[:-1])[rows]]
    mutagens, expected = graphs[rows], in_motif[np.isin(graphs.graph_of_node, rows)]
    result = lab.explain(mutagens, predictor=predictor, target_class=MUTAGEN)
    importance = result.table["importance"].to_numpy()
    is_correct = np.array([item.prediction == MUTAGEN for item in result.explanations])
    is_training = np.isin(graphs.graph_of_node, train)
    motif_rates = pd.Series(in_motif[is_training]).groupby(graphs.node_features["type"][is_training]).mean()
    rankings = {
        "explain --class 0": importance,
        "explain (predicted class)": importance * np.where(is_correct, 1, -1)[mutagens.graph_of_node],
        "removal of single atoms": compute_occlusion(predictor, mutagens),
        "element alone": motif_rates.reindex(mutagens.node_features["type"], fill_value=0).to_numpy(),
        "random": np.random.default_rng(0).random(mutagens.num_nodes),
    }
    table = {}
    for name, scores in rankings.items():
        parts = (np.split(array, mutagens.node_ptr[1:-1]) for array in (expected, scores))
        table[name] = {
            "ROC-AUC, pooled": f"{100 * roc_auc_score(expected, scores):.1f}",
            "ROC-AUC per graph": format_mean(100 * np.array([*map(roc_auc_score, *parts, strict=True)]), 1),
            "deletion effect": format_mean(compute_deletion_effects(predictor, mutagens, scores), 3),
        }
    print(f"\n{len(rows)} {arguments.part} mutagens with a motif, {is_correct.sum()} of them predicted as mutagens")
    print("Element alone ranks by each element's rate in the training graphs' motifs. ± is a 95% interval over graphs.")
    print(pd.DataFrame(table).T.to_string())


if __name__ == "__main__":
    main()
