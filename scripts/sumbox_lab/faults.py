"""What can be done to the test network while it runs."""

import re

from sumbox_lab.host import Host
from sumbox_lab.network import Network

_LOSS_STEPS = 1_000_000


class Rule:
    """An nftables rule on every packet that leaves the switch, with a count of its matches."""

    def __init__(self, network: Network, match: str, verdict: str = "continue") -> None:
        self._switch = network.switch
        added = self._switch.shell(
            "nft add table bridge lab",
            "nft add chain bridge lab out '{ type filter hook postrouting priority 0; }'",
            f"nft --echo --handle add rule bridge lab out '{match} counter {verdict}'",
        )
        self._handle = re.findall(r"# handle (\d+)", added)[0]

    def packets(self) -> int:
        rules = self._switch.shell("nft --handle list chain bridge lab out")
        return int(re.findall(rf"packets (\d+) .*# handle {self._handle}\n", rules)[0])


def lose(network: Network, share: float, protocols: str = "udp, tcp") -> Rule:
    """Drops each packet, and each copy of a multicast packet, with the chance `share`."""
    network.send_single_packets()
    chance = f"numgen random mod {_LOSS_STEPS} < {round(share * _LOSS_STEPS)}"
    # A spliced cable is bridged twice, but must lose a packet only once.
    once = 'iifname != "outer-*" oifname != "outer-*"'
    return Rule(network, f"{once} meta l4proto {{ {protocols} }} {chance}", "drop")


def drop_multicast(network: Network, to: Host | None = None) -> Rule:
    """Drops multicast data on its way to one host, or to all."""
    where = f"oifname {to.name} " if to else ""
    return Rule(network, f"{where}ip daddr 224.0.0.0/4 meta l4proto udp", "drop")


def cut(network: Network, worker: Host) -> None:
    network.switch.shell(f"ip link set dev {worker.name} down")


def mend(network: Network, worker: Host) -> None:
    network.switch.shell(f"ip link set dev {worker.name} up")
