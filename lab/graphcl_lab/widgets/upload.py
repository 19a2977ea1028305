"""Receives the files that are uploaded to the dashboard."""

import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import Any

from graphcl_lab.data.input_files import ARCHIVE_SUFFIXES
from graphcl_lab.widgets.components import Component, read_assets
from graphcl_lab.widgets.instrument import Instrument
from graphcl_lab.widgets.markup import format_count

MAX_UPLOAD_BYTES = 2**30
UPLOAD_DIRECTORY_NAME = "uploaded files"  # which is also the title of an upload of several files


class FileChooser(Component):
    """A button and drop target. It sends files in chunks, since the server drops any message over 10 MB."""

    _esm = read_assets("upload.js")


class Upload:
    """Writes each upload to a new directory, and passes its only file or that directory to `on_received`."""

    def __init__(self, instrument: Instrument, on_received: Callable[[Path], object]) -> None:
        self.state, self._on_received = instrument.state, on_received
        self._paths: list[Path] = []  # of the upload in progress
        self.file_chooser = FileChooser(_dom_classes=("gcl-file-chooser",))
        self.file_chooser.on_msg(lambda _, *message: instrument.run_action(partial(self._handle_message, *message)))
        instrument.exit_stack.callback(self.cancel)

    def cancel(self) -> None:
        """Delete the files of an upload in progress."""
        if self._paths:
            shutil.rmtree(self._paths[0].parents[1], ignore_errors=True)
            self._paths = []

    def _handle_message(self, message: dict[str, Any], buffers: list[memoryview]) -> None:
        if message.get("event") == "start":
            self._create_files(message["files"])
        elif not self._paths:  # other data was selected during the upload
            return
        elif message["event"] == "chunk":
            with self._paths[message["file"]].open("ab") as file:
                file.write(buffers[0])
        elif message["event"] == "end":
            paths, self._paths = self._paths, []
            self._on_received(paths[0] if len(paths) == 1 else paths[0].parent)
            return
        self.file_chooser.send({"event": "next"})

    def _create_files(self, files: list[dict[str, Any]]) -> None:
        self.cancel()
        if sum(file["size"] for file in files) > MAX_UPLOAD_BYTES:
            raise ValueError("Uploads are limited to 1 GiB. Type the file's path instead.")
        # Only the base name is used, so that no file is written outside the directory.
        names = [PureWindowsPath(file["name"]).name.lstrip(".") or "file" for file in files]
        if len({name.lower() for name in names}) < len(names):
            raise ValueError("Two of these files have the same name. Put their directories into one zip archive.")
        if len(names) > 1 and any(name.lower().endswith(ARCHIVE_SUFFIXES) for name in names):
            raise ValueError("Upload an archive by itself, with any table of labels inside it.")
        (directory := self.state.create_upload_directory().absolute() / UPLOAD_DIRECTORY_NAME).mkdir()
        self._paths = [directory / name for name in names]
        for path in self._paths:
            path.touch()
        self.state.loading_source = names[0] if len(names) == 1 else format_count(len(names), "file")
