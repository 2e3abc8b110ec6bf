"""Gives an operation on CPU tensors the buffers that libsumbox takes, with no copy where it can."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

import torch
from torch import Tensor

from sumbox._library import Collective, Kind
from sumbox.torch._operations import Operation, Spec
from sumbox.torch._tensors import is_plain, plain_copy, write

# Entering a step readies its buffers, and leaving it without an error delivers its result.
Step = AbstractContextManager[Collective]


def step_for(operation: Operation, rank: int) -> Step:
    steps = {Kind.ALL_GATHER: _gather, Kind.REDUCE_SCATTER: _scatter}
    return steps.get(operation.spec.kind, _in_place)(operation.held(), rank)


def _source(spec: Spec, tensor: Tensor) -> Tensor:
    """What this rank sends: the tensor itself where possible, or else a copy."""
    if spec.factor is None:
        return tensor if is_plain(tensor) else plain_copy(tensor)
    return plain_copy(tensor).mul_(spec.factor)


def _beside(whole: Tensor, block: Tensor, rank: int) -> Tensor:
    """`block` if it lies outside `whole` or is this rank's own part of it, or else a copy."""
    if is_plain(block):
        offset = block.data_ptr() - whole.data_ptr()
        if offset == rank * block.nbytes or not -block.nbytes < offset < whole.nbytes:
            return block
    return plain_copy(block)


@contextmanager
def _in_place(operation: Operation, rank: int) -> Iterator[Collective]:
    spec, tensor, _ = operation
    buffer = _source(spec, tensor)
    yield spec.on(buffer, buffer)
    if buffer is not tensor and operation.writes_block(rank):
        write(tensor, buffer)


@contextmanager
def _gather(operation: Operation, rank: int) -> Iterator[Collective]:
    spec, block, parts = operation
    result = parts[0]
    if len(parts) > 1 or not is_plain(result):
        result = torch.empty(len(parts), result.numel(), dtype=block.dtype, device="cpu")
    source = _beside(result, block, rank)
    yield spec.on(source, result)
    if result is not parts[0]:
        for part, row in zip(parts, result, strict=True):
            write(part, row)


@contextmanager
def _scatter(operation: Operation, rank: int) -> Iterator[Collective]:
    spec, block, parts = operation
    whole = parts[0] if len(parts) == 1 else torch.cat([part.reshape(-1) for part in parts])
    source = _source(spec, whole)
    result = _beside(source, block, rank)
    yield spec.on(source, result)
    if result is not block:
        write(block, result)
