"""Support for the course notebooks: drawings, exercise checks, HTML export and environment checks."""

from pathlib import Path

# A wheel has the notebooks inside the package; a checkout has them at its root.
_BUNDLED_DIRECTORY = Path(__file__).parents[1] / "notebooks"
NOTEBOOK_DIRECTORY = _BUNDLED_DIRECTORY if _BUNDLED_DIRECTORY.is_dir() else Path(__file__).parents[3] / "notebooks"
