"""Posts a group's collectives in the order of the calls, and ends them in the background."""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from ctypes import byref, c_int64, c_uint64
from dataclasses import dataclass
from functools import partial

from torch import Tensor

from sumbox._handle import GroupHandle
from sumbox._library import Collective, Status, SumboxError, library
from sumbox.torch import _interrupts
from sumbox.torch._futures import Callbacks
from sumbox.torch._order import Pending
from sumbox.torch._steps import Step
from sumbox.torch._thread import CLOSE_SECONDS, Task, Thread
from sumbox.torch._work import Outcome, backend_error

# A callback that starts no collective for this long may be waiting for a call that is behind it.
PLACE_SECONDS = 10.0
_FIRST_WAIT_MS = 100  # Python handles no signal meanwhile


@dataclass(frozen=True)
class Plan:
    steps: list[Step]
    timeout: float
    after: Sequence[Pending] = ()
    scatters: bool = False


class Pipeline:
    def __init__(
        self,
        handle: GroupHandle,
        seconds_for: Callable[[object], float],
        on_failure: Callable[[Exception], None],
    ) -> None:
        self.handles = [handle]  # and later the one for reduce-scatters
        self._seconds_for, self._on_failure = seconds_for, on_failure
        self._order = threading.RLock()  # a signal's handler may call in
        self._is_closed = False
        self._unposted: set[object] = set()  # calls and callbacks' places, with the sender
        self._under_way: set[Outcome] = set()
        self._last_end = 0.0
        self._callbacks_running: set[Task] = set()
        self._place: threading.Event | None = None  # that the sender holds for a callback
        self._own_place: threading.Event | None = None  # of the callback that is running
        self._calls = 0  # other than from callbacks
        self._calls_before_callback = 0  # as of the call whose futures are being completed
        # A mesh has many groups of one rank, and seldom uses them.
        is_lazy = handle.info()["size"] == 1
        self._sender = Thread("sender", is_lazy)  # posts the calls that had to wait for others
        self._receiver = Thread("receiver", is_lazy)  # waits for the box
        self._futures = Thread("futures", is_lazy)
        self._callbacks = Thread("callbacks", is_lazy=True)  # those that have a place
        _interrupts.watch()

        # Taken by index, the functions have no argument types to check on every call.
        self._raw_post, self._raw_wait = library()["sumbox_post"], library()["sumbox_wait"]
        self._all_reduce, self._ticket = Collective(), c_uint64()
        self._post_arguments = (handle.pointer, byref(self._all_reduce), byref(self._ticket))
        self._wait_arguments = (handle.pointer, self._ticket, c_int64(_FIRST_WAIT_MS))

    def run_if_idle(self, tensor: Tensor, arithmetic: tuple[int, int], options: object) -> bool:
        """A blocking all-reduce in place, with no bookkeeping. False if it must be submitted."""
        if not self._order.acquire(False):
            return False
        try:
            if self._unposted or self._under_way or self._callbacks_running or self._is_closed:
                return False
            collective = self._all_reduce
            collective.input = collective.output = tensor.data_ptr()
            collective.count = tensor.numel()
            collective.type, collective.op = arithmetic
            if self._raw_post(*self._post_arguments):
                return False  # submitting it will say why
            self._calls += 1
            if self._raw_wait(*self._wait_arguments):
                self.handles[0].finish(self._ticket.value, self._seconds_for(options))
            return True
        except SumboxError as error:
            self._fail(Outcome(), error)
            raise backend_error(error) from error
        except BaseException as error:  # Ctrl-C: the tensor may be freed next
            self.abort(type(error).__name__)
            raise
        finally:
            self._order.release()

    def submit(
        self, plan: Plan, is_blocking: bool, close_span: Task | None = None
    ) -> tuple[Outcome, Callbacks]:
        """The profiler takes a span for a collective's only if another thread closes it."""
        outcome = Outcome(handle := self.handles[-1 if plan.scatters else 0])
        if close_span:
            outcome.when_ended(close_span)
        post = partial(self._post, handle, plan, outcome)
        own_tasks: list[Task] = []
        has_place = self._callbacks.is_current()
        for earlier in list(self._under_way) if has_place else ():
            earlier.wait()
        calls = self._count_call()
        try:
            with self._order:
                if self._is_closed and not has_place:
                    outcome.fail(SumboxError(Status.INVALID, "this process group was destroyed"))
                    outcome.end()
                elif has_place and self._place is not self._own_place:
                    raise _overtaken()
                elif not has_place and (plan.after or self._unposted):
                    self._unposted.add(outcome)
                    self._sender.add(partial(post, self._receiver.add))
                elif has_place or (is_blocking and not (self._under_way or close_span)):
                    post(own_tasks.append)  # waiting here saves two hand-overs between threads
                else:
                    post(self._receiver.add)
            for task in own_tasks:
                task()
        except BaseException as error:  # Ctrl-C: the buffers may be freed next
            self.abort(str(error) or type(error).__name__)
            outcome.fail(SumboxError(Status.ABORTED, type(error).__name__))
            self._end(outcome)
            raise
        if self._futures.is_current():
            outcome.wait()  # its future would be completed only after the caller's callback
        return outcome, Callbacks(partial(self._complete_futures, calls), self._reserve_place)

    def _is_in_callback(self) -> bool:
        return self._callbacks.is_current() or self._futures.is_current()

    def has_place(self) -> bool:
        """Whether the caller is a callback, which comes after all that is posted and no more."""
        return self._callbacks.is_current()

    def abort(self, reason: str) -> None:
        for handle in self.handles:
            handle.abort(reason)

    def close(self) -> None:
        """Gives what is under way some time to end."""
        with self._order:
            self._is_closed = True
        deadline = time.monotonic() + CLOSE_SECONDS
        try:
            while (self._unposted or self._under_way) and not self._is_in_callback():
                if time.monotonic() > deadline:
                    self.abort("it left with collectives unfinished")
                    break
                time.sleep(0.001)
        except BaseException as error:
            self.abort(type(error).__name__)
            raise
        finally:
            for thread in (self._sender, self._receiver, self._futures, self._callbacks):
                thread.stop()
            for handle in self.handles:
                handle.close()

    def _post(
        self, handle: GroupHandle, plan: Plan, outcome: Outcome, later: Callable[[Task], None]
    ) -> None:
        is_interrupted = _interrupts.since_now()
        self._under_way.add(outcome)
        try:
            for earlier in plan.after:
                earlier.wait()
            for step in plan.steps:
                with ExitStack() as entered:
                    outcome.ticket = handle.post(entered.enter_context(step))
                    posted = entered.pop_all()
                wait = partial(handle.finish, outcome.ticket, plan.timeout, is_interrupted)
                later(partial(self._finish, outcome, posted, wait))
        except Exception as error:
            self._fail(outcome, error)  # or the other ranks would wait for this one
        finally:
            later(partial(self._end, outcome))
            self._unposted.discard(outcome)

    def _finish(self, outcome: Outcome, step: ExitStack, wait: Task) -> None:
        try:
            with step:
                wait()
        except Exception as error:
            self._fail(outcome, error)

    def _fail(self, outcome: Outcome, error: Exception) -> None:
        outcome.fail(error)
        self.abort(str(error))  # the groups fail together
        self._on_failure(error)

    def _end(self, outcome: Outcome) -> None:
        self._last_end = time.monotonic()
        outcome.end()
        self._under_way.discard(outcome)

    def _reserve_place(self, callback: Task) -> None:
        place = threading.Event()  # set when the callback returns

        def run() -> None:
            self._own_place = place
            self._run_callback(callback)
            place.set()

        def hold() -> None:
            self._place, self._last_end = place, time.monotonic()
            self._callbacks.add(run)
            while self._place:
                has_returned = place.wait(PLACE_SECONDS / 10)
                with self._order:
                    is_quiet = time.monotonic() - self._last_end > PLACE_SECONDS
                    if has_returned or (is_quiet and not self._under_way):
                        self._place = None
            self._unposted.discard(place)

        with self._order:
            if self._is_closed or self.has_place():
                return self._futures.add(callback)
            self._unposted.add(place)
            return self._sender.add(hold)

    def _complete_futures(self, calls: int, complete: Task) -> None:
        def run() -> None:
            self._calls_before_callback = calls
            self._run_callback(complete)

        self._futures.add(run)

    def _run_callback(self, callback: Task) -> None:
        self._callbacks_running.add(callback)
        callback()
        self._callbacks_running.remove(callback)

    def _count_call(self) -> int:
        """A callback that was attached in C++, or behind collect_all(), has no place. Its call is
        refused if a later one overtook it, as that may not have happened on the other ranks."""
        if not self._is_in_callback():
            self._calls += 1
        elif self._futures.is_current() and self._calls != self._calls_before_callback:
            raise _overtaken()
        return self._calls


def _overtaken() -> SumboxError:
    return SumboxError(
        Status.INVALID,
        "a future's callback starts a collective after later ones have been started, so ranks "
        "could differ in their order: set SUMBOX_BLOCKING=1",
    )
