"""Augments all graphs once an epoch, and sends the device only row indices."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import groupby

import numpy as np
from torch.optim import Optimizer

from graphcl_core.backends.cuda.batch import BatchCapacity, DeviceFeatureTable, PaddedBatch
from graphcl_core.backends.cuda.cuda_graph import CudaGraphRunner
from graphcl_core.data import GraphBatch, Graphs, InputSpec
from graphcl_core.loader import Step, ViewLoader, sample_batches
from graphcl_core.methods import Method

REPLAYED_MODULES = {
    *(f"encoders.{name}" for name in ("gin", "gcn", "tempered", "resgcn", "molecular", "structure2vec")),
    *("losses.nt_xent", "methods.graphcl", "methods.gae", "methods.infomax", "methods.finetune"),
}
TRANSFER_BLOCK_SIZE = 12  # batches that are sent together; the host prepares the next ones meanwhile


class PaddedLoader(ViewLoader):
    batch_class = PaddedBatch
    _table = cached_property(lambda self: DeviceFeatureTable(self.graphs, self.spec))
    _capacities = cached_property(lambda self: dict[int, BatchCapacity]())  # by the number of graphs

    def __iter__(self) -> Iterator[GraphBatch]:
        batches = sample_batches(len(self.graphs), self.batch_size, self.rng)
        edits = self.sample_views(self.graphs)
        # An added edge would have no row in the table for its weight and direction.
        if self.spec.connectivity.is_trivial and all(view.features is self.graphs.node_features for view in edits):
            table, views = self._table, [self._table.index_view(view) for view in edits]
        else:
            table = DeviceFeatureTable(Graphs.concat([view.graphs for view in edits]), self.spec)
            views = table.split_views(len(edits))
        for _, group in groupby(batches, len):
            block = np.stack(list(group))
            capacity = self._reserve_capacity(BatchCapacity.measure(views, block))
            for start in range(0, len(block), TRANSFER_BLOCK_SIZE):
                for layout in table.build_layouts(views, block[start : start + TRANSFER_BLOCK_SIZE], capacity):
                    yield PaddedBatch(layout, table, capacity)

    def _reserve_capacity(self, needed: BatchCapacity) -> BatchCapacity:
        known = self._capacities.get(needed.graphs)
        if known is None or needed.nodes > known.nodes or needed.edges > known.edges:
            margin = 1.05 + 3 / needed.graphs**0.5  # so that a later, larger batch seldom needs a new capture
            known = BatchCapacity(needed.graphs, int(margin * needed.nodes), int(margin * needed.edges))
        self._capacities[needed.graphs] = known
        return known

    def prepare_step(self, method: Method, step: Step, optimizers: Sequence[Optimizer]) -> Step:
        is_cuda = self.spec.device.type == "cuda"
        return super().prepare_step(method, CudaGraphRunner(step, optimizers) if is_cuda else step, optimizers)


def can_replay(method: Method, spec: InputSpec) -> bool:
    """A replay skips Python code, so any component outside `REPLAYED_MODULES` uses the reference.

    So do weights and direction, whose padded form has been tested only on the CPU.
    """
    types = [type(module) for module in (*method.modules(), getattr(method, "loss", method))]
    names = {item.__module__.removeprefix("graphcl_core.") for item in types}
    return spec.connectivity.is_trivial and all(
        name in REPLAYED_MODULES or name.startswith("torch.nn.") for name in names
    )
