"""Lets several ranks share one GPU, on a machine that may have no network."""

import os


def use_own_nccl_host_id(rank: int) -> None:
    """NCCL refuses two ranks on one GPU, unless it takes them to be on different hosts."""
    os.environ.update(
        NCCL_HOSTID=f"server{rank}",
        NCCL_NET="Socket",
        NCCL_SOCKET_IFNAME="lo",
        GLOO_SOCKET_IFNAME="lo",
    )
