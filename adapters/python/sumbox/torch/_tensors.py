"""How tensors become the plain memory that libsumbox takes."""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn import Parameter

_OWN_MEMORY = (Tensor, Parameter)


def tensors_in(value: object) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from tensors_in(item)


def is_dense(tensor: Tensor) -> bool:
    return tensor.layout is torch.strided and not (tensor.is_quantized or tensor.is_nested)


def is_wrapper(tensor: Tensor) -> bool:
    return type(tensor) not in _OWN_MEMORY


def is_plain(tensor: Tensor) -> bool:
    """Whether its elements lie in order at data_ptr()."""
    is_lazy = tensor.is_conj() or tensor.is_neg()
    return type(tensor) in _OWN_MEMORY and tensor.is_contiguous() and not is_lazy


def plain_copy(tensor: Tensor) -> Tensor:
    """It has one dimension."""
    copy = torch.empty(tensor.numel(), dtype=tensor.dtype, device=tensor.device)
    copy.view(tensor.shape).copy_(tensor.detach())
    return copy


def write(target: Tensor, source: Tensor) -> None:
    """Like Gloo and NCCL, this is unseen by autograd, and may write to any tensor."""
    with torch.inference_mode():
        target, source = target.data, source.view(target.shape)
        for axis, step in enumerate(target.stride()):
            if step == 0 and target.shape[axis] > 1:  # expanded, so its elements are all one
                target, source = target.narrow(axis, 0, 1), source.narrow(axis, 0, 1)
        target.copy_(source)
