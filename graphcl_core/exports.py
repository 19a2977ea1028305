"""The names of `graphcl_core`, which imports this module, and with it torch, on first use."""

from typing import TYPE_CHECKING

from graphcl_core.augmentations import (
    Affine,
    AttrMask,
    Augmentation,
    Compose,
    EdgePerturb,
    FragmentDrop,
    Identity,
    Intensity,
    Jitter,
    NetworkxAugmentation,
    NodeDrop,
    OneOf,
    Subgraph,
    SubstituentDrop,
)
from graphcl_core.data import GraphBatch, Graphs, Nodes, View
from graphcl_core.encoders import Encoder
from graphcl_core.estimator import Estimator, GraphCL, get_estimator_class
from graphcl_core.losses import nt_xent
from graphcl_core.methods import Method
from graphcl_core.registry import AUGMENTATIONS, METHODS, Hyperparameter
from graphcl_core.runtime import Remote

# Every registered augmentation and method is exported, such as the estimator `GAE` for `GAEMethod`.
_REGISTERED = {item.__name__: item for item in AUGMENTATIONS.values()}
_REGISTERED |= {item.__name__: item for item in map(get_estimator_class, METHODS)}
globals().update(_REGISTERED)
if TYPE_CHECKING:
    GAE = Infomax = FineTune = InfoGraph = JOAO = SimGRACE = ADGCL = MVGRL = GraphMAE = BGRL = Estimator
    GRACE = DGI = CCASSG = DescriptorRegression = Estimator
else:  # a type checker cannot evaluate this list, and would export nothing
    __all__ = [
        *("Augmentation", "Compose", "Encoder", "Estimator", "GraphBatch", "Graphs", "Hyperparameter", "Method"),
        *("NetworkxAugmentation", "Nodes", "OneOf", "Remote", "View", "get_estimator_class", "nt_xent", *_REGISTERED),
    ]
