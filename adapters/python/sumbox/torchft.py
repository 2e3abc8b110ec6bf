"""The process group for torchft, with which a job goes on when a replica dies."""

from datetime import timedelta

import torch.distributed as dist
from torchft.process_group import ProcessGroupWrapper

from sumbox.torch._create import create_router
from sumbox.torch._patches import process_group
from sumbox.torch._router import Router
from sumbox.torch._setup import Setup

__all__ = ["ProcessGroupSumbox"]

# A quorum's replicas all learn of it at once. If they fail to meet, torchft forms another.
_MEETING_TIMEOUT = timedelta(seconds=4)


class ProcessGroupSumbox(ProcessGroupWrapper):
    """Takes the place of torchft's ProcessGroupGloo or ProcessGroupNCCL.

    `timeout` bounds a collective that waits for a replica which is alive but late. One that is
    killed or frozen fails the step within seconds, whatever the timeout.
    """

    def __init__(self, timeout: timedelta = timedelta(seconds=60)) -> None:
        super().__init__(timeout)
        self._router: Router | None = None

    def _create_pg(self, store: dist.Store, rank: int, world_size: int) -> dist.ProcessGroup:
        self._router = None
        setup = Setup(
            store,
            rank,
            world_size,
            self._timeout,
            outlives_ranks=True,
            meeting_timeout=_MEETING_TIMEOUT,
        )
        self._router = create_router(setup)
        return process_group(self._router)

    def getBackendName(self) -> str:
        return "torchft-sumbox"

    def errored(self) -> Exception | None:
        """Torchft asks before it commits a step. A CUDA call may fail after its wait()."""
        if self._router is None:
            return None
        self._router.synchronize()
        return self._router.error

    def set_timeout(self, timeout: timedelta) -> None:
        super().set_timeout(timeout)
        if self._router:
            self._router.native.set_timeout(timeout)

    def shutdown(self) -> None:
        if self._router:
            self._router.shutdown()
        super().shutdown()

    def info(self) -> dict[str, int]:
        """The counters of the current quorum's group."""
        return self.parent.info()
