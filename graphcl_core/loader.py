"""Shuffles, augments and collates graphs into the batches of an epoch."""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
from torch import Tensor, nn
from torch.optim import Optimizer

from graphcl_core.augmentations import Augmentation, Identity
from graphcl_core.data import GraphBatch, Graphs, InputSpec, View
from graphcl_core.methods import Method
from graphcl_core.runtime import seed_torch

type Step = Callable[[GraphBatch], dict[str, Tensor]]
AUGMENTATION_BLOCK_SIZE = 500_000  # nodes plus edges; one call for each batch would be mostly overhead


def count_batches(graph_count: int, batch_size: int) -> int:
    return max(min(-(-graph_count // batch_size), graph_count // 2), 1)


def sample_batches(graph_count: int, batch_size: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Shuffled graph indices in batches of near-equal size, so that no batch has one graph and no negatives."""
    return np.array_split(rng.permutation(graph_count), count_batches(graph_count, batch_size))


class ViewLoader:
    """Each iteration is one epoch. A batch holds one view of its graphs for each augmentation in `views`."""

    batch_class: type[GraphBatch] = GraphBatch

    def __init__(
        self, graphs: Graphs, views: Sequence[Augmentation], spec: InputSpec, batch_size: int, seed: int
    ) -> None:
        self.is_built_in = all(view.is_built_in for view in views)
        # Only a user-defined augmentation can read the extra columns, which are slow to copy.
        self.graphs = replace(graphs, extras={}) if self.is_built_in else graphs
        self.views, self.spec, self.batch_size, self.rng = views, spec, batch_size, np.random.default_rng(seed)

    def __len__(self) -> int:
        return count_batches(len(self.graphs), self.batch_size)

    def __iter__(self) -> Iterator[GraphBatch]:
        batches = sample_batches(len(self.graphs), self.batch_size, self.rng)
        has_equal_views = all(type(view) is Identity for view in self.views)
        block_length = AUGMENTATION_BLOCK_SIZE * len(batches) // (self.graphs.num_nodes + self.graphs.num_edges)
        # A user-defined augmentation may be slow, and a long block would delay a pause or a stop.
        block_length = max(block_length, 1) if self.is_built_in else 1
        for start in range(0, len(batches), block_length):
            block = batches[start : start + block_length]
            indices = np.concatenate(block)
            is_whole_set = len(block) == len(batches)  # then nothing is copied, and the adjacency lists stay cached
            originals = self.graphs if is_whole_set else self.graphs[indices]
            views = Graphs.concat([view.graphs for view in self.sample_views(originals)])
            view_starts = np.arange(0, len(views), len(indices))[:, None]
            rows = (indices if is_whole_set else np.arange(len(indices))) + view_starts
            batch_rows = np.split(rows, np.cumsum([len(batch) for batch in block[:-1]], dtype=int), axis=1)
            for graph_ids, graphs in zip(block, [views[item.ravel()] for item in batch_rows], strict=True):
                yield self.batch_class.collate(graphs, self.spec, len(self.views), graph_ids, has_equal_views)

    def sample_subset(self, fraction: float) -> Self:
        """A loader for a random `fraction` of the graphs, and at least one full batch."""
        subset, count = copy.copy(self), max(int(fraction * len(self.graphs)), self.batch_size)
        subset.graphs = self.graphs[self.rng.permutation(len(self.graphs))[:count]]
        return subset

    def sample_views(self, graphs: Graphs) -> list[View]:
        seed = self._draw_seed()  # a user-defined augmentation may draw from torch
        with nullcontext() if self.is_built_in else seed_torch(seed, self.spec.device):
            return [augment(graphs, self.rng) for augment in self.views]

    def _draw_seed(self) -> int:
        return int(self.rng.integers(2**63))

    def prepare_step(self, method: Method, step: Step, optimizers: Sequence[Optimizer]) -> Step:
        """Seed torch for each call of `step`, for example for dropout.

        Torch's generator is global, so seeding takes a lock. It is skipped if the first step drew no random number.
        """
        is_stochastic: bool | None = None

        def run_seeded_step(batch: GraphBatch) -> dict[str, Tensor]:
            nonlocal is_stochastic
            seed = self._draw_seed()
            if is_stochastic is False:
                return step(batch)
            with seed_torch(seed, self.spec.device) as has_drawn:
                metrics = step(batch)
                is_stochastic = is_stochastic or has_drawn()
            return metrics

        return run_seeded_step


class Backend(NamedTuple):
    """A module, and the loader whose batches it takes."""

    name: str
    module: nn.Module
    loader_class: type[ViewLoader] = ViewLoader
