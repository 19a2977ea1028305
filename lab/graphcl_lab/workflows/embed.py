"""Computes and exports embeddings, with one output row per input row, including skipped rows."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from graphcl_core import Estimator, Graphs
from graphcl_core.data import FeatureEncoder
from graphcl_lab.data.formatting import format_list
from graphcl_lab.data.metadata import CONVERSION_OPTIONS
from graphcl_lab.data.node_items import to_nodes
from graphcl_lab.data.options import ReaderOptions
from graphcl_lab.data.postprocess import NODE_ID_COLUMN
from graphcl_lab.data.tables.table_writer import check_table_format, write_table
from graphcl_lab.evaluation.clustering import Clustering, check_cluster_count, cluster_embeddings
from graphcl_lab.evaluation.data_usage import DataUsage
from graphcl_lab.evaluation.given_split import find_given_split
from graphcl_lab.execution.results import Printable, get_method_name
from graphcl_lab.storage.run_store import Run
from graphcl_lab.workflows.level import prepare_training
from graphcl_lab.workflows.outputs import check_outputs
from graphcl_lab.workflows.settings import describe_recipe
from graphcl_lab.workflows.train_run import fit_with_progress
from graphcl_lab.workflows.trained_models import ModelSource, list_model_paths, load_for_model, open_model
from graphcl_lab.workflows.type_aliases import DataSource, StoreLocation


@dataclass(frozen=True, eq=False, repr=False)
class EmbeddingResult(Printable):
    """`vectors` has one row per graph or node in `graphs`; `table` also has an empty row for each skipped input row."""

    graphs: Graphs
    model: Estimator
    run: Run | None
    vectors: np.ndarray
    notes: list[str]
    input_paths: tuple[str, ...]
    usage: DataUsage
    clustering: Clustering | None = None

    @property
    def table(self) -> pd.DataFrame:
        columns = pd.DataFrame(self.vectors, columns=self.model.get_feature_names_out(), copy=False)
        if self.clustering:
            columns.insert(0, "cluster", self.clustering.assignments)
        return align_to_input(self.graphs, columns)

    @property
    def recipe(self) -> str | None:
        """None if the model was trained elsewhere."""
        return None if self.usage.is_external else describe_recipe(self.graphs, self.model)

    def save(self, path: str | Path) -> None:
        """Write CSV, TSV, Excel or Parquet; or .npy, which holds only the vectors, with NaN for a skipped row."""
        table = self.table
        if Path(path).suffix.lower() == ".npy":
            table = table.iloc[:, -self.vectors.shape[1] :]
        write_table(table, path, self.input_paths)

    def to_dict(self) -> dict[str, object]:
        counts = {"graphs": len(self.graphs), "dimensions": self.vectors.shape[1]}
        fields: dict[str, object] = {
            "method": get_method_name(self.model),
            "level": self.model.active_level,
            "notes": self.notes,
        }
        fields |= {"recipe": self.recipe}
        clusters = self.clustering and self.clustering.to_dict()
        return {**self.usage.to_dict(), "run": self.run and self.run.id, **counts, **fields, "clusters": clusters}

    def __repr__(self) -> str:
        suffix = f", by run {self.run.id}" if self.run else ""
        suffix += f" (method {get_method_name(self.model)}; recipe: {self.recipe})" if self.recipe else ""
        return "\n".join(
            [
                *self.usage.lines,
                f"{len(self.graphs):,} embeddings of {self.vectors.shape[1]} dimensions{suffix}",
                *([self.clustering.describe()] if self.clustering else []),
                *self.notes,
            ]
        )


def embed(
    data: DataSource,
    output: str | Path | None = None,
    *,
    run: ModelSource | None = None,
    clusters: int | str | None = None,
    split: str = "auto",
    runs: StoreLocation = None,
    progress: bool = True,
    **settings: Any,
) -> EmbeddingResult:
    """Train on `data` and embed it; or, with `run`, embed it with an already trained model.

    Args:
        data: Graphs, or any source that `load` accepts.
        output: A .csv, .tsv, .xlsx, .parquet or .npy file to write.
        run: A run or its id, a model file, or a fitted `GraphCL`. `data` is read with the model's reader options.
        clusters: Adds the column `cluster`: the number of k-means clusters, or "auto" for the best silhouette.
        split: As for `Probe`. Training leaves out the validation and test graphs of a given split; "random" does not.
        settings: Options of `load` and, without `run`, `method` and the arguments of its estimator.
    """
    reader = pop_reader_options(settings)
    if output is not None:
        check_table_format(output)
        check_outputs([output], [data], reader, run)
        if clusters is not None and Path(output).suffix.lower() == ".npy":
            raise ValueError("A .npy file holds only the vectors. To store clusters, write .csv, .xlsx or .parquet.")
    if run is None:
        graphs, model = prepare_training(data, **reader, **settings)
        if clusters is not None:
            check_cluster_count(clusters, len(graphs))
        given = find_given_split(graphs, split)
        run, model = fit_with_progress(graphs, model, runs, progress, given.holdout if given else None)
        usage = DataUsage(graphs, [model], given=given)
        result = EmbeddingResult(graphs, model, run, run.embeddings, [], graphs.input_paths, usage)
    else:
        model, stored_run = open_model(run, runs, settings)
        graphs = load_for_model(model, data, reader)
        graphs = to_nodes(graphs) if model.active_level == "node" else graphs
        input_paths = (*graphs.input_paths, *list_model_paths(run))
        notes = [*_compare_conversion_options(model, graphs), *_describe_unseen_categories(model, graphs)]
        usage = DataUsage(graphs, [model], is_external=True)
        result = EmbeddingResult(graphs, model, stored_run, model.transform(graphs), notes, input_paths, usage)
    if not np.isfinite(result.vectors).all():
        raise ValueError("The embeddings are not finite. Train again with a lower --lr.")
    if clusters is not None:
        result = replace(result, clustering=cluster_embeddings(result.vectors, clusters, model.seed))
    if output is not None:
        result.save(output)
    return result


def pop_reader_options(settings: dict[str, Any]) -> dict[str, Any]:
    return {name: settings.pop(name) for name in settings.keys() & ReaderOptions.__dataclass_fields__}


def align_to_input(graphs: Graphs, columns: pd.DataFrame) -> pd.DataFrame:
    """Prepend the graph names to `columns`, and insert an empty row at the index of each skipped input row."""
    names = {"name": graphs.names} | {key: graphs.extras[key] for key in graphs.extras.keys() & {NODE_ID_COLUMN}}
    table = pd.concat([pd.DataFrame(names), columns], axis=1)
    skipped = [item for item in graphs.info.get("skipped", []) if "position" in item]
    if not skipped or graphs.info.get("graphs_read") != len(graphs):  # a subset has other row indices
        return table
    positions, row_count = [item["position"] for item in skipped], len(graphs) + len(skipped)
    table = table.astype(dict.fromkeys(table.select_dtypes("integer"), "Int64")).copy()  # `copy` merges the blocks
    table = table.set_axis(np.delete(np.arange(row_count), positions)).reindex(range(row_count))
    table.loc[positions, "name"] = [item["name"] for item in skipped]
    table.insert(len(names), "skipped", pd.Series([item["reason"] for item in skipped], positions))
    return table


def _compare_conversion_options(model: Estimator, graphs: Graphs) -> list[str]:
    """Return a note for each option that differs, as when the user overrides it or passes loaded graphs."""
    actual = graphs.info.get("reading", {})
    return [
        f"The model was trained with {name}={value!r}, and these graphs were not read with it"
        for name, value in model.reader_options_.items()
        if name in CONVERSION_OPTIONS and actual.get(name) != value
    ]


def _describe_unseen_categories(model: Estimator, graphs: Graphs) -> list[str]:
    notes, present = [], FeatureEncoder.fit(graphs.node_features).categories if graphs.node_features.categories else {}
    for name, known in model.node_encoding_.categories.items():
        if unseen := [value for value in present.get(name, ()) if value not in known]:
            notes.append(f"Values of {name} that the model never saw count as missing: {format_list(unseen)}")
    return notes
