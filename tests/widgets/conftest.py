import pytest

import graphcl_lab as lab
from graphcl_lab.widgets.instrument import Instrument


@pytest.fixture
def create_instrument():
    """Creates an instrument that needs no worker process or UMAP, and closes it after the test."""
    instruments = []

    def create(class_name, graphs, *arguments, **settings):
        defaults = {"workers": 0} | ({"method": "pca"} if class_name in ("EmbeddingMap", "Dashboard") else {})
        if not (arguments or isinstance(graphs, Instrument)):
            defaults["recipe"] = "basic"  # the default one for images is slow
        instruments.append(getattr(lab, class_name)(graphs, *arguments, **defaults | settings))
        return instruments[-1]

    yield create
    for instrument in instruments:
        instrument.close()


@pytest.fixture
def list_widgets():
    def list_subtree(widget):
        return [widget, *(item for child in getattr(widget, "children", ()) for item in list_subtree(child))]

    return list_subtree


@pytest.fixture
def find_control(list_widgets):
    """Finds a control by its label. Setting its value simulates user input."""
    return lambda root, label: next(item for item in list_widgets(root) if getattr(item, "description", "") == label)
