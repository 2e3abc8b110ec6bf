"""Calls that torch wants started together, such as a pipeline's sends and receives."""

from collections.abc import Callable

import torch
import torch.distributed as dist

from sumbox.torch._native import NativeBackends
from sumbox.torch._work import Works


class Coalescing:
    """Torch does not say for which device, so NCCL's group call starts at the first CUDA tensor."""

    def __init__(self, native: NativeBackends) -> None:
        self._native = native
        self.device: torch.device | None = None
        self._works: list[dist.Work] = []

    def add(self, start: Callable[[], dist.Work], gpu: torch.device | None) -> dist.Work:
        if not (gpu and self._native.has_nccl):
            self._works.append(start())
            return self._works[-1]
        if self.device is None:
            self._native.group._start_coalescing(gpu)
            self.device = gpu
        return start()

    def end(self) -> dist.Work:
        if self.device:
            self._works.append(self._native.group._end_coalescing(self.device))
        works = [work for work in self._works if work is not None]
        return works[0] if len(works) == 1 else Works(works)
