"""Validates the candidate models, and fits and calibrates a predictor on the training labels."""

from dataclasses import replace

import numpy as np

from graphcl_core.runtime import limit_threads
from graphcl_lab.evaluation.controls import UNTRAINED, list_baselines
from graphcl_lab.evaluation.given_split import TRAIN, exclude_holdout
from graphcl_lab.evaluation.metrics import Score, score_outputs
from graphcl_lab.evaluation.protocol import EvaluationProtocol
from graphcl_lab.evaluation.ridge import compute_mean_and_std
from graphcl_lab.evaluation.splits import Split, sample_folds
from graphcl_lab.prediction import selection
from graphcl_lab.prediction.candidates import (
    MAX_KERNEL_LABELS,
    PRETRAINED_CANDIDATES,
    CandidateFactory,
    list_candidates,
)
from graphcl_lab.prediction.domain import Domain
from graphcl_lab.prediction.learners import append_model
from graphcl_lab.prediction.selection import JobRunner, Weights, blend_outputs
from graphcl_lab.prediction.steps import FeatureCache, Steps
from graphcl_lab.prediction.summary import ValidationSummary
from graphcl_lab.prediction.tasks import list_tasks
from graphcl_lab.workflows.embed import EmbeddingResult
from graphcl_lab.workflows.predictor import Estimates, Predictor, list_label_names

AUTO = "auto"
FOLD_COUNT = 5


def use_one_repeat(protocol: EvaluationProtocol) -> EvaluationProtocol:
    """Keep the first cross-validation of `protocol`, since a second one would double all inner fits too."""
    if protocol.has_fixed_test_set:
        return protocol
    description = protocol.description.replace(", twice", "")
    return replace(protocol, splits=_sample_folds(protocol), description=description).filter_splits()


def _sample_folds(protocol: EvaluationProtocol) -> list[Split]:
    strata, rng = protocol.targets.compute_strata(protocol.rows), np.random.default_rng(protocol.probe.seed)
    return [split for split in sample_folds(strata, protocol.groups, FOLD_COUNT, 1, rng) if len(split[1])]


class PredictorTrainer:
    """Fits the model `using`, or for AUTO the blend that validation chooses. `rows` are the training graphs."""

    def __init__(self, embedded: EmbeddingResult, protocol: EvaluationProtocol, using: str, runner: JobRunner) -> None:
        self.embedded, self.graphs, self.protocol, self.runner = embedded, embedded.graphs, protocol, runner
        is_training = protocol.targets.is_labeled & (protocol.given is None or protocol.given.parts == TRAIN)
        self.rows, self.using = np.flatnonzero(is_training), using
        self.cache, self.targets = self._select_graphs(self.rows)
        self.folds = np.full(len(self.rows), -1)
        folded = protocol.cross_validate_training_set() if protocol.has_fixed_test_set else protocol
        for fold, (_, test) in enumerate(_sample_folds(folded)):
            self.folds[self.rows.searchsorted(folded.rows[test])] = fold
        assert self.graphs.labels is not None
        self.labels = self.graphs.labels.reshape(len(self.graphs), -1)
        self.tasks = list_tasks(self.labels, list_label_names(self.graphs), protocol.targets)
        self.validation = self.test = None
        if protocol.validation is not None:
            self.test, _ = self._select_graphs(protocol.rows[protocol.splits[0][1]])
            if len(protocol.validation):
                self.validation = self._select_graphs(protocol.rows[protocol.validation])
        pretraining_graphs = exclude_holdout(self.graphs, protocol.holdout)
        self.factory = CandidateFactory(
            self.cache, self.targets, protocol, embedded.model, pretraining_graphs, self.validation
        )
        self.limits = selection.compute_output_limits(self.targets)
        self.models: dict[str, Steps] = {}  # fitted on all training graphs

    def fit(self) -> tuple[Predictor, Estimates]:
        """Return the predictor, and estimates for all graphs. Those of a training graph are from the other folds."""
        controls, excluded = [*list_baselines(self.graphs, self.protocol), UNTRAINED], {}
        if self.using == AUTO:
            names = [*list_candidates(self.graphs, self.protocol), controls[0]]
            excluded = {name: reason for name in names if (reason := self.factory.find_exclusion_reason(name))}
            names = [name for name in names if name not in excluded]
        else:
            names = [self.using]
        with limit_threads("blas"):
            self._validate(names, controls)
            weights, held_out, score = self._evaluate(names)
            scores = {name: self._score_candidate(name).value for name in self.candidates}
            protocol, control_scores = self.protocol, {name: scores[name] for name in controls if name != self.using}
            label_count = int(protocol.targets.is_labeled.sum())
            summary = ValidationSummary(
                protocol.metric,
                protocol.description,
                label_count,
                score.value,
                {name: float(values.mean()) for name, values in weights.items()},
                scores,
                control_scores,
                excluded,
                protocol.insufficiency_reason,
            )
            if self.using == AUTO:
                *_, other = self._evaluate([name for name in names if name not in PRETRAINED_CANDIDATES])
                margin = 1.96 * np.linalg.norm(np.bincount(protocol.groups, score.influence - other.influence))
                summary = replace(summary, score_without_embeddings=other.value, embedding_margin=float(margin))
            self._fit_models(list(weights))
            predictor, novelty = self._calibrate(weights, summary, held_out)
        return predictor, self._collect_estimates(predictor, held_out, novelty)

    def _select_graphs(self, rows: np.ndarray) -> tuple[FeatureCache, np.ndarray]:
        return FeatureCache(self.graphs[rows]), self.protocol.targets.values[rows]

    def _validate(self, names: list[str], controls: list[str]) -> None:
        self.candidates = {name: self.factory.build(name) for name in dict.fromkeys([*names, *controls])}
        if self.test:  # the controls need no folds, unless they are candidates too
            self._fit_models(list(self.candidates))
        folded = {name: self.candidates[name] for name in (names if self.test else self.candidates)}
        column_groups = [task.columns for task in self.tasks]
        if self.protocol.targets.kind == "multilabel":  # a task often has too few positives for weights of its own
            column_groups = [list(range(len(self.tasks)))]
        self.nested = selection.cross_validate(
            folded, self.cache, self.targets, column_groups, self.folds, self.using == AUTO, self.runner
        )

    def _fit_models(self, names: list[str]) -> None:
        def fit_model(name: str, features: object) -> Steps:
            return append_model(self.candidates[name].steps, self.candidates[name].fit(features, self.targets))

        names = [name for name in names if name not in self.models]
        jobs = [(name, self.cache.compute(self.candidates[name].steps)) for name in names]
        self.models |= zip(names, self.runner.run(fit_model, jobs), strict=True)

    def _predict(self, name: str, cache: FeatureCache) -> np.ndarray:
        return cache.compute(self.models[name]).clip(*self.limits)

    def _evaluate(self, names: list[str]) -> tuple[Weights, np.ndarray, Score]:
        """Return the final blend of `names`, the held-out outputs of the training graphs, and the score."""
        if self.using == AUTO:
            weights, held_out = self._choose_final_weights(names), self.nested.predict_held_out(names)
        else:
            weights, held_out = {self.using: np.ones(1)}, self.nested.outer[self.using]
        if not self.test:
            return weights, held_out, self._score_held_out(held_out)
        outputs = {name: self._predict(name, self.test) for name in weights}
        return weights, held_out, score_outputs(self.protocol, [blend_outputs(outputs, weights)])

    def _choose_final_weights(self, names: list[str]) -> Weights:
        rows = self.folds >= 0
        outputs, targets = {name: self.nested.outer[name][rows] for name in names}, self.targets[rows]
        if self.validation:
            cache, targets = self.validation[0], np.concatenate([targets, self.validation[1]])
            outputs = {name: np.concatenate([outputs[name], self._predict(name, cache)]) for name in names}
        return selection.fit_weights(outputs, targets, self.nested.column_groups)

    def _score_candidate(self, name: str) -> Score:
        if self.test:
            return score_outputs(self.protocol, [self._predict(name, self.test)])
        return self._score_held_out(self.nested.outer[name])

    def _score_held_out(self, outputs: np.ndarray) -> Score:
        outputs = outputs[self.rows.searchsorted(self.protocol.rows)]
        return score_outputs(self.protocol, [outputs[test] for _, test in self.protocol.splits])

    def _calibrate(
        self, weights: Weights, summary: ValidationSummary, held_out: np.ndarray
    ) -> tuple[Predictor, np.ndarray]:
        graphs, factory, vectors = self.graphs, self.factory, self.embedded.vectors.astype(float)
        std = compute_mean_and_std(vectors if self.protocol.given is None else vectors[self.rows])[1]
        has_kernel = self.protocol.level == "graph" and len(self.rows) <= MAX_KERNEL_LABELS
        similarity = factory.similarity if has_kernel else ()
        domain, novelty = Domain.fit(
            self.cache, factory.embeddings, std, similarity, factory.landmarks, self.folds.clip(0)
        )
        rows = self.folds >= 0
        tasks = [task.calibrate(held_out[rows], self.targets[rows], novelty[rows]) for task in self.tasks]
        members = {name: self.models[name] for name in weights}
        training = graphs.names[self.rows], self.labels[self.rows]
        paths = self.embedded.input_paths
        return Predictor(
            self.embedded.model, members, weights, self.limits, tasks, domain, *training, summary, paths
        ), novelty

    def _collect_estimates(self, predictor: Predictor, held_out: np.ndarray, novelty: np.ndarray) -> Estimates:
        count = len(self.graphs)
        estimates = Estimates(np.zeros((count, held_out.shape[1])), np.zeros(count, int), *np.zeros((2, count)))
        if len(other_rows := np.delete(np.arange(count), self.rows)):
            for array, values in zip(estimates, predictor.compute_estimates(self.graphs[other_rows]), strict=True):
                array[other_rows] = values
        estimates.outputs[self.rows], estimates.novelty[self.rows] = held_out, novelty
        estimates.nearest[self.rows], estimates.distance[self.rows] = predictor.domain.find_nearest_others()
        return estimates
