"""Applies an augmentation to a PyTorch Geometric `Data` object."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import torch

from graphcl_core.data import Graphs, View

if TYPE_CHECKING:
    from torch_geometric.data import Data


@dataclass(frozen=True)
class PygTransform:
    """Returns a new `Data`. Node and edge attributes follow their rows, and all other attributes are kept.

    In an undirected graph, both directions of an edge change together. A masked node's `x` is zero. An added edge has
    zero attributes, and the `edge_weight` of a random edge.
    """

    augment: Callable[[Graphs, int], View]

    def __call__(self, data: Data) -> Data:
        if hasattr(data, "to_data_list"):
            return type(data).from_data_list([self(item) for item in data.to_data_list()])
        graphs, edge_index = Graphs.from_pyg([data]).drop_labels(), data.edge_index
        view = self.augment(graphs, int(torch.randint(2**62, ())))
        result = data.clone()
        if edge_index is not None:
            _apply_edge_edits(view, result)
        for name, values in view.features.arrays.items():
            if values is not graphs.node_features.arrays[name] and name in ("x", "pos"):
                dtype = data[name].dtype if data[name].is_floating_point() else None
                result[name] = torch.from_numpy(values).to(data[name].device, dtype).reshape(data[name].shape)
        if data.x is not None:
            result.x[torch.from_numpy(view.masked_nodes)] = 0
        elif "num_nodes" not in result:
            result.num_nodes = graphs.num_nodes
        return result.subgraph(torch.from_numpy(view.kept_nodes).to(getattr(edge_index, "device", None)))


def _apply_edge_edits(view: View, data: Data) -> None:
    graphs, pairs = view.original, data.edge_index.numpy(force=True).T
    keys = (pairs if graphs.directed else np.sort(pairs, axis=1)) @ [graphs.num_nodes, 1]
    rows = pd.Index(graphs.edges @ np.array([graphs.num_nodes, 1])).get_indexer(keys)  # -1 for a self-loop
    if view.weights is not None:
        factors = np.append(view.weights / graphs.get_weights(), 1)[rows]
        data.edge_weight = data.edge_weight * torch.from_numpy(factors).to(data.edge_weight).view_as(data.edge_weight)
    is_kept, added = torch.from_numpy(~np.append(view.cut_edges, False)[rows]), torch.from_numpy(view.added_edges).T
    copies = 1 if graphs.directed else 2
    added_weights = torch.from_numpy(view.graphs.get_weights()[view.graphs.num_edges - added.shape[1] :]).repeat(copies)
    for name in set(data.edge_attrs()) - {"edge_index"}:
        values = data[name][is_kept]
        filler = values.new_zeros(copies * added.shape[1], *values.shape[1:])
        data[name] = torch.cat([values, added_weights.to(values).view_as(filler) if name == "edge_weight" else filler])
    added = torch.cat([added, added.flip(0)][:copies], dim=1).to(data.edge_index)
    data.edge_index = torch.cat([data.edge_index[:, is_kept], added], dim=1)
