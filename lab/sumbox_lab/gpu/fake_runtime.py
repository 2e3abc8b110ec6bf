"""A GPU for the PyTorch backend that is made of threads, with Gloo in NCCL's place.

Its tensors are CPU tensors. Each stream runs its work in order but after random delays, so work on
different streams is reordered in every way that CUDA's rules allow.
"""

import ctypes
import random
import threading
import time
from collections.abc import Callable
from queue import SimpleQueue
from threading import Event
from typing import Any, ClassVar

import torch
import torch.distributed as dist
from torch import Tensor
from torch.futures import Future

from sumbox.torch import _native
from sumbox.torch._setup import Setup
from sumbox.torch.gpu import _cuda

Kernel = Callable[[], object]


class Stream:
    def __init__(self, seed: int) -> None:
        self._kernels: SimpleQueue[Kernel] = SimpleQueue()
        self._random = random.Random(seed)
        threading.Thread(target=self._run, daemon=True).start()

    def add(self, kernel: Kernel) -> None:
        self._kernels.put(kernel)

    def record_event(self) -> Event:
        event = Event()
        self.add(event.set)
        return event

    def wait_event(self, event: Event) -> None:
        self.add(event.wait)

    def synchronize(self) -> None:
        self.record_event().wait()

    def _run(self) -> None:
        while True:
            kernel = self._kernels.get()
            if self._random.random() < 0.2:
                time.sleep(self._random.random() * FakeRuntime.most_delay)
            try:
                with torch.inference_mode():
                    kernel()
            except RuntimeError as error:  # Gloo's, where NCCL's kernel would be aborted
                FakeRuntime.errors.append(str(error))
            del kernel


class QueuedWork(dist.Work):
    """A call of Gloo's, which knows no streams, started by one as NCCL's would be."""

    def __init__(self, stream: Stream, collective: Callable[[], dist.Work]) -> None:
        super().__init__()
        stream.add(lambda: collective().wait())
        self.done = stream.record_event()

    def wait(self, timeout: object = None) -> bool:
        return self.done.wait()  # what follows may be torch's own code, which uses no stream


class FakeRuntime:
    device_type = "cpu"
    most_delay = 0.0  # seconds
    has_one_queue = False  # all streams share it, as they may on a real GPU
    capturing = False
    errors: ClassVar[list[str]] = []
    _seeds: ClassVar[random.Random]
    default_stream: ClassVar[Stream]

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self._nccl_stream = self.new_stream()

    @classmethod
    def install(cls, seed: int, most_delay: float = 0, has_one_queue: bool = False) -> None:
        """For this process, before it makes a group."""
        cls.most_delay, cls.has_one_queue = most_delay, has_one_queue
        cls._seeds = random.Random(seed)
        cls.default_stream = Stream(seed)
        vars(_cuda)["Runtime"] = cls

    @staticmethod
    def is_host(tensor: Tensor) -> bool:
        return False

    @staticmethod
    def is_gpu(tensor: Tensor) -> bool:
        return True

    @staticmethod
    def has_nccl() -> bool:
        return True

    @staticmethod
    def device_in_use(index: int | None) -> torch.device:
        return torch.device("cpu")

    @staticmethod
    def new_nccl(setup: Setup, group: dist.ProcessGroup, device: torch.device | None) -> Any:
        store = dist.PrefixStore("nccl", setup.store)
        return _native.new_gloo(Setup(store, setup.rank, setup.size, setup.timeout))

    def is_capturing(self) -> bool:
        return self.capturing

    def current_stream(self) -> Stream:
        return self.default_stream

    def new_stream(self) -> Stream:
        return self.default_stream if self.has_one_queue else Stream(self._seeds.getrandbits(32))

    def start_on(self, stream: Stream, collective: Callable[[], dist.Work]) -> QueuedWork:
        self._nccl_stream.wait_event(stream.record_event())
        return QueuedWork(self._nccl_stream, collective)

    def event_after(self, stream: Stream, work: QueuedWork) -> Event:
        return work.done

    def has_passed(self, event: Event) -> bool:
        return event.is_set()

    def keep_for(self, stream: Stream, tensor: Tensor) -> None:
        """A stream's kernels hold their tensors."""

    def launch(self, stream: Stream, kernels: Kernel) -> None:
        stream.add(kernels)

    def pinned(self, size: int) -> Tensor:
        return torch.zeros(size, dtype=torch.uint8)

    def wait_for_word(self, stream: Stream, address: int, least: int) -> None:
        def wait() -> None:
            while ctypes.c_int32(ctypes.c_uint32.from_address(address).value - least).value < 0:
                time.sleep(0.0001)

        stream.add(wait)

    def write_word(self, stream: Stream, address: int, value: int) -> None:
        stream.add(lambda: setattr(ctypes.c_uint32.from_address(address), "value", value))

    def future_after(self, stream: Stream, outputs: list[Tensor]) -> Future[list[Tensor]]:
        """A CPU tensor's future cannot order a stream, so this one waits for it."""
        stream.synchronize()
        future: Future[list[Tensor]] = Future()
        future.set_result(outputs)
        return future
