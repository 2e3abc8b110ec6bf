"""Keeps calls that share memory in order, as NCCL does by having one stream for each group."""

from collections.abc import Iterator
from contextlib import suppress

import torch.distributed as dist
from torch import Tensor
from torch.nn import Parameter

from sumbox.torch._tensors import is_dense


def _has_own_memory(tensor: Tensor) -> bool:
    return type(tensor) in (Tensor, Parameter) and is_dense(tensor) and tensor.numel() > 0


def _spans(value: object) -> Iterator[range]:
    if isinstance(value, list | tuple):
        for item in value:
            yield from _spans(item)
    elif isinstance(value, Tensor) and _has_own_memory(value):
        last = sum((n - 1) * step for n, step in zip(value.shape, value.stride(), strict=True))
        yield range(value.data_ptr(), value.data_ptr() + (last + 1) * value.element_size())


class PendingCalls:
    """A group's asynchronous calls, on the box or not, with the memory that they use."""

    def __init__(self) -> None:
        self._calls: list[tuple[dist.Work, list[range]]] = []

    def add(self, work: dist.Work, arguments: object) -> None:
        self._calls.append((work, list(_spans(arguments))))

    def wait_for_conflicts(self, arguments: object, for_barrier: bool) -> None:
        """Waits for those that a call with these arguments must follow."""
        if not self._calls:
            return
        self._calls = [call for call in self._calls if not call[0].is_completed()]
        spans = list(_spans(arguments))
        for work, used in self._calls:
            if for_barrier or any(
                a.start < b.stop and b.start < a.stop for a in used for b in spans
            ):
                with suppress(RuntimeError):  # that is for its own caller to see
                    work.wait()
