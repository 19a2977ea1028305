import os
import sys
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).parent))


@pytest.fixture(scope="module")
def browser():
    import driver

    if not driver.CHROMIUM_PATH:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on PATH")
    with driver.launch_chromium() as chromium:
        yield chromium


@pytest.fixture
def tab(module_tab):
    """The module's shared tab. After each test, it must have had no error and no request to an external host."""
    yield module_tab
    errors, module_tab.errors[:] = list(module_tab.errors), []
    assert errors == []
