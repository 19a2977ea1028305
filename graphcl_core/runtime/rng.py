"""Seeds torch's global generators for a block of work, without changing the caller's random state."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch

TORCH_RNG_LOCK = threading.RLock()


@contextmanager
def seed_torch(seed: int, device: torch.device) -> Iterator[Callable[[], bool]]:
    """Yields a function that returns whether the block has drawn a random number."""
    generators = [torch.default_generator]
    if device.type == "cuda":
        torch.cuda.init()
        generators.append(torch.cuda.default_generators[torch.cuda.device(device).idx])
    with TORCH_RNG_LOCK:
        saved_states = [generator.get_state() for generator in generators]
        seeded_states = [generator.manual_seed(seed).get_state() for generator in generators]
        try:
            yield lambda: not torch.cat(seeded_states).equal(torch.cat([item.get_state() for item in generators]))
        finally:
            for generator, state in zip(generators, saved_states, strict=True):
                generator.set_state(state)
