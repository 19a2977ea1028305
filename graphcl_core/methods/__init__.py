"""Training methods: one file each. A new file registers its method with no other edit."""

from graphcl_core.methods.base import Method
from graphcl_core.registry import import_submodules

import_submodules(__name__, __path__)
