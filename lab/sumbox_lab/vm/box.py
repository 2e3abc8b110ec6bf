"""sumboxd inside the virtual machine, with workers outside it."""

import json
import re
import time
from collections.abc import Sequence

from sumbox_lab.box import Box, finish_ranks
from sumbox_lab.build import program
from sumbox_lab.host import Command, LabError, wait_until
from sumbox_lab.network import NEAR
from sumbox_lab.site import Json
from sumbox_lab.vm.machine import Machine, Nic

_BENCH = "-b 8 -e 2M -f 64 -n 1 -w 0 -c 1 --timeout 60 --json"


def expect(holds: object, what: str, seen: object = "") -> None:
    if not holds:
        raise LabError(f"it is not so that {what}\n{seen}")
    print(f"  ok  {what}", flush=True)


class VmBox(Box):
    """Its port is on `nic`, with the `pci` driver unless `port` says otherwise."""

    def __init__(
        self, machine: Machine, nic: Nic, cores: Sequence[int] = (1,), **port: object
    ) -> None:
        super().__init__(machine.site)
        self.machine = machine
        usual = {
            "name": "p0",
            "driver": "pci",
            "device": nic.address,
            "address": f"{NEAR}.{200 + machine.nics.index(nic)}/24",
            "mtu": 9000,
        }
        self.port: Json = {key: value for key, value in (usual | port).items() if value is not None}
        self.files = f"/tmp/{self.file.stem}"
        self.topology["control"]["admin_socket"] = f"{self.files}.sock"
        self.topology["dataplane"] = {"cores": list(cores), "memory": "32MiB"}
        self.topology["ports"] = [self.port]

    def write_topology(self) -> None:
        super().write_topology()
        self.machine.write(f"{self.files}.yaml", self.file.read_text())

    def check(self) -> str:
        """What `sumboxd --check` prints."""
        self.write_topology()
        return self.machine.shell(f"sumboxd --check --config {self.files}.yaml")

    def apply_check_fixes(self) -> str:
        """Runs the commands that --check prints, and returns all that it printed."""
        printed = self.check()
        self.machine.shell(*re.findall(r"^ +run +(.*)", printed, re.MULTILINE))
        return printed

    def expect_fixable(self, *words: str) -> None:
        """Expects a warning with each of the words, and none once its commands have run."""
        printed = self.apply_check_fixes()
        warnings = re.findall(r"^warning +(.*)", printed, re.MULTILINE)
        found = len(warnings) == len(words) and all(map(str.__contains__, warnings, words))
        expect(found, f"--check warns: {'; '.join(words)}", printed)
        wait_until(lambda: "has no link" not in self.check(), "an interface to find its link")
        printed = self.check()
        expect(printed.endswith("\n0 warnings.\n"), "its commands leave no warning", printed)

    def try_start(self, prefix: Command = ()) -> str:
        """Returns its log once it is ready, or has ended."""
        self.write_topology()
        command = " ".join([*map(str, prefix), "sumboxd --config", f"{self.files}.yaml"])
        log, pid, status = (f"{self.files}.{kind}" for kind in ("log", "pid", "status"))
        self.machine.shell(
            f"rm -f {status}; : >{log}",
            f"(set +e; {command} & echo $! >{pid}; wait $!; echo $? >{status}) >>{log} 2>&1 &",
            f"until grep -q ready {log} || [ -e {status} ]; do sleep 0.2; done",
        )
        return self.log()

    def start(self, prefix: Command = ()) -> "VmBox":
        if " ready" not in (log := self.try_start(prefix)):
            raise LabError(f"sumboxd did not start in the VM\n{log}")
        return self

    def log(self) -> str:
        return self.machine.shell(f"cat {self.files}.log")

    def _end(self, signal: str) -> str:
        return self.machine.shell(
            f"kill -{signal} $(cat {self.files}.pid)",
            f"until [ -s {self.files}.status ]; do sleep 0.2; done; cat {self.files}.status",
        ).strip()

    def stop(self) -> None:
        if (status := self._end("TERM")) != "0":
            raise LabError(f"sumboxd ended with status {status} in the VM\n{self.log()}")

    def kill(self) -> None:
        self._end("KILL")

    def control(self, *arguments: str) -> str:
        return self.machine.shell(f"sumboxctl --socket {self.files}.sock {' '.join(arguments)}")

    def _run_inside(self, command: str, env: dict[str, str], nic: str) -> str:
        settings = (f"{name}='{value}'" for name, value in (env | {"SUMBOX_DPDK": nic}).items())
        return self.machine.shell(f"{' '.join(settings)} {command}")

    def bench(self, flags: str = _BENCH, inside: str = "") -> Json:
        """What sumbox-bench finds. With `inside`, the last rank runs in the VM on that DPDK NIC."""
        hosts = self.site.workers
        env = self.environment(f"vm-{time.monotonic_ns()}")
        env["WORLD_SIZE"] = str(len(hosts) + bool(inside))
        command: Command = [program("sumbox-bench"), *flags.split()]
        ranks = [host.start(command, env | {"RANK": str(i)}) for i, host in enumerate(hosts)]
        if inside:
            self._run_inside(f"sumbox-bench {flags}", env | {"RANK": str(len(hosts))}, inside)
        try:
            found: Json = json.loads(finish_ranks(ranks, 90))
        except LabError as error:
            raise LabError(f"{error}{self.machine.kernel_log()}") from None
        return found

    def expect_right_sums(self, what: str, inside: str = "") -> None:
        """A NIC that loses long frames or multicast still gives the right sums, only later."""
        found = self.bench(inside=inside)
        is_full = found["chunk_bytes"] > self.port["mtu"] - 200 and found["multicast"]
        expect(found["wrong"] == 0 and is_full, f"right sums, in full frames: {what}", found)

    def expect_right_sums_inside(self, what: str, nic: str) -> None:
        """With no worker outside: a NIC serves one process, and sumbox-check is two ranks."""
        env = self.environment(f"vm-{time.monotonic_ns()}")
        printed = self._run_inside("sumbox-check", env, nic)
        is_full = "bytes get through" in printed
        expect("sums come back right" in printed and is_full, f"right sums: {what}", printed)
