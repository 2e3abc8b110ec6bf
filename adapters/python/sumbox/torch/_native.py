"""Gloo and NCCL, for what the box does not carry or speed up."""

import os
import re
import socket
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from sumbox.torch._setup import Request, Setup
from sumbox.torch.gpu import _cuda

_GLOO, _NCCL = dist.ProcessGroup.BackendType.GLOO, dist.ProcessGroup.BackendType.NCCL


def _address_towards(boxes: str) -> str | None:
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


def new_gloo(setup: Setup, boxes: str = "") -> Any:
    gloo: Any = dist.ProcessGroupGloo
    place = (dist.PrefixStore("gloo", setup.store), setup.rank, setup.size)
    if (address := _address_towards(boxes)) is None:
        return gloo(*place, timeout=setup.timeout)
    options = gloo._Options()
    options._devices = [gloo.create_device(hostname=address)]
    options._timeout = setup.timeout
    return gloo(*place, options)


def plain_group(setup: Setup, backends: dict[str, tuple[Any, Any]]) -> dist.ProcessGroup:
    """`backends` has a type and a backend for each kind of device, and the default one last."""
    group = dist.ProcessGroup(setup.store, setup.rank, setup.size)
    group.bound_device_id = setup.request.device
    register(group, backends)
    return group


def register(group: dist.ProcessGroup, backends: dict[str, tuple[Any, Any]]) -> None:
    for device, (kind, backend) in backends.items():
        group._register_backend(torch.device(device), kind, backend)
        group._set_default_backend(kind)


def _add_nccl(
    setup: Setup, group: dist.ProcessGroup, device: torch.device | None
) -> dict[str, tuple[Any, Any]]:
    nccl = {_cuda.Runtime.device_type: (_NCCL, _cuda.Runtime.new_nccl(setup, group, device))}
    register(group, nccl)
    return nccl


class NativeBackends:
    """`group` is a plain process group over the same ranks."""

    def __init__(self, setup: Setup, boxes: str, has_nccl: bool) -> None:
        self._setup, self.has_nccl = setup, has_nccl
        gloo = (_GLOO, new_gloo(setup, boxes))
        self.backends = {"cpu": gloo} if has_nccl else {"cpu": gloo, "cuda": gloo}
        self.group = plain_group(setup, self.backends)
        # For blocking calls to return. With None the flight recorder would never see them end, and
        # a Work in Python would add a fifth to a small one's time.
        self.finished_work = gloo[1].barrier()
        self.finished_work.wait()
        self._awaits_nccl = has_nccl
        self._blocks: list[Any] = []
        # A script that named only the box may have no use for its GPUs, or more ranks than GPUs.
        if setup.request.nccl_name or setup.request.device:
            self.start_nccl(setup.request.device)

    def start_nccl(self, device: torch.device | None) -> None:
        if self._awaits_nccl:
            self.backends |= _add_nccl(self._setup, self.group, device)
            self._awaits_nccl = False

    def new_block(self, width: int, device: torch.device, name: str) -> dist.ProcessGroup:
        """A group of NCCL's over this rank's block of GPUs."""
        setup = self._setup
        first = setup.rank - setup.rank % width
        ranks = setup.global_ranks or tuple(range(setup.size))
        block = Setup(
            store=dist.PrefixStore(f"{name} {first}", setup.store),
            rank=setup.rank - first,
            size=width,
            timeout=self.timeout(),
            group_id=f"{setup.group_id} {name} {first}",
            global_ranks=ranks[first : first + width],
            request=Request("nccl"),
        )
        group = plain_group(block, {})
        self._blocks += [backend for _, backend in _add_nccl(block, group, device).values()]
        return group

    def default(self) -> Any:
        """NCCL once it has been started, or else Gloo."""
        return self.backends.get("cuda", self.backends["cpu"])[1]

    def timeout(self) -> timedelta:
        """Gloo keeps it, since older releases of torch set it there without telling the group."""
        return self.backends["cpu"][1].options._timeout

    def set_timeout(self, timeout: timedelta) -> None:
        self._setup = replace(self._setup, timeout=timeout)
        for backend in [each for _, each in self.backends.values()] + self._blocks:
            (getattr(backend, "set_timeout", None) or backend._set_default_timeout)(timeout)

    def abort_blocks(self) -> None:
        """Or their kernels would wait for a rank that is gone."""
        blocks, self._blocks = self._blocks, []
        for block in blocks:
            block.abort()

    def abort(self) -> None:
        self.abort_blocks()
        self.group.abort()

    def shutdown(self) -> None:
        for each in [*self._blocks, self.group]:
            each.shutdown()
