"""Explains a predictor's output for each graph by the importance of its nodes."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np
import pandas as pd

from graphcl_core import Graphs
from graphcl_core.runtime import check_output
from graphcl_lab.data.formatting import format_list
from graphcl_lab.data.node_items import format_ids
from graphcl_lab.data.progress import ProgressBar
from graphcl_lab.data.tables.column_parsing import format_cell
from graphcl_lab.data.tables.table_writer import check_table_format, write_table
from graphcl_lab.evaluation.data_usage import DataUsage
from graphcl_lab.execution.results import Printable
from graphcl_lab.prediction.attribution import ISOLATION_HOPS, REMOVAL_HOPS, compute_node_importance
from graphcl_lab.prediction.tasks import ClassTask, Task
from graphcl_lab.workflows.embed import embed, pop_reader_options
from graphcl_lab.workflows.outputs import check_outputs
from graphcl_lab.workflows.predict import open_predictor
from graphcl_lab.workflows.predictor import Predictor
from graphcl_lab.workflows.type_aliases import DataSource

METHOD = (
    f"Importance is a node's contribution to the output, estimated by removing neighborhoods of up to "
    f"{max(REMOVAL_HOPS)} hop and by isolating those of {ISOLATION_HOPS}. It describes the model, not a cause."
)
FIGURE_MODULE = "graphcl_lab.figures.importance"  # resolved late, since only the display needs the layer above
FIGURE_SUFFIXES = (".html", ".svg", ".png", ".pdf")
MAX_DRAWN_GRAPHS, MAX_PRINTED_GRAPHS, MAX_PRINTED_NODES = 24, 10, 3
MAX_GRAPH_WORK = 300_000_000  # nodes × (nodes + edges) of one graph
MAX_NODES = 2_000_000
CHUNK_SIZE = 4000  # nodes plus edges that are explained at a time


@dataclass(frozen=True, eq=False)
class Explanation:
    """`importance` has a value for each node of `graph`; a positive one raises `output`, which `target` describes."""

    graph: Graphs
    importance: np.ndarray
    target: str
    output: float
    prediction: object
    in_domain: bool

    def to_dict(self) -> dict[str, object]:
        graph = self.graph
        return {
            "name": graph.names[0],
            "node_importance": self.importance.tolist(),
            "node_names": format_ids(graph.node_names).tolist(),
            **{name: getattr(self, name) for name in ("target", "output", "prediction", "in_domain")},
            **({"smiles": graph.extras["smiles"][0]} if "smiles" in graph.extras else {}),
        }

    def __repr__(self) -> str:
        names, order = self.graph.node_names, np.argsort(-np.abs(self.importance), kind="stable")[:MAX_PRINTED_NODES]
        elements = _list_elements(self.graph)
        nodes = [
            f"{'' if elements is None else elements[node]}{names[node]} {self.importance[node]:+.3g}" for node in order
        ]
        caution = " (outside the domain)" * (not self.in_domain)
        return f"{self.graph.names[0]}: {self.target} is {self.output:.3g}{caution}; top nodes: {', '.join(nodes)}"

    def _repr_html_(self) -> str:
        return resolve_name(f"{FIGURE_MODULE}:render_html")([self], METHOD)


@dataclass(frozen=True, eq=False, repr=False)
class ExplanationResult(Printable):
    """`explanations` has one item for each of `graphs`, and `table` one row for each node."""

    graphs: Graphs
    explanations: list[Explanation]
    predictor: Predictor
    usage: DataUsage
    notes: list[str]

    @property
    def table(self) -> pd.DataFrame:
        graphs, elements = self.graphs, _list_elements(self.graphs)
        columns = {"name": graphs.names[graphs.graph_of_node], "node": format_ids(graphs.node_names)}
        columns |= {} if elements is None else {"element": elements}
        columns["importance"] = np.concatenate([item.importance for item in self.explanations])
        for name in ("target", "output", "in_domain"):
            columns[name] = (
                pd.Series([getattr(item, name) for item in self.explanations]).to_numpy().repeat(graphs.sizes)
            )
        return pd.DataFrame(columns)

    @property
    def input_paths(self) -> tuple[str, ...]:
        return (*self.graphs.input_paths, *self.predictor.input_paths)

    def save(self, path: str | Path) -> None:
        """Write `table` as CSV, TSV, Excel or Parquet."""
        check_table_format(path, allow_array=False)
        write_table(self.table, path, self.input_paths)

    def save_figure(self, path: str | Path) -> None:
        """Draw the first 24 graphs as HTML or SVG; or as PNG or PDF, which need a browser."""
        _check_figure_format(path)
        resolve_name(f"{FIGURE_MODULE}:write_figure")(*self._select_drawn(), Path(path), self.input_paths)

    def to_dict(self) -> dict[str, object]:
        fields = {"model": self.predictor.summary.model, "protocol": METHOD, "notes": self.notes}
        return self.usage.to_dict() | fields | {"graphs": [item.to_dict() for item in self.explanations]}

    def _select_drawn(self) -> tuple[list[Explanation], str]:
        count = len(self.explanations)
        selection = [f"The first {MAX_DRAWN_GRAPHS} of {count:,} graphs."] * (count > MAX_DRAWN_GRAPHS)
        caption = [*selection, METHOD, f"Model: {self.predictor.summary.model}.", *(f"{note}." for note in self.notes)]
        return self.explanations[:MAX_DRAWN_GRAPHS], " ".join(caption)

    def __repr__(self) -> str:
        hidden_count = len(self.explanations) - MAX_PRINTED_GRAPHS
        lines = [*self.usage.lines, f"Model: {self.predictor.summary.model}", METHOD, *self.notes, ""]
        lines += map(repr, self.explanations[:MAX_PRINTED_GRAPHS])
        return "\n".join(lines + [f"… and {hidden_count:,} more graphs"] * (hidden_count > 0))

    def _repr_html_(self) -> str:
        return resolve_name(f"{FIGURE_MODULE}:render_html")(*self._select_drawn())


def explain(
    data: DataSource,
    output: str | Path | None = None,
    *,
    predictor: Predictor | str | Path,
    figure: str | Path | None = None,
    only: str | Sequence[str] = (),
    task: str | None = None,
    target_class: object = None,
    progress: bool = True,
    **settings: Any,
) -> ExplanationResult:
    """Compute each node's importance to the prediction for its graph. This costs three predictions per node.

    Args:
        data: Graphs, or any source that `load` accepts. It is read with the predictor's reader options.
        output: A .csv, .tsv, .xlsx or .parquet file to write, with one row per node.
        predictor: A `Predictor`, or the file that `predict` saved.
        figure: An .html, .svg, .png or .pdf file to draw the first 24 graphs in.
        only: The names of the graphs to explain; by default all.
        task: The label column to explain; by default the first.
        target_class: The class whose score is explained; by default each graph's predicted class.
        settings: Options of `load`, and `device`.
    """
    reader = pop_reader_options(settings)
    if output is not None:
        check_table_format(output, allow_array=False)
    if figure is not None:
        _check_figure_format(figure)
    check_outputs([output, figure], [data], reader)
    predictor = open_predictor(predictor, settings)
    for path in filter(None, (output, figure)):
        check_output(path, predictor.input_paths)
    if predictor.level == "node":
        raise ValueError(
            "This predictor labels nodes, and explain needs one that labels graphs. Train it with --ego HOPS, which "
            "makes each node's neighborhood a graph."
        )
    selected_task = _select_task(predictor.tasks, task)
    class_index = _find_class(selected_task, target_class)
    graphs = _select_graphs(predictor.read(data, **reader), only)
    _check_size(graphs)
    explanations = []
    with ProgressBar(progress, total=len(graphs), unit="graph", delay=0.2) as bar:
        for indices in graphs.list_chunks(CHUNK_SIZE):
            explanations += _explain_graphs(graphs[indices], predictor, selected_task, class_index)
            bar.update(len(indices))
    embedded = embed(graphs, run=predictor.encoder)  # its notes name the inputs that the predictor does not know
    notes = list(embedded.notes)
    if task is None and len(predictor.tasks) > 1:
        notes.append(f"Explained the first of {len(predictor.tasks):,} tasks; --task selects another")
    if outside_count := sum(not item.in_domain for item in explanations):
        notes.append(f"Far from the labeled graphs, so not to be relied on (in_domain is False): {outside_count:,}")
    result = ExplanationResult(graphs, explanations, predictor, embedded.usage, notes)
    if output is not None:
        result.save(output)
    if figure is not None:
        result.save_figure(figure)
    return result


def _explain_graphs(graphs: Graphs, predictor: Predictor, task: Task, class_index: int | None) -> list[Explanation]:
    estimates = predictor.compute_estimates(graphs)
    predictions = task.predict(estimates.outputs, estimates.novelty)[0].tolist()

    def select_scores(outputs: np.ndarray) -> np.ndarray:
        return task.select_classes(outputs) if isinstance(task, ClassTask) else outputs[:, task.columns]

    scores = select_scores(estimates.outputs)
    columns = scores.argmax(1) if class_index is None else np.full(len(graphs), class_index)
    outputs = scores[np.arange(len(graphs)), columns]

    def compute_outputs(edited: Graphs, graph_index: np.ndarray) -> np.ndarray:
        return select_scores(predictor.compute_outputs(edited))[np.arange(len(edited)), columns[graph_index]]

    parts = np.split(compute_node_importance(graphs, outputs, compute_outputs), graphs.node_ptr[1:-1])
    targets = [_describe_target(task, column) for column in columns]
    rows = graphs, parts, targets, outputs.tolist(), predictions, (estimates.novelty <= 1).tolist()
    return list(map(Explanation, *rows, strict=True))


def _describe_target(task: Task, column: int) -> str:
    name = f"label {task.name}".removesuffix(" 0") if task.name.isdigit() else task.name  # unnamed columns have indices
    return (
        f"score({name} = {format_cell(task.classes[column])})" if isinstance(task, ClassTask) else f"predicted {name}"
    )


def _select_task(tasks: list[Task], name: str | None) -> Task:
    task = tasks[0] if name is None else next((task for task in tasks if task.name == str(name)), None)
    if task is None:
        raise ValueError(f"--task must be one of {format_list([task.name for task in tasks])}; got {name!r}.")
    if isinstance(task, ClassTask) and len(task.classes) < 2:
        raise ValueError(f"The task {task.name} had one class in training. Select another with --task.")
    return task


def _find_class(task: Task, value: object) -> int | None:
    if value is None:
        return None
    if not isinstance(task, ClassTask):
        raise ValueError(f"The task {task.name} is a regression, so it has no classes. Omit --class.")
    if format_cell(value) not in (names := list(map(format_cell, task.classes))):
        raise ValueError(f"--class must be one of {format_list(names)}; got {value!r}.")
    return names.index(format_cell(value))


def _select_graphs(graphs: Graphs, only: str | Sequence[str]) -> Graphs:
    names = list(map(str, np.atleast_1d(only)))
    if unknown := sorted(set(names).difference(graphs.names)):
        raise ValueError(
            f"--only names no graph: {format_list(unknown)}. The names are {format_list(graphs.names, 3)}."
        )
    return graphs[pd.Index(graphs.names).isin(names)] if names else graphs


def _check_size(graphs: Graphs) -> None:
    work = graphs.sizes * (graphs.sizes + graphs.edge_counts)
    if work.max() > MAX_GRAPH_WORK:
        raise ValueError(
            f"Graph {graphs.names[work.argmax()]} is too large to explain: nodes × (nodes + edges) is {work.max():,}, "
            f"and the limit is {MAX_GRAPH_WORK:,}. Select other graphs with --only NAME."
        )
    if graphs.num_nodes > MAX_NODES:
        raise ValueError(
            f"The graphs have {graphs.num_nodes:,} nodes, and at most {MAX_NODES:,} are explained at once. "
            "Select graphs with --only NAME, or split the data."
        )


def _check_figure_format(path: str | Path) -> None:
    if (suffix := Path(path).suffix.lower()) not in FIGURE_SUFFIXES:
        raise ValueError(
            f"The figure must be a file whose name ends in {', '.join(FIGURE_SUFFIXES)}; got {str(path)!r}."
        )
    if suffix in (".png", ".pdf"):
        resolve_name("graphcl_lab.figures.export:check_browser")()


def _list_elements(graphs: Graphs) -> np.ndarray | None:
    is_known = graphs.has_molecules and "element" in graphs.node_features.arrays
    return graphs.node_features["element"] if is_known else None
