"""Shows each collective in torch's profiler, from the call to its end, as Gloo's are shown."""

from collections.abc import Callable
from functools import partial

import torch
from torch.utils._pytree import tree_leaves


def open_span(title: str, inputs: object) -> Callable[[], None] | None:
    """Returns what closes it, from any thread, or None if no profiler is running."""
    if not torch.autograd._profiler_enabled():
        return None
    record = torch.autograd._record_function_with_args_enter(title, *tree_leaves(inputs))
    ended: torch.futures.Future[None] = torch.futures.Future()
    torch.ops.profiler._call_end_callbacks_on_jit_fut._RecordFunction(record, ended)
    return partial(ended.set_result, None)
