"""Argument types that the workflows share."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from graphcl_core import Augmentation, Graphs
from graphcl_lab.storage.run_store import RunStore

if TYPE_CHECKING:  # Dask is optional
    from distributed import Client

type DaskClient = Client
type DataSource = str | Path | Graphs | Iterable[object]  # the `source` of `load`
type StoreLocation = str | Path | RunStore | None
type ViewPair = tuple[Augmentation, Augmentation]
