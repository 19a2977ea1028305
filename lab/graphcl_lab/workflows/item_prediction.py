"""The prediction for one graph or node, with its nearest labeled neighbors."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from graphcl_core import Graphs, View
from graphcl_lab.data.neighborhoods import Neighborhood
from graphcl_lab.evaluation.given_split import TRAIN
from graphcl_lab.evaluation.projection import EmbeddingIndex
from graphcl_lab.prediction.tasks import ClassTask, Task
from graphcl_lab.workflows.explain import METHOD, explain
from graphcl_lab.workflows.predict import PredictionResult

NEIGHBOR_COUNT = 6
MAX_REMOVAL_SIZE = 100_000  # nodes plus edges of a graph that is predicted again for each neighbor of a node
MAX_CACHED_IMPORTANCES = 256


@dataclass(frozen=True, eq=False)
class ItemPrediction:
    """The values of one task. `uncertainty` is the probability that a class is wrong, or an interval's half-width."""

    prediction: object
    uncertainty: float
    in_domain: bool
    probabilities: dict[object, float]  # by class; empty for a number, and for a prediction from `PredictionResult`


@dataclass(frozen=True, eq=False)
class Importance:
    """Each node's effect on `target`, NaN where it was not measured; or None, with the reason in `method`."""

    values: np.ndarray | None
    target: str
    method: str


class ItemPredictor:
    """Answers for the items that `result` was fitted on, and for new or edited ones."""

    def __init__(self, result: PredictionResult) -> None:
        self.result, self.predictor, self.graphs = result, result.predictor, result.embedded.graphs
        self._importances: dict[tuple[Graphs | Neighborhood, Task], Importance] = {}

    @cached_property
    def _table(self) -> pd.DataFrame:
        return self.result.table.dropna(subset="in_domain")  # without the rows that the reader skipped

    @cached_property
    def _index(self) -> EmbeddingIndex:
        return EmbeddingIndex(self.result.embedded.vectors)

    def was_trained_on(self, index: int) -> bool:
        protocol = self.result.task
        assert protocol
        return bool(protocol.targets.is_labeled[index] and (not protocol.given or protocol.given.parts[index] == TRAIN))

    def look_up(self, index: int, task: Task) -> ItemPrediction:
        """Return the prediction for item `index`, which is out of fold if its label was trained on."""
        row, suffix = self._table.iloc[index], f" {task.name}" * (len(self.predictor.tasks) > 1)
        return ItemPrediction(row[f"prediction{suffix}"], row[f"uncertainty{suffix}"], bool(row["in_domain"]), {})

    def predict(self, item: Graphs, task: Task) -> ItemPrediction:
        outputs, _, _, novelty = self.predictor.compute_estimates(item)
        (prediction, uncertainty), probabilities = task.predict(outputs, novelty), {}
        if isinstance(task, ClassTask) and len(task.classes) > 1:
            values = task.compute_probabilities(outputs, novelty)[0].tolist()
            probabilities = dict(zip(task.classes, values, strict=True))
        return ItemPrediction(prediction[0], float(uncertainty[0]), bool(novelty[0] <= 1), probabilities)

    def find_neighbors(self, item: Graphs | int, task: Task, excluded: int | None) -> dict[int, float]:
        """Return the distances of the nearest items that have a label for `task`, by index, apart from `excluded`."""
        vectors = self._index.embeddings[[item]] if isinstance(item, int) else self.predictor.encoder.transform(item)
        distances = self._index.compute_distances(self._index.standardize_embeddings(vectors)[0])
        rows = np.flatnonzero(~pd.isna(self.get_labels(task)) & (np.arange(len(distances)) != excluded))
        return {int(row): float(distances[row]) for row in rows[distances[rows].argsort(stable=True)[:NEIGHBOR_COUNT]]}

    def has_importance(self, subject: Graphs | Neighborhood, task: Task) -> bool:
        return (subject, task) in self._importances

    def compute_importance(self, subject: Graphs | Neighborhood, task: Task) -> Importance:
        """Return the importance of the nodes of one graph, or of a node's direct neighbors. It is cached."""
        if not self.has_importance(subject, task):
            if len(self._importances) >= MAX_CACHED_IMPORTANCES:
                self._importances.clear()
            self._importances[subject, task] = (
                self._explain_graph(subject, task)
                if isinstance(subject, Graphs)
                else self._measure_removals(subject, task)
            )
        return self._importances[subject, task]

    def _explain_graph(self, graph: Graphs, task: Task) -> Importance:
        try:
            (explanation,) = explain(graph, predictor=self.predictor, task=task.name, progress=False).explanations
        except ValueError as error:  # the graph is too large, or the task has one class
            return Importance(None, "", str(error).partition(" Select ")[0])
        return Importance(explanation.importance, explanation.target, METHOD)

    def _measure_removals(self, neighborhood: Neighborhood, task: Task) -> Importance:
        graph, whole = neighborhood.graph, self.graphs.whole
        if whole.num_nodes + whole.num_edges > MAX_REMOVAL_SIZE:
            return Importance(None, "", "The graph is too large to remove every neighbor in turn. Click one instead.")

        def compute_scores(item: Graphs) -> np.ndarray:
            outputs = self.predictor.compute_outputs(item)
            return (task.select_classes(outputs) if isinstance(task, ClassTask) else outputs[:, task.columns])[0]

        scores, values = compute_scores(self.graphs[neighborhood.index]), np.full(graph.num_nodes, np.nan)
        for node in np.flatnonzero(neighborhood.parents == neighborhood.center):
            edited = neighborhood.apply_to_item(View.edit(graph, drop_nodes=[node]))
            values[node] = (scores - compute_scores(edited))[scores.argmax()]
        target = f"score({task.classes[scores.argmax()]})" if isinstance(task, ClassTask) else f"predicted {task.name}"
        return Importance(values, target, "A direct neighbor's effect is what the output loses when it is removed.")

    def get_labels(self, task: Task) -> np.ndarray:
        assert self.graphs.labels is not None
        return self.graphs.labels.reshape(len(self.graphs), -1)[:, self.predictor.tasks.index(task)]
