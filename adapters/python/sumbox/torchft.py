"""The process group for torchft, with which a job goes on when a replica dies."""

from collections.abc import Callable
from datetime import timedelta

import torch.distributed as dist
from torch import Tensor
from torch.futures import Future
from torchft.process_group import ProcessGroupWrapper

from sumbox.torch._create import create_router
from sumbox.torch._patches import process_group
from sumbox.torch._router import Router
from sumbox.torch._setup import Setup

__all__ = ["ProcessGroupSumbox"]

# A quorum's replicas all learn of it at once. If they fail to meet, torchft forms another.
_MEETING_TIMEOUT = timedelta(seconds=4)


class _QuietWork(dist.Work):
    """Keeps its failure for errored(), as a Work of NCCL's does. Torchft's DistributedDataParallel
    does not survive one that raises."""

    def __init__(self, work: dist.Work, tensors: list[Tensor], router: Router) -> None:
        super().__init__()
        self._work, self._tensors, self._router = work, tensors, router

    def wait(self, timeout: timedelta | None = None) -> bool:
        self._quietly(lambda: self._work.wait(timeout or timedelta(0)))
        return True

    def get_future(self) -> Future[list[Tensor]]:
        return self._work.get_future().then(lambda future: self._quietly(future.value))

    def is_completed(self) -> bool:
        return self._work.is_completed()

    def block_current_stream(self) -> None:
        self._quietly(self._work.block_current_stream)

    def _quietly(self, step: Callable[[], object]) -> list[Tensor]:
        try:
            step()
        except RuntimeError as error:
            self._router.error = self._router.error or error
        return self._tensors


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

    def allreduce(self, tensors: list[Tensor], opts: object) -> dist.Work:
        work = super().allreduce(tensors, opts)
        assert self._router is not None
        return _QuietWork(work, tensors, self._router)

    def getBackendName(self) -> str:
        return "torchft-sumbox"

    def errored(self) -> Exception | None:
        """Torchft asks before it commits a step. Only this tells of a failed all-reduce."""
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
