"""Keeps torch.compile out of this package, without the seconds that importing it takes."""

from types import FunctionType
from typing import Any, TypeVar

import torch

_frames = torch._C._dynamo.eval_frame
_SKIP_WITH_CALLEES = _frames._FrameExecStrategy(*[_frames._FrameAction.SKIP] * 2)

T = TypeVar("T")


def opaque(target: T) -> T:
    """For a function, or a class's methods: compiled code calls them as it would call C++."""
    members: Any = vars(target).values() if isinstance(target, type) else [target]
    for function in members:
        if isinstance(function, FunctionType):
            _frames.set_code_exec_strategy(function.__code__, _SKIP_WITH_CALLEES)
            vars(function)["_torchdynamo_disable"] = True
    return target
