"""Times one emulated NIC with each of the box's drivers."""

from sumbox_lab.network import NEAR
from sumbox_lab.vm.box import VmBox
from sumbox_lab.vm.machine import VIRTIO, Lab, Machine, Nic

_SIZES = "-b 4K -e 4M -f 1024 -n 7 -w 1 -c 1 --placement in --json"


def _time(box: VmBox) -> tuple[float, float]:
    """The median of an all-reduce of 4 KiB in µs, and that of 4 MiB in Mbit/s."""
    box.obey_check()
    small, large = (row["in_place"] for row in box.start().bench(_SIZES)["results"])
    box.stop()
    return small["median_us"], 8 * (4 << 20) / large["median_us"]


def cost(lab: Lab) -> None:
    """times `pci` against the kernel's paths, on the same NIC"""
    nic = Nic("data", VIRTIO, "0000:00:03.0")
    machine = Machine(lab, [nic], boot="iommu=pt")  # or the kernel would map each packet
    device, mtu = machine.interface_of(nic), lab.network.layout.host_mtu
    box = VmBox(machine, nic, driver="socket", device=None, mtu=mtu)
    # Both NICs are on one subnet, so the port's address needs routes of its own.
    address = box.port["address"].removesuffix("/24")
    machine.shell(
        f"ip address add {address}/24 dev {device}",
        f"ip link set dev {device} up",
        f"ip route add {NEAR}.0/24 dev {device} table 7",
        f"ip rule add from {address} table 7",
    )
    times = {"socket": _time(box)}
    machine.shell(f"ip address flush dev {device}")
    times["af_packet"] = _time(VmBox(machine, nic, driver="af_packet", device=device, mtu=mtu))
    times["pci"] = _time(VmBox(machine, nic, mtu=mtu))

    print(f"\n| driver, MTU {mtu} | 4 KiB, µs | 4 MiB, Mbit/s | × socket |\n|---|--:|--:|--:|")
    for driver, (small, large) in times.items():
        print(f"| `{driver}` | {small:.0f} | {large:.0f} | {large / times['socket'][1]:.2f} |")
