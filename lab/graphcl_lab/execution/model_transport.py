"""Sends a model to a worker, with user-defined code and globals as they were when the sweep was planned."""

import copy
import io
import pickle
import sys
import threading
import uuid
import weakref
from contextlib import ExitStack
from types import FunctionType

import cloudpickle

from graphcl_core import Estimator
from graphcl_lab.storage.user_code import BUILT_IN_PACKAGES, copy_function, get_module_name, is_user_module

_LOCAL_MODELS: weakref.WeakValueDictionary[str, Estimator] = weakref.WeakValueDictionary()
_REGISTRY_LOCK = threading.Lock()  # cloudpickle has one by-value registry per process


class SerializedModel:
    """`has_external_code` is whether the model refers to code outside the lab, NumPy and the standard library."""

    def __init__(self, model: Estimator) -> None:
        try:
            with _REGISTRY_LOCK, ExitStack() as cleanup:
                pickler = _ByValuePickler(buffer := io.BytesIO(), cleanup)
                pickler.dump(model)
        except (pickle.PicklingError, TypeError) as error:
            raise ValueError(f"Your code uses an object that cannot be sent to a worker: {error}") from None
        self._id, self._pickle = uuid.uuid4().hex, buffer.getvalue()
        self._strong_reference = _LOCAL_MODELS[self._id] = model
        self.has_external_code = not pickler.packages <= BUILT_IN_PACKAGES | {"numpy"}

    def __getstate__(self) -> dict[str, str | bytes]:
        return {"_id": self._id, "_pickle": self._pickle}

    def deserialize_model(self) -> Estimator:
        # Unpickling in the original process, as a threaded Dask cluster would, rebinds user classes to copied globals.
        model = _LOCAL_MODELS.get(self._id)
        return pickle.loads(self._pickle) if model is None else copy.copy(model)


class _ByValuePickler(cloudpickle.Pickler):
    """Pickles each user module that it encounters by value, since a worker may not have its file."""

    def __init__(self, file: io.BytesIO, cleanup: ExitStack) -> None:
        super().__init__(file)
        self.packages: set[str] = set()
        self._cleanup = cleanup

    def reducer_override(self, value: object) -> object:
        if name := get_module_name(value):
            self.packages.add(name.partition(".")[0])
            if name in sys.modules and is_user_module(name) and name not in cloudpickle.list_registry_pickle_by_value():
                cloudpickle.register_pickle_by_value(sys.modules[name])
                self._cleanup.callback(cloudpickle.unregister_pickle_by_value, sys.modules[name])
        try:
            return super().reducer_override(value)
        except NameError:  # an annotation names a type that is imported only for type checking
            return super().reducer_override(copy_function(value) if isinstance(value, FunctionType) else value)
