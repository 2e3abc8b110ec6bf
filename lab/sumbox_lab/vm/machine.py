"""A machine in QEMU's software emulation, cabled to the lab's switch and to nothing else."""

import base64
import socket
from collections.abc import Sequence
from dataclasses import dataclass

from sumbox_lab.host import LabError
from sumbox_lab.network import CONTROL_ADDRESS, Network
from sumbox_lab.vm.image import Image

VIRTIO = "virtio-net-pci"
FAR_SLOT = "0000:81:00.0"  # on NUMA node 1; the slots of bus 0 belong to no node
_MACHINE = """qemu-system-x86_64 -machine q35 -accel tcg -cpu max -smp 2,sockets=2 -m 1536M
    -nodefaults -display none -no-reboot
    -object memory-backend-ram,id=ram0,size=768M -numa node,memdev=ram0,cpus=0
    -object memory-backend-ram,id=ram1,size=768M -numa node,memdev=ram1,cpus=1"""
_FAR_BUS = """-device pxb-pcie,id=node1,bus_nr=0x80,numa_node=1,addr=1e
    -device pcie-root-port,id=far,bus=node1,chassis=1"""
_BOOT = "console=ttyS0 quiet panic=-1 mitigations=off cryptomgr.notests"


@dataclass(frozen=True)
class Nic:
    name: str  # of its tap, on the switch
    model: str  # QEMU's, with any options
    address: str
    queues: int = 1

    def options(self, number: int, has_iommu: bool) -> list[str]:
        tap = f"tap,id={self.name},ifname={self.name},script=no,downscript=no,vhost=off"
        place = "bus=far" if self.address == FAR_SLOT else f"bus=pcie.0,addr={self.address[-4:]}"
        device = f"{self.model},netdev={self.name},{place},mac=52:54:00:00:00:{number:02x},romfile="
        if self.model.startswith(VIRTIO) and "iommu_platform" not in self.model and has_iommu:
            # Or the device would take the addresses that it is given for physical ones.
            device += ",disable-legacy=on,iommu_platform=on"
        if self.queues > 1:
            tap += f",queues={self.queues}"
            device += f",mq=on,vectors={2 * self.queues + 2}"
        return ["-netdev", tap, "-device", device]


_CONTROL = Nic("vm", VIRTIO, "0000:00:02.0")


@dataclass(frozen=True)
class VmSetup:
    network: Network
    image: Image


class Machine:
    """It has two CPUs, each on a NUMA node of its own. It takes the place of the network's box,
    unless it is given an address of its own."""

    def __init__(
        self,
        setup: VmSetup,
        nics: Sequence[Nic],
        iommu: str | None = "intel-iommu",
        boot: str = "",
        address: str = CONTROL_ADDRESS,
    ) -> None:
        network, image, switch = setup.network, setup.image, setup.network.switch
        self.site = network.site
        self._console = switch.scope.new_file(".console")
        self._monitor = self._console.with_suffix(".monitor")
        self.nics = nics = [_CONTROL, *nics]
        if address == CONTROL_ADDRESS:
            switch.shell("ip link delete dev control")
        command = [
            *_MACHINE.split(),
            *(("-device", iommu) if iommu else ()),
            *_FAR_BUS.split(),
            *(word for n, nic in enumerate(nics) for word in nic.options(n, iommu is not None)),
            *("-kernel", str(image.kernel), "-initrd", str(image.initramfs)),
            *("-append", f"{_BOOT} {boot}", "-monitor", f"unix:{self._monitor},server,wait=off"),
            *("-serial", f"file:{self._console}", "-serial", "stdio"),
        ]
        self.process = switch.start(command, piped=True)
        self.process.label = "the VM"
        self._read_until("booted\n", 300)
        for nic in nics:
            switch.shell(f"ip link set dev {nic.name} mtu {network.layout.host_mtu} master near up")
        self.shell(
            "echo 1 >/proc/sys/net/ipv6/conf/default/disable_ipv6",
            "echo 1 >/proc/sys/net/ipv4/conf/all/arp_ignore",
            "modprobe -a virtio_pci virtio_net",
            f"ip address add {address}/24 dev eth0",
            "ip link set dev eth0 up",
        )

    def shell(self, *lines: str, seconds: float = 120) -> str:
        """Runs shell commands, stopping at the first that fails, and returns all their output."""
        script = base64.b64encode("\n".join(lines).encode()).decode()
        line = f'sh -ec "$(echo {script} | base64 -d)" </dev/null; echo "status:$?:ended"'
        self.process.write_line(line)
        output, _, status = self._read_until(":ended\n", seconds).rpartition("status:")
        if status != "0":
            raise LabError(f"`{'; '.join(lines)}` failed in the VM:\n{output}")
        return output

    def write(self, path: str, text: str) -> None:
        self.shell(f"cat >{path} <<'END'", text, "END")

    def interface_of(self, nic: Nic) -> str:
        """The kernel's name for it, while the kernel drives it."""
        found = self.shell(f"find /sys/bus/pci/devices/{nic.address}/ -name 'eth*' -type d")
        return found.strip().rpartition("/")[2]

    def set_link(self, nic: Nic, up: bool) -> None:
        """Pulls its cable, or plugs it in."""
        with socket.socket(socket.AF_UNIX) as monitor:
            monitor.connect(str(self._monitor))
            monitor.sendall(f"set_link {nic.name} {'on' if up else 'off'}\n".encode())
            said = b""
            while said.count(b"(qemu)") < 2 and (more := monitor.recv(4096)):
                said += more

    def kernel_log(self) -> str:
        """With what QEMU has complained of."""
        return self._console.read_text(errors="replace") + self.process.error_output()

    def _read_until(self, end: str, seconds: float) -> str:
        try:
            return self.process.read_until(end, seconds)
        except LabError as error:
            raise LabError(f"{error}{self.kernel_log()}") from None
