"""What the caller holds of a staged call, and what a barrier holds of a GPU's work."""

import time
from datetime import timedelta
from typing import Any, NamedTuple

from torch import Tensor
from torch.futures import Future

from sumbox._library import Status, SumboxError
from sumbox.torch._compiler import opaque
from sumbox.torch._tensors import tensors_in
from sumbox.torch._work import Outcome, Work
from sumbox.torch.gpu._cuda import Runtime


@opaque
class StreamWork(Work):
    """As with NCCL, waiting orders the caller's stream, and does not block the host."""

    def __init__(
        self,
        outcome: Outcome,
        outputs: object,
        runtime: Runtime,
        spare_stream: Any,
        done: Any,
        held: list[object],
        blocks: bool,
    ) -> None:
        super().__init__(outcome, outputs)
        self._runtime, self._spare_stream, self._done = runtime, spare_stream, done
        self._held, self._blocks = held, blocks

    def wait(self, timeout: timedelta | None = None) -> bool:
        if self._blocks or timeout or self.outcome.is_done():
            super().wait(timeout)
        self.block_current_stream()
        return True

    def block_current_stream(self) -> None:
        self._runtime.current_stream().wait_event(self._done)
        self._held.clear()  # whatever reuses their memory on this stream comes later

    def get_future(self) -> Future[list[Tensor]]:
        if self._blocks or self.outcome.error:
            self.outcome.wait()
            if self.outcome.error:
                return super().get_future()
        self._spare_stream.wait_event(self._done)
        return self._runtime.future_after(self._spare_stream, list(tensors_in(self._outputs)))


class Staged(NamedTuple):
    outcome: Outcome
    done: Any  # its event

    def is_done(self) -> bool:
        return self.outcome.is_done()

    def wait(self) -> None:
        self.outcome.wait()


class Fence:
    """Event.synchronize() would spin, and for ever if the GPU hangs."""

    def __init__(self, runtime: Runtime, event: Any, seconds: float) -> None:
        self._runtime, self._event, self._seconds = runtime, event, seconds

    def is_done(self) -> bool:
        return self._runtime.has_passed(self._event)

    def wait(self) -> None:
        deadline, pause = time.monotonic() + self._seconds, 1e-5
        while not self.is_done():
            if time.monotonic() > deadline:
                raise SumboxError(
                    Status.TIMEOUT,
                    "timed out: this rank's GPU has not finished its work before a barrier, and "
                    f"the timeout is {self._seconds:g} s",
                )
            time.sleep(pause := min(1.2 * pause, 0.002))
