"""The CPU backend: compiled kernels, node merging and fused modules."""

from graphcl_core.backends.cpu.batch import CpuLoader
from graphcl_core.backends.cpu.substitution import list_substitutions
