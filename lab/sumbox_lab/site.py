"""What a box and its workers need to know of the network that they run on."""

import itertools
import random
import socket
from dataclasses import dataclass, field
from typing import Any

from sumbox_lab.host import Host, LabError, Scope

Json = dict[str, Any]


@dataclass
class Site:
    box_host: Host
    workers: list[Host]
    listen: str  # the box's control address
    ports: list[Json]  # the topology file's `ports`
    servers: list[Json]  # and its `servers`
    # Each worker's NICs on the switch, with their rates if they are rails.
    nics: dict[str, int | None] = field(default_factory=lambda: {"eth0": None})


# Below the range that the kernel hands out, so that no worker's socket takes one meanwhile. They
# come in turn, since a box that has not started yet holds nothing.
_PORTS = range(20000, 32000, 64)
_next_ports = itertools.cycle(random.sample(_PORTS, len(_PORTS)))


def free_port() -> int:
    for port in itertools.islice(_next_ports, len(_PORTS)):
        with socket.socket() as tcp, socket.socket(type=socket.SOCK_DGRAM) as udp:
            try:
                tcp.bind(("127.0.0.1", port))
                udp.bind(("127.0.0.1", port))
            except OSError:
                continue
        return port
    raise LabError("no port between 20000 and 32000 is free on loopback")


def loopback(scope: Scope, workers: int) -> Site:
    """A site that needs no privilege: one socket port, and everything on this host."""
    here = Host(scope, socket.gethostname())
    port = {"name": "p0", "driver": "socket", "address": "127.0.0.1/8", "mtu": 9000}
    return Site(here, [here] * workers, f"127.0.0.1:{free_port()}", [port], [])
