"""InfoGraph and MVGRL with one row for all nodes whose states are equal. Their node head takes most of a step."""

import math
from collections.abc import Iterator

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from graphcl_core.backends.cpu.batch import MergedBatch
from graphcl_core.data import GraphBatch
from graphcl_core.data.wl_hash import combine_hashes, factorize_hashes
from graphcl_core.encoders import Encoder
from graphcl_core.losses import compute_jensen_shannon
from graphcl_core.methods.infograph import InfoGraphMethod
from graphcl_core.methods.mvgrl import MVGRLMethod


class MergedStates:
    """`nodes` has the distinct node embeddings, and `graphs` the graph embeddings."""

    def __init__(self, encoder: Encoder, batch: GraphBatch) -> None:
        merged, states, rows = MergedBatch.wrap(batch), [], []

        def record_layers() -> Iterator[Tensor]:
            for x in encoder.propagate(merged):
                states.append(x)
                rows.append(merged.layer.row_of_node)
                yield x

        self.graphs, self.graph_index = encoder.pool(record_layers(), merged), batch.graph_index
        colors = np.zeros(len(self.graph_index), np.uint64)
        combine_hashes(colors, np.stack(rows, axis=1))  # equal rows in one layer may differ in the layer before
        self.row_of_node, first_node, self.counts = map(torch.from_numpy, factorize_hashes(colors))
        pairs = zip(states, map(torch.from_numpy, rows), strict=True)
        self.nodes = torch.cat([x.index_select(0, indices[first_node]) for x, indices in pairs], dim=1)

    def compute_jensen_shannon(self, scores: Tensor) -> Tensor:
        positives = scores.flatten().index_select(0, self.row_of_node * scores.shape[1] + self.graph_index)
        negative_sum = (self.counts.to(scores) @ F.softplus(scores)).sum() - F.softplus(positives).sum()
        negative_mean = negative_sum / (len(positives) * (scores.shape[1] - 1))
        return F.softplus(-positives).mean() + negative_mean - 2 * math.log(2)


class MergedInfoGraph(InfoGraphMethod):
    def compute_loss(self, batch: GraphBatch) -> dict[str, Tensor]:
        states = MergedStates(self.encoder, batch)
        return {"loss": states.compute_jensen_shannon(self.node_head(states.nodes) @ self.head(states.graphs).T)}


class MergedMVGRL(MVGRLMethod):
    """The diffusion reaches too far for many of its nodes to be equal, so only the other view is merged."""

    def compute_loss(self, batch: GraphBatch) -> dict[str, Tensor]:
        local, (encoder, view) = MergedStates(self.encoder, batch), self.list_branches(batch)[1]
        states = list(encoder.propagate(view))
        first = local.compute_jensen_shannon(self.node_head(local.nodes) @ self.head(encoder.pool(states, batch)).T)
        scores = self.node_head(torch.cat(states, dim=1)) @ self.head(local.graphs).T
        return {"loss": first + compute_jensen_shannon(scores, batch.graph_index)}
