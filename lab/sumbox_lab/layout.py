"""What a test network is made of."""

from dataclasses import dataclass
from typing import Literal

from sumbox_lab.host import LabError

Driver = Literal["af_packet", "af_xdp", "memif", "socket"]
# subnets: a switch and a subnet for each rail. shared: one for all. straight: a cable from each
# worker to a port of its own, with the switch for the control connection alone.
Cabling = Literal["subnets", "shared", "straight"]

MAX_WORKERS = 64
MAX_PORTS = 32
MAX_RAILS = 8
MAX_BOXES = 8


@dataclass(frozen=True)
class Layout:
    workers: int = 4
    driver: Driver = "af_packet"
    ports: int = 1  # with memif, for each worker; with subnets, on each
    rate: int | None = None  # bit/s of each worker's link, each way
    rails: tuple[int | None, ...] = ()  # in place of `rate`: the rates of each worker's NICs
    cabling: Cabling = "subnets"
    port_rate: int | None = None  # bit/s into each of the box's ports
    mtu: int | None = None  # by default the largest that the driver takes
    switch_mtu: int | None = None  # on the workers' switch ports; by default the same
    router: Literal["plain", "nat"] | None = None
    delay_ms: float = 0  # each way, on the cables that carry the box's data
    jitter_ms: float = 0  # either side of the delay, for each frame alone, so frames overtake
    vlan: int | None = None  # the switch wants this tag on the DPDK ports' cables
    raw_veth: bool = False  # DPDK ports get veth's oversized frames and unfinished checksums
    one_nic: bool = False  # an af_xdp port shares the box's only interface, and its address
    xdp_workers: int = 0  # the first so many drive their interface with DPDK
    boxes: int = 1  # each on a host of its own
    box_rates: tuple[int | None, ...] = ()  # in place of `boxes` and `port_rate`: a box for each
    boxes_on_workers: bool = False  # in place of those, a socket box on each worker's host

    def __post_init__(self) -> None:
        if not (1 <= self.workers <= MAX_WORKERS and 1 <= self.ports <= MAX_PORTS):
            raise LabError(f"a lab has 1 to {MAX_WORKERS} workers and 1 to {MAX_PORTS} box ports")
        if self.vlan and self.driver in ("memif", "socket"):
            raise LabError(
                "a VLAN needs a DPDK port on the switch: use the driver af_packet or af_xdp"
            )
        if self.one_nic and (self.driver, self.ports, self.vlan) != ("af_xdp", 1, None):
            raise LabError("a box with one NIC has one port, with the driver af_xdp and no VLAN")
        if any(self.port_rates) and self.driver not in ("af_packet", "af_xdp"):
            raise LabError(
                "only a port with a cable of its own has a rate: use af_packet or af_xdp"
            )
        boxes = len(self.port_rates)
        if not 1 <= boxes <= MAX_BOXES:
            raise LabError(f"a lab has 1 to {MAX_BOXES} boxes")
        if boxes > 1 and (self.one_nic or self.cabling == "straight" or self.driver == "memif"):
            raise LabError("several boxes take no straight cables, one NIC or memif")
        if self.boxes_on_workers and (boxes > 1 or self.router or self.xdp_workers):
            raise LabError("boxes on the workers take no other box, router or DPDK worker")
        if len(self.rails) > MAX_RAILS or boxes * self.ports * (len(self.rails) or 1) > MAX_PORTS:
            raise LabError(f"a lab has up to {MAX_RAILS} rails, and {MAX_PORTS} box ports in all")
        if (self.rails or self.cabling == "straight") and (
            self.router or self.one_nic or self.vlan or self.delay_ms or self.driver == "memif"
        ):
            raise LabError(
                "rails and straight cables take no router, VLAN, delay, one NIC or memif"
            )
        if self.cabling == "straight" and (self.rails or self.workers > MAX_PORTS):
            raise LabError(f"straight cables are for up to {MAX_PORTS} workers with one NIC each")
        if self.cabling == "shared" and self.workers * len(self.rails) >= 100:
            raise LabError("one subnet has room for 99 of the workers' NICs")

    @property
    def port_rates(self) -> tuple[int | None, ...]:
        """For each box that has a host of its own."""
        return self.box_rates or (self.port_rate,) * self.boxes

    @property
    def worker_rate(self) -> int | None:
        """Of all of a worker's NICs together, or None unless all are shaped."""
        rates = self.rails or (self.rate,)
        return sum(rate or 0 for rate in rates) if all(rates) else None

    @property
    def host_mtu(self) -> int:
        return self.mtu or (3000 if self.driver == "af_xdp" or self.xdp_workers else 9000)
