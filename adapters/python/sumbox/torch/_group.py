"""The process group: each collective goes to the box, or else to Gloo or NCCL."""

import ctypes
import os
import weakref
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from sumbox._handle import GroupHandle, close_at_exit
from sumbox.torch._native import NativeBackends
from sumbox.torch._order import PendingCalls
from sumbox.torch._pipeline import Pipeline, Plan
from sumbox.torch._plans import Planner
from sumbox.torch._profiler import open_span
from sumbox.torch._work import Work

# A program whose reduce-scatters are all smaller would gain too little for the box's memory.
_WORTH_A_SECOND_GROUP_BYTES = 1 << 20


def _routed(name: str, plan_for: Callable[..., Plan | None]) -> Callable[..., Any]:
    title = plan_for.__name__.removesuffix("_each").removesuffix("_single")

    def method(self: "SumboxGroup", *arguments: Any, **named: Any) -> Any:
        options = arguments[-1] if arguments else None
        if named or not hasattr(options, "timeout"):
            # A short spec such as allreduce(tensor): torch fills it in and calls this again.
            return getattr(dist.ProcessGroup, name)(self, *arguments, **named)
        self._handle.check_process()
        is_async = getattr(options, "asyncOp", True)
        self._pending.wait_for_conflicts(arguments, for_barrier=name == "barrier" and not is_async)
        plan = None if self._is_coalescing else plan_for(self._planner, *arguments)
        if plan is None:
            work = getattr(self._native, name)(*arguments)
        else:
            timeout = arguments[-1].timeout  # negative unless the caller set one
            seconds = (timeout if timeout > timedelta(0) else self._timeout).total_seconds()
            span = open_span(f"{self._name}:{title}", arguments[-2:-1])
            work = self._pipeline.submit(plan, seconds, not is_async, span)
            if plan.scattered_bytes >= _WORTH_A_SECOND_GROUP_BYTES:
                self._use_both_directions(work)
        if is_async and work is not None and not self._is_coalescing:
            self._pending.add(work, arguments)
        return work

    return method


class SumboxGroup(dist.ProcessGroup):
    """Send, receive, gather, scatter and all-to-all are not overridden: they go to Gloo or NCCL."""

    def __init__(
        self,
        handle: GroupHandle,
        native: NativeBackends,
        name: str,
        timeout: timedelta,
        join_again: Callable[[], GroupHandle | None],
    ) -> None:
        info = handle.info()
        try:
            super().__init__(native.store, info["rank"], info["size"])
        except TypeError:  # older releases of torch give a subclass no store
            super().__init__(info["rank"], info["size"])
        native.register_with(self)
        self._handle, self._native, self._name, self._timeout = handle, native.group, name, timeout
        self._planner = Planner(info["rank"], info["size"])
        self._pipeline = Pipeline(handle)
        self._join_again = join_again if info["size"] > 1 else None
        self._pending = PendingCalls()
        self._is_coalescing = False
        self._cancel_exit = close_at_exit(self._pipeline.close, self._pipeline.abort)
        _groups.add(self)

    allreduce = _routed("allreduce", Planner.all_reduce)
    allreduce_coalesced = _routed("allreduce_coalesced", Planner.all_reduce_each)
    reduce = _routed("reduce", Planner.reduce)
    broadcast = _routed("broadcast", Planner.broadcast)
    barrier = _routed("barrier", Planner.barrier)
    allgather = _routed("allgather", Planner.all_gather)
    reduce_scatter = _routed("reduce_scatter", Planner.reduce_scatter)
    all_gather_single = _routed("all_gather_single", Planner.all_gather_single)
    reduce_scatter_single = _routed("reduce_scatter_single", Planner.reduce_scatter_single)
    all_gather_single_coalesced = _routed("all_gather_single_coalesced", Planner.all_gather_each)
    reduce_scatter_single_coalesced = _routed(
        "reduce_scatter_single_coalesced", Planner.reduce_scatter_each
    )
    # The last four, as older releases of torch name them.
    _allgather_base = _routed("_allgather_base", Planner.all_gather_single)
    _reduce_scatter_base = _routed("_reduce_scatter_base", Planner.reduce_scatter_single)
    allgather_into_tensor_coalesced = _routed(
        "allgather_into_tensor_coalesced", Planner.all_gather_each
    )
    reduce_scatter_tensor_coalesced = _routed(
        "reduce_scatter_tensor_coalesced", Planner.reduce_scatter_each
    )

    def info(self) -> dict[str, int]:
        """What was negotiated with the box, and the counters: the fields of sumbox_info."""
        return self._pipeline.info()

    def getBackendName(self) -> str:
        return self._name

    def set_timeout(self, timeout: timedelta) -> None:
        self._timeout = timeout
        self._native.set_timeout(timeout)

    def abort(self) -> None:
        self._pipeline.abort("its process group was aborted")
        self._leave()
        self._native.abort()

    def shutdown(self) -> None:
        if not self._handle.is_inherited():
            self._leave()
            self._native.shutdown()

    def _use_both_directions(self, reduce_scatter: Work) -> None:
        """A reduce-scatter mostly sends and an all-gather mostly receives, but a group on the box
        is one stream. Once this call has succeeded, all ranks are here to join a second."""
        join_again, self._join_again = self._join_again, None
        if join_again is None:
            return
        try:
            reduce_scatter.has_ended(None)
            if reduce_scatter.is_success() and (handle := join_again()):
                self._pipeline.scatter_through(handle)
        except BaseException as error:
            self._pipeline.abort(str(error) or type(error).__name__)
            raise

    def _leave(self) -> None:
        self._cancel_exit()
        self._pipeline.close()

    # Between these two, torch waits only for the work that the second returns, which is NCCL's.
    def _start_coalescing(self, device: torch.device) -> None:
        self._native._start_coalescing(device)
        self._is_coalescing = True

    def _end_coalescing(self, device: torch.device) -> dist.Work:
        self._is_coalescing = False
        return self._native._end_coalescing(device)


_groups: "weakref.WeakSet[SumboxGroup]" = weakref.WeakSet()


def _keep_inherited_groups() -> None:
    """Destroying Gloo in a forked child would wait for threads that only the parent has."""
    for group in _groups:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(group))


os.register_at_fork(after_in_child=_keep_inherited_groups)
