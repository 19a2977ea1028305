"""Augmentations: one file each. A new file registers its augmentation with no other edit."""

from graphcl_core.augmentations.affine import Affine
from graphcl_core.augmentations.attr_mask import AttrMask
from graphcl_core.augmentations.base import Augmentation
from graphcl_core.augmentations.composition import Compose, OneOf, WeightedChoice
from graphcl_core.augmentations.edge_drop import EdgeDrop
from graphcl_core.augmentations.edge_perturb import EdgePerturb
from graphcl_core.augmentations.feature_mask import FeatureMask
from graphcl_core.augmentations.fragment_drop import FragmentDrop
from graphcl_core.augmentations.identity import Identity
from graphcl_core.augmentations.intensity import Intensity
from graphcl_core.augmentations.jitter import Jitter
from graphcl_core.augmentations.networkx_adapter import NetworkxAugmentation
from graphcl_core.augmentations.node_drop import NodeDrop
from graphcl_core.augmentations.subgraph import Subgraph
from graphcl_core.augmentations.substituent_drop import SubstituentDrop
from graphcl_core.registry import import_submodules

import_submodules(__name__, __path__)
