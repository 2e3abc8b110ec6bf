"""Builds the test network: workers and boxes, cabled to one switch."""

from ipaddress import IPv4Address

from sumbox_lab.host import Host, IsolatedHost, LabError, Scope, lab_program, wait_until
from sumbox_lab.layout import Layout
from sumbox_lab.privilege import why_no_namespaces
from sumbox_lab.site import Json, Site

NEAR = "198.18.0"  # the box's subnet, from the range reserved for benchmarks
FAR = "198.19.0"  # the workers' subnet, where there is a router
CONTROL_ADDRESS = f"{NEAR}.100"  # of the first box
_NO_OFFLOADS = "tx off tso off gso off tx-udp-segmentation off txvlan off"


def _subnet(rail: int) -> str:
    return f"198.18.{rail}"


def _control_address(box: int) -> str:
    return str(IPv4Address(CONTROL_ADDRESS) + box)


def _bridge(rail: int) -> str:
    return f"rail{rail}" if rail else "near"


def _shape(host: Host, interface: str, rate: int | None) -> None:
    """Limits what leaves by the interface."""
    if rate:
        host.shell(f"tc qdisc add dev {interface} root tbf rate {rate}bit burst 128k limit 4m")


def switch_port(worker: Host, rail: int = 0) -> str:
    return f"{worker.name}-{rail}" if rail else worker.name


class Network:
    """The switch names each of its ports for what is plugged in: gpu01, gpu01-1, control, p0.

    Further boxes are box2 and so on, with control2. Ports are numbered on from one box to the next.
    """

    def __init__(self, scope: Scope, layout: Layout) -> None:
        if reason := why_no_namespaces():
            raise LabError(f"{reason}; run as root, or allow unprivileged user namespaces")
        self.layout = layout
        self.hosts: dict[str, IsolatedHost] = {}
        self._scope = scope
        self._plugs: list[tuple[Host, str, str]] = []  # the interface, and the switch's port
        self._servers: list[Json] = []
        self._ports: list[list[Json]] = [[] for _ in layout.port_rates]  # of each box

        self.switch = self._add_host("switch")
        self.switch.sysctl("net/bridge/bridge-nf-call-iptables", 0)
        self._add_bridge("near")
        self._boxes = [self._add_box(number) for number in range(len(self._ports))]
        if layout.driver != "memif" and layout.cabling != "straight":
            self._add_ports(rail=0)
        if layout.router:
            self._add_router()
        workers = [self._add_worker(index) for index in range(layout.workers)]
        for rail in range(1, len(layout.rails)):
            self._add_rail(workers, rail)
        if layout.cabling == "straight":
            self._ports = [[self._cable_straight(*each) for each in enumerate(workers)]]
        for worker in workers[: layout.xdp_workers]:
            self.switch.shell(f"ethtool -K {worker.name} {_NO_OFFLOADS}")
            gateway = f" gateway={FAR}.254" if layout.router else ""
            worker.settings["SUMBOX_DPDK"] = f"af_xdp:eth0{gateway}"
        if layout.driver == "memif":
            self._ports = [self._cable_memifs(workers)]
        self.sites = self._sites([*workers])  # one for each box
        self.site = self.sites[0]

        if layout.switch_mtu:
            self.send_single_packets()
        wait_until(lambda: "state disabled" not in self.switch.shell("bridge link"), "the links")

    def send_single_packets(self) -> None:
        """Makes hosts cut up what they send, as a NIC does.

        Otherwise up to 64 KiB cross the switch as one packet, which no MTU stops and which is lost
        whole or not at all.
        """
        for host, interface, _ in self._plugs:
            host.shell(f"ethtool -K {interface} {_NO_OFFLOADS}")

    def switch_ports(self, host: Host) -> list[str]:
        return [port for plugged, _, port in self._plugs if plugged is host]

    def _sites(self, workers: list[Host]) -> list[Site]:
        places: list[tuple[Host, str, list[Json]]] = []
        if self.layout.boxes_on_workers:
            for number, worker in enumerate(workers, 1):
                address, mtu = f"{NEAR}.{number}", self.layout.host_mtu
                port = {"name": "p0", "driver": "socket", "address": f"{address}/24", "mtu": mtu}
                places.append((worker, address, [port]))
        else:
            for number, box in enumerate(self._boxes):
                places.append((box, _control_address(number), self._ports[number]))
        nics = {f"eth{rail}": rate for rail, rate in enumerate(self.layout.rails or (None,))}
        return [
            Site(host, workers, f"{address}:7400", ports, self._servers, nics)
            for host, address, ports in places
        ]

    def _add_host(self, name: str) -> IsolatedHost:
        self.hosts[name] = IsolatedHost(self._scope, name)
        return self.hosts[name]

    def _add_bridge(self, name: str) -> None:
        # It floods multicast until it has been the querier for one response interval.
        self.switch.shell(
            f"ip link add name {name} up type bridge mcast_query_response_interval 10",
            f"ip link set dev {name} type bridge mcast_querier 1",
        )

    def _plug(self, host: IsolatedHost, interface: str, port: str, bridge: str = "near") -> None:
        mtu = self.layout.host_mtu
        # The kernel takes up to a second to notice the link if both ends have the same index.
        index = 1000 + len(self._plugs)
        self.switch.shell(
            f"ip link add name {port} index {index} mtu {mtu} master {bridge} up "
            f"type veth peer name {interface} mtu {mtu} netns {host.pid}"
        )
        host.shell(f"ip link set dev {interface} up")
        self._plugs.append((host, interface, port))

    def _add_box(self, number: int) -> IsolatedHost:
        suffix = number + 1 if number else ""
        box = self._add_host(f"box{suffix}")
        self._plug(box, "eth0", f"control{suffix}")
        box.shell(f"ip address add {_control_address(number)}/24 dev eth0")
        if self.layout.driver == "socket":
            self._splice_relay(f"control{suffix}")
        return box

    def _add_ports(self, rail: int) -> None:
        """Gives every box its ports on one subnet."""
        for box, ports, rate in zip(self._boxes, self._ports, self.layout.port_rates, strict=True):
            for _ in range(self.layout.ports):
                ports.append(self._add_port(box, sum(map(len, self._ports)), rail, rate))

    def _add_port(self, box: IsolatedHost, index: int, rail: int, rate: int | None) -> Json:
        layout = self.layout
        name, address, device = f"p{index}", f"{_subnet(rail)}.{200 + index}/24", f"eth{index + 1}"
        port: Json = {
            "name": name,
            "driver": layout.driver,
            "address": address,
            "mtu": layout.host_mtu,
        }
        if layout.driver == "socket":
            if rail:
                self._plug(box, device, name, _bridge(rail))
            box.shell(f"ip address add {address} dev {device if rail else 'eth0'}")
            return port

        port["device"] = device
        if len(self._boxes) > 1:
            port["multicast"] = "on"  # the switch is the querier
        if layout.router:
            port["gateway"] = f"{NEAR}.254"
        if layout.one_nic:
            self.switch.shell(f"ethtool -K control {_NO_OFFLOADS}")
            self._splice_relay("control")
            return port | {"device": "eth0", "address": f"{CONTROL_ADDRESS}/24"}
        if layout.vlan:
            port["vlan"] = layout.vlan
        self._plug(box, device, name, _bridge(rail))
        if rate:
            port["rate"] = f"{rate / 1e6:f}mbit"
            _shape(self.switch, name, rate)
        box.shell(
            f"ip link set dev {device} arp off"
        )  # or the kernel offers it for the control address
        if not layout.raw_veth:
            self.switch.shell(f"ethtool -K {name} {_NO_OFFLOADS}")
        self._splice_relay(name)
        return port

    def _splice_relay(self, port: str) -> None:
        """Puts relay.py between a cable and the switch, if the layout asks for what it does."""
        layout = self.layout
        if not (layout.delay_ms or layout.jitter_ms or layout.vlan):
            return
        outer, inner, splice = f"outer-{port}", f"inner-{port}", f"splice-{port}"
        taps = [outer, inner]
        settings = [str(value) for value in (layout.delay_ms, layout.jitter_ms, layout.vlan or 0)]
        relay = self.switch.start(lab_program("relay", *taps, *settings))
        relay.wait_for_log("relaying")
        self.switch.shell(
            f"ip link add name {splice} up type bridge mcast_snooping 0",
            f"ip link set dev {port} master {splice}",
            f"ip link set dev {outer} mtu {layout.host_mtu} master {splice} up",
            f"ip link set dev {inner} mtu {layout.host_mtu} master near up",
        )

    def _add_router(self) -> None:
        self._add_bridge("far")
        router = self._add_host("router")
        for interface, bridge, subnet in (("eth0", "near", NEAR), ("eth1", "far", FAR)):
            self._plug(router, interface, f"router-{bridge}", bridge)
            router.shell(f"ip address add {subnet}.254/24 dev {interface}")
        router.sysctl("net/ipv4/ip_forward", 1)
        if self.layout.router == "nat":
            router.shell(
                "nft add table ip lab",
                "nft add chain ip lab out '{ type nat hook postrouting priority 100; }'",
                "nft add rule ip lab out oifname eth0 masquerade random",
            )
        else:
            for box in self._boxes:
                box.shell(f"ip route add {FAR}.0/24 via {NEAR}.254")

    def _add_worker(self, index: int) -> IsolatedHost:
        layout = self.layout
        worker = self._add_host(f"gpu{index + 1:02}")
        subnet, bridge = (FAR, "far") if layout.router else (NEAR, "near")
        address = f"{subnet}.{index + 1}"
        self._plug(worker, "eth0", worker.name, bridge)
        worker.shell(f"ip address add {address}/24 dev eth0")
        if layout.router:
            worker.shell(f"ip route add {NEAR}.0/24 via {FAR}.254")
        if layout.switch_mtu:
            self.switch.shell(f"ip link set dev {worker.name} mtu {layout.switch_mtu}")
        rate = layout.rails[0] if layout.rails else layout.rate
        _shape(worker, "eth0", rate)
        _shape(self.switch, worker.name, rate)
        if layout.rate and not layout.rails:  # the rates of rails are left for the ranks to find
            # A veth reports 10 Gbit/s whatever its shaper allows.
            link = {"address": address, "rate": f"{layout.rate / 1e6:f}mbit"}
            self._servers.append({"name": worker.name, "links": [link]})
        return worker

    def _add_rail(self, workers: list[IsolatedHost], rail: int) -> None:
        """Gives each worker another NIC, and the boxes the ports that this takes."""
        layout = self.layout
        net = 0 if layout.cabling == "shared" else rail
        if net:
            self._add_bridge(_bridge(net))
        for index, worker in enumerate(workers):
            nic, port = f"eth{rail}", switch_port(worker, rail)
            number = 1 + index + (0 if net else rail * len(workers))
            self._plug(worker, nic, port, _bridge(net))
            worker.shell(f"ip address add {_subnet(net)}.{number}/24 dev {nic}")
            _shape(worker, nic, layout.rails[rail])
            _shape(self.switch, port, layout.rails[rail])
        if net:
            self._add_ports(net)

    def _cable_straight(self, index: int, worker: IsolatedHost) -> Json:
        layout, [box] = self.layout, self._boxes
        device, subnet, mtu = f"eth{index + 1}", _subnet(100 + index), layout.host_mtu
        box.shell(
            f"ip link add name {device} index {2000 + index} mtu {mtu} up "
            f"type veth peer name eth1 mtu {mtu} netns {worker.pid}"
        )
        worker.shell(
            "ip link set dev eth1 up",
            f"ip address add {subnet}.1/24 dev eth1",
            f"ethtool -K eth1 {_NO_OFFLOADS}",
        )
        _shape(worker, "eth1", layout.rate)
        address = f"{subnet}.200/24"
        port: Json = {"name": f"p{index}", "driver": layout.driver, "address": address, "mtu": mtu}
        if layout.driver != "socket":
            return port | {"device": device}
        box.shell(f"ip address add {address} dev {device}")
        return port

    def _cable_memifs(self, workers: list[IsolatedHost]) -> list[Json]:
        """Gives the workers DPDK NICs in shared memory, and returns the box's ports for them."""
        ports: list[Json] = []
        for worker in workers:
            nics = []
            for _ in range(self.layout.ports):
                name, subnet = f"p{len(ports)}", f"198.19.{100 + len(ports)}"
                socket = str(self._scope.folder / f"{name}.sock")
                port = {"name": name, "driver": "memif", "device": socket}
                ports.append(port | {"address": f"{subnet}.200/24", "mtu": self.layout.host_mtu})
                nics.append(f"memif:{socket} address={subnet}.1/24")
            worker.settings["SUMBOX_DPDK"] = ", ".join(nics)
        return ports
