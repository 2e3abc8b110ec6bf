"""Sends the groups that ask for "nccl" or "gloo" through the box."""

import functools
import inspect
from typing import Any

from torch.distributed import distributed_c10d

from sumbox.torch._create import Request


def _is_replaced(backend: str) -> bool:
    """Takes a name, or a list such as "cpu:gloo,cuda:nccl". Where none was given: "undefined"."""
    names = {entry.rpartition(":")[2] for entry in backend.lower().split(",")}
    return names <= {"nccl", "gloo", "undefined"}


@functools.cache
def redirect() -> None:
    """What sumbox-run does. It affects the groups that are made from now on."""
    # init_process_group, new_group and DeviceMesh all end here, under whatever name imported.
    original = distributed_c10d._new_process_group_helper
    signature = inspect.signature(original)

    @functools.wraps(original)
    def new_process_group(*positional: Any, **named: Any) -> Any:
        arguments = signature.bind(*positional, **named).arguments
        asked = arguments["backend"]
        if not _is_replaced(asked):
            return original(**arguments)
        request = Request(str(asked).lower(), arguments.get("backend_options"))
        group, store = original(**arguments | {"backend": "sumbox", "backend_options": request})
        if store is not None:
            # Scripts choose their device by get_backend(), so it gives what they asked for.
            distributed_c10d._world.pg_map[group] = (asked, store)
        return group, store

    distributed_c10d._new_process_group_helper = new_process_group
