"""All that this package asks of CUDA and NCCL. Tests put a fake in Runtime's place."""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import contextmanager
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
    """One GPU. Each call selects it first, so that no thread makes a context on another."""

    device_type = "cuda"

    def __init__(self, device: torch.device) -> None:
        self.device = device

    @staticmethod
    def is_host(tensor: Tensor) -> bool:
        return tensor.is_cpu

    @staticmethod
    def is_gpu(tensor: Tensor) -> bool:
        return tensor.is_cuda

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
    def new_nccl(setup: Setup, group: dist.ProcessGroup, device: torch.device | None) -> Any:
        """For the caller to register with `group`."""
        request, nccl = setup.request, dist.ProcessGroupNCCL
        options = request.options if isinstance(request.options, nccl.Options) else nccl.Options()
        options._timeout = setup.timeout
        options.global_ranks_in_group = list(setup.global_ranks)
        options.group_name = setup.group_id
        store = dist.PrefixStore("nccl", setup.store)
        if not hasattr(torch._C._distributed_c10d, "ProcessGroupNCCLLazy"):  # before torch 2.16
            return nccl(store, setup.rank, setup.size, options)

        # The first call may be a send, in which the other ranks have no part.
        name = request.nccl_name or ("nccl" if request.device else "nccl-lazy")
        if not (request.nccl_name or request.device):
            options.lazy_init = True
        given = torch._C._distributed_c10d._DistributedBackendOptions()
        given.store, given.group_rank, given.group_size = store, setup.rank, setup.size
        given.timeout, given.group_id = setup.timeout, setup.group_id
        given.global_ranks_in_group = list(setup.global_ranks)
        # In a group that is not bound, NCCL takes the GPU whose number is the rank's.
        given.process_group, group.bound_device_id = group, device
        dist.Backend._ensure_backend_registered(name)
        return dist.Backend._plugins[name.upper()].creator_fn(given, options)

    def is_capturing(self) -> bool:
        with torch.cuda.device(self.device):
            return torch.cuda.is_current_stream_capturing()

    def current_stream(self) -> Any:
        return torch.cuda.current_stream(self.device)

    def new_stream(self) -> Any:
        return torch.cuda.Stream(self.device, priority=-1)

    @contextmanager
    def _on(self, stream: Any) -> Iterator[None]:
        """Leaving a stream alone would go back to GPU 0, and so make a context there."""
        with torch.cuda.device(self.device), torch.cuda.stream(stream):
            yield

    def launch(self, stream: Any, kernels: Callable[[], None]) -> None:
        with self._on(stream), torch.inference_mode():
            kernels()

    def start_on(self, stream: Any, collective: Callable[[], dist.Work]) -> dist.Work:
        """NCCL's call starts after what `stream` holds now."""
        with self._on(stream):
            return collective()

    def event_after(self, stream: Any, work: dist.Work) -> Any:
        """Unlike NCCL's Work, it keeps no tensors allocated."""
        with self._on(stream):
            # Later releases let go of the tensors in wait(), and 2.7 may have no future.
            (work.get_future() if hasattr(dist.AllreduceOptions, "asyncOp") else work).wait()
            return stream.record_event()

    def has_passed(self, event: Any) -> bool:
        with torch.cuda.device(self.device):
            return event.query()

    def keep_for(self, stream: Any, tensor: Tensor) -> None:
        tensor.record_stream(stream)

    def pinned(self, size: int) -> Tensor:
        return torch.zeros(size, dtype=torch.uint8, device="cpu", pin_memory=True)

    def wait_for_word(self, stream: Any, address: int, least: int) -> None:
        """The stream stands until the word is at least that, in a count that wraps."""
        self._on_word("cuStreamWaitValue32_v2", stream, address, least)

    def write_word(self, stream: Any, address: int, value: int) -> None:
        self._on_word("cuStreamWriteValue32_v2", stream, address, value)

    def _on_word(self, name: str, stream: Any, address: int, value: int) -> None:
        word = ctypes.c_uint64()
        with self._on(stream):
            host = ctypes.c_void_p(address)
            _call_driver("cuMemHostGetDevicePointer_v2", ctypes.byref(word), host, 0)
            _call_driver(name, ctypes.c_void_p(stream.cuda_stream), word, ctypes.c_uint32(value), 0)

    def future_after(self, stream: Any, outputs: list[Tensor]) -> Future[list[Tensor]]:
        """It is complete at once, and makes whoever uses it wait for what `stream` holds now."""
        future: Future[list[Tensor]] = Future(devices=[self.device])
        with self._on(stream):
            future.set_result(outputs)
        return future
