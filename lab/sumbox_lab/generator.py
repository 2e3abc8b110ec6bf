"""Feeds one core over memif from benchmark_generator: a box's, or dpdk-testpmd's."""

import json
import os
import signal
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from sumbox_lab.box import Box
from sumbox_lab.build import program
from sumbox_lab.host import Host, LabError, Process, Scope
from sumbox_lab.resources import cpu_seconds, memory_bytes, raise_file_limit
from sumbox_lab.site import Json, loopback

HEADER_BYTES = 64
IP_AND_UDP_BYTES = 28
WARM_UP_MILLISECONDS = 50


@dataclass(frozen=True)
class Load:
    ranks: int = 8
    groups: int = 1
    sweep: int = 1  # chunks that are open together
    chunk_bytes: int = 8192
    rewrites: bool = False
    multicast: bool = True
    memory: str = "700MiB"  # the box's; with this, 8 ranks get the widest window


@dataclass(frozen=True)
class Speed:
    bits_per_second: float  # of payload
    seconds_per_packet: float  # of the receiving core's work
    seconds_per_byte: float
    generator_idle: float  # the share of its time in which it waited for the receiver
    working_set_bytes: float  # the payload in a sweep, on average


@dataclass(frozen=True)
class Memory:
    """In bytes, with every window as full as the ranks can make it."""

    predicted: int  # (ranks + 2) buffers for each slot of the windows that the ranks were given
    reserved: int
    held: int
    grown: int  # the process's peak resident size, over that of the idle box


def chunk_bytes_for(mtu: int) -> int:
    return (mtu - IP_AND_UDP_BYTES - HEADER_BYTES) // 64 * 64


def seconds_of_passes(host: Host, side: Literal["box", "rank"], chunk_bytes: int) -> float:
    """For each byte, of a program that only makes that side's passes over them."""
    return float(host.start([program("benchmark_sketch"), f"{side}-passes", chunk_bytes]).finish())


def _cpus() -> list[int]:
    """The generator's and the receiver's. On a machine with one, they share it."""
    allowed = sorted(os.sched_getaffinity(0))
    return [allowed[0], allowed[:2][-1]]


def _socket(host: Host) -> Path:
    return host.scope.folder / "memif.sock"


class LoadRun:
    """A generator and its receiver."""

    def __init__(self, host: Host, receiver: Process, load: Load, box_port: int = 0) -> None:
        self.load = load
        self.receiver = receiver
        command: list[str | int | Path] = ["taskset", "-c", _cpus()[0]]
        command += [program("benchmark_generator"), _socket(host), box_port, load.groups]
        command += [load.ranks, load.chunk_bytes, load.sweep, int(load.rewrites)]
        self._generator = host.start([*command, int(load.multicast)], piped=True)
        self._generator.read_until()
        self._request(str(WARM_UP_MILLISECONDS))

    def sample(self, seconds: float) -> Speed:
        busy_before = self._busy_seconds()
        counts = self._request(str(round(1000 * seconds)))
        busy = self._busy_seconds() - busy_before
        payload = counts["packets"] * self.load.chunk_bytes
        return Speed(
            8 * payload / counts["seconds"],
            busy / counts["packets"],
            busy / payload,
            counts["idle_seconds"] / counts["seconds"],
            payload / counts["sweeps"],
        )

    def _busy_seconds(self) -> float:
        return cpu_seconds(self.receiver.pid)

    def _request(self, line: str) -> Json:
        self._generator.write_line(line)
        return dict(json.loads(self._generator.read_until()))


class BoxLoadRun(LoadRun):
    def __init__(self, scope: Scope, load: Load, polls: bool = False) -> None:
        raise_file_limit()
        self.box = box = Box(loopback(scope.enter_context(Scope()), workers=0))
        host = box.site.box_host
        self._buffer_bytes = HEADER_BYTES + load.chunk_bytes
        port = {"name": "p0", "driver": "memif", "device": str(_socket(host))}
        port["address"] = "198.18.0.200/16"
        box.topology["control"]["auth"] = "none"
        box.topology |= {
            "dataplane": {"cores": _cpus()[1:], "memory": load.memory},
            "reduce": {"engine": "cpu"},
            "ports": [port | {"mtu": self._buffer_bytes + IP_AND_UDP_BYTES}],
            "tenants": [],
        }
        if polls:
            box.topology["dataplane"]["scheduling"] = "polling"
        box.start()
        os.sched_setaffinity(box.process.pid, _cpus()[:1])  # its control thread alone
        self._idle_bytes = memory_bytes(box.process.pid, "VmRSS")
        super().__init__(host, box.process, load, int(box.site.listen.partition(":")[2]))

    def _busy_seconds(self) -> float:
        return float(self.box.report("status")["cores"][0]["busy_seconds"])

    def finish(self) -> Memory:
        """Fills every window and ends. Raises if the box has dropped or kept anything."""
        assert self._generator.stdin
        slots = self._request("fill")["slots"]
        full = self.box.report("status")
        grown = memory_bytes(self.receiver.pid, "VmHWM") - self._idle_bytes
        self._request("1")  # which sends the last rank's part, and checks those results too

        drops = self.box.report("status")["drops"] | self.box.report("ports")[0]["drops"]
        if causes := [cause for cause, packets in drops.items() if packets]:
            raise LabError(f"the box dropped packets: {', '.join(causes)}")
        self._generator.stdin.close()
        self._generator.finish()
        self.box.wait_until_idle()
        self.box.stop()
        return Memory(
            predicted=(self.load.ranks + 2) * slots * self._buffer_bytes,
            reserved=full["memory_reserved_bytes"],
            held=full["buffers_held"] * self._buffer_bytes,
            grown=grown,
        )


def load_testpmd(scope: Scope, load: Load, burst: int) -> LoadRun:
    """It frees each frame unread, so its time is that of the driver's copy."""
    host = Host(scope.enter_context(Scope()), "this host")
    # Mbufs that hold a whole frame of the ring let the driver take its fast path.
    memif = f"net_memif0,role=server,socket={_socket(host)},socket-abstract=no,bsize=10240"
    process = host.start(
        [
            *("stdbuf", "-oL", "dpdk-testpmd", "--no-huge", "-m", 128, "--no-pci", "--no-shconf"),
            *("--no-telemetry", "--lcores", "0@{},1@{}".format(*_cpus()), "--vdev", memif, "--"),
            *("--forward-mode=rxonly", f"--burst={burst}", "--mbuf-size=10368"),
            *("--total-num-mbufs=2048", "--disable-link-check", "--no-mlockall"),
        ],
        piped=True,
    )
    process.read_until("Press enter")
    run = LoadRun(host, process, load)
    process.send_signal(signal.SIGSTOP)  # it never sleeps, so it runs only in its turns
    return run


def take_turns(runs: Sequence[LoadRun], rounds: int, seconds: float) -> list[list[Speed]]:
    """Each run's samples. Short turns let all meet the same noise on a shared machine.

    Only one receiver runs at a time. A round must take under 7 s, or a box gives its ranks up.
    """
    samples: list[list[Speed]] = [[] for _ in runs]
    for run in runs:
        run.receiver.send_signal(signal.SIGSTOP)
    for _ in range(rounds):
        for run, taken in zip(runs, samples, strict=True):
            run.receiver.send_signal(signal.SIGCONT)
            taken.append(run.sample(seconds))
            run.receiver.send_signal(signal.SIGSTOP)
    for run in runs:
        if isinstance(run, BoxLoadRun):
            run.receiver.send_signal(signal.SIGCONT)
    return samples
