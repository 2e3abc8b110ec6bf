"""What the virtual machine boots: Debian's kernel, and an initramfs with the built programs."""

import re
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from sumbox_lab.build import BUILD, built, program
from sumbox_lab.host import Host, LabError

_MODULES = "virtio_pci virtio_net e1000 e1000e vmxnet3 vfio-pci vfio_iommu_type1 uio_pci_generic"
_ROCE_MODULES = "rdma_rxe crc32_generic"
_DPDK_DRIVERS = "bus_pci bus_vdev mempool_ring mempool_stack net_af_packet net_af_xdp".split()
_DPDK_NICS = "net_e1000 net_virtio net_vmxnet3".split()

# The second serial port is a shell, which Machine talks to.
_INIT = """#!/bin/busybox sh
/bin/busybox --install -s /bin
export PATH=/opt/sumbox/bin:/bin
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
chmod 1777 /tmp
hostname vm
ip link set lo up
stty -F /dev/ttyS1 raw -echo
exec </dev/ttyS1 >/dev/ttyS1 2>&1
echo booted
while read -r line; do eval "$line"; done
"""


@dataclass(frozen=True)
class Image:
    kernel: Path
    initramfs: Path


def unpack_kernel(here: Host) -> Path:
    """Installing the package would change what this machine boots, so it is only unpacked."""
    folder = BUILD / "vm-kernel"
    if folder.exists():
        return folder
    package = re.findall(r"Depends: (\S+)", here.shell("apt-cache depends linux-image-amd64"))[0]
    print(f"Unpacking {package} into {folder}", flush=True)
    here.shell(
        f"rm -rf '{folder}.part'",
        f"mkdir -p '{folder}.part'",
        f"cd '{folder}.part'",
        f"apt-get download -qq {package}",
        "dpkg-deb --extract ./*.deb .",
        "rm ./*.deb",
        "test -d lib || ln -s usr/lib lib",
        'busybox depmod -b . "$(ls lib/modules)"',
        f"mv '{folder}.part' '{folder}'",
    )
    return folder


def _copy(file: Path, to: Path) -> None:
    to.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(file, to)


def add_modules(kernel: Path, root: Path) -> None:
    (modules,) = kernel.glob("lib/modules/*")
    target = root / modules.relative_to(kernel)
    wanted = [
        line
        for line in (modules / "modules.dep").read_text().splitlines()
        if Path(line.partition(".ko")[0]).name in f"{_MODULES} {_ROCE_MODULES}".split()
    ]
    for name in {"modules.builtin", *(word.rstrip(":") for word in " ".join(wanted).split())}:
        _copy(modules / name, target / name)
    # A full modprobe loads vfio's IOMMU driver along with vfio. BusyBox's has to be told.
    iommu = next(line for line in wanted if "/vfio_iommu_type1." in line).partition(":")[0]
    table = (modules / "modules.dep").read_text()
    (target / "modules.dep").write_text(re.sub(r"/vfio-pci\.\S*:", rf"\g<0> {iommu}", table))


def _dpdk_drivers(here: Host) -> list[Path]:
    """DPDK loads every driver in its folder, so leaving the other 120 out saves time."""
    libraries = Path(here.shell("pkg-config --variable=libdir libdpdk").strip())
    drivers = []
    for name in _DPDK_DRIVERS + _DPDK_NICS:
        if not (found := sorted(libraries.glob(f"dpdk/pmds-*/librte_{name}.so.*.*"))):
            raise LabError(f"DPDK's driver {name} is missing: run scripts/install-deps vm")
        drivers.append(found[-1])
    return drivers


def _add_verbs(here: Host, root: Path) -> list[Path]:
    """libibverbs and its driver for Soft-RoCE, which are loaded by name and so escape ldd."""
    libraries = Path(here.shell("pkg-config --variable=libdir libibverbs").strip())
    if not (drivers := list(libraries.glob("libibverbs/librxe-*.so"))):
        raise LabError("the driver of Soft-RoCE is missing: run scripts/install-deps vm")
    for file in (*drivers, Path("/etc/libibverbs.d/rxe.driver")):
        _copy(file, root / file.relative_to("/"))
    return drivers  # which need the library


def _add_libraries(here: Host, users: Iterable[Path], root: Path) -> None:
    listing = here.shell(*(f"ldd '{user}'" for user in users))
    for library in {Path(path) for path in re.findall(r"(/\S+) \(0x", listing)}:
        if library.is_relative_to(BUILD):
            _copy(library, root / "lib" / library.name)
        else:
            # A driver must be one file under both its names, or it would be loaded twice.
            real = library.resolve()
            _copy(real, root / real.relative_to("/"))
            link = root / library.relative_to("/")
            link.parent.mkdir(parents=True, exist_ok=True)
            if not link.exists():
                link.symlink_to(real)


def build_image(here: Host) -> Image:
    kernel = unpack_kernel(here)
    root = here.scope.folder / "initramfs"
    for name in ("dev", "etc", "proc", "sys", "tmp"):
        (root / name).mkdir(parents=True)
    _copy(Path(here.shell("command -v busybox").strip()), root / "bin/busybox")
    (root / "init").write_text(_INIT)
    (root / "init").chmod(0o755)
    add_modules(kernel, root)

    programs = [program(name) for name in ("sumboxd", "sumboxctl", "sumbox-bench", "sumbox-check")]
    programs += [Path(here.shell(f"command -v {name}").strip()) for name in ("ethtool", "rdma")]
    for file in programs:
        _copy(file, root / "opt/sumbox/bin" / file.name)
    module = built("lib/libsumbox_dpdk.so")
    _copy(module, root / "lib" / module.name)
    drivers = _dpdk_drivers(here)
    for file in drivers:
        _copy(file, root / file.relative_to("/"))
    _add_libraries(here, [*programs, module, *drivers, *_add_verbs(here, root)], root)

    archive = here.scope.new_file(".cpio")
    here.shell(
        f"cd '{root}'",
        "strip opt/sumbox/bin/* lib/libsumbox*",
        f"find . | busybox cpio -o -H newc -R 0:0 >'{archive}'",
    )
    (image,) = kernel.glob("boot/vmlinuz-*")
    return Image(image, archive)
