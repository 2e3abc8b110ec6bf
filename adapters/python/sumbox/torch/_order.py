"""Keeps calls that share memory in order, on the box or not."""

import threading
from bisect import bisect_left, bisect_right
from collections import deque
from contextlib import suppress
from operator import itemgetter
from typing import Generic, Protocol, TypeVar

import torch.distributed as dist

from sumbox.torch._tensors import is_dense, is_wrapper, tensors_in

_START, _STOP = itemgetter(0), itemgetter(1)


class Pending(Protocol):
    def is_done(self) -> bool: ...

    def wait(self) -> None:
        """Its failure is for its own caller to see."""


class NativeCall:
    """Gloo's. Waiting for the Work itself might write its output a second time."""

    def __init__(self, work: dist.Work) -> None:
        self._future = work.get_future()

    def is_done(self) -> bool:
        return self._future.done()

    def wait(self) -> None:
        with suppress(RuntimeError):
            self._future.wait()


def spans_of(arguments: object) -> list[range]:
    spans = []
    for tensor in tensors_in(arguments):
        if is_dense(tensor) and not is_wrapper(tensor) and tensor.numel() > 0:
            last = sum(
                (n - 1) * step for n, step in zip(tensor.shape, tensor.stride(), strict=True)
            )
            start = tensor.data_ptr()
            spans.append(range(start, start + (last + 1) * tensor.element_size()))
    return spans


P = TypeVar("P", bound=Pending)


class PendingCalls(Generic[P]):
    """A group's unfinished calls, and for each range of memory, the last of them to use it.

    A call follows those whose ranges it takes over, so they need not be remembered there.
    """

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._calls: deque[tuple[P, list[range]]] = deque()
        self._ranges: list[tuple[int, int, P]] = []  # sorted, and disjoint

    def all(self) -> list[P]:
        with self._lock:
            return [] if self.is_empty() else [call for call, _ in self._calls]

    def is_empty(self) -> bool:
        if not self._calls:
            return True
        with self._lock:
            while self._calls and self._calls[0][0].is_done():
                call, spans = self._calls.popleft()
                for where in map(self._overlap, spans):
                    self._ranges[where] = [
                        each for each in self._ranges[where] if each[2] is not call
                    ]
            return not self._calls

    def using(self, spans: list[range]) -> list[P]:
        with self._lock:
            if self.is_empty():
                return []
            users = [each[2] for span in spans for each in self._ranges[self._overlap(span)]]
        return [call for call in users if not call.is_done()]

    def add(self, call: P, spans: list[range]) -> None:
        with self._lock:
            self._calls.append((call, spans))
            for span in spans:
                taken = self._ranges[where := self._overlap(span)]
                start = min([span.start, *map(_START, taken[:1])])
                stop = max([span.stop, *map(_STOP, taken[-1:])])
                self._ranges[where] = [(start, stop, call)]

    def _overlap(self, span: range) -> slice:
        first = bisect_right(self._ranges, span.start, key=_STOP)
        return slice(first, bisect_left(self._ranges, span.stop, first, key=_START))
