"""Torch's own way to outlive a rank: init_process_group(enable_reconfigure=True)."""

import secrets
from dataclasses import replace
from typing import Any

import torch.distributed as dist

from sumbox.torch._backend import Backend
from sumbox.torch._compiler import opaque
from sumbox.torch._create import create_router
from sumbox.torch._native import register
from sumbox.torch._setup import Setup
from sumbox.torch._work import SUCCEEDED, Work


@opaque
class _ReconfigurableBackend(Backend):
    supports_reconfigure = True

    def __init__(self, setup: Setup) -> None:
        super().__init__(replace(setup, outlives_ranks=True), None)
        # A set of handles is put in the order of the ranks that they began with.
        self._handle = f"sumbox:{setup.rank:010}:{secrets.token_hex(16)}"

    def get_reconfigure_handle(self) -> str:
        return self._handle

    def reconfigure(self, options: Any) -> dist.Work:
        handles = options.handles if isinstance(options.handles, list) else sorted(options.handles)
        if handles.count(self._handle) != 1:
            raise RuntimeError(
                f"sumbox: the handles must have this rank's own once, and have it "
                f"{handles.count(self._handle)} times: take it from get_reconfigure_handle()"
            )
        if self._has_router():
            self.shutdown()
            del self.router
        self.setup = replace(self.setup, rank=handles.index(self._handle), size=len(handles))
        store = dist.PrefixStore(f"reconfigure {options.uuid}", self.setup.store)
        self.router = create_router(
            replace(self.setup, store=store, meeting_timeout=options.timeout)
        )
        return Work(SUCCEEDED, ())


@opaque
class ReconfigurableGroup(dist.ProcessGroup):
    """A plain group would keep the rank and size that it began with."""

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup.store, setup.rank, setup.size)
        self._backend = _ReconfigurableBackend(setup)
        custom = (dist.ProcessGroup.BackendType.CUSTOM, self._backend)
        register(self, {"cpu": custom, "cuda": custom})

    def getRank(self) -> int:
        return self._backend.setup.rank

    def getSize(self) -> int:
        return self._backend.setup.size
