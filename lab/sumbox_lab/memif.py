"""Cables workers straight to the box, through shared memory."""

from collections.abc import Sequence
from pathlib import Path

from sumbox_lab.host import Host
from sumbox_lab.site import Json


def cable_memifs(folder: Path, workers: Sequence[Host], each: int, mtu: int) -> list[Json]:
    """Gives every worker `each` DPDK NICs, and returns the box's ports at their other ends."""
    ports: list[Json] = []
    for worker in workers:
        nics = []
        for _ in range(each):
            name, subnet = f"p{len(ports)}", f"198.19.{100 + len(ports)}"
            socket = str(folder / f"{name}.sock")
            port = {"name": name, "driver": "memif", "device": socket, "mtu": mtu}
            ports.append(port | {"address": f"{subnet}.200/24"})
            nics.append(f"memif:{socket} address={subnet}.1/24")
        worker.settings["SUMBOX_DPDK"] = ", ".join(nics)
    return ports
