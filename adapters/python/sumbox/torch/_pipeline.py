"""Posts a group's collectives in the order of the calls, and ends them in the background."""

import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from functools import partial
from queue import SimpleQueue

from torch import Tensor

from sumbox._handle import GroupHandle
from sumbox._library import Collective, Status, SumboxError
from sumbox.torch import _interrupts
from sumbox.torch._switches import is_set
from sumbox.torch._work import Work

# Entering a step readies its buffers, and leaving it without an error delivers its result.
Step = AbstractContextManager[Collective]
Task = Callable[[], None]

_CLOSE_SECONDS = 30.0  # for collectives that are unfinished at the end
_COUNTERS = ("completed", "chunks_sent", "chunks_resent", "packets_rejected")


@dataclass(frozen=True)
class Plan:
    steps: list[Step]
    outputs: list[Tensor]
    waits_for_device: bool = False  # entering a step may block
    scattered_bytes: int = 0  # the input of a reduce-scatter


class _Thread:
    """Runs tasks in order. Unlike an executor's thread, it does not hold up the process's exit."""

    def __init__(self, name: str, is_lazy: bool) -> None:
        self._tasks: SimpleQueue[Task | None] = SimpleQueue()
        self._thread = threading.Thread(target=self._run, name=f"sumbox {name}", daemon=True)
        self._unstarted = threading.Lock()  # whoever takes it starts the thread
        if not is_lazy:
            self._start()

    def add(self, task: Task) -> None:
        self._tasks.put(task)
        self._start()

    def is_current(self) -> bool:
        return threading.current_thread() is self._thread

    def stop(self) -> None:
        self._tasks.put(None)
        if self._thread.is_alive() and not self.is_current():
            self._thread.join(_CLOSE_SECONDS)

    def _start(self) -> None:
        if self._unstarted.acquire(blocking=False):
            self._thread.start()

    def _run(self) -> None:
        while task := self._tasks.get():
            task()
            del task  # it holds tensors


class Pipeline:
    def __init__(self, handle: GroupHandle) -> None:
        self._handles = [handle]  # and later the one for reduce-scatters
        self._always_blocks = is_set("SUMBOX_BLOCKING")
        self._order = threading.RLock()  # a signal's handler may call in
        self._calls = 0  # other than from callbacks
        self._calls_before_callback = 0  # as of the call whose callbacks are running
        self._is_closed = False
        self._unposted: set[Work] = set()  # with the sender
        self._latest: Work | None = None  # with the sender or the receiver
        # A mesh has many groups of one rank, and seldom uses them.
        is_lazy = handle.info()["size"] == 1
        self._sender = _Thread("sender", is_lazy)  # waits for the GPU, which the caller must not
        self._receiver = _Thread("receiver", is_lazy)  # waits for the box
        self._callbacks = _Thread("futures", is_lazy)  # runs the user's callbacks
        _interrupts.watch()

    def submit(
        self, plan: Plan, timeout: float, is_blocking: bool, close_span: Task | None
    ) -> Work:
        """`close_span` is called on the receiver when the collective ends."""
        handle = self._handles[-1 if plan.scattered_bytes else 0]
        handle.check_process()
        own_tasks: list[Task] = []
        try:
            with self._order:
                queue_callbacks = partial(self._queue_callbacks, self._count_call())
                work = Work(handle, plan.outputs, queue_callbacks, close_span)
                post = partial(self._post, handle, plan, work, timeout)
                is_deferred = plan.waits_for_device or bool(self._unposted)
                if self._is_closed:
                    work.fail(SumboxError(Status.INVALID, "this process group was destroyed"))
                    work.end()
                elif is_blocking and not (is_deferred or self._latest or close_span):
                    # Waiting here saves two hand-overs between threads.
                    post(own_tasks.append)
                elif is_deferred:
                    self._latest = work
                    self._unposted.add(work)
                    self._sender.add(partial(post, self._receiver.add))
                else:
                    self._latest = work
                    post(self._receiver.add)
            for task in own_tasks:
                task()
        except BaseException as error:  # Ctrl-C: the buffers may be freed next
            self.abort(str(error) or type(error).__name__)
            raise
        if self._always_blocks or self._callbacks.is_current():
            # A callback may wait for this one's future, which would be completed only after it.
            work.has_ended(None)
        return work

    def scatter_through(self, handle: GroupHandle) -> None:
        """Gives reduce-scatters a stream of their own. Calls still end in order."""
        self._handles.append(handle)

    def abort(self, reason: str) -> None:
        for handle in self._handles:
            handle.abort(reason)

    def info(self) -> dict[str, int]:
        total = self._handles[0].info()
        for handle in self._handles[1:]:
            counts = handle.info()
            total |= {name: total[name] + counts[name] for name in _COUNTERS}
        return total

    def close(self) -> None:
        """Gives what is under way some time to end."""
        if self._handles[0].is_inherited():
            return
        with self._order:
            if self._is_closed:
                return
            self._is_closed = True
            latest = self._latest
        try:
            if latest is not None and not latest.has_ended(_CLOSE_SECONDS):
                self.abort("it left with collectives unfinished")
        except BaseException as error:
            self.abort(type(error).__name__)
            raise
        finally:
            for thread in (self._sender, self._receiver, self._callbacks):
                thread.stop()
            for handle in self._handles:
                handle.close()

    def _count_call(self) -> int:
        """Refuses a callback's call that a later one overtook, as it may not have elsewhere."""
        if not self._callbacks.is_current():
            self._calls += 1
        elif self._calls != self._calls_before_callback:
            raise SumboxError(
                Status.INVALID,
                "a future's callback starts a collective while others are being started, so ranks "
                "could differ in their order: set SUMBOX_BLOCKING=1",
            )
        return self._calls

    def _queue_callbacks(self, calls: int, callbacks: Task) -> None:
        def run() -> None:
            self._calls_before_callback = calls
            callbacks()

        self._callbacks.add(run)

    def _post(
        self,
        handle: GroupHandle,
        plan: Plan,
        work: Work,
        timeout: float,
        later: Callable[[Task], None],
    ) -> None:
        interrupts = _interrupts.count()
        try:
            for step in plan.steps:
                with ExitStack() as entered:
                    work.ticket = handle.post(entered.enter_context(step))
                    posted = entered.pop_all()
                later(partial(self._finish, handle, work, posted, work.ticket, timeout, interrupts))
        except Exception as error:
            work.fail(error)
            self.abort(str(error))  # or the other ranks would wait for this one
        except BaseException as error:  # Ctrl-C
            work.fail(SumboxError(Status.ABORTED, type(error).__name__))
            raise
        finally:
            later(partial(self._end, work))
            self._unposted.discard(work)

    def _finish(
        self,
        handle: GroupHandle,
        work: Work,
        step: ExitStack,
        ticket: int,
        timeout: float,
        interrupts: int,
    ) -> None:
        grace_ends = time.monotonic() + _interrupts.GRACE_SECONDS

        def is_interrupted() -> bool:
            return time.monotonic() > grace_ends and _interrupts.count() > interrupts

        try:
            with step:
                handle.finish(ticket, timeout, is_interrupted)
        except Exception as error:
            work.fail(error)
            self.abort(str(error))  # the groups fail together

    def _end(self, work: Work) -> None:
        work.end()
        with self._order:
            if self._latest is work:
                self._latest = None
