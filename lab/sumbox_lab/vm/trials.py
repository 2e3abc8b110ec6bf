"""Each boots a machine of its own, and prepares it with the commands that --check prints."""

from collections.abc import Callable

from sumbox_lab.host import wait_until
from sumbox_lab.network import NEAR
from sumbox_lab.vm.box import VmBox, expect
from sumbox_lab.vm.machine import FAR_SLOT, VIRTIO, Machine, Nic, VmSetup

_UNBOUND = "not to vfio-pci"
_AS_USER = "start-stop-daemon -S -c sumbox -p /none -a /bin/env --"


def _free_hugepages(machine: Machine, node: int) -> int:
    folder = f"/sys/devices/system/node/node{node}/hugepages/hugepages-2048kB"
    return int(machine.shell(f"cat {folder}/free_hugepages"))


def _expect_refusal(box: VmBox, words: str, what: str, prefix: str = "") -> None:
    log = box.try_start([prefix])
    expect(log.startswith("sumboxd: ") and log.count("\n") == 1 and words in log, what, log)


def _expect_second_box_refused(first: VmBox, nic: Nic, words: str) -> None:
    second = VmBox(first.machine, nic, mtu=1500)
    second.topology["control"]["listen"] = f"{NEAR}.100:7500"
    second.topology["dataplane"]["memory"] = "1MiB"
    _expect_refusal(second, words, "a second box is refused the NIC")


def virtio(setup: VmSetup) -> None:
    """virtio on vfio-pci behind an IOMMU, with hugepages; kill -9, and a pulled cable"""
    nic = Nic("data", VIRTIO, FAR_SLOT)
    machine = Machine(setup, [nic])
    box = VmBox(machine, nic)
    _expect_refusal(box, "bound to virtio-pci", "the box refuses a NIC that the kernel drives")
    box.expect_fixable(_UNBOUND, "on NUMA node 1")
    free = _free_hugepages(machine, 1)
    box.start()
    expect(_free_hugepages(machine, 1) < free / 2, "the box takes hugepages on the NIC's node")
    box.expect_right_sums("virtio")
    expect("0 warnings" in box.check(), "--check finds nothing amiss beside the running box")
    _expect_second_box_refused(box, nic, "busy")

    for up in (False, True):
        machine.set_link(nic, up)
        wait_until(lambda: box.report("ports")[0]["link_up"] == up, "the link")  # noqa: B023
    box.expect_right_sums("after the cable was pulled and put back")
    box.kill()
    box.start().expect_right_sums("after kill -9 and a new start")
    box.stop()
    expect(_free_hugepages(machine, 1) == free, "the box leaves no hugepage taken")


def intel(setup: VmSetup) -> None:
    """Intel's 82574L and 82540EM, with two cores"""
    nics = [Nic("e1000e", "e1000e", "0000:00:03.0"), Nic("e1000", "e1000", "0000:00:04.0")]
    machine = Machine(setup, nics)
    machine.shell("modprobe -a e1000e e1000")
    for nic, findings in zip(nics, ([_UNBOUND, "needs"], [_UNBOUND]), strict=True):
        box = VmBox(machine, nic, cores=(0, 1))
        box.expect_fixable(*findings)
        box.start().expect_right_sums(nic.model)
        expect("1 Gbit/s" in box.log(), "the port takes its rate from the link", box.log())
        box.stop()


def queues(setup: VmSetup) -> None:
    """virtio with two queues and RSS, and VMware's vmxnet3, with `iommu=pt`"""
    nics = [
        Nic("rss", f"{VIRTIO},rss=on,hash=on", "0000:00:03.0", queues=2),
        Nic("vmxnet3", "vmxnet3", "0000:00:04.0"),
    ]
    machine = Machine(setup, nics, boot="intel_iommu=on iommu=pt")
    for nic, findings in zip(nics, ([_UNBOUND, "needs"], [_UNBOUND]), strict=True):
        box = VmBox(machine, nic, cores=(0, 1))
        box.topology["dataplane"]["scheduling"] = "polling"
        box.expect_fixable(*findings)
        box.start().expect_right_sums(nic.model)
        expect("rss" in box.report("ports")[0]["offloads"], "the port uses RSS")
        box.stop()


def no_iommu(setup: VmSetup) -> None:
    """virtio on uio_pci_generic, as in a VM without an IOMMU"""
    nic = Nic("data", VIRTIO, "0000:00:03.0")
    box = VmBox(Machine(setup, [nic], iommu=None), nic)
    box.expect_fixable("no IOMMU", "not to uio_pci_generic", "needs")
    box.start()
    _expect_second_box_refused(box, nic, "is taken")
    box.expect_right_sums("uio_pci_generic")
    box.kill()
    box.machine.shell("sysctl -w vm.nr_hugepages=0")
    _expect_refusal(box, "reserve hugepages", "without hugepages the box says to reserve them")


def least(setup: VmSetup) -> None:
    """vfio-pci without root, and with hugepages on the wrong NUMA node alone"""
    nic = Nic("data", VIRTIO, FAR_SLOT)
    machine = Machine(setup, [nic])
    box = VmBox(machine, nic, mtu=1500)
    box.expect_fixable(_UNBOUND, "needs")
    machine.shell("echo sumbox:x:100:100::/:/bin/sh >/etc/passwd")
    _expect_refusal(box, "ulimit -l", "a user needs to lock memory", _AS_USER)
    unlimited = f"ulimit -l unlimited; {_AS_USER}"
    _expect_refusal(box, "Permission denied", "and needs the NIC's file in /dev/vfio", unlimited)
    machine.shell("chown 100 /dev/vfio/[0-9]*")
    box.start([unlimited]).expect_right_sums("without root")
    box.stop()

    counts = "/sys/devices/system/node/node{}/hugepages/hugepages-2048kB/nr_hugepages"
    machine.shell(f"echo 0 >{counts.format(1)}", f"echo 128 >{counts.format(0)}")
    box.start().expect_right_sums("on small pages")
    expect("too few hugepages" in box.log(), "the box warns of that", box.log())
    box.stop()


def workers(setup: VmSetup) -> None:
    """a DPDK worker on a `pci` NIC of the same machine; VLAN tags"""
    nics = [Nic("data", VIRTIO, "0000:00:03.0"), Nic("worker", "e1000e", "0000:00:04.0")]
    machine = Machine(setup, nics)
    VmBox(machine, nics[1]).expect_fixable(_UNBOUND, "needs")
    VmBox(machine, nics[0]).expect_fixable(_UNBOUND)
    machine.shell("sysctl -w vm.nr_hugepages=400")
    worker = f"pci:{nics[1].address} address={NEAR}.50/24 mtu=9000"
    box = VmBox(machine, nics[0]).start()
    box.expect_right_sums("one worker on e1000e, and the others on sockets", inside=worker)
    box.stop()
    box = VmBox(machine, nics[0], vlan=7).start()
    box.expect_right_sums_inside("on VLAN 7", f"{worker} vlan=7")
    box.stop()


def mistakes(setup: VmSetup) -> None:
    """what else --check finds in a machine, and that its commands put it right"""
    nics = [
        Nic("first", "e1000,multifunction=on", "0000:00:03.0"),
        Nic("second", "e1000", "0000:00:03.1"),
        Nic("bypass", f"{VIRTIO},iommu_platform=off", "0000:00:04.0"),
        Nic("kernel", VIRTIO, "0000:00:05.0", queues=2),
    ]
    # In Debian 13's QEMU and Linux, a busy virtio ring of the kernel's breaks under translation.
    machine = Machine(setup, nics, iommu="intel-iommu,intremap=off", boot="iommu=pt")
    machine.shell(
        "modprobe e1000",
        "echo never >/sys/kernel/mm/transparent_hugepage/enabled",
        "echo 0 >/sys/devices/system/cpu/cpu1/online",
    )
    device = machine.interface_of(nics[3])
    box = VmBox(machine, nics[3], driver="af_xdp", device=device, mtu=3000)
    box.expect_fixable("MTU of 1500", "2 receive channels", "is down", "offline", "transparent")
    box.start().expect_right_sums("af_xdp")
    box.stop()
    box = VmBox(machine, nics[1], driver="socket", device=None, mtu=1500)
    host_nic = machine.interface_of(machine.nics[0])
    machine.shell(f"ip address add {box.port['address']} dev {host_nic}")
    box.expect_fixable("CAP_NET_ADMIN")
    box.start().expect_right_sums("socket")
    box.stop()

    for nic, words in ((machine.nics[0], "the host uses it"), (nics[2], "bypasses the IOMMU")):
        printed = VmBox(machine, nic).check()
        expect(words in printed and "unbind" not in printed, f"--check says: {words}", printed)
    box = VmBox(machine, nics[0])
    box.expect_fixable(_UNBOUND, "same IOMMU group", "remap interrupts", "needs")
    box.start().expect_right_sums("one function of two")
    box.stop()


def iommu_off(setup: VmSetup) -> None:
    """an IOMMU that the kernel leaves off; `queues` boots with the advice"""
    nic = Nic("data", VIRTIO, "0000:00:03.0")
    printed = VmBox(Machine(setup, [nic], boot="intel_iommu=off"), nic).check()
    expect("`intel_iommu=on iommu=pt`" in printed, "--check names the kernel's options", printed)


TRIALS: dict[str, Callable[[VmSetup], None]] = {
    trial.__name__.replace("_", "-"): trial
    for trial in (virtio, intel, queues, no_iommu, least, workers, mistakes, iommu_off)
}
