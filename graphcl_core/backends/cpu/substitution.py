"""Replaces modules of exactly the built-in types with faster ones that share their parameters."""

import copy
from collections.abc import Callable, Iterator
from functools import partial

from torch import Tensor, nn

from graphcl_core.backends.cpu.batch import MergedBatch, can_merge
from graphcl_core.backends.cpu.blocked_nt_xent import BlockedNTXent
from graphcl_core.backends.cpu.fused_gin import FusedGIN
from graphcl_core.backends.cpu.fused_nt_xent import FusedLossMethod
from graphcl_core.backends.cpu.fused_step import FusedStepMethod
from graphcl_core.backends.cpu.kernels import NumpyDropout
from graphcl_core.backends.cpu.merged_infograph import MergedInfoGraph, MergedMVGRL
from graphcl_core.backends.cpu.optimizer import configure_optimizers
from graphcl_core.backends.unedited import is_unedited
from graphcl_core.data import GraphBatch
from graphcl_core.encoders import Encoder
from graphcl_core.encoders.gin import GIN, GINE, AutoGIN
from graphcl_core.encoders.molecular import MolecularGIN
from graphcl_core.encoders.tempered import TemperedGIN
from graphcl_core.losses import NTXent
from graphcl_core.methods import Method
from graphcl_core.methods.graphcl import GraphCLMethod
from graphcl_core.methods.infograph import InfoGraphMethod
from graphcl_core.methods.mvgrl import MVGRLMethod

GIN_TYPES = (GIN, GINE, AutoGIN)
MERGED_METHODS: dict[type, type] = {InfoGraphMethod: MergedInfoGraph, MVGRLMethod: MergedMVGRL}


class MergingEncoder(Encoder):
    """A mixin that runs an encoder's own code on merged nodes."""

    def forward(self, batch: GraphBatch) -> Tensor:
        has_dropout = any(isinstance(item, nn.Dropout) and item.training and item.p for item in self.modules())
        return super().forward(batch if has_dropout or not can_merge(batch) else MergedBatch.wrap(batch))


# In these, a node's state depends only on what `MergedBatch` hashes.
MERGING_TYPES: dict[type, type] = {
    base: type(f"Merging{base.__name__}", (MergingEncoder, base), {})
    for base in (*GIN_TYPES, TemperedGIN, MolecularGIN)
}


def list_substitutions(module: nn.Module, level: str) -> Iterator[tuple[str, Callable[[nn.Module], nn.Module]]]:
    """Names and functions that substitute `module`, from the fastest to the one that changes only the batch."""
    types = {type(item) for item in module.modules()}
    if level == "node":  # few nodes of one large graph are equal
        if NTXent in types and is_unedited("losses.nt_xent"):
            yield "kernels, blocked loss", partial(substitute_types, {NTXent: BlockedNTXent})
        yield "kernels", partial(substitute_types, {})
        return
    is_mergeable = type(module) in MERGED_METHODS and type(module.encoder) in (*GIN_TYPES, TemperedGIN)
    if is_mergeable and is_unedited("losses.jensen_shannon", "methods.infograph", "methods.mvgrl"):
        yield "merged nodes and head", partial(substitute_types, MERGED_METHODS)
    encoders: dict[str, dict[type, type]] = {}
    if module.training and types & {*GIN_TYPES} and is_unedited("encoders.base", "encoders.gin"):
        encoders["fused GIN"] = dict.fromkeys(GIN_TYPES, FusedGIN)
    if types & MERGING_TYPES.keys():
        encoders["merged nodes"] = MERGING_TYPES
    encoders["kernels"] = {}
    losses: list[tuple[str, dict[type, type]]] = [("", {})]
    if type(module) is GraphCLMethod and type(module.loss) is NTXent and not module.loss.intra_view:
        if "fused GIN" in encoders and is_unedited("losses.nt_xent", "methods.base", "methods.graphcl", "trainer"):
            yield "fused step", FusedStepMethod
        if is_unedited("encoders.base", "losses.nt_xent", "methods.base", "methods.graphcl"):
            losses.insert(0, (", fused loss", {GraphCLMethod: FusedLossMethod}))
    for encoder_name, encoder_types in encoders.items():
        for loss_name, loss_types in losses:
            yield (
                encoder_name + loss_name,
                partial(substitute_types, encoder_types | loss_types | {nn.Dropout: NumpyDropout}),
            )


def substitute_types(replacements: dict[type, type], module: nn.Module) -> nn.Module:
    """A shallow copy in which `module`, its loss, encoders and dropout have the classes in `replacements`."""
    result = copy.copy(module)
    result.__class__ = replacements.get(type(module), type(module))
    result._modules = {
        name: substitute_types(replacements, child) if isinstance(child, Encoder | nn.Dropout | NTXent) else child
        for name, child in module._modules.items()
    }
    has_default_optimizer = getattr(type(module), "configure_optimizers", None) is Method.configure_optimizers
    if has_default_optimizer and is_unedited("methods.base", "trainer"):
        result.__dict__["configure_optimizers"] = partial(configure_optimizers, module)
    return result
