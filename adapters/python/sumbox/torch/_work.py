"""A call under way, as the package and as torch see it."""

import threading
from datetime import timedelta
from functools import partial

import torch
import torch.distributed as dist
from torch import Tensor
from torch.futures import Future

from sumbox._handle import GroupHandle
from sumbox.torch import _futures
from sumbox.torch._compiler import opaque
from sumbox.torch._tensors import tensors_in
from sumbox.torch._thread import Task

_SUCCESS, _COMM_ERROR = 0, 2  # torch's WorkResult


def backend_error(error: object) -> Exception:
    return dist.DistBackendError(f"sumbox: {error}")


class Outcome:
    """It holds no tensors, so that they are freed with the caller's Work."""

    def __init__(self, handle: GroupHandle | None = None) -> None:
        self.handle = handle
        self.ticket = 0  # of its latest step that was posted
        self.error: Exception | None = None
        self._ended = threading.Event()
        self._lock = threading.RLock()
        self._listeners: list[Task] = []

    def fail(self, error: Exception) -> None:
        self.error = self.error or error

    def end(self) -> None:
        with self._lock:
            while self._listeners:
                self._listeners.pop(0)()
            self._ended.set()

    def when_ended(self, listener: Task) -> bool:
        """False, and no call, if it has ended already."""
        with self._lock:
            if not self._ended.is_set():
                self._listeners.append(listener)
            return not self._ended.is_set()

    def is_done(self) -> bool:
        return self._ended.is_set()

    def has_ended(self, seconds: float | None) -> bool:
        return self._ended.wait(seconds)

    def wait(self) -> None:
        self._ended.wait()


def _completed(value: object) -> Future[object]:
    future: Future[object] = Future()
    future.set_result(value)
    return future


SUCCEEDED = Outcome()
SUCCEEDED.end()
_SUCCESSFUL_RESULT = _completed(_SUCCESS)


@opaque
class Work(dist.Work):
    """`outputs` is the call's first argument. `callbacks` is needed until the outcome has ended."""

    def __init__(
        self, outcome: Outcome, outputs: object, callbacks: _futures.Callbacks | None = None
    ) -> None:
        super().__init__()
        self.outcome, self._outputs, self._callbacks = outcome, outputs, callbacks

    def wait(self, timeout: timedelta | None = None) -> bool:
        """Its own timeout leaves the collective running. The group's timeout fails it."""
        outcome = self.outcome
        if outcome.handle and not outcome.is_done():
            outcome.handle.check_process()
            seconds = timeout.total_seconds() if timeout and timeout > timedelta(0) else None
            if not outcome.has_ended(seconds):
                delay = outcome.handle.poll(outcome.ticket) if outcome.ticket else None
                raise backend_error(f"{delay or 'timed out'}, and the timeout is {seconds:g} s")
        if outcome.error:
            raise backend_error(outcome.error) from outcome.error
        return True

    def get_future(self) -> Future[list[Tensor]]:
        trigger: Future[None] = Future()
        # DDP would take set_exception() for success. A callback that raises sets a real error.
        future = trigger.then(lambda _: self.result())
        complete = partial(trigger.set_result, None)
        if self._callbacks and self.outcome.when_ended(partial(self._callbacks.run, complete)):
            _futures.adopt(future, self._callbacks)
        else:
            complete()
        return future

    def get_future_result(self) -> Future[object]:
        """By this the flight recorder learns that the call has ended."""
        outcome = self.outcome
        if outcome is SUCCEEDED:
            return _SUCCESSFUL_RESULT
        future: Future[object] = Future()

        def complete() -> None:
            future.set_result(_COMM_ERROR if outcome.error else _SUCCESS)

        if not outcome.when_ended(complete):
            complete()
        return future

    def result(self) -> list[Tensor]:
        self.wait()
        return list(tensors_in(self._outputs))

    def synchronize(self) -> None:
        self.wait()

    def block_current_stream(self) -> None:
        self.wait()

    def is_completed(self) -> bool:
        return self.outcome.is_done()

    def is_success(self) -> bool:
        return self.outcome.error is None

    def exception(self) -> Exception | None:
        return self.outcome.error and backend_error(self.outcome.error)


@opaque
class Works(dist.Work):
    """Several of Gloo's or NCCL's, as one."""

    def __init__(self, works: list[dist.Work]) -> None:
        super().__init__()
        self._works = works

    def wait(self, timeout: timedelta | None = None) -> bool:
        return all(work.wait(timeout or timedelta(0)) for work in self._works)

    def is_completed(self) -> bool:
        return all(work.is_completed() for work in self._works)

    def get_future(self) -> Future[list[Future[object]]]:
        return torch.futures.collect_all([work.get_future() for work in self._works])
