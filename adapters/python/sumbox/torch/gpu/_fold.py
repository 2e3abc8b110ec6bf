"""A block's part of the box's fold, in torch's own kernels and with the box's bits."""

import torch
from torch import Tensor

from sumbox._library import OPS

_SIGNED = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def _minimum(a: Tensor, b: Tensor) -> Tensor:
    if not a.is_floating_point():
        return torch.minimum(a, b)
    # The two choices differ only for zeros and NaNs. Their union is then -0, or a NaN.
    bits = _SIGNED[a.element_size()]
    return (torch.where(a < b, a, b).view(bits) | torch.where(b < a, b, a).view(bits)).view(a.dtype)


def _maximum(a: Tensor, b: Tensor) -> Tensor:
    return -_minimum(-a, -b) if a.is_floating_point() else torch.maximum(a, b)


_COMBINE = {
    OPS["sum"]: torch.add,
    OPS["avg"]: torch.add,  # the box divides
    OPS["product"]: torch.mul,
    OPS["min"]: _minimum,
    OPS["max"]: _maximum,
}


def fold(rows: Tensor, op: int) -> Tensor:
    """Combines a power of two of rows pairwise. Sums and products of 16-bit floats are in fp32."""
    dtype, is_choice = rows.dtype, op in (OPS["min"], OPS["max"])
    if dtype == torch.bool:
        is_and = op in (OPS["min"], OPS["product"])
        return fold(rows.view(torch.uint8), OPS["min" if is_and else "max"]).view(dtype)
    if dtype in (torch.uint32, torch.uint64):  # torch has no arithmetic for these
        signed = _SIGNED[dtype.itemsize]
        top_bit = torch.iinfo(signed).min if is_choice else 0
        return (fold(rows.view(signed) ^ top_bit, op) ^ top_bit).view(dtype)
    if dtype in (torch.float16, torch.bfloat16) and not is_choice:
        rows = rows.float()
    while len(rows) > 1:
        rows = _COMBINE[op](rows[0::2], rows[1::2])
    return rows[0]
