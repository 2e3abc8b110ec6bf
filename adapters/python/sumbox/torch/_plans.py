"""Turns torch's calls into steps for the box."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

import torch
from torch import Tensor

from sumbox._library import Collective, Kind
from sumbox.torch._pipeline import Plan, Step
from sumbox.torch._staging import StagingBuffers
from sumbox.torch._tensors import Spec, copying, is_dense, is_plain, plain_copy, reducing, write

Blocks: TypeAlias = Tensor | list[Tensor]  # one block for each rank: in a row, or apart


def _parts(blocks: Blocks) -> list[Tensor]:
    return [blocks] if isinstance(blocks, Tensor) else blocks


@contextmanager
def _in_place(spec: Spec, tensor: Tensor, writes: bool) -> Iterator[Collective]:
    buffer = spec.source(tensor)
    yield spec.on(buffer, buffer)
    if writes and buffer is not tensor:
        write(tensor, buffer)


@contextmanager
def _barrier(before: Any) -> Iterator[Collective]:
    if before is not None:
        before.synchronize()
    yield Collective(kind=Kind.BARRIER)


class Planner:
    """Each method returns None for a call that Gloo or NCCL should have.

    That includes a malformed call, which so gets torch's usual error. The choice depends only on
    what all ranks must agree on anyway, and never on strides.
    """

    staged_device = "cuda"

    def __init__(self, rank: int, size: int) -> None:
        self._rank, self._size = rank, size
        self._staging: dict[torch.device, StagingBuffers] = {}

    def all_reduce(self, tensors: list[Tensor], options: Any) -> Plan | None:
        return self.all_reduce_each(tensors, options) if len(tensors) == 1 else None

    def all_reduce_each(self, tensors: list[Tensor], options: Any) -> Plan | None:
        specs = [reducing(Kind.ALL_REDUCE, tensor, options.reduceOp) for tensor in tensors]
        return self._plan_in_place(specs, tensors, reads=True, writes=True)

    def reduce(self, tensors: list[Tensor], options: Any) -> Plan | None:
        if not self._has_root(tensors, options):
            return None
        spec = reducing(Kind.REDUCE, tensors[0], options.reduceOp, options.rootRank)
        return self._plan_in_place([spec], tensors, True, self._rank == options.rootRank)

    def broadcast(self, tensors: list[Tensor], options: Any) -> Plan | None:
        if not self._has_root(tensors, options):
            return None
        spec = copying(Kind.BROADCAST, tensors[0], options.rootRank)
        is_root = self._rank == options.rootRank
        return self._plan_in_place([spec], tensors, reads=is_root, writes=not is_root)

    def barrier(self, options: Any) -> Plan:
        """As with NCCL, a rank arrives once its GPU has done what it was given."""
        if not torch.cuda.is_initialized():
            return Plan([_barrier(None)], [])
        device = options.device_ids[0] if options.device_ids else None
        queued = torch.cuda.current_stream(device).record_event()
        return Plan([_barrier(queued)], [], waits_for_device=True)

    def all_gather(self, wholes: list[Blocks], blocks: list[Tensor], options: Any) -> Plan | None:
        return self.all_gather_each(wholes, blocks, options) if len(blocks) == 1 else None

    def all_gather_single(self, whole: Tensor, block: Tensor, options: Any) -> Plan | None:
        return self.all_gather_each([whole], [block], options)

    def all_gather_each(self, wholes: list[Blocks], blocks: list[Tensor], _: Any) -> Plan | None:
        if not self._fit(wholes, blocks):
            return None
        outputs = [part for whole in wholes for part in _parts(whole)]
        return Plan(list(map(self._gather, wholes, blocks)), outputs)

    def reduce_scatter(
        self, blocks: list[Tensor], wholes: list[Blocks], options: Any
    ) -> Plan | None:
        return self.reduce_scatter_each(blocks, wholes, options) if len(blocks) == 1 else None

    def reduce_scatter_single(self, block: Tensor, whole: Tensor, options: Any) -> Plan | None:
        return self.reduce_scatter_each([block], [whole], options)

    def reduce_scatter_each(
        self, blocks: list[Tensor], wholes: list[Blocks], options: Any
    ) -> Plan | None:
        specs = [reducing(Kind.REDUCE_SCATTER, block, options.reduceOp) for block in blocks]
        if None in specs or not self._fit(wholes, blocks):
            return None
        steps: list[Step] = list(map(self._scatter, filter(None, specs), blocks, wholes))
        return Plan(steps, blocks, scattered_bytes=self._size * sum(t.nbytes for t in blocks))

    def _has_root(self, tensors: list[Tensor], options: Any) -> bool:
        return len(tensors) == 1 and options.rootTensor == 0 and 0 <= options.rootRank < self._size

    def _plan_in_place(
        self, specs: list[Spec | None], tensors: list[Tensor], reads: bool, writes: bool
    ) -> Plan | None:
        devices = {tensor.device for tensor in tensors}
        if None in specs or len(devices) != 1 or not all(map(is_dense, tensors)):
            return None
        device, pairs = devices.pop(), zip(filter(None, specs), tensors, strict=True)
        if device.type == self.staged_device:
            if device not in self._staging:
                self._staging[device] = StagingBuffers(device)
            staging = self._staging[device]
            steps = [step for pair in pairs for step in staging.pieces(*pair, reads, writes)]
            return Plan(steps, tensors, waits_for_device=True)
        if device.type == "cpu":
            return Plan([_in_place(spec, tensor, writes) for spec, tensor in pairs], tensors)
        return None

    def _fit(self, wholes: list[Blocks], blocks: list[Tensor]) -> bool:
        """Whether each whole is one of its block for each rank, all in the host's memory."""

        def fits(whole: Blocks, block: Tensor) -> bool:
            parts = _parts(whole)
            if not all(
                t.is_cpu and is_dense(t) and t.dtype == block.dtype for t in [block, *parts]
            ):
                return False
            if isinstance(whole, Tensor):
                return whole.numel() == self._size * block.numel()
            return len(parts) == self._size and all(t.numel() == block.numel() for t in parts)

        return len(wholes) == len(blocks) > 0 and all(map(fits, wholes, blocks))

    def _can_share(self, whole: Tensor, block: Tensor) -> bool:
        """Whether `block` lies outside `whole`, or is this rank's own part of it."""
        offset = block.data_ptr() - whole.data_ptr()
        return offset == self._rank * block.nbytes or not -block.nbytes < offset < whole.nbytes

    @contextmanager
    def _gather(self, whole: Blocks, block: Tensor) -> Iterator[Collective]:
        if isinstance(whole, Tensor) and is_plain(whole):
            result = whole
        else:
            result = torch.empty(self._size, block.numel(), dtype=block.dtype, device="cpu")
        source = block if is_plain(block) and self._can_share(result, block) else plain_copy(block)
        yield copying(Kind.ALL_GATHER, block).on(source, result)
        if isinstance(whole, list):
            for part, row in zip(whole, result, strict=True):
                write(part, row)
        elif result is not whole:
            write(whole, result)

    @contextmanager
    def _scatter(self, spec: Spec, block: Tensor, whole: Blocks) -> Iterator[Collective]:
        if isinstance(whole, list):
            whole = torch.cat([part.detach().reshape(-1) for part in whole])
        source = spec.source(whole)
        result = block if is_plain(block) and self._can_share(source, block) else plain_copy(block)
        yield spec.on(source, result)
        if result is not block:
            write(block, result)
