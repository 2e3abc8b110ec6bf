"""Lets jobs join, fail and leave on one box, then checks that the box has kept nothing."""

import random
import signal
import statistics
import subprocess
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from threading import Event

from sumbox_lab import command_line, faults
from sumbox_lab.box import Box, finish_ranks, rank_environment
from sumbox_lab.build import program
from sumbox_lab.command_line import between
from sumbox_lab.host import Host, LabError, Process, Scope, wait_until
from sumbox_lab.library import KINDS
from sumbox_lab.network import Network
from sumbox_lab.resources import MIB, memory_bytes

WEEK = 7 * 86400
ALLOWED_GROWTH = 2 * MIB  # the allocator's slack
SHORT = "-b 8 -e 512K -f 16 -n 3 -w 1 -c 1"
ENDLESS = "-b 256K -e 256K -n 100000 -w 0 -c 0"


class SoakJob:
    """One job's life. Each way to end is a method, which raises if the job ends otherwise."""

    def __init__(self, network: Network, box: Box, name: str, hosts: list[Host], seed: int) -> None:
        self.network, self.box, self.name, self.hosts = network, box, name, hosts
        self.random = random.Random(seed)
        self.victim = self.random.randrange(len(hosts))
        self.victim_name = f"rank {self.victim} ({hosts[self.victim].name})"
        self.ranks: dict[int, Process] = {}

    def succeeds(self) -> None:
        kind, element = self.random.choice(KINDS), self.random.choice(["float", "half", "int32"])
        self._start(f"{SHORT} --collective {kind} -d {element}")
        finish_ranks(list(self.ranks.values()), 60)

    def has_a_late_rank(self) -> None:
        self._start(SHORT, but=self.victim)
        time.sleep(self.random.uniform(0.5, 3))
        self._start_rank(self.victim, SHORT)
        finish_ranks(list(self.ranks.values()), 60)

    def loses_a_rank(self) -> None:
        self._start_endless()
        self.ranks.pop(self.victim).destroy()
        self._expect_failure(self.victim_name)

    def has_a_frozen_rank(self) -> None:
        self._start_endless()
        frozen = self.ranks.pop(self.victim)
        frozen.send_signal(signal.SIGSTOP)
        self._expect_failure(self.victim_name)
        frozen.destroy()

    def outlasts_a_pause(self) -> None:
        self._start_endless()
        self.ranks[self.victim].send_signal(signal.SIGSTOP)
        other = self.ranks[self.victim - 1 if self.victim else 1]
        wait_until(lambda: self.victim_name in other.error_output(), f"{self.name} to warn")
        self.ranks[self.victim].send_signal(signal.SIGCONT)
        wait_until(lambda: "has resumed" in other.error_output(), f"{self.name} to resume")
        wait_until(self._is_running, f"{self.name} to run again")
        for rank in self.ranks.values():
            rank.destroy()

    def has_a_cable_cut(self) -> None:
        self._start_endless()
        faults.link_down(self.network, self.hosts[self.victim])
        cut_off = self.ranks.pop(self.victim)
        self._expect_failure(self.victim_name)
        faults.link_up(self.network, self.hosts[self.victim])
        cut_off.destroy()

    def is_killed_whole(self) -> None:
        self._start_endless()
        for rank in self.ranks.values():
            rank.destroy()

    def disagrees(self) -> None:
        self._start(f"{SHORT} -o sum", but=self.victim)
        self._start_rank(self.victim, f"{SHORT} -o max")
        self._expect_failure("max")

    def misses_a_rank(self) -> None:
        self._start(f"{SHORT} --timeout 2", but=self.victim)
        self._expect_failure(f"rank {self.victim}")

    def has_a_wrong_token(self) -> None:
        self._start_rank(self.victim, SHORT, SUMBOX_TOKEN="not the token")
        self._expect_failure("token")

    def _start_rank(self, rank: int, flags: str, **overrides: str) -> None:
        env = self.box.environment(self.name) | rank_environment(rank, len(self.hosts)) | overrides
        env["SUMBOX_RANK_TIMEOUT"] = "15"
        self.ranks[rank] = self.hosts[rank].start([program("sumbox-bench"), *flags.split()], env)

    def _start(self, flags: str, but: int | None = None) -> None:
        for rank in range(len(self.hosts)):
            if rank != but:
                self._start_rank(rank, flags)

    def _is_running(self) -> bool:
        return any(job["job"] == self.name and job["chunks"] for job in self.box.report("jobs"))

    def _start_endless(self) -> None:
        self._start(ENDLESS)
        wait_until(self._is_running, f"{self.name} to run")
        time.sleep(self.random.uniform(0, 1))

    def _expect_failure(self, cause: str) -> None:
        for rank in self.ranks.values():
            try:
                failed = rank.wait(30) > 0
            except subprocess.TimeoutExpired:
                failed = False
            if not failed or cause not in rank.error_output():
                raise LabError(f"{rank.label} should fail and name {cause!r}\n{rank.log()}")


SCENARIOS: list[Callable[[SoakJob], None]] = [
    *[SoakJob.succeeds] * 8,
    *[SoakJob.loses_a_rank, SoakJob.disagrees] * 2,
    SoakJob.has_a_late_rank,
    SoakJob.has_a_frozen_rank,
    SoakJob.outlasts_a_pause,
    SoakJob.has_a_cable_cut,
    SoakJob.is_killed_whole,
    SoakJob.misses_a_rank,
    SoakJob.has_a_wrong_token,
]


def run_jobs(network: Network, box: Box, hosts: list[Host], seed: int, stop: Event) -> Counter[str]:
    """Runs one job after another on some of `hosts`, and counts how they ended."""
    rng = random.Random(seed)
    ended: Counter[str] = Counter()
    try:
        while not stop.wait(0.2):
            scenario = rng.choice(SCENARIOS)
            chosen = rng.sample(hosts, rng.randint(2, len(hosts)))
            name = f"soak-{seed}-{ended.total()}"
            scenario(SoakJob(network, box, name, chosen, rng.getrandbits(32)))
            ended[scenario.__name__.replace("_", " ")] += 1
    finally:
        stop.set()
    return ended


def main(scope: Scope) -> None:
    parser = command_line.network_parser("soak", __doc__, rate="100mbit")
    parser.add_argument("--seconds", type=between(10.0, WEEK), default=600, help="default: 600")
    parser.add_argument("--seed", type=int, default=1, help="picks the jobs; default: 1")
    parser.set_defaults(workers=8)
    options = parser.parse_args()
    if options.workers < 4:
        parser.error("a soak needs at least 4 workers")
    network = command_line.build_network(scope, options)
    box = Box(network.site).start()
    idle_buffers = box.report("status")["buffers_in_use"]

    # Two jobs run at a time, on different hosts, so that a cut cable hits only one.
    stop = Event()
    resident: list[int] = []
    with ThreadPoolExecutor() as pool:
        halves = [network.site.workers[half::2] for half in (0, 1)]
        runs = [
            pool.submit(run_jobs, network, box, hosts, 2 * options.seed + half, stop)
            for half, hosts in enumerate(halves)
        ]
        try:
            while len(resident) < 100 and not stop.wait(options.seconds / 100):
                if box.process.poll() is not None:
                    raise LabError(f"the box ended\n{box.process.log()[-2000:]}")
                resident.append(memory_bytes(box.process.pid, "VmRSS"))
        finally:
            stop.set()
    ended = sum((run.result() for run in runs), Counter[str]())

    for scenario, count in ended.most_common():
        print(f"{count:5} × a job {scenario}")
    box.wait_until_idle()
    print("groups, buffers_held and memory_reserved_bytes: 0")
    wait_until(
        lambda: box.report("status")["buffers_in_use"] <= idle_buffers,
        f"buffers_in_use to fall to its idle level of {idle_buffers}",
    )
    print(f"buffers_in_use: back at its idle level of {idle_buffers}")
    # The first quarter is left out: pages become resident as they are first used.
    early, late = statistics.median(resident[25:50]), statistics.median(resident[75:])
    print(f"RSS: {early / MIB:.1f} MiB in the second quarter, {late / MIB:.1f} MiB in the last")
    if late > early + ALLOWED_GROWTH:
        raise LabError("the box's memory grew")
    box.stop()
