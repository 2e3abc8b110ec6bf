"""The box's package on a booted system, with jobs from a second network namespace."""

import json
import re
import subprocess
import sys
from contextlib import contextmanager

import pytest

from debian_root import APT, Root
from sumbox_lab.box import finish_ranks
from sumbox_lab.build import ROOT
from sumbox_lab.freeze import frozen_thread
from sumbox_lab.host import LabError, Scope, wait_until

DROP_INS = "/etc/systemd/system/sumboxd.service.d"
PORTS = {
    "socket": "address: 198.18.0.100/24",
    "af_packet": "address: 198.18.0.200/24, device: eth0",
    "af_xdp": "address: 198.18.0.100/24, device: eth0",
    "memif": "address: 198.18.1.200/24, device: /run/sumbox/p0.sock",
}
TOPOLOGY = """\
version: 1
control: {{listen: "198.18.0.100:7400", state_dir: /var/lib/sumbox}}
dataplane: {{memory: 64MiB, cores: [0]}}
ports: [{{name: p0, driver: {driver}, {port}}}]
tenants: [{{name: vision, token_file: vision.token}}]
"""
# The kernel's bits for CAP_NET_ADMIN, CAP_NET_RAW, CAP_IPC_LOCK and CAP_BPF are 12, 13, 14 and 39.
CAPABILITIES = {"socket": 0, "af_packet": 3 << 12, "af_xdp": 7 << 12 | 1 << 39}
AS_A_USER = ["ip", "netns", "exec", "gpu", "setpriv", "--reuid=nobody", "--regid=nogroup"]

# The same file for every release, whichever built it.
WHEELS = sorted(ROOT.glob("dist/**/sumbox-*.whl"), key=lambda file: -file.stat().st_mtime)
NUMPY_JOB = """
import numpy as np, sumbox
with sumbox.Group() as group:
    values = np.arange(100_000, dtype=np.float32) * (group.rank + 1)
    group.all_reduce(values, "sum")
    print(np.array_equal(values, np.arange(100_000) * 6))
"""


class Machine(Root):
    def set_up(self):
        packages = ["sumbox-box", "sumbox-common", "sumbox-worker", "libsumbox0", "libsumbox-dev"]
        tools = ["systemd-sysv", "iproute2", "ethtool", "g++"]
        self.install(*packages, "sumbox-dpdk", *tools, options="--no-install-recommends")
        self.file("/root/all_reduce.c").write_text((ROOT / "examples/all_reduce.c").read_text())
        self.shell("gcc /root/all_reduce.c -lsumbox -o /usr/bin/all_reduce")
        if WHEELS:
            self.install_wheel(WHEELS[0])
        self.boot()
        self.shell(
            "ip netns add gpu",
            "ip link add eth0 type veth peer eth0 netns gpu",
            "ip address add 198.18.0.100/24 dev eth0",
            "ip link set eth0 up",
            "ip -n gpu address add 198.18.0.1/24 dev eth0",
            "ip -n gpu link set eth0 up",
            "ip netns exec gpu ethtool -K eth0 tx off tso off gso off tx-udp-segmentation off",
            "echo secret | install -m 640 -g sumbox /dev/stdin /etc/sumbox/vision.token",
            "echo SUMBOX_ADDR=198.18.0.100:7400 >>/etc/sumbox/worker.conf",
        )
        self.as_installed = self.unit("UnitFileState"), self.unit("ActiveState")

    def install_wheel(self, wheel):
        """Only this machine's pip is set up to reach an index, so it fetches NumPy."""
        self.install("python3-venv", options="--no-install-recommends")
        python = self.shell("python3 -V").split()[1]
        options = ["--quiet", "--only-binary=:all:", f"--python-version={python}"]
        download = [sys.executable, "-m", "pip", "download", *options, "-d", self.file("/wheels")]
        subprocess.run([*download, wheel], check=True)
        self.shell("python3 -m venv /opt/venv", "/opt/venv/bin/pip install --no-index /wheels/*")

    def unit(self, name):
        return self.shell(f"systemctl show --value -p {name} sumboxd").strip()

    def journal(self, options=""):
        return self.shell("journalctl --sync", f"journalctl -u sumboxd -o cat {options}")

    def serve(self, driver="socket", drop_ins=None):
        self.file("/etc/sumbox/box.yaml").write_text(
            TOPOLOGY.format(driver=driver, port=PORTS[driver])
        )
        if drop_ins is None:
            drop_ins = [driver] if driver.startswith("af_") else []
        self.shell(
            f"rm -rf {DROP_INS}",
            f"mkdir {DROP_INS}",
            *(f"ln -s /usr/share/sumbox/systemd/{name}.conf {DROP_INS}" for name in drop_ins),
            "ip -n gpu neighbour flush all",
            "systemctl daemon-reload",
            "systemctl restart sumboxd",
        )

    def start_job(self, command, ranks=3, groups="--clear-groups", **env):
        settings = {"SUMBOX_TENANT": "vision", "SUMBOX_TOKEN": "secret", "SUMBOX_JOB": "job"}
        settings |= {"WORLD_SIZE": ranks} | env
        words = [*AS_A_USER, groups, "env", *(f"{k}={v}" for k, v in settings.items())]
        return [self.start([*words, f"RANK={rank}", *command]) for rank in range(ranks)]

    def job(self, *arguments, **env):
        """What rank 0 printed."""
        return finish_ranks(self.start_job(*arguments, **env), 60)

    @contextmanager
    def job_that_must_survive(self):
        """A ceiling on its rate keeps it from ending before the block does."""
        self.shell("sumboxctl rate set vision --max 10mbit")
        bench = ["sumbox-bench", "-b", "1M", "-e", "1M", "-w", "0", "-n", "1", "-c", "60", "--json"]
        ranks = self.start_job(bench)
        wait_until(
            lambda: any(job["chunks"] > 100 for job in self.report("jobs")), "the job to run"
        )
        yield
        assert [rank.poll() for rank in ranks] == [None] * 3
        self.shell("sumboxctl rate set vision --max unlimited")
        assert json.loads(finish_ranks(ranks, 60))["wrong"] == 0

    def check_sums(self):
        assert self.job(["all_reduce"]) == "rank 0 of 3: 6 12 18 24\n"
        bench = ["sumbox-bench", "-b", "8", "-e", "2M", "-f", "64", "-n", "2", "-w", "0", "--json"]
        assert json.loads(self.job(bench))["wrong"] == 0

    def report(self, name):
        return json.loads(self.shell(f"sumboxctl {name} --json"))[name]

    def weight(self):
        return self.report("rates")["tenants"][0]["weight"]

    def upgrade(self):
        """To the same files, under a later version."""
        self.shell(
            "rm -rf /later",
            "mkdir /later",
            "cd /later",
            "version=$(dpkg-query -W -f '${Version}' sumbox-box)",
            "for name in sumbox-box sumbox-common sumbox-worker; do",
            "  dpkg-deb -R /dist/${name}_*.deb $name",
            "  first=$(dpkg-deb -f /dist/${name}_*.deb Version)",
            '  sed -i "/^Version\\|sumbox-common (/s/$first/$version.1/" $name/DEBIAN/control',
            "  dpkg-deb -Znone -b $name",
            "done",
            f"{APT} install --no-install-recommends ./*.deb >&2",
        )


@pytest.fixture(scope="module")
def booted():
    with Scope() as scope:
        machine = Machine(scope)
        machine.set_up()
        yield machine


@pytest.fixture
def machine(booted):
    yield booted
    print(booted.journal("-n 40"))  # pytest shows this only for a test that failed


def test_installing_starts_nothing(machine):
    assert machine.as_installed == ("disabled", "inactive")


def test_the_example_that_the_install_page_starts_from_serves_only_with_its_token(machine):
    machine.serve("af_xdp")
    machine.shell(
        "cp /usr/share/sumbox/config/one-nic.yaml /etc/sumbox/box.yaml", "systemctl restart sumboxd"
    )
    machine.check_sums()
    with pytest.raises(LabError, match="token"):
        machine.job(["all_reduce"], SUMBOX_TOKEN="")


@pytest.mark.parametrize("driver", CAPABILITIES)
def test_each_driver_sums_with_the_privileges_of_its_drop_in(machine, driver):
    machine.serve(driver)
    machine.check_sums()
    status = machine.shell(f"cat /proc/{machine.unit('MainPID')}/status")
    assert int(re.search(r"CapBnd:\s(\w+)", status)[1], 16) == CAPABILITIES[driver]
    assert f"Uid:\t{machine.shell('id -u sumbox').strip()}\t" in status
    assert machine.unit("StatusText") == "workers join at 198.18.0.100:7400"


def test_the_drop_in_for_connectx_grants_what_its_driver_asks_for(machine):
    """There is no such NIC here, but af_packet needs the same capabilities and sockets."""
    machine.serve("af_packet", drop_ins=["mlx5"])
    machine.check_sums()
    assert "char-infiniband_verbs rw" in machine.unit("DeviceAllow")
    assert (machine.unit("LimitMEMLOCK"), machine.unit("PrivateDevices")) == ("infinity", "no")


def test_the_box_recommends_the_drivers_that_dpdk_does_not(machine):
    recommended = machine.shell("dpkg-query -W -f '${Recommends}' sumbox-box")
    assert {"bnxt", "ena", "iavf", "ice"} <= set(re.findall(r"librte-net-([a-z]+)\d", recommended))


@pytest.mark.parametrize("driver", ["af_packet", "af_xdp"])
def test_a_driver_without_its_drop_in_says_what_it_lacks(machine, driver):
    with pytest.raises(LabError, match="failed"):
        machine.serve(driver, drop_ins=[])
    assert re.search(rf"cannot open an {driver} socket .*CAP_NET_RAW", machine.journal())


def test_a_dpdk_worker_in_the_group_reaches_a_memif_port(machine):
    machine.serve("memif")
    nic = "memif:/run/sumbox/p0.sock address=198.18.1.1/24"
    # One process, which a memif port serves, with two ranks, which need the box.
    assert "sums come back right" in machine.job(
        ["sumbox-check"], 1, "--groups=sumbox", SUMBOX_DPDK=nic
    )


@pytest.mark.skipif(not WHEELS, reason="dist/ has no wheel: run scripts/wheel")
def test_the_one_wheel_installs_and_runs_a_job(machine):
    machine.serve()
    assert machine.job(["/opt/venv/bin/python", "-c", NUMPY_JOB], SUMBOX_LOCAL_REDUCE=0) == "True\n"
    assert "sums come back right" in machine.job(["/opt/venv/bin/sumbox-check"], 1)


def test_a_kernel_builds_with_the_packaged_command_and_runs_in_the_sandbox(machine):
    machine.serve()
    source = ROOT / "tests/kernels/second_largest.cpp"
    machine.file(f"/root/{source.name}").write_text(source.read_text())
    machine.shell(
        "cd /root",
        f"sumbox-kernel {source.name}",
        "install -D -m 644 -t /etc/sumbox/kernels second_largest.so",
        "echo 'reduce: {kernels: [kernels/second_largest.so]}' >>/etc/sumbox/box.yaml",
        "systemctl restart sumboxd",
    )
    rates = {op["name"]: op["cpu_bytes_per_second"] for op in machine.report("status")["operators"]}
    assert rates["second_largest"] > 0  # which the box has measured by running it


def test_only_the_group_may_steer_the_box(machine):
    machine.serve()
    assert "vision" in machine.job(["sumboxctl", "rates"], 1, "--groups=sumbox")
    with pytest.raises(LabError, match="ermission denied"):
        machine.job(["sumboxctl", "rates"], 1)


@pytest.mark.parametrize("drop_in", ["", "af_packet", "af_xdp", "pci", "mlx5", "cuda"])
def test_systemd_finds_the_unit_sound_and_confined(machine, drop_in):
    machine.serve(drop_ins=drop_in.split())
    assert machine.shell("systemd-analyze verify --man=no sumboxd.service 2>&1") == ""
    verdict = machine.shell("systemd-analyze security --threshold=25 sumboxd.service")
    print(drop_in, verdict.splitlines()[-1])


def test_reload_waits_for_the_outcome(machine):
    machine.serve()
    pid, file = machine.unit("MainPID"), machine.file("/etc/sumbox/box.yaml")
    file.write_text(file.read_text().replace("name: vision", "name: vision, weight: 5"))
    machine.shell("systemctl reload sumboxd")
    assert machine.weight() == 5
    file.write_text("version: 2")
    with pytest.raises(LabError, match="failed"):
        machine.shell("systemctl reload sumboxd")
    assert (machine.unit("ActiveState"), machine.unit("MainPID")) == ("active", pid)


def test_the_watchdog_replaces_a_box_whose_core_is_stuck(machine):
    machine.serve("af_xdp")
    pid = machine.unit("MainPID")
    with machine.job_that_must_survive():
        with frozen_thread(machine.outer_pid(pid), "sumbox-core0"):
            wait_until(lambda: "Watchdog timeout" in machine.journal(), "the watchdog")
        wait_until(lambda: machine.unit("NRestarts") == "1", "systemd to start another")
        wait_until(lambda: machine.unit("SubState") == "running", "the new box")
    assert machine.unit("MainPID") != pid
    assert "core 0 has been stuck" in machine.journal("-p err")


def test_upgrade_removal_and_purge_keep_what_is_the_operator_s(machine):
    machine.serve("af_packet")
    machine.shell("systemctl enable sumboxd", "sumboxctl rate set vision --weight 7")
    pid, file = machine.unit("MainPID"), machine.file("/etc/sumbox/box.yaml")
    topology = file.read_text()

    file.write_text(topology + "mistake: 1\n")
    with pytest.raises(LabError, match='unknown key "mistake"'):
        machine.upgrade()
    assert (machine.unit("ActiveState"), machine.unit("MainPID")) == ("active", pid)
    file.write_text(topology)
    with machine.job_that_must_survive():
        machine.shell("dpkg --configure sumbox-box")
    assert machine.unit("MainPID") != pid
    pid = machine.unit("MainPID")
    with machine.job_that_must_survive():
        machine.upgrade()
    assert machine.unit("MainPID") != pid
    assert (machine.unit("UnitFileState"), machine.weight()) == ("enabled", 7)

    machine.shell("systemctl stop sumboxd")
    machine.upgrade()
    assert machine.unit("ActiveState") == "inactive"

    for removal in ("remove", "purge"):
        machine.shell("systemctl start sumboxd")
        printed = machine.shell(f"{APT} {removal} sumbox-box")
        assert (machine.unit("LoadState"), machine.unit("ActiveState")) == ("not-found", "inactive")
        assert not machine.shell("find /run -maxdepth 1 -name sumbox")
        assert ("Keeping /var/lib/sumbox" in printed) == (removal == "purge")
        machine.shell(f"{APT} install --no-install-recommends /later/sumbox-box.deb")
        assert machine.unit("UnitFileState") == ("enabled" if removal == "remove" else "disabled")
        machine.shell("systemctl start sumboxd")
        assert (file.read_text(), machine.weight()) == (topology, 7)
