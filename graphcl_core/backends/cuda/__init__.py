"""The CUDA backend: padded batches of one shape, and steps that are replayed as CUDA graphs."""

from graphcl_core.backends.cuda.loader import PaddedLoader, can_replay
