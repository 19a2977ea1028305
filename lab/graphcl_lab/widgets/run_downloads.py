"""Buttons that download the embeddings and the model of the displayed run, at its last epoch."""

from collections.abc import Callable
from pathlib import Path

import ipywidgets as w
import pandas as pd

from graphcl_lab.data.tables.table_writer import write_table
from graphcl_lab.widgets.components import build_box, set_visible
from graphcl_lab.widgets.instrument import Instrument
from graphcl_lab.workflows.embed import align_to_input
from graphcl_lab.workflows.recording import Checkpoint

MAX_TITLE_LENGTH = 60


def write_embeddings(checkpoint: Checkpoint, path: Path) -> None:
    """Write the table that `graphcl embed` writes."""
    vectors = pd.DataFrame(checkpoint.space.embeddings, columns=checkpoint.model.get_feature_names_out())
    write_table(align_to_input(checkpoint.graphs, vectors), path, ())


def write_model(checkpoint: Checkpoint, path: Path) -> None:
    checkpoint.model.save(path)


def build_run_downloads(owner: Instrument) -> w.Box:
    state = owner.state

    def create_button(noun: str, suffix: str, write: Callable[[Checkpoint, Path], None]) -> w.Box:
        checkpoint: Checkpoint  # captured at the click, since training may continue while the file is written

        def capture_checkpoint() -> str:
            nonlocal checkpoint
            checkpoint, title = state.recording.frames[-1], state.graphs.title[:MAX_TITLE_LENGTH]
            return f"{title}-run-{state.recording.number}-epoch-{checkpoint.epoch:.4g}-{noun}{suffix}"

        return owner.create_download_button(
            f"Download {noun}", capture_checkpoint, lambda path: write(checkpoint, path)
        )

    buttons = create_button("embeddings", ".csv", write_embeddings), create_button("model", ".safetensors", write_model)
    box = build_box("row centered interactive", *buttons)
    owner.subscribe("recording", lambda: set_visible(box, state.recording.number))
    return box
