import pickle
import sys
import threading
from importlib import import_module

import cloudpickle
import pytest

from graphcl_core import GraphCL, NodeDrop, OneOf, Subgraph
from graphcl_lab.execution.model_transport import SerializedModel

METHOD_SOURCE = """
import user_settings
from graphcl_core import GraphCL
class Method(GraphCL):
    def get_rate(self, batch: OnlyForTypeChecking = None):
        return user_settings.RATE
"""


def test_user_modules_are_pickled_by_value(tmp_path, monkeypatch):
    (tmp_path / "user_method.py").write_text(METHOD_SOURCE)
    (tmp_path / "user_settings.py").write_text("RATE = 0.3")
    with monkeypatch.context() as patch:
        patch.syspath_prepend(tmp_path)
        serialized = SerializedModel(import_module("user_method").Method())
    assert serialized.has_external_code and not cloudpickle.list_registry_pickle_by_value()
    content = pickle.dumps(serialized)
    del serialized, sys.modules["user_method"], sys.modules["user_settings"]
    assert pickle.loads(content).deserialize_model().get_rate() == 0.3


def test_built_in_model_has_no_external_code():
    assert not SerializedModel(GraphCL((OneOf(NodeDrop(), Subgraph()), NodeDrop()))).has_external_code


def test_unpicklable_object_is_reported():
    lock = threading.Lock()
    with pytest.raises(ValueError, match=r"cannot be sent to a worker.*lock"):
        SerializedModel(GraphCL(encoder=lambda _: lock))
