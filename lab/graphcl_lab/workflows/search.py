"""Finds the graphs or nodes whose embeddings are nearest to those of a query."""

import json
from dataclasses import dataclass
from itertools import groupby
from numbers import Integral
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from sklearn.neighbors import NearestNeighbors

from graphcl_core import Graphs
from graphcl_core.runtime import limit_threads
from graphcl_lab.data.builtin import find_built_in
from graphcl_lab.data.dataset_registry import SourceNotFoundError, locate_source
from graphcl_lab.data.formatting import format_list
from graphcl_lab.data.node_items import get_level
from graphcl_lab.data.readers.molecules import INPUT_SMILES
from graphcl_lab.data.tables.table_writer import check_table_format, write_table
from graphcl_lab.evaluation.projection import EmbeddingIndex
from graphcl_lab.execution.results import Printable
from graphcl_lab.workflows.embed import EmbeddingResult, embed, pop_reader_options
from graphcl_lab.workflows.level import load_items
from graphcl_lab.workflows.outputs import check_outputs
from graphcl_lab.workflows.trained_models import ModelSource
from graphcl_lab.workflows.type_aliases import DataSource, StoreLocation

DISTANCE = "Euclidean, with each embedding dimension standardized over the data"
MAX_MATCHES = 5_000_000  # queries times `top_k`
MAX_PRINTED_MATCHES = 50


@dataclass(frozen=True, eq=False, repr=False)
class SearchResult(Printable):
    """`table` has one row per match, ordered by query and then by `rank`, which starts at 1."""

    table: pd.DataFrame
    embedded: EmbeddingResult
    query_count: int
    notes: list[str]
    input_paths: tuple[str, ...]

    def save(self, path: str | Path) -> None:
        check_table_format(path, allow_array=False)
        write_table(self.table, path, self.input_paths)

    def to_dict(self) -> dict[str, object]:
        fields = {"notes": self.notes, "queries": self.query_count, "distance": DISTANCE}
        return self.embedded.to_dict() | fields | {"matches": json.loads(self.table.to_json(orient="records"))}

    def __repr__(self) -> str:
        graphs, run, hidden_count = self.embedded.graphs, self.embedded.run, len(self.table) - MAX_PRINTED_MATCHES
        queries = "1 query" if self.query_count == 1 else f"{self.query_count:,} queries"
        lines = [
            *self.embedded.usage.lines,
            f"Nearest {get_level(graphs)}s to {queries}" + (f", by run {run.id}" if run else ""),
            f"Distance: {DISTANCE}",
            *self.notes,
            "",
            self.table.head(MAX_PRINTED_MATCHES).to_string(index=False, max_colwidth=60, float_format="{:.3f}".format),
        ]
        return "\n".join(lines + [f"… and {hidden_count:,} more matches"] * (hidden_count > 0))


class _Query(NamedTuple):
    kind: Literal["name", "smiles", "source"]
    value: Any


class _QueryVectors(NamedTuple):
    names: np.ndarray
    vectors: np.ndarray
    own_rows: np.ndarray  # of each query in the data, or -1
    notes: list[str]
    input_paths: tuple[str, ...]


def search(
    data: DataSource,
    query: object,
    output: str | Path | None = None,
    *,
    top_k: int = 5,
    run: ModelSource | None = None,
    runs: StoreLocation = None,
    progress: bool = True,
    **settings: Any,
) -> SearchResult:
    """Return the `top_k` graphs or nodes of `data` that are nearest to each query.

    Args:
        query: The name of a graph or node of `data`, which is then not among its own matches; a path; a SMILES; a
            list of these; or any other source that `load` accepts. It is read with the reader options of `data`.
        output: A .csv, .tsv, .xlsx or .parquet file to write.
        data, run, settings: As for `embed`. The model is never trained on the query.
    """
    if not isinstance(top_k, Integral) or top_k < 1:
        raise ValueError(f"--top-k must be a positive integer; got {top_k!r}.")
    is_list = isinstance(query, list | tuple | np.ndarray | pd.Series) and all(map(_is_scalar, query))
    items = list(query) if is_list else [query]  # type: ignore[call-overload]
    if not items:
        raise ValueError("The query is empty. Pass a name, a path, a SMILES or graphs.")
    if output is not None:
        check_table_format(output, allow_array=False)
        check_outputs([output], [data, *items], settings, run)
    reader = pop_reader_options(settings)
    if run is None:  # report an invalid query before training
        data = load_items(data, settings.get("level", "auto"), **reader)
        _classify_queries(items, data)
    embedded = embed(data, run=run, runs=runs, progress=progress, **settings, **({} if run is None else reader))
    parts = []
    for kind, group in groupby(_classify_queries(items, embedded.graphs), lambda item: item.kind):
        values = [item.value for item in group]
        if kind == "name":
            rows = np.concatenate(values)
            parts.append(_QueryVectors(embedded.graphs.names[rows], embedded.vectors[rows], rows, [], ()))
        else:
            sources = [values] if kind == "smiles" else values
            parts += [_embed_source(source, embedded, reader.get("name_column")) for source in sources]
    names, vectors, own_rows = (np.concatenate([part[index] for part in parts]) for index in range(3))
    matches = find_matches(embedded.vectors, vectors, own_rows, int(top_k))
    result = SearchResult(
        _build_table(matches, names, embedded.graphs),
        embedded,
        len(names),
        list(dict.fromkeys([*embedded.notes, *(note for part in parts for note in part.notes)])),
        (*embedded.input_paths, *(path for part in parts for path in part.input_paths)),
    )
    if output is not None:
        result.save(output)
    return result


def _is_scalar(value: object) -> bool:
    return isinstance(value, str | Path | Integral)


def _classify_queries(items: list[object], graphs: Graphs) -> list[_Query]:
    """Text is a name in `graphs`, else an existing path, else a SMILES if they are molecules, else a data set."""
    rows_by_name = pd.Series(graphs.names).groupby(graphs.names, sort=False).indices
    smiles = graphs.extras.get(INPUT_SMILES, graphs.extras.get("smiles"))

    def classify(item: object) -> _Query:
        if not _is_scalar(item):
            return _Query("source", item)
        text = str(item)
        rows = None if isinstance(item, Path) else rows_by_name.get(text)
        if rows is not None and (smiles is None or smiles[rows[0]] != text):  # an unnamed molecule has its SMILES
            return _Query("name", rows)
        if smiles is not None and not Path(text).exists():
            from graphcl_lab.data.readers.smiles import is_valid_smiles

            if is_valid_smiles(text):
                return _Query("smiles", text)
        try:
            find_built_in(text) or locate_source(text)
        except SourceNotFoundError:
            raise ValueError(
                f"The query {text[:100]!r} is not a file, a data set{', a valid SMILES' * (smiles is not None)} or "
                f"the name of a {get_level(graphs)} in {graphs.title}, such as {format_list(graphs.names[:3])}."
            ) from None
        return _Query("source", text)

    return list(map(classify, items))


def _embed_source(source: DataSource, embedded: EmbeddingResult, name_column: str | None) -> _QueryVectors:
    # As defaults, the options that do not apply to the query's format are dropped.
    defaults = embedded.model.reader_options_ | embedded.graphs.info.get("reading", {})
    defaults |= {"name_column": name_column} if name_column else {}
    reader = {} if isinstance(source, Graphs) else {"defaults": defaults}
    try:
        result = embed(source, run=embedded.model, **reader)
    except ValueError as error:
        raise ValueError(f"Cannot read the query. {error}") from None
    skipped = [f"{item['row']} ({item['reason']})" for item in result.graphs.info.get("skipped", [])]
    notes = [f"Query: {note}" for note in result.notes]
    notes += [f"Query rows skipped ({len(skipped):,}): {format_list(skipped, 3)}"] if skipped else []
    return _QueryVectors(
        result.graphs.names, result.vectors, np.full(len(result.graphs), -1), notes, result.input_paths
    )


@limit_threads()
def find_matches(vectors: np.ndarray, queries: np.ndarray, own_rows: np.ndarray, top_k: int) -> pd.DataFrame:
    """Return the columns `query` and `row` (indices), `rank` and `distance`. Query i never matches `own_rows[i]`."""
    index, count = EmbeddingIndex(vectors), min(top_k + 1, len(vectors))
    if not index.points.any():
        raise ValueError("Search needs at least two graphs or nodes with distinct embeddings in DATA.")
    if len(queries) * min(top_k, count) > MAX_MATCHES:
        raise ValueError(
            f"{len(queries):,} queries with --top-k {top_k:,} exceed the limit of {MAX_MATCHES:,} matches. "
            "Lower --top-k, or split the query."
        )
    # The brute-force search expands the squared distance, which cancels badly in float32.
    finder = NearestNeighbors(n_neighbors=count, algorithm="brute").fit(index.points.astype(float))
    distances, rows = finder.kneighbors(index.standardize_embeddings(queries).astype(float))
    matches = pd.DataFrame(
        {"query": np.arange(len(queries)).repeat(count), "row": rows.ravel(), "distance": distances.ravel().round(5)}
    )
    matches = matches[(rows != own_rows[:, None]).ravel()].sort_values(["query", "distance", "row"])
    matches["rank"] = matches.groupby("query").cumcount() + 1
    return matches[matches["rank"] <= top_k].reset_index(drop=True)


def _build_table(matches: pd.DataFrame, query_names: np.ndarray, graphs: Graphs) -> pd.DataFrame:
    rows = matches["row"].to_numpy()
    table = matches.assign(query=query_names[matches["query"]], name=graphs.names[rows])
    table = table[["query", "rank", "name", "distance"]]
    if graphs.labels is not None and graphs.labels.size == len(graphs):
        table = table.assign(label=pd.Series(graphs.labels.ravel()[rows]).infer_objects().convert_dtypes())
    return table.assign(smiles=graphs.extras["smiles"][rows]) if "smiles" in graphs.extras else table
