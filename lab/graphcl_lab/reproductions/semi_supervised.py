"""Table 3: pre-training on all graphs, then fine-tuning on 1% or 10% of the labels."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.model_selection import StratifiedKFold

from graphcl_core import GAE, GraphCL, Graphs, Identity, Infomax, NodeDrop
from graphcl_core.data import Columns
from graphcl_lab.evaluation.finetune_config import PAPER_FINETUNE_CONFIG
from graphcl_lab.evaluation.protocol import EvaluationProtocol, Probe
from graphcl_lab.evaluation.targets import read_targets
from graphcl_lab.execution.results import TrialConfig
from graphcl_lab.execution.scheduler import TRAINING_FREE
from graphcl_lab.reproductions import published
from graphcl_lab.reproductions.budget import Budget, ExecutionConfig, Sources
from graphcl_lab.reproductions.report import Reproduction, Row, build_method_rows

REFERENCE, AUGMENTED = published.SEMI_SUPERVISED_METHODS[:2]
BUDGETS = {
    "quick": Budget(("PROTEINS", "NCI1"), seeds=2, epochs=10, finetune_epochs=50, folds=3, width=128),
    "paper": Budget(("PROTEINS", "NCI1", "COLLAB", "MNIST"), 5, epochs=100, finetune_epochs=100, folds=10, width=128),
}
LOSS_SETTINGS = {"temperature": 0.5, "symmetric": False}
MNIST_NOTE = "MNIST here is the 10,000 test images, so a label rate gives a sixth as many labels as in the paper."


def semi_supervised(data: Sources = None, budget: str = "quick", **options: Any) -> Reproduction:
    """The label rate of 1% is run where the paper ran it, or where it leaves over ten labels in each class."""
    config = ExecutionConfig.from_options(BUDGETS, data, budget, options)
    rows: list[Row] = []
    sweeps, settings, identity = {}, get_settings(config), (Identity(), Identity())
    for graphs in map(add_degrees, config.load_datasets()):
        name, is_image = graphs.title, graphs.info.get("kind") == "superpixels"
        view = NodeDrop(0.2) if is_image else published.build_augmentation_pool(graphs, 0.2)
        models = {"GAE": GAE(identity), "Infomax": Infomax(identity), "GraphCL": GraphCL((view, view), **LOSS_SETTINGS)}
        trials = [TrialConfig({"method": method}, model.set_params(**settings)) for method, model in models.items()]
        untrained = [TrialConfig({"method": AUGMENTED}, GraphCL(identity, **settings).set_params(epochs=0))]
        is_large = 0.009 * read_targets(graphs, "accuracy").count_limiting_labels(np.arange(len(graphs))) > 10
        for rate in (0.01, 0.1) if is_large or (name, 0.01) in published.SEMI_SUPERVISED else (0.1,):
            plain = build_protocol(graphs, rate, config.budget, evaluation_count=10)
            augmenting = build_protocol(graphs, rate, config.budget, evaluation_count=10, view=view)
            specs = (trials, plain, TRAINING_FREE), (untrained, augmenting, False)
            result, augmented = config.run_sweeps(graphs, *specs)
            replicates = {
                REFERENCE: result.get_untrained_scores(),
                AUGMENTED: augmented.get_scores(augmented.plans[0].keys),
            }
            replicates |= {plan.axes["method"]: result.get_scores(plan.keys) for plan in result.plans}
            paper = dict(zip(replicates, published.SEMI_SUPERVISED.get((name, rate), []), strict=False))
            rows += build_method_rows({"data": name, "labels": rate}, replicates, REFERENCE, result, paper)
            sweeps[f"{name}, {rate:.0%}"] = result
    notes = ["The paper chose each pre-training's learning rate and epochs by test score; ours are fixed."]
    notes += [MNIST_NOTE] * any(row["data"] == "MNIST" for row in rows)
    title = "Semi-supervised (Table 3): accuracy after fine-tuning"
    return Reproduction("semi-supervised", title, config.description, REFERENCE, rows, notes, sweeps)


def get_settings(config: ExecutionConfig) -> dict[str, Any]:
    """Return the paper's settings of the encoder and trainer, at the size of the budget."""
    size = {"encoder": "resgcn", "width": config.budget.width, "epochs": config.budget.epochs}
    return size | {"lr": 0.001, "device": config.device}


def add_degrees(graphs: Graphs) -> Graphs:
    """Add the degree as a numeric and as a clipped categorical node feature, as the paper does except for images."""
    if graphs.info.get("kind") == "superpixels":
        return graphs
    old, limit = graphs.node_features, 10 if graphs.title == "DD" or graphs.title.startswith("REDDIT") else 100
    new = Columns.of(old.size, {"degree": graphs.degrees.astype(float), "degree class": graphs.degrees.clip(0, limit)})
    return replace(graphs, node_features=Columns(old.size, old.arrays | new.arrays, old.categories | new.categories))


def build_protocol(graphs: Graphs, rate: float, budget: Budget, **finetune_options: Any) -> EvaluationProtocol:
    """Use the paper's splits: in each of ten folds, the first of 1/`rate` stratified parts of the training set.

    Unlike the paper's code, fine-tuning ends by refitting batch norm's statistics to the labeled graphs.
    """
    targets = read_targets(graphs, "accuracy")
    rows = np.flatnonzero(targets.is_labeled)
    classes, splits, part_count = targets.compute_strata(rows), [], round(1 / rate)
    if (count := targets.count_limiting_labels(rows)) < part_count / 0.9 + 1:
        raise ValueError(f"The rarest class of {graphs.title} has {count:.0f} graphs: too few to sample {rate:.0%}.")
    for train, test in list(StratifiedKFold(10, shuffle=True, random_state=12345).split(rows, classes))[: budget.folds]:
        _, labeled = next(StratifiedKFold(part_count, shuffle=True, random_state=12345).split(train, classes[train]))
        splits.append((train[labeled], test))
    config = replace(PAPER_FINETUNE_CONFIG, refit_batch_norm=True, **finetune_options)
    probe = Probe("finetune", rate, "paper", finetune_epochs=budget.finetune_epochs, finetune_config=config)
    description = f"{rate:.0%} of the labels, {len(splits)} of the paper's ten folds"
    return EvaluationProtocol(probe, targets, rows, rows, splits, description)
