"""Moves a GPU's tensors through pinned host memory, in pieces.

One thread copies pieces down while earlier ones are on the network, and another copies the results
up. Torch gives the CPU streams and events that do nothing, so the same code runs without a GPU.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from queue import SimpleQueue

import torch
from torch import Tensor

from sumbox._library import Collective
from sumbox.torch._pipeline import Step
from sumbox.torch._tensors import Spec, write

PIECE_BYTES = 4 << 20
BUFFERS = 8


class StagingBuffers:
    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._module = getattr(torch, device.type)
        with self._module.stream(self._module.current_stream(device)):  # selects the device
            self._down, self._up = self._module.Stream(), self._module.Stream()
        self._free: SimpleQueue[Tensor] = SimpleQueue()
        pinned = device.type != "cpu"
        for _ in range(BUFFERS):
            buffer = torch.empty(PIECE_BYTES, dtype=torch.uint8, device="cpu", pin_memory=pinned)
            self._free.put(buffer)

    def pieces(self, spec: Spec, tensor: Tensor, reads: bool, writes: bool) -> list[Step]:
        """The steps of an in-place collective, after what the caller's stream holds now.

        The last piece is always short, if need be empty. So ranks whose tensors differ in length
        always disagree about some piece, and are told.
        """
        packed = spec.source(tensor)
        flat = packed.detach().view(-1)
        ready = self._module.Event()
        ready.record(self._module.current_stream(self._device))
        length = PIECE_BYTES // tensor.element_size()
        starts = range(0, len(flat) + 1, length)

        @contextmanager
        def piece(start: int) -> Iterator[Collective]:
            part = flat[start : start + length]
            with self._buffer() as buffer:
                host = buffer.view(part.dtype)[: len(part)]
                ready.synchronize()
                if reads:
                    self._copy(self._down, host, part)
                yield spec.on(host, host)
                if writes:
                    self._copy(self._up, part, host)
            if writes and packed is not tensor and start == starts[-1]:
                self._copy(self._up, tensor, flat)

        return [piece(start) for start in starts]

    @contextmanager
    def _buffer(self) -> Iterator[Tensor]:
        buffer = self._free.get()
        try:
            yield buffer
        finally:
            self._free.put(buffer)

    def _copy(self, stream: object, target: Tensor, source: Tensor) -> None:
        """Returns when the copy is done, so any stream may use the result."""
        self._module.set_device(self._device)  # or this thread would start a context on GPU 0
        with self._module.stream(stream):
            write(target, source)
            done = self._module.Event()
            done.record(stream)
        done.synchronize()
