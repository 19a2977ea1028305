"""Supervised models as the last step of a tuple of steps. Their state is arrays, so that no file needs a pickle."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit
from sklearn.utils import gen_batches

from graphcl_core import Estimator, Graphs
from graphcl_core.data import counts_to_ptr
from graphcl_lab.evaluation import probes
from graphcl_lab.evaluation.finetune import finetune_epochs, predict_outputs
from graphcl_lab.evaluation.finetune_config import FinetuneConfig
from graphcl_lab.evaluation.ridge import LinearModel, fit_unscaled_ridge
from graphcl_lab.evaluation.splits import Features, to_dense
from graphcl_lab.prediction.steps import Projection, Step, Steps

type Learner = Callable[[Features, np.ndarray], Step]  # training features, and targets [rows, columns]
KERNEL_PENALTIES = np.logspace(-3, 2, 11)
MAX_TREE_ROWS = 10_000  # that each tree is fitted on
MAX_TREE_COLUMNS = 32  # each leaf stores all of them
TRAVERSAL_BATCH_SIZE = 1000


@dataclass(frozen=True, eq=False)
class Constant:
    values: np.ndarray

    def transform(self, graphs: Graphs) -> np.ndarray:
        return np.tile(self.values, (len(graphs), 1))


def fit_constant(graphs: Graphs, targets: np.ndarray) -> Constant:
    return Constant(np.ma.masked_invalid(targets).mean(0).filled(0))


@dataclass(frozen=True, eq=False)
class Neighbors:
    features: Features
    targets: np.ndarray
    is_node_level: bool

    def transform(self, features: Features) -> np.ndarray:
        predict = probes.predict_node_knn if self.is_node_level else probes.predict_knn
        return predict(self.features, self.targets, features)


def fit_kernel_ridge(features: np.ndarray, targets: np.ndarray) -> LinearModel:
    """Fit on Nyström `features`, which gives the exact kernel ridge regression if all rows are landmarks."""
    return fit_unscaled_ridge(features, targets, KERNEL_PENALTIES)


@dataclass(frozen=True, eq=False)
class Trees:
    """The nodes of all trees. A row goes to `children[node, 1]` if its feature exceeds the threshold.

    The outputs of a leaf are `leaf_values[leaf_index[node]] @ basis + intercept`.
    """

    roots: np.ndarray
    children: np.ndarray
    features: np.ndarray
    thresholds: np.ndarray
    leaf_index: np.ndarray  # -1 for an inner node
    leaf_values: np.ndarray
    basis: np.ndarray
    intercept: np.ndarray

    def __post_init__(self) -> None:
        inner = np.flatnonzero(self.leaf_index < 0)
        if (self.children[inner] <= inner[:, None]).any():  # so that every traversal ends
            raise ValueError("a tree node precedes its parent")

    def transform(self, features: Features) -> np.ndarray:
        means = [self._average_leaves(features[rows]) for rows in gen_batches(features.shape[0], TRAVERSAL_BATCH_SIZE)]
        return np.concatenate(means) @ self.basis + self.intercept

    def _average_leaves(self, features: Features) -> np.ndarray:
        features = to_dense(features).astype(np.float32)  # as in training
        nodes, tree_count = np.tile(self.roots, len(features)), len(self.roots)
        active = np.arange(len(nodes))
        while len(active := active[self.leaf_index[nodes[active]] < 0]):
            current = nodes[active]
            is_right = features[active // tree_count, self.features[current]] > self.thresholds[current]
            nodes[active] = self.children[current, is_right.astype(int)]
        return self.leaf_values[self.leaf_index[nodes]].reshape(len(features), tree_count, -1).mean(1, dtype=float)


def fit_trees(features: Features, targets: np.ndarray, tree_count: int, is_extra: bool) -> Trees:
    """Fit extremely randomized trees, or a random forest. Many columns are reduced to their principal components."""
    from sklearn.ensemble import ExtraTreesRegressor, RandomForestRegressor

    mean, std = targets.mean(0), targets.std(0)
    std = np.ones_like(std) if np.isin(targets, (0, 1)).all() else np.where(std > 0, std, 1)
    scaled, axes = (targets - mean) / std, np.eye(targets.shape[1])
    if targets.shape[1] > MAX_TREE_COLUMNS:
        axes = np.linalg.eigh(scaled.T @ scaled)[1][:, -MAX_TREE_COLUMNS:]
    forest = ExtraTreesRegressor(max_features=0.3) if is_extra else RandomForestRegressor(max_features="sqrt")
    if len(targets) > MAX_TREE_ROWS:
        forest.set_params(bootstrap=True, max_samples=MAX_TREE_ROWS)
    forest.set_params(n_estimators=tree_count, random_state=0).fit(features, (scaled @ axes).squeeze())
    trees = [estimator.tree_ for estimator in forest.estimators_]
    roots = counts_to_ptr(np.array([tree.node_count for tree in trees]))[:-1]
    is_leaf = np.concatenate([tree.children_left < 0 for tree in trees])
    children = [np.c_[tree.children_left, tree.children_right] + root for tree, root in zip(trees, roots, strict=True)]
    return Trees(
        roots,
        np.concatenate(children).astype(np.int32),
        np.concatenate([tree.feature for tree in trees]).astype(np.int32),
        np.concatenate([tree.threshold for tree in trees]),
        np.where(is_leaf, is_leaf.cumsum() - 1, -1).astype(np.int32),
        np.concatenate([tree.value[tree.children_left < 0, :, 0] for tree in trees], dtype=np.float32),
        axes.T * std,
        mean,
    )


@dataclass(frozen=True, eq=False)
class Finetuned:
    model: Estimator
    kind: str

    def transform(self, graphs: Graphs) -> np.ndarray:
        """Return probabilities or values, which is the scale of the other models."""
        outputs = predict_outputs(self.model, graphs)
        return (
            outputs if self.kind == "regression" else np.exp(outputs) if self.kind == "multiclass" else expit(outputs)
        )


def fit_finetuned(
    graphs: Graphs, targets: np.ndarray, pretrained: Estimator, kind: str, config: FinetuneConfig, epochs: int
) -> Finetuned:
    *_, model = finetune_epochs(pretrained, graphs, targets, kind, config, epochs)
    return Finetuned(model, kind)


@dataclass(frozen=True, eq=False)
class ColumnModels:
    """One model for each group of target columns. A column in no group has too few labels, and its output is 0."""

    models: list[Step]
    column_groups: list[list[int]]
    column_count: int

    def transform(self, features: Features) -> np.ndarray:
        outputs = np.zeros((features.shape[0], self.column_count))
        for model, columns in zip(self.models, self.column_groups, strict=True):
            outputs[:, columns] = model.transform(features)
        return outputs


def fit_by_column(
    learner: Callable[..., Step],
    features: Features,
    targets: np.ndarray,
    validation: tuple[Features, np.ndarray] | None = None,
) -> ColumnModels:
    """Fit each column on the rows that label it. `learner` also gets the labeled rows of `validation`, if enough."""
    models, column_groups = [], probes.group_columns(targets)
    for columns in column_groups:
        rows, options = np.flatnonzero(~np.isnan(targets[:, columns[0]])), {}
        if validation is not None:
            valid_rows = np.flatnonzero(~np.isnan(validation[1][:, columns]).any(1))
            if len(valid_rows) >= probes.MIN_VALIDATION_ROWS:
                options["validation"] = validation[0][valid_rows], validation[1][np.ix_(valid_rows, columns)]
        subset = features if len(rows) == len(targets) else features[rows]
        models.append(learner(subset, targets[np.ix_(rows, columns)], **options))
    return ColumnModels(models, column_groups, targets.shape[1])


def fit_imputed(learner: Learner, features: Features, targets: np.ndarray) -> ColumnModels:
    """Approximate `fit_by_column` with one fit, in which a missing label is its column's mean.

    The deviations from the mean are divided by the labeled fraction, which undoes the resulting shrinkage.
    """
    masked = np.ma.masked_invalid(targets)
    mean, labeled_fraction = masked.mean(0).filled(0), np.maximum(masked.count(0), 1) / len(targets)
    return fit_by_column(learner, features, mean + (masked - mean).filled(0) / labeled_fraction)


def append_model(steps: Steps, model: Step) -> Steps:
    """Return `steps` and `model`, with a final projection multiplied into linear weights, which are far smaller."""
    if steps and isinstance(projection := steps[-1], Projection) and isinstance(model, ColumnModels):
        linear = [item for item in model.models if isinstance(item, LinearModel)]
        if len(linear) == len(model.models) and all(
            item.bounds is None and not item.normalizes_rows for item in linear
        ):
            merged: list[Step] = [replace(item, weights=projection.matrix @ item.weights) for item in linear]
            return *steps[:-1], replace(model, models=merged)
    return *steps, model
