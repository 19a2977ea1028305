"""Detects an edit to a reference module whose computation a fused module restates.

The parity check sees only its sample, so it would miss a `print`, or a clamp that acts on large values.
"""

import inspect
import tokenize
import zlib
from functools import cache
from importlib import import_module

# After editing one of these, update the fused code to match, and then the checksum that the failing test shows.
CHECKSUMS = {
    "encoders.base": 1179923205,
    "encoders.gin": 1760166858,
    "losses.jensen_shannon": 482667721,
    "losses.nt_xent": 2000509557,
    "methods.base": 823249016,
    "methods.graphcl": 662976684,
    "methods.infograph": 3736174141,
    "methods.mvgrl": 238094754,
    "trainer": 2203654256,
}


@cache
def compute_checksum(module_name: str) -> int:
    """Of the source's tokens, so that comments and blank lines do not count."""
    with tokenize.open(inspect.getfile(import_module(f"graphcl_core.{module_name}"))) as file:
        tokens = tokenize.generate_tokens(file.readline)
        return zlib.crc32(" ".join(t.string for t in tokens if t.type not in (tokenize.COMMENT, tokenize.NL)).encode())


def is_unedited(*module_names: str) -> bool:
    """Whether the modules' files are as released, and no function in them was replaced at run time."""
    for name in module_names:
        module = import_module(f"graphcl_core.{name}")
        classes = [
            item for item in vars(module).values() if isinstance(item, type) and item.__module__ == module.__name__
        ]
        functions = [item for owner in (module, *classes) for item in vars(owner).values() if inspect.isfunction(item)]
        is_patched = any(not item.__module__.startswith(("graphcl_core.", "dataclasses")) for item in functions)
        if is_patched or compute_checksum(name) != CHECKSUMS[name]:
            return False
    return True
