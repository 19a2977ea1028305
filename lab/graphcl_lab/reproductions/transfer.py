"""Table 5: pre-training on unlabeled molecules, then fine-tuning on others, split by scaffold."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from graphcl_core import Estimator, GraphCL, Graphs, NodeDrop, OneOf, Subgraph
from graphcl_core.data import Columns
from graphcl_lab.data import load
from graphcl_lab.data.duplicates import find_duplicate_groups
from graphcl_lab.evaluation.finetune_config import PAPER_FINETUNE_CONFIG
from graphcl_lab.evaluation.protocol import EvaluationProtocol, Probe
from graphcl_lab.evaluation.splits import Split
from graphcl_lab.evaluation.targets import read_targets
from graphcl_lab.execution.results import TrialConfig
from graphcl_lab.execution.scheduler import TRAINING_FREE
from graphcl_lab.reproductions import published
from graphcl_lab.reproductions.budget import Budget, ExecutionConfig, Source, Sources
from graphcl_lab.reproductions.report import Reproduction, Row, build_method_rows
from graphcl_lab.workflows.train_run import fit_with_progress
from graphcl_lab.workflows.trained_models import list_model_paths, load_for_model, open_model

REFERENCE = "No pre-training"
DATASETS = tuple(published.TRANSFER)[:6]
BUDGETS = {
    "quick": Budget(DATASETS[:3], seeds=2, epochs=5, finetune_epochs=20, graphs=10_000, width=64),
    "paper": Budget(DATASETS, seeds=10, epochs=80, finetune_epochs=100, width=300),
}


def transfer(
    data: Sources = None, budget: str = "quick", *, pretrain: Source = "MUV", run: Any = None, **options: Any
) -> Reproduction:
    """Pre-train on `pretrain` (any SMILES file) without the test molecules, or start from `run`, as `embed` does.

    As in the paper, pre-training runs once, and the seeds are those of fine-tuning.
    """
    config = ExecutionConfig.from_options(BUDGETS, data, budget, options)
    if run is None:
        datasets = [_select_atom_features(graphs) for graphs in config.load_datasets(as_written=True)]
    else:
        model, _ = open_model(run, config.runs, {"device": "cpu"})
        datasets = [load_for_model(model, source, {}) for source in config.sources]
        note = "The run was trained already, so it may have seen test molecules, though never their labels."
    tasks = [(graphs, _build_protocol(graphs, config.budget.finetune_epochs)) for graphs in datasets]
    if run is None:
        test_sets = [graphs[protocol.rows[protocol.splits[0][1]]] for graphs, protocol in tasks]
        model, note = _pretrain_model(pretrain, test_sets, config)
    rows: list[Row] = []
    sweeps, trial = {}, TrialConfig.from_pretrained({"method": "GraphCL"}, model, config.device)
    for graphs, protocol in tasks:
        (result,) = config.run_sweeps(graphs, ([trial], protocol, TRAINING_FREE))
        replicates = {REFERENCE: result.get_untrained_scores(), "GraphCL": result.get_scores(result.plans[0].keys)}
        paper = dict(zip(replicates, published.TRANSFER.get(graphs.title, []), strict=False))
        rows += build_method_rows({"data": graphs.title, "metric": result.metric}, replicates, REFERENCE, result, paper)
        sweeps[graphs.title] = result
    metric = "ROC-AUC" if all(row["metric"] == "roc_auc" for row in rows) else "ROC-AUC, or R² for regression,"
    title = f"Transfer (Table 5): {metric} on unseen scaffolds after fine-tuning"
    paths = (*model.input_paths_, *list_model_paths(run))
    return Reproduction("transfer", title, config.description, REFERENCE, rows, [note], sweeps, pretraining_paths=paths)


def _require_molecules(graphs: Graphs) -> Graphs:
    if "smiles" not in graphs.extras:
        raise ValueError(f"Transfer needs molecules, and {graphs.title} has no SMILES.")
    return graphs


def _select_atom_features(graphs: Graphs) -> Graphs:
    atoms = _require_molecules(graphs).node_features
    arrays = {name: atoms.arrays[name] for name in ("element", "chirality")}  # as in the paper
    return replace(graphs, node_features=Columns(atoms.size, arrays, {name: atoms.categories[name] for name in arrays}))


def _pretrain_model(source: Source, test_sets: list[Graphs], config: ExecutionConfig) -> tuple[Estimator, str]:
    pool = _select_atom_features(source if isinstance(source, Graphs) else load(source, label="none", as_written=True))
    pool = pool[np.sort(np.random.default_rng(0).permutation(len(pool))[: config.budget.graphs or None])]
    unseen = exclude_molecules(pool, test_sets)
    view, size = OneOf(NodeDrop(0.2), Subgraph(0.8)), {"layers": 5, "width": config.budget.width, "readout": "mean"}
    training = {"temperature": 0.1, "symmetric": False, "lr": 0.001, "batch_size": 256, "epochs": config.budget.epochs}
    model = GraphCL((view, view), encoder="molecular", device=config.device).set_params(**size, **training)
    run, model = fit_with_progress(unseen, model, config.runs, config.progress)
    count = f"{len(unseen):,} molecules of {pool.title} ({len(pool) - len(unseen):,} test molecules were removed)"
    return model, f"Run {run.id} was pre-trained on {count}. The paper had 2 million."


def exclude_molecules(pool: Graphs, excluded: list[Graphs]) -> Graphs:
    """Return `pool` without `excluded`, comparing elements and connectivity but not charges or stereochemistry."""

    def strip_features(graphs: Graphs) -> Graphs:
        elements = Columns.of(graphs.num_nodes, {"element": graphs.node_features["element"]})
        return replace(graphs.drop_labels(), node_features=elements, edge_features=Columns(graphs.num_edges), extras={})

    groups = find_duplicate_groups(Graphs.concat([strip_features(graphs) for graphs in (pool, *excluded)]))
    return pool[~np.isin(groups[: len(pool)], groups[len(pool) :])]


def _build_protocol(graphs: Graphs, epochs: int) -> EvaluationProtocol:
    from rdkit import rdBase
    from rdkit.Chem.Scaffolds.MurckoScaffold import MurckoScaffoldSmiles

    targets = read_targets(_require_molecules(graphs))
    targets = targets if targets.kind == "regression" else replace(targets, metric="roc_auc")
    rows = np.flatnonzero(targets.is_labeled)
    with rdBase.BlockLogs():
        scaffolds = [MurckoScaffoldSmiles(smiles, includeChirality=True) for smiles in graphs.extras["smiles"][rows]]
    groups = np.unique(np.array(scaffolds, object), return_inverse=True)[1]
    probe = Probe(
        "finetune", finetune_epochs=epochs, finetune_config=replace(PAPER_FINETUNE_CONFIG, batch_size=32, dropout=0.5)
    )
    splits = [split_by_scaffold(groups)]
    return EvaluationProtocol(probe, targets, rows, groups, splits, "the paper's scaffold split").filter_splits()


def split_by_scaffold(scaffolds: np.ndarray) -> Split:
    """Assign scaffolds by decreasing size: 80% to training, the next 10% to validation (unused), the rest to test."""
    groups = pd.Series(scaffolds).groupby(scaffolds).indices.values()
    train, valid, test = list[int](), list[int](), list[int]()
    for rows in sorted(groups, key=lambda rows: (len(rows), rows[0]), reverse=True):
        fraction = (len(train) + len(rows)) / len(scaffolds)
        (train if fraction <= 0.8 else valid if fraction + len(valid) / len(scaffolds) <= 0.9 else test).extend(rows)
    return np.sort(train).astype(int), np.sort(test).astype(int)
