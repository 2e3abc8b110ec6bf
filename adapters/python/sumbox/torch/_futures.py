"""Gives a future's callback a place in its group's order of calls.

With NCCL a future is complete from the start, so a callback runs where it is attached, and the
collectives that it starts have the same place on every rank. DDP's PowerSGD hook relies on that.
Our futures complete later. So a callback reserves its place when it is attached, and later calls
wait behind it. Torch's futures cannot be subclassed, which is why their methods are wrapped.
"""

import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import torch
import torch.distributed as dist
from torch.futures import Future

from sumbox.torch._compiler import opaque
from sumbox.torch._thread import Task


class Callbacks(NamedTuple):
    run: Callable[[Task], None]  # on a thread that may block
    run_in_order: Callable[[Task], None]


_owners: WeakKeyDictionary[Any, Callbacks] = WeakKeyDictionary()
_latest = threading.local()


def adopt(future: Any, callbacks: Callbacks) -> None:
    _owners[future] = _latest.owner = callbacks


def _in_order(attach: Callable[..., Any]) -> Callable[..., Any]:
    @opaque
    def attach_in_order(future: Any, callback: Callable[[Any], object]) -> Any:
        owner = _owners.get(future)
        if owner is None or future.done():
            return attach(future, callback)
        gate: Future[None] = Future()
        chained = attach(gate, lambda _: callback(future))

        def open_gate() -> None:
            with suppress(Exception):  # that is for the callback to see
                future.wait()
            gate.set_result(None)

        owner.run_in_order(open_gate)
        if chained is not None:
            _owners[chained] = owner
        return chained

    return attach_in_order


def install() -> None:
    through_cpp = dist.Work.get_future

    @opaque
    def get_future(self: dist.Work) -> Any:
        """A future that has been through C++ comes back as another object."""
        _latest.owner = None
        future = through_cpp(self)
        if _latest.owner:
            _owners[future] = _latest.owner
        return future

    get_future.__doc__ = through_cpp.__doc__
    dist.Work.get_future = get_future
    for name in ("then", "add_done_callback"):
        setattr(torch._C.Future, name, _in_order(getattr(torch._C.Future, name)))
