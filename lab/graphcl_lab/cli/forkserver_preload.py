"""Imported only by the fork server, so that its workers start with every module loaded."""

import atexit
import gc
import os
from importlib import import_module

from graphcl_lab.execution.process import configure_subprocess

configure_subprocess()
import_module("graphcl_lab.execution.executors")
import_module("graphcl_core").Graphs.from_edges([2], [(0, 1)])[0]  # numba initializes at its first call
gc.freeze()  # a collection in a worker would copy every page that it scans
atexit.register(os._exit, 0)  # unloading torch would keep the command's output open after it has exited
