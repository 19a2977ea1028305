"""Graphs, views of them, their feature encoding, and the tensors that an encoder takes."""

from typing import TYPE_CHECKING

import lazy_loader

from graphcl_core.data.attributes import (
    MAX_CATEGORY_CODE,
    PYG_COLUMN_PATTERN,
    WEIGHT,
    WEIGHT_SYNONYM_PATTERN,
    get_weight,
    has_few_levels,
    is_category_name,
    is_grouping_name,
    is_identifier,
    list_layout_attributes,
    list_weight_attributes,
)
from graphcl_core.data.columns import Columns
from graphcl_core.data.convert import to_graph_list
from graphcl_core.data.coordinates import find_coordinates, read_coordinates, write_coordinates
from graphcl_core.data.csr import compile_kernel, counts_to_ptr, hash_splitmix64
from graphcl_core.data.edges import check_indices
from graphcl_core.data.feature_encoder import FeatureEncoder
from graphcl_core.data.graphs import CONSTANT, Graphs, GraphSource
from graphcl_core.data.nodes import Nodes
from graphcl_core.data.view import View
from graphcl_core.data.wl_hash import hash_edges, hash_features, refine_colors

if TYPE_CHECKING:
    from graphcl_core.data.batch import GraphBatch, InputSpec
    from graphcl_core.data.connectivity import REVERSE_WEIGHT, ConnectivityEncoder
else:  # these import torch, which reading a file does not need
    __getattr__ = lazy_loader.attach(
        __name__,
        submod_attrs={"batch": ["GraphBatch", "InputSpec"], "connectivity": ["REVERSE_WEIGHT", "ConnectivityEncoder"]},
    )[0]
