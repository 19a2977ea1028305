import io
import sys

import pytest

from graphcl_lab.data.progress import ProgressBar


@pytest.mark.parametrize("enabled", [False, True])
@pytest.mark.parametrize("is_terminal", [False, True])
def test_progress_bar_renders_only_if_enabled_and_on_a_terminal(monkeypatch, enabled, is_terminal):
    class Stream(io.StringIO):
        def isatty(self):
            return is_terminal

    monkeypatch.setattr(sys, "stderr", stream := Stream())
    with ProgressBar(enabled, total=2) as bar:
        bar.update()
    assert bool(stream.getvalue()) == (enabled and is_terminal)
