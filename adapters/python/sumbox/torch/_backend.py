"""The group as torch 2.16 and later see it: a backend under the dispatcher, as Gloo is."""

from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch._C import _distributed_c10d as c10d

from sumbox.torch._calls import CALLS, Call
from sumbox.torch._compiler import opaque
from sumbox.torch._create import create_router
from sumbox.torch._router import Router
from sumbox.torch._setup import Setup

# Before that, a Python class cannot derive from it.
IS_SUPPORTED = "rank" in (c10d.Backend.__init__.__doc__ or "")

# Torch's C++ looks these up on the class, so __getattr__ would not do.
_NATIVE_METHODS = """
    _add_ephemeral_timeout _enable_collectives_timing _end_time_estimate _start_time_estimate
    allocate_tensor memory_stats new_window register_abort_hook resume supports_tensor_alloc
    suspend unregister_abort_hook
""".split()
_NATIVE_PROPERTIES = "_supports_time_estimate mem_allocator supports_window".split()


def _routed(call: Call) -> Callable[..., Any]:
    @opaque
    def method(self: "Backend", *arguments: Any, **named: Any) -> Any:
        if named or (call.is_collective and not (arguments and hasattr(arguments[-1], "timeout"))):
            # A short form such as allreduce(tensor): torch fills it in and calls this again.
            return getattr(c10d.Backend, call.name)(self, *arguments, **named)
        return self.router.call(call, arguments)

    return method


def _native_method(name: str) -> Callable[..., Any]:
    return lambda self, *arguments, **named: getattr(self._native(), name)(*arguments, **named)


def _native_property(name: str) -> property:
    return property(lambda self: getattr(self._native(), name))


@opaque
class Backend(c10d.Backend):
    supports_splitting = supports_shrinking = True

    def __init__(self, setup: Setup, router: Router | None) -> None:
        super().__init__(setup.rank, setup.size)
        self.setup = setup
        self._children = 0
        if router:
            self.router = router

    def __getattr__(self, name: str) -> Any:
        """What only NCCL has, such as register_mem_pool."""
        if name == "router":
            raise RuntimeError("sumbox: this group is not initialized: call reconfigure() first")
        if name.startswith("__") or not self._has_router():
            raise AttributeError(name)
        return getattr(self._native(), name)

    def _has_router(self) -> bool:
        return "router" in vars(self)

    def _native(self) -> Any:
        return self.router.native.default()

    def getBackendName(self) -> str:
        """The flight recorder files calls under this name, but skips a backend named "nccl"."""
        return "gloo" if self.setup.request.backend == "gloo" else "sumbox"

    @property
    def options(self) -> Any:
        timeout = self.router.native.timeout() if self._has_router() else self.setup.timeout
        if self._has_router() and self.setup.request.nccl_name:
            return self._native().options
        options = c10d.Backend.Options(self.getBackendName(), timeout)
        options.global_ranks_in_group = list(self.setup.global_ranks)
        options.group_name = self.setup.group_id
        return options

    @property
    def supports_coalescing(self) -> bool:
        return self._has_router() and self.router.native.has_nccl

    @property
    def supports_abort_hooks(self) -> bool:
        """By these the flight recorder writes its dump when NCCL fails."""
        has_nccl = self.supports_coalescing and self.setup.request.nccl_name is not None
        return has_nccl and self._native().supports_abort_hooks

    def start_coalescing(self) -> None:
        self.router.start_coalescing()

    def end_coalescing(self) -> dist.Work:
        return self.router.end_coalescing()

    def allreduce(self, *arguments: Any, **named: Any) -> dist.Work | None:
        is_full_form = len(arguments) == 2 and type(arguments[1]) is dist.AllreduceOptions
        if is_full_form and (router := self.router).all_reduce_at_once(*arguments):
            return router.native.finished_work
        return self._allreduce(*arguments, **named)

    def allreduce_sparse(self, tensors: list[torch.Tensor], options: Any) -> dist.Work | None:
        return self.router.call(Call("allreduce"), (tensors, options))

    def monitored_barrier(self, timeout: Any, wait_all_ranks: bool = False) -> None:
        gloo = self.router.native.backends["cpu"][1]
        gloo.monitored_barrier(getattr(timeout, "timeout", timeout), wait_all_ranks)

    def eager_connect_single_device(self, device: torch.device) -> None:
        if device.type == "cuda" and self.supports_coalescing:
            self.router.native.start_nccl(device)
            self._native().eager_connect_single_device(device)

    def perform_nocolor_split(self, device: torch.device) -> None:
        """Ranks outside a new group have no part in making it."""

    def split(self, store: dist.Store, ranks: list[int], options: Any) -> "Backend | None":
        return self._part(store, ranks, options._timeout) if self.rank() in ranks else None

    def shrink(self, excluded: list[int], flags: int = 0, options: Any = None) -> "Backend":
        self._children += 1
        store = dist.PrefixStore(f"shrunk {self._children}", self.router.setup.store)
        ranks = [rank for rank in range(self.size()) if rank not in excluded]
        return self._part(store, ranks, self.router.native.timeout())

    def _part(self, store: dist.Store, ranks: list[int], timeout: timedelta) -> "Backend":
        everyone = self.setup.global_ranks or range(self.size())
        setup = replace(
            self.setup,
            store=store,
            rank=ranks.index(self.rank()),
            size=len(ranks),
            timeout=timeout,
            global_ranks=tuple(everyone[rank] for rank in ranks),
        )
        return Backend(setup, create_router(setup))

    def _get_sequence_number_for_group(self) -> int:
        return self.router.calls if self._has_router() else 0

    def _set_sequence_number_for_group(self) -> None:
        """It starts at 0 on every rank."""

    def _wait_for_pending_works(self) -> None:
        self.router.synchronize()

    def get_error(self) -> Any:
        return c10d.ErrorType.COMM_ERROR if self.router.error else c10d.ErrorType.SUCCESS

    def set_timeout(self, timeout: timedelta) -> None:
        self.setup = replace(self.setup, timeout=timeout)
        if self._has_router():
            self.router.native.set_timeout(timeout)

    _set_default_timeout = set_timeout

    def abort(self) -> None:
        if self._has_router():
            self.router.abort()

    def shutdown(self) -> None:
        if self._has_router():
            self.router.shutdown()


for _call in CALLS:
    setattr(Backend, "_allreduce" if _call.name == "allreduce" else _call.name, _routed(_call))
for _name in _NATIVE_METHODS:
    setattr(Backend, _name, _native_method(_name))
for _name in _NATIVE_PROPERTIES:
    setattr(Backend, _name, _native_property(_name))
