"""Encodes edge weights and direction as the weights and attributes of messages."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from graphcl_core.data.graphs import Graphs

REVERSE_WEIGHT = 0.4  # not 1, so that a node can tell its successors from its predecessors


@dataclass(frozen=True)
class ConnectivityEncoder:
    """A weight w becomes asinh(w / `weight_scale`), scaled to 1 at w = `weight_scale`: linear near 0, and logarithmic
    for large weights. A directed edge also sends a message backward, times `reverse_weight`.
    """

    weight_scale: float | None = None  # the median absolute weight; None ignores weights
    directed: bool = False
    reverse_weight: float = REVERSE_WEIGHT
    adds_attributes: bool = False  # whether messages also carry their weight and direction as edge attributes

    @classmethod
    def fit(cls, graphs: Graphs, reverse_weight: float, adds_attributes: bool) -> ConnectivityEncoder:
        weights = graphs.edge_weights
        scale = float(np.median(np.abs(weights))) or 1.0 if weights is not None and len(weights) else None
        return cls(scale, graphs.directed, reverse_weight, adds_attributes)

    @property
    def weighted(self) -> bool:
        return self.weight_scale is not None

    @property
    def is_trivial(self) -> bool:
        return not (self.weighted or self.directed)

    @property
    def width(self) -> int:
        """The number of edge attributes that `encode` appends."""
        return (1 + 3 * self.weighted) * (1 + self.directed) if self.adds_attributes and not self.is_trivial else 0

    def encode(self, weights: Tensor | None, features: Tensor) -> tuple[Tensor | None, Tensor]:
        """Return the weights [edges, sides] and attributes [edges, sides, width] of each edge's messages.

        Side 0 arrives at the edge's first node, and the last side at its second node. An undirected edge has one side.
        """
        if self.is_trivial:
            return None, features[:, None]
        ones = features.new_ones(len(features))
        weights = ones if weights is None else weights
        scaled = (weights / self.weight_scale).asinh() / math.asinh(1) if self.weight_scale else ones
        # Summed at a node, these give its degree, and the mean and variance of its weights by sign.
        basis = torch.stack([ones, scaled.relu(), (-scaled).relu(), scaled.square()][: 1 + 3 * self.weighted], dim=1)
        basis = basis if self.adds_attributes else basis[:, :0]
        if not self.directed:
            return scaled[:, None], torch.cat([features, basis], dim=1)[:, None]
        zeros = torch.zeros_like(basis)
        sides = [torch.cat([features, *parts], dim=1) for parts in ((basis, zeros), (zeros, basis))]
        return torch.stack([self.reverse_weight * scaled, scaled], dim=1), torch.stack(sides, dim=1)

    def list_messages(
        self, edges: Tensor, weights: Tensor | None, attributes: Tensor
    ) -> tuple[Tensor, Tensor, Tensor | None]:
        """`edge_index`, `edge_attr` and `edge_weight` for `edges` [2, edges] and the result of `encode`."""
        sides = [-1, 0] if self.reverse_weight or not self.directed else [-1]
        return (
            torch.cat([edges.flip(0) if side == 0 else edges for side in sides], dim=1),
            torch.cat([attributes[:, side] for side in sides]),
            None if weights is None else torch.cat([weights[:, side] for side in sides]),
        )
