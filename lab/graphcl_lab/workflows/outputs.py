"""Validation of output paths, before a workflow starts."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from pathlib import Path

from graphcl_core.runtime import check_output
from graphcl_lab.data.provenance import list_input_paths
from graphcl_lab.workflows.trained_models import ModelSource, list_model_paths


def check_outputs(
    outputs: Iterable[str | Path | None], sources: Sequence[object], reader: Mapping, run: ModelSource | None = None
) -> None:
    """Raise ValueError if an output is not writable, is given twice, or is an input file of `sources` or `run`."""
    paths = [Path(path) for path in outputs if path is not None]
    if len({path.resolve() for path in paths}) < len(paths):
        raise ValueError(f"Two of the outputs {', '.join(map(str, paths))} are the same file. Use distinct paths.")
    for path in paths:
        check_output(path, chain(list_model_paths(run), *(list_input_paths(source, reader) for source in sources)))
