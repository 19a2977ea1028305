"""Encoders: one file each. A new file registers its encoder with no other edit."""

from graphcl_core.encoders.base import Encoder, Layers, Readout, Width, build_mlp
from graphcl_core.encoders.pyg_adapter import PygEncoder, PygModule
from graphcl_core.registry import import_submodules

import_submodules(__name__, __path__)
