"""The group as torch before 2.16 sees it: a subclass of ProcessGroup, above the dispatcher.

Tracers and debugging modes look on from inside the dispatcher. So while one is active, a call goes
down through it on a plain group, and a kernel below all the modes hands it back.
"""

import threading
from collections.abc import Callable
from datetime import timedelta
from functools import cache, partial
from typing import Any
from weakref import WeakSet

import torch
import torch.distributed as dist
from torch._C import _distributed_c10d as c10d

from sumbox.torch._calls import CALLS, Call
from sumbox.torch._compiler import opaque
from sumbox.torch._native import plain_group, register
from sumbox.torch._router import Router
from sumbox.torch._tensors import is_wrapper

_C10D_OPERATORS = """
    allreduce_ allreduce_coalesced_ reduce_ broadcast_ barrier allgather_ _allgather_base_
    allgather_into_tensor_coalesced_ reduce_scatter_ _reduce_scatter_base_
    reduce_scatter_tensor_coalesced_
""".split()


class _Dispatched(threading.local):
    call: Callable[[], Any] | None = None
    work: Any = None


_dispatched = _Dispatched()


_traced: WeakSet[dist.ProcessGroup] = WeakSet()


def _replay(operator: Any, keys: torch.DispatchKeySet, *arguments: Any) -> Any:
    """A traced graph's call goes to Gloo or NCCL unseen by the router, so it must not linger."""
    result = operator.redispatch(keys.remove(torch.DispatchKey.BackendSelect), *arguments)
    group = next(each for each in arguments if isinstance(each, torch.ScriptObject))
    work = result[-1] if isinstance(result, tuple) else result
    if not keys.has(torch.DispatchKey.Meta) and dist.ProcessGroup.unbox(group) in _traced:
        dist.Work.unbox(work).wait()
    return result


@opaque
def _hand_back(operator: Any, keys: torch.DispatchKeySet, *arguments: Any) -> Any:
    call = _dispatched.call
    if call is None or keys.has(torch.DispatchKey.Meta):
        return _replay(operator, keys, *arguments)
    _dispatched.call = None
    _dispatched.work = call()
    done: torch.futures.Future[None] = torch.futures.Future()
    done.set_result(None)
    stand_in = c10d._create_work_from_future(done).boxed()
    return stand_in if len(operator._schema.returns) == 1 else (arguments[0], stand_in)


@cache
def _kernels() -> torch.library.Library:
    """Made on first use, since they slow down every other group's calls a little."""
    library = torch.library.Library("c10d", "IMPL")
    for name in _C10D_OPERATORS:
        kernel = partial(_hand_back, getattr(torch.ops.c10d, name).default)
        library.impl(name, kernel, "BackendSelect", with_keyset=True)
    return library


def _through_modes(group: "Group", call: Call, arguments: tuple[Any, ...]) -> Any:
    _kernels()
    _dispatched.call, _dispatched.work = partial(group.router.call, call, arguments), None
    try:
        work = getattr(group.plain_twin, call.name)(*arguments)
        return work if _dispatched.call else _dispatched.work  # with fake tensors it never ran
    finally:
        _dispatched.call = _dispatched.work = None


def _routed(call: Call) -> Callable[..., Any]:
    is_quick = call.name == "allreduce" and hasattr(dist.AllreduceOptions, "asyncOp")

    @opaque
    def method(self: "Group", *arguments: Any, **named: Any) -> Any:
        if named or (call.is_collective and not (arguments and hasattr(arguments[-1], "timeout"))):
            # A short form such as allreduce(tensor): torch fills it in and calls this again.
            return getattr(dist.ProcessGroup, call.name)(self, *arguments, **named)
        if call.title and _is_watched():
            return _through_modes(self, call, arguments)
        if (
            is_quick
            and all(map(_is_ordinary, arguments[0]))
            and self.router.all_reduce_at_once(*arguments)
        ):
            return self.router.native.finished_work
        return self.router.call(call, arguments)

    return method


def _is_ordinary(tensor: torch.Tensor) -> bool:
    return not (is_wrapper(tensor) or tensor.is_neg())


def _is_watched() -> bool:
    return (
        torch._C._len_torch_dispatch_stack() > 0
        or torch._ops._len_torch_dispatch_stack_pre_dispatch() > 0
    )


@opaque
class Group(dist.ProcessGroup):
    def __init__(self, router: Router) -> None:
        setup = router.setup
        try:
            super().__init__(setup.store, setup.rank, setup.size)
        except TypeError:  # the oldest releases give a subclass no store
            super().__init__(setup.rank, setup.size)
        self.router = router
        # Here NCCL connects on first use. Calls from C++ that cannot be overridden reach these.
        router.native.start_nccl(setup.request.device)
        self.bound_device_id = setup.request.device
        register(self, router.native.backends)
        self.plain_twin = plain_group(setup, router.native.backends)
        _traced.add(self.plain_twin)

    def getBackendName(self) -> str:
        return self.router.name

    def _start_coalescing(self, device: torch.device) -> None:
        self.router.start_coalescing()

    def _end_coalescing(self, device: torch.device) -> dist.Work:
        return self.router.end_coalescing()

    def set_timeout(self, timeout: timedelta) -> None:
        self.router.native.set_timeout(timeout)

    def abort(self) -> None:
        self.router.abort()

    def shutdown(self) -> None:
        self.router.shutdown()


for _call in CALLS:
    setattr(Group, _call.name, _routed(_call))
