"""The methods of torch's process groups that move data."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch.distributed as dist

from sumbox.torch import _operations
from sumbox.torch._operations import Operations


class Call(NamedTuple):
    name: str  # of ProcessGroup's method
    title: str = ""  # in the profiler
    translate: Callable[..., Operations] | None = None  # for those that the box can do
    is_collective: bool = True


def _calls(names: str, *rest: Any, **named: Any) -> list[Call]:
    """Torch has renamed some, so there may be several names."""
    return [
        Call(name, *rest, **named) for name in names.split() if hasattr(dist.ProcessGroup, name)
    ]


CALLS = [
    *_calls("allreduce", "all_reduce", _operations.all_reduce),
    *_calls("allreduce_coalesced", "all_reduce", _operations.all_reduce_coalesced),
    *_calls("reduce", "reduce", _operations.reduce),
    *_calls("broadcast", "broadcast", _operations.broadcast),
    *_calls("allgather", "all_gather", _operations.all_gather),
    *_calls("all_gather_single _allgather_base", "all_gather", _operations.all_gather_single),
    *_calls(
        "all_gather_single_coalesced allgather_into_tensor_coalesced",
        "all_gather",
        _operations.all_gather_coalesced,
    ),
    *_calls("reduce_scatter", "reduce_scatter", _operations.reduce_scatter),
    *_calls(
        "reduce_scatter_single _reduce_scatter_base",
        "reduce_scatter",
        _operations.reduce_scatter_single,
    ),
    *_calls(
        "reduce_scatter_single_coalesced reduce_scatter_tensor_coalesced",
        "reduce_scatter",
        _operations.reduce_scatter_coalesced,
    ),
    *_calls("barrier", "barrier"),
    *_calls("allgather_coalesced gather gather_single scatter"),
    *_calls("alltoall alltoall_base all_to_all_single"),
    *_calls("send recv recv_anysource", is_collective=False),
]
