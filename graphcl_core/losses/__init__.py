"""Losses over two views' projections: one file each. A new file registers its loss with no other edit."""

from graphcl_core.losses.jensen_shannon import compute_jensen_shannon
from graphcl_core.losses.nt_xent import (
    NTXent,
    compute_anchor_losses,
    compute_logits,
    compute_ranks,
    normalize_rows,
    nt_xent,
)
from graphcl_core.registry import import_submodules

import_submodules(__name__, __path__)
