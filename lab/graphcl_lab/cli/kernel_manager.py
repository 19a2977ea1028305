"""The dashboard's kernel manager, which Voila extends with a pool of preheated kernels."""

from jupyter_server.services.kernels.kernelmanager import AsyncMappingKernelManager


class DashboardKernelManager(AsyncMappingKernelManager):
    def __init__(self, **options: object) -> None:
        super().__init__(**options)
        self._checked_ids: set[str] = set()

    @property
    def is_preheated(self) -> bool:
        """Whether each kernel in Voila's pool, if it has one, has run the notebook or has failed."""
        entries = [entry for pool in getattr(self, "_pools", {}).values() for entry in pool]
        return all(entry.done() and (entry.exception() or entry.result()["task"].done()) for entry in entries)

    async def cull_kernel_if_idle(self, kernel_id: str) -> None:
        """Skip a kernel's first check: one that has just left the pool is idle, and its page has not yet connected."""
        if kernel_id in self._checked_ids:
            await super().cull_kernel_if_idle(kernel_id)
        self._checked_ids.add(kernel_id)
