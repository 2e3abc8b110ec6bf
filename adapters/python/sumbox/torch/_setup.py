"""What a rank knows of a group before it has met the others."""

from dataclasses import dataclass
from datetime import timedelta

import torch
import torch.distributed as dist


@dataclass(frozen=True)
class Request:
    """What the script asked for."""

    backend: str = "sumbox"  # a name, a list such as "cpu:gloo,cuda:nccl", or "undefined"
    options: object = None
    device: torch.device | None = None

    @property
    def names(self) -> set[str]:
        if self.backend == "undefined":
            return set(dist.BackendConfig(self.backend).get_device_backend_map().values())
        return {entry.rpartition(":")[2].strip() for entry in self.backend.split(",")}

    @property
    def nccl_name(self) -> str | None:
        """Torch has several backends for NCCL, such as "nccl-lazy"."""
        return next((name for name in self.names if name.startswith("nccl")), None)

    @property
    def allows_nccl(self) -> bool:
        return self.names != {"gloo"}

    @property
    def is_nccl_alone(self) -> bool:
        return self.names == {self.nccl_name}


@dataclass(frozen=True)
class Setup:
    store: dist.Store
    rank: int
    size: int
    timeout: timedelta
    group_id: str = ""
    global_ranks: tuple[int, ...] = ()  # empty for a group that is part of no other
    request: Request = Request()
    outlives_ranks: bool = False  # the program forms a new group when this one fails
    meeting_timeout: timedelta | None = None  # if the ranks are known to come at the same time
