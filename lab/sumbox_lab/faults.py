"""What can be done to the test network while it runs."""

import re

from sumbox_lab.host import Host
from sumbox_lab.network import Network, switch_port

_STEPS = 1_000_000


class Rule:
    """An nftables rule on every packet that leaves the switch, with a count of its matches."""

    def __init__(self, network: Network, match: str, action: str = "continue") -> None:
        self._switch = network.switch
        added = self._switch.shell(
            "nft add table bridge lab",
            "nft add chain bridge lab out '{ type filter hook postrouting priority 0; }'",
            f"nft --echo --handle add rule bridge lab out '{match} counter {action}'",
        )
        self._handle = re.findall(r"# handle (\d+)", added)[0]

    def packets(self) -> int:
        rules = self._switch.shell("nft --handle list chain bridge lab out")
        return int(re.findall(rf"packets (\d+) .*# handle {self._handle}\n", rules)[0])


def _by_chance(network: Network, share: float, match: str, action: str) -> Rule:
    network.send_single_packets()
    # A spliced cable is bridged twice, but a packet must run the risk only once.
    once = 'oifname != "outer-*" oifname != "inner-*"'
    chance = f"numgen random mod {_STEPS} < {round(share * _STEPS)}"
    return Rule(network, f"{once} {match} {chance}", action)


def lose(network: Network, share: float, protocols: str = "udp, tcp") -> Rule:
    """Drops each packet, and each copy of a multicast packet, with the chance `share`."""
    return _by_chance(network, share, f"meta l4proto {{ {protocols} }}", "drop")


def corrupt(network: Network, share: float) -> Rule:
    """Overwrites four bytes of long datagrams, and turns off their UDP checksum."""
    overwrite = "@th,1600,32 set 0xdeadbeef @th,48,16 set 0"
    return _by_chance(network, share, "udp length > 300", overwrite)


def drop_multicast(network: Network, to: Host | None = None) -> Rule:
    """Drops multicast data on its way to one host, or to all."""
    where = f"oifname {to.name} " if to else ""
    return Rule(network, f"{where}ip daddr 224.0.0.0/4 meta l4proto udp", "drop")


def link_down(network: Network, worker: Host, rail: int = 0) -> None:
    network.switch.shell(f"ip link set dev {switch_port(worker, rail)} down")


def link_up(network: Network, worker: Host, rail: int = 0) -> None:
    network.switch.shell(f"ip link set dev {switch_port(worker, rail)} up")


def cut_off(network: Network, host: Host) -> None:
    """Cuts all of a host's cables to the switch."""
    network.switch.shell(*(f"ip link set dev {port} down" for port in network.switch_ports(host)))


def reconnect(network: Network, host: Host) -> None:
    network.switch.shell(*(f"ip link set dev {port} up" for port in network.switch_ports(host)))
