"""Devices, threads, random state, training control and output files."""

from typing import TYPE_CHECKING

import lazy_loader

from graphcl_core.runtime.atomic_write import write_atomically
from graphcl_core.runtime.memory import reserve_heap
from graphcl_core.runtime.outputs import RUN_FILES, RUN_ID, check_output, open_output, write_text
from graphcl_core.runtime.pyg import PygUnavailableError, check_pyg_failure, check_pyg_layers, import_pyg
from graphcl_core.runtime.remote import Remote

if TYPE_CHECKING:
    from graphcl_core.runtime.devices import get_gpu_advice, list_devices, resolve_device
    from graphcl_core.runtime.rng import TORCH_RNG_LOCK, seed_torch
    from graphcl_core.runtime.threads import limit_threads, set_torch_threads
else:  # these import torch, which reading a file does not need
    __getattr__ = lazy_loader.attach(
        __name__,
        submod_attrs={
            "devices": ["get_gpu_advice", "list_devices", "resolve_device"],
            "rng": ["TORCH_RNG_LOCK", "seed_torch"],
            "threads": ["limit_threads", "set_torch_threads"],
        },
    )[0]
