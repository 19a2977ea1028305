"""Faster implementations of the reference modules. Each is used only after it has matched the reference."""

from graphcl_core.backends.selection import select_backend
