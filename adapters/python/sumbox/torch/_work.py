"""A collective under way."""

import threading
from collections.abc import Callable
from datetime import timedelta
from functools import partial

import torch.distributed as dist
from torch import Tensor
from torch.futures import Future

from sumbox._handle import GroupHandle


class Work(dist.Work):
    def __init__(
        self,
        handle: GroupHandle,
        outputs: list[Tensor],
        queue_callbacks: Callable[[Callable[[], None]], None],
        close_span: Callable[[], None] | None,
    ) -> None:
        super().__init__()
        self.ticket = 0  # of its latest step that was posted
        self._handle, self._outputs, self._queue_callbacks = handle, outputs, queue_callbacks
        self._close_span = close_span
        self._error: Exception | None = None
        self._ended = threading.Event()
        self._lock = threading.Lock()
        self._triggers: list[Future[list[Tensor]]] = []

    def fail(self, error: Exception) -> None:
        self._error = self._error or error

    def end(self) -> None:
        if self._close_span:
            self._close_span()
        with self._lock:
            self._ended.set()
        while self._triggers:
            self._queue_callbacks(partial(self._triggers.pop(0).set_result, self._outputs))

    def has_ended(self, seconds: float | None) -> bool:
        return self._ended.wait(seconds)

    # The rest is torch's interface.

    def wait(self, timeout: timedelta | None = None) -> bool:
        """Its own timeout leaves the collective running. The group's timeout fails it."""
        self._handle.check_process()
        seconds = timeout.total_seconds() if timeout and timeout > timedelta(0) else None
        if not self.has_ended(seconds):
            delay = self._handle.poll(self.ticket) if self.ticket else None
            message = f"sumbox: {delay or 'timed out'}, and the timeout is {seconds:g} s"
            raise dist.DistBackendError(message)
        if error := self.exception():
            raise error from self._error
        return True

    def get_future(self) -> Future[list[Tensor]]:
        trigger: Future[list[Tensor]] = Future(
            devices=list({tensor.device for tensor in self._outputs if tensor.is_cuda})
        )
        # DDP would take set_exception() for success. A callback that raises sets a real error.
        future = trigger.then(lambda _: self.result())
        with self._lock:
            if not self._ended.is_set():
                self._triggers.append(trigger)
                return future
        trigger.set_result(self._outputs)
        return future

    def result(self) -> list[Tensor]:
        self.wait()
        return self._outputs

    def synchronize(self) -> None:
        self.wait()

    def block_current_stream(self) -> None:
        self.wait()

    def is_completed(self) -> bool:
        return self._ended.is_set()

    def is_success(self) -> bool:
        return self._error is None

    def exception(self) -> Exception | None:
        return dist.DistBackendError(f"sumbox: {self._error}") if self._error else None
