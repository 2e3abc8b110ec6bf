"""All that this package asks of CUDA and NCCL. Tests put a fake in Runtime's place."""

import ctypes
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch.futures import Future

from sumbox._library import Status, SumboxError
from sumbox.torch._setup import Setup


@cache
def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def _call_driver(name: str, *arguments: object) -> None:
    if status := getattr(_driver(), name)(*arguments):
        raise SumboxError(Status.SYSTEM, f"{name} failed with CUDA error {status}")


class Runtime:
    """One GPU. Only the threads that call collectives use it, so no other makes a context."""

    device_type = "cuda"

    def __init__(self, device: torch.device) -> None:
        self.device = device

    @staticmethod
    def is_host(tensor: Tensor) -> bool:
        return tensor.is_cpu

    @staticmethod
    def has_nccl() -> bool:
        # Unlike is_available(), this count leaves CUDA usable in a forked child.
        return dist.is_nccl_available() and torch.cuda.device_count() > 0

    @staticmethod
    def device_in_use(index: int | None) -> torch.device | None:
        """That device or the current one, if this process has a context there."""
        if not torch.cuda.is_initialized():
            return None
        index = torch.cuda.current_device() if index is None else index
        return torch.device("cuda", index) if torch._C._cuda_hasPrimaryContext(index) else None

    @staticmethod
    def new_nccl(setup: Setup, device: torch.device | None) -> Any:
        request, nccl = setup.request, dist.ProcessGroupNCCL
        options = request.options if isinstance(request.options, nccl.Options) else nccl.Options()
        options._timeout = setup.timeout
        options.global_ranks_in_group = list(setup.global_ranks)
        options.group_name = setup.group_id
        store = dist.PrefixStore("nccl", setup.store)
        if "nccl-lazy" not in dist.Backend.backend_list:  # torch has only the one backend
            return nccl(store, setup.rank, setup.size, options)

        # The first call may be a send, in which the other ranks have no part.
        name = request.nccl_name or ("nccl" if request.device else "nccl-lazy")
        if not (request.nccl_name or request.device):
            options.lazy_init = True
        given = torch._C._distributed_c10d._DistributedBackendOptions()
        given.store, given.group_rank, given.group_size = store, setup.rank, setup.size
        given.timeout, given.group_id = setup.timeout, setup.group_id
        given.global_ranks_in_group = list(setup.global_ranks)
        given.process_group = dist.ProcessGroup(store, setup.rank, setup.size)
        given.process_group.bound_device_id = device
        dist.Backend._ensure_backend_registered(name)
        return dist.Backend._plugins[name.upper()].creator_fn(given, options)

    def is_capturing(self) -> bool:
        with torch.cuda.device(self.device):
            return torch.cuda.is_current_stream_capturing()

    def current_stream(self) -> Any:
        return torch.cuda.current_stream(self.device)

    def new_stream(self) -> Any:
        return torch.cuda.Stream(self.device, priority=-1)

    def using(self, stream: Any) -> AbstractContextManager[object]:
        return torch.cuda.stream(stream)

    def launch(self, stream: Any, kernels: Callable[[], None]) -> None:
        with torch.cuda.stream(stream), torch.inference_mode():
            kernels()

    def pinned(self, size: int) -> Tensor:
        return torch.zeros(size, dtype=torch.uint8, device="cpu", pin_memory=True)

    def wait_for_word(self, stream: Any, address: int, least: int) -> None:
        """The stream stands until the word is at least that, in a count that wraps."""
        self._on_word("cuStreamWaitValue32_v2", stream, address, least)

    def write_word(self, stream: Any, address: int, value: int) -> None:
        self._on_word("cuStreamWriteValue32_v2", stream, address, value)

    def _on_word(self, name: str, stream: Any, address: int, value: int) -> None:
        word = ctypes.c_uint64()
        with torch.cuda.stream(stream):
            host = ctypes.c_void_p(address)
            _call_driver("cuMemHostGetDevicePointer_v2", ctypes.byref(word), host, 0)
            _call_driver(name, ctypes.c_void_p(stream.cuda_stream), word, ctypes.c_uint32(value), 0)

    def future_after(self, stream: Any, outputs: list[Tensor]) -> Future[list[Tensor]]:
        """It is complete at once, and makes whoever uses it wait for what `stream` holds now."""
        future: Future[list[Tensor]] = Future(devices=[self.device])
        with torch.cuda.stream(stream):
            future.set_result(outputs)
        return future
