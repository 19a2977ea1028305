"""A step of these small models is hundreds of tiny kernels. Captured as a CUDA graph, it costs one launch."""

import threading
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
from torch import Tag, Tensor
from torch.optim import Optimizer
from torch.utils._python_dispatch import TorchDispatchMode

from graphcl_core.backends.cuda.batch import PaddedBatch
from graphcl_core.data import GraphBatch
from graphcl_core.loader import Step
from graphcl_core.runtime import TORCH_RNG_LOCK

_latest_graphs = threading.local()  # by device


@cache
def _get_capture_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device, priority=-1)  # from another pool than the streams that runs use


class HostAccessDetector(TorchDispatchMode):
    """Detects operations that a CUDA graph cannot contain: they move data between devices or read it on the host."""

    found = False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if func is torch.ops.aten.index.Tensor:  # its tag applies only to boolean masks
            self.found |= any(index is not None and index.dtype == torch.bool for index in args[1])
        else:
            self.found |= bool({Tag.data_dependent_output, Tag.dynamic_output_shape}.intersection(func.tags))
        tensors = [item for item in (*args, result) if isinstance(item, Tensor) and item.ndim]
        self.found |= func is torch.ops.aten.lift_fresh.default or len({item.device for item in tensors}) > 1
        return result


@dataclass
class CapturedStep:
    signature: tuple
    layout: Tensor  # the graph's input buffer
    graph: torch.cuda.CUDAGraph
    metrics: dict[str, Tensor]


class CudaGraphRunner:
    """Runs `step` eagerly for the first batch of each shape, and then replays it."""

    def __init__(self, step: Step, optimizers: Sequence[Optimizer]) -> None:
        self.step, self.groups = step, [group for optimizer in optimizers for group in optimizer.param_groups]
        self.captured: dict[int, CapturedStep] = {}  # by the number of graphs
        self.is_capturable: bool | None = None

    def __call__(self, batch: GraphBatch) -> dict[str, Tensor]:
        assert isinstance(batch, PaddedBatch)
        if self.is_capturable is False:
            return self.step(batch)
        signature = (batch.table, batch.capacity, [group["lr"] for group in self.groups])  # a graph fixes all three
        known = self.captured.get(batch.graph_count)
        with TORCH_RNG_LOCK:  # a replay uses the global generator, which no thread may do during a capture
            if known and known.signature == signature:
                known.layout.copy_(batch.layout)
                known.graph.replay()
                return {name: value.clone() for name, value in known.metrics.items()}
            device = batch.layout.device
            main_stream, capture_stream = torch.cuda.current_stream(device), _get_capture_stream(device)
            static_batch = PaddedBatch(batch.layout.clone(), batch.table, batch.capacity)
            capture_stream.wait_stream(main_stream)
            with torch.cuda.stream(capture_stream), torch.autograd.set_multithreading_enabled(False):
                with HostAccessDetector() if self.is_capturable is None else nullcontext() as detector:
                    metrics = self.step(batch)
                main_stream.wait_stream(capture_stream)
                self.is_capturable = not (detector and detector.found)
                if self.is_capturable:
                    self.captured[batch.graph_count] = self._capture(static_batch, signature)
            return {name: value.clone() for name, value in metrics.items()}

    def _capture(self, batch: PaddedBatch, signature: tuple) -> CapturedStep:
        graph, latest, device = torch.cuda.CUDAGraph(), vars(_latest_graphs), str(batch.layout.device)
        for group in self.groups:
            group["capturable"] = True
        # A thread replays one graph at a time, so its graphs can share a memory pool.
        graph.capture_begin(latest[device].pool() if device in latest else None, capture_error_mode="thread_local")
        try:
            metrics = self.step(batch)
        finally:
            graph.capture_end()
            for group in self.groups:
                group["capturable"] = False
        latest[device] = graph
        return CapturedStep(signature, batch.layout, graph, metrics)

    def __del__(self) -> None:
        with TORCH_RNG_LOCK:  # a graph unregisters from the global generator
            self.captured.clear()
