"""Times one emulated NIC with each of the box's drivers."""

from sumbox_lab.network import NEAR
from sumbox_lab.tables import heading, row
from sumbox_lab.vm.box import VmBox
from sumbox_lab.vm.machine import VIRTIO, Machine, Nic, VmSetup

_SIZES = "-b 4K -e 4M -f 1024 -n 7 -w 1 -c 1 --placement in --json"


def _time(box: VmBox) -> tuple[float, float]:
    """The median of an all-reduce of 4 KiB in µs, and that of 4 MiB in Mbit/s."""
    box.apply_check_fixes()
    small, large = (each["in_place"] for each in box.start().bench(_SIZES)["results"])
    box.stop()
    return small["median_us"], 8 * (4 << 20) / large["median_us"]


def cost(setup: VmSetup) -> None:
    """times `pci` against the kernel's paths, on the same NIC"""
    nic = Nic("data", VIRTIO, "0000:00:03.0")
    machine = Machine(setup, [nic], boot="iommu=pt")  # or the kernel would map each packet
    device, mtu = machine.interface_of(nic), setup.network.layout.host_mtu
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

    print("\n" + heading(f"driver, MTU {mtu}", "4 KiB, µs", "4 MiB, Mbit/s", "× socket"))
    for driver, (small, large) in times.items():
        gain = large / times["socket"][1]
        print(row(f"`{driver}`", f"{small:.0f}", f"{large:.0f}", f"{gain:.2f}"))
