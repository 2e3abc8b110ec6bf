"""Where a group's ranks are, and from that, which CUDA calls the box would speed up.

Every rank works this out from the same profiles, so they all route alike.
"""

import ctypes
import hashlib
import os
import socket
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import torch

from sumbox._handle import GroupHandle
from sumbox._library import OPS, TYPES, Collective, Kind, Status, SumboxError
from sumbox.torch._switches import is_set
from sumbox.torch.gpu import _cuda

# Below this, two copies over PCIe and a proxy thread cost more than a ring's extra steps.
LEAST_GPU_BYTES = 4 << 20
_MAX_BLOCK_WIDTH = 64
_MBIT_PER_RANK = 12_000  # what one thread carries of kernel UDP
_RDMA_DEVICES = Path("/sys/class/infiniband")
_SUMS = (OPS["sum"], OPS["avg"])


class Profile(ctypes.Structure):
    """What each rank tells the others."""

    _fields_ = [
        (name, ctypes.c_uint64)
        for name in "server has_nccl link_mbit rdma_mbit wire force rounds_partials".split()
    ]


def server_name() -> str:
    """As NCCL tells servers apart."""
    boot = Path("/proc/sys/kernel/random/boot_id").read_text()
    return os.environ.get("NCCL_HOSTID") or socket.gethostname() + boot


def _rdma_mbit() -> int:
    """The total rate of the RDMA ports that NCCL may use."""
    if os.environ.get("NCCL_IB_DISABLE") == "1" or os.environ.get("NCCL_NET") == "Socket":
        return 0
    ports = _RDMA_DEVICES.glob("*/ports/*")
    active = [port for port in ports if "ACTIVE" in (port / "state").read_text()]
    return sum(round(1000 * float((port / "rate").read_text().split()[0])) for port in active)


def exchange_profiles(handle: GroupHandle, force: bool, timeout: float) -> list[Profile]:
    info, has_nccl = handle.info(), _cuda.Runtime.has_nccl()
    own = Profile(
        server=int.from_bytes(hashlib.sha256(os.fsencode(server_name())).digest()[:8], "big"),
        has_nccl=has_nccl,
        link_mbit=info["link_mbit_per_s"],
        rdma_mbit=_rdma_mbit() if has_nccl else 0,
        wire=info["wire_type"],
        force=force,
        rounds_partials=is_set("SUMBOX_ROUND_PARTIALS"),
    )
    profiles = (Profile * info["size"])()
    gather = Collective(kind=Kind.ALL_GATHER, type=TYPES["uint8"], count=ctypes.sizeof(own))
    gather.input, gather.output = ctypes.addressof(own), ctypes.addressof(profiles)
    handle.finish(handle.post(gather), timeout)
    for name in ("force", "rounds_partials"):
        values = [getattr(profile, name) for profile in profiles]
        if len(set(values)) > 1:
            variable = "SUMBOX_FORCE" if name == "force" else "SUMBOX_ROUND_PARTIALS"
            raise SumboxError(
                Status.MISMATCH,
                f"{variable} is on for rank {values.index(1)} and off for rank {values.index(0)}: "
                "set it alike on every rank",
            )
    return list(profiles)


def _block_width(servers: Sequence[int]) -> int:
    """The widest aligned blocks that each lie on one server. Each is a subtree of the box's fold,
    so combining them first changes no bit."""

    def fits(width: int) -> bool:
        is_local = all(
            server == servers[rank - rank % width] for rank, server in enumerate(servers)
        )
        return len(servers) % width == 0 and is_local

    width = 1
    while width < _MAX_BLOCK_WIDTH and fits(2 * width):
        width *= 2
    return width


class Placement:
    def __init__(
        self, profiles: Sequence[Profile], allows_nccl: bool, outlives_ranks: bool = False
    ) -> None:
        """A group that outlives its ranks keeps clear of NCCL, which would wait for a lost one."""
        servers = [profile.server for profile in profiles]
        self.has_nccl = allows_nccl and all(profile.has_nccl for profile in profiles)
        self.is_forced = bool(profiles[0].force) or outlives_ranks
        self.servers = len(set(servers))
        self.width = _block_width(servers) if self.has_nccl and not outlives_ranks else 1
        self._rounds_partials = bool(profiles[0].rounds_partials)
        self._halves_fp32 = profiles[0].wire != TYPES["float32"]

        most_ranks = max(Counter(servers).values())
        self._blocks_per_link = most_ranks // self.width
        self._ring_copies = 2 * (self.servers - 1) / self.servers
        # Over TCP, NCCL and the box have the same links and the same cost for each byte.
        self._relative_rate = 1.0
        if self.has_nccl and (rdma := min(profile.rdma_mbit for profile in profiles)):
            links = [profile.link_mbit for profile in profiles if profile.link_mbit]
            self._relative_rate = min([rdma, _MBIT_PER_RANK * most_ranks, *links]) / rdma

    def partial_type(self, dtype: torch.dtype, op: int) -> torch.dtype:
        """What a block's result travels to the box as."""
        is_exact = self.width == 1 or op in (OPS["min"], OPS["max"])
        is_rounded = self._rounds_partials and dtype == torch.bfloat16 and op in _SUMS
        is_half = dtype in (torch.float16, torch.bfloat16)
        return torch.float32 if is_half and not (is_exact or is_rounded) else dtype

    def gains(self, dtype: torch.dtype, op: int = OPS["sum"]) -> bool:
        """Whether a large all-reduce takes less time through the box than round a ring."""
        copies = self._blocks_per_link * self.partial_type(dtype, op).itemsize / dtype.itemsize
        if self._halves_fp32 and dtype == torch.float32 and op in _SUMS:
            copies /= 2
        return copies / self._relative_rate < self._ring_copies

    def takes_gpu_calls(self) -> bool:
        return self.is_forced or self.gains(torch.float32)

    def describe(self) -> str:
        """What happens to CUDA tensors."""
        peer = "NCCL" if self.has_nccl else "Gloo"
        path = f", in slices over blocks of {self.width} GPUs" if self.width > 1 else ""
        if self.is_forced:
            return f"CUDA collectives of any size go through the box{path}"
        if self.gains(torch.float32):
            but = "" if self.gains(torch.bfloat16) else "16-bit floats and "
            return (
                f"CUDA all-reduces from {LEAST_GPU_BYTES >> 20} MiB go through the box{path}, and "
                f"{but}other CUDA calls stay with {peer}"
            )
        if self.servers == 1:
            return f"CUDA calls stay with {peer}, since the group is inside one server"
        if self._relative_rate < 1:
            return f"CUDA calls stay with {peer}, which is faster over RDMA"
        return f"CUDA calls stay with {peer}, since the box would save these links no traffic"
