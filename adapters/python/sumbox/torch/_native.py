"""Gloo and NCCL, for what the box does not carry or speed up."""

import os
import re
import socket
from contextlib import suppress
from typing import Any

import torch
import torch.distributed as dist

_GLOO, _NCCL = dist.ProcessGroup.BackendType.GLOO, dist.ProcessGroup.BackendType.NCCL


def address_towards(boxes: str) -> str | None:
    """An address for Gloo, which by itself takes the host name's, even if that is loopback."""
    if os.environ.get("GLOO_SOCKET_IFNAME"):
        return None
    for hosts in (boxes, os.environ.get("MASTER_ADDR", "")):
        host = re.split("[:,]", hosts)[0].strip()
        with suppress(OSError), socket.socket(type=socket.SOCK_DGRAM) as probe:
            probe.connect((host or "127.0.0.1", 1))  # looks up the route, and sends nothing
            if not (address := str(probe.getsockname()[0])).startswith("127."):
                return address
    return None


def _gloo(setup: Any, store: dist.Store, address: str | None) -> Any:
    gloo: Any = dist.ProcessGroupGloo
    place = (dist.PrefixStore("gloo", store), setup.group_rank, setup.group_size)
    if address is None:
        return gloo(*place, timeout=setup.timeout)
    options = gloo._Options()
    options._devices = [gloo.create_device(hostname=address)]
    options._timeout = setup.timeout
    return gloo(*place, options)


def _nccl(setup: Any, store: dist.Store, asked: object) -> Any:
    """It connects on first use, so a job that only all-reduces never starts NCCL."""
    nccl: Any = dist.ProcessGroupNCCL
    options = asked if isinstance(asked, nccl.Options) else nccl.Options()
    options._timeout = setup.timeout
    options.global_ranks_in_group = setup.global_ranks_in_group
    options.group_name = setup.group_id
    return nccl(dist.PrefixStore("nccl", store), setup.group_rank, setup.group_size, options)


class NativeBackends:
    """`group` is a plain process group over the same ranks."""

    def __init__(
        self, setup: Any, store: dist.Store, backend: str, options: object, address: str | None
    ) -> None:
        self.store = store
        gloo = (_GLOO, _gloo(setup, store, address))
        self._backends = {"cpu": gloo, "cuda": gloo}
        names_gloo_alone = "gloo" in backend and "nccl" not in backend
        if not names_gloo_alone and dist.is_nccl_available() and torch.cuda.is_available():
            self._backends["cuda"] = (_NCCL, _nccl(setup, store, options))
        self.group = dist.ProcessGroup(store, setup.group_rank, setup.group_size)
        self.register_with(self.group)

    def register_with(self, group: dist.ProcessGroup) -> None:
        """Whatever `group` does not override will reach these backends."""
        group._set_default_backend(self._backends["cuda"][0])
        for device, (kind, backend) in self._backends.items():
            group._register_backend(torch.device(device), kind, backend)
