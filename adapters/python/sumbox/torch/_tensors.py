"""How tensors become the plain memory that libsumbox takes."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.distributed import ReduceOp

from sumbox._library import OPS, TYPES, Collective, Kind

_TYPES = {getattr(torch, name): number for name, number in TYPES.items() if hasattr(torch, name)}
_OPS = {getattr(ReduceOp, name.upper()): number for name, number in OPS.items()}


@dataclass(frozen=True)
class Spec:
    """A collective, apart from its buffers."""

    kind: Kind
    type: int
    scalars: int  # how many of `type` make one of the tensor's elements
    op: int = 0
    root: int = 0
    factor: float | Tensor | None = None  # what each rank multiplies by first

    def on(self, source: Tensor, result: Tensor) -> Collective:
        return Collective(
            input=source.data_ptr(),
            output=result.data_ptr(),
            count=min(source.numel(), result.numel()) * self.scalars,
            kind=self.kind,
            type=self.type,
            op=self.op,
            root=self.root,
        )

    def source(self, tensor: Tensor) -> Tensor:
        """What this rank sends: the tensor itself where possible, or else a copy."""
        if self.factor is None:
            return tensor if is_plain(tensor) else plain_copy(tensor)
        return plain_copy(tensor).mul_(self.factor)


def copying(kind: Kind, tensor: Tensor, root: int = 0) -> Spec:
    """A type that the box knows keeps its name, so that ranks that disagree on it are told."""
    if tensor.dtype in _TYPES:
        return Spec(kind, _TYPES[tensor.dtype], 1, root=root)
    return Spec(kind, TYPES["uint8"], tensor.element_size(), root=root)


def reducing(kind: Kind, tensor: Tensor, reduce_op: Any, root: int = 0) -> Spec | None:
    """None where the box has no such arithmetic."""
    op, dtype, scalars, factor = reduce_op.op, tensor.dtype, 1, None
    if op == ReduceOp.PREMUL_SUM and dtype.is_floating_point:
        op, factor = ReduceOp.SUM, reduce_op.__getstate__()[1]
    if dtype.is_complex and op in (ReduceOp.SUM, ReduceOp.AVG):
        dtype, scalars = dtype.to_real(), 2
    if dtype not in _TYPES or op not in _OPS or (dtype, op) == (torch.bool, ReduceOp.AVG):
        return None
    return Spec(kind, _TYPES[dtype], scalars, _OPS[op], root, factor)


def is_dense(tensor: Tensor) -> bool:
    return tensor.layout == torch.strided and not (tensor.is_quantized or tensor.is_nested)


def is_plain(tensor: Tensor) -> bool:
    """Whether its elements lie in order at data_ptr()."""
    is_wrapper = type(tensor) not in (Tensor, torch.nn.Parameter)
    return tensor.is_contiguous() and not (is_wrapper or tensor.is_conj() or tensor.is_neg())


def plain_copy(tensor: Tensor) -> Tensor:
    """It has one dimension."""
    copy = torch.empty(tensor.numel(), dtype=tensor.dtype, device=tensor.device)
    copy.view(tensor.shape).copy_(tensor.detach())
    return copy


def write(target: Tensor, source: Tensor) -> None:
    """Like Gloo and NCCL, this is unseen by autograd, and may write to any tensor."""
    with torch.inference_mode():
        target.data.copy_(source.view(target.shape))
