"""The workers' packages, on a server that has nothing else."""

import re

from debian_root import APT, Root
from sumbox_lab.host import Scope


def test_a_worker_needs_no_dpdk_cuda_or_mpi_and_keeps_its_settings():
    with Scope() as scope:
        root = Root(scope)
        root.install("sumbox-worker", "libsumbox0", "sumbox-common")  # with all they recommend
        assert not [p for p in root.installed() if re.search("librte|dpdk|cuda|nvidia|mpi", p)]
        for program in root.file("/usr/bin").glob("sumbox*"):
            assert program.name in root.shell(f"{program.name} --help")

        settings = root.file("/etc/sumbox/worker.conf")
        join = "SUMBOX_JOB=job RANK=0 WORLD_SIZE=2 sumbox-bench 2>&1 || true"
        assert "set SUMBOX_ADDR" in root.shell(join)
        settings.write_text(settings.read_text() + "SUMBOX_ADDR=127.0.0.1:none\n")
        root.shell(f"{APT} remove sumbox-worker")
        root.install("sumbox-worker")
        assert 'SUMBOX_ADDR is "127.0.0.1:none"' in root.shell(join)

        root.install("sumbox-mpi", options="--no-install-recommends")
        assert not root.shell("LD_BIND_NOW=1 LD_PRELOAD=libsumbox_mpi.so /bin/true 2>&1")

        root.install("sumbox-nccl")
        assert not root.shell("LD_BIND_NOW=1 LD_PRELOAD=libnccl-net-sumbox.so /bin/true 2>&1")

        root.shell(f"{APT} purge {' '.join(p for p in root.installed() if 'sumbox' in p)}")
        assert root.shell("find /etc /usr /var/lib -name '*sumbox*'") == ""
