"""Measures what one rank could carry, from the CPU time that it takes for each byte.

Beside a box and another rank, a small machine has no CPU left for a rank's second thread. So to
compare threads, the rank takes turns with those two, and finds all that was in flight waiting.
What then counts is the time of its calling thread, which includes any wait for those that help.
"""

import argparse
import os
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import median

from sumbox_lab.box import Box, start_ranks
from sumbox_lab.build import program
from sumbox_lab.command_line import between
from sumbox_lab.generator import chunk_bytes_for, seconds_of_passes
from sumbox_lab.host import Process, Scope, wait_until
from sumbox_lab.layout import Driver, Layout
from sumbox_lab.network import Network
from sumbox_lab.resources import MIB, cpu_seconds
from sumbox_lab.tables import heading, row

TURN_SECONDS = 0.012
# A rank that has held a timestamp this long does not echo it, so the box takes the turns for no
# queue, and lets as much be in flight as on the fastest links.
PAUSE_SECONDS = 0.1
TURNS = 16
MTUS = (9000, 1500)

# Seconds of CPU for each byte of tensor: those that bound the rank's speed, and those in all.
Cost = tuple[float, float]
Trial = Callable[[Box], Cost]


def _caller_seconds(process: Process) -> float:
    return int(Path(f"/proc/{process.pid}/schedstat").read_text().split()[0]) / 1e9


def _take_turns(sides: list[tuple[list[Process], float]]) -> Iterator[None]:
    """Each side runs for its seconds. Yields after TURNS turns, with all of them stopped."""

    def tell(side: Sequence[Process], number: signal.Signals) -> None:
        for process in side:
            process.send_signal(number)

    for side, _ in sides:
        tell(side, signal.SIGSTOP)
    while True:
        for side, seconds in sides * TURNS:
            tell(side, signal.SIGCONT)
            time.sleep(seconds)
            tell(side, signal.SIGSTOP)
        yield


def _start(box: Box, threads: int) -> list[Process]:
    flags = "-b 256M -e 256M -w 0 -n 100000 -c 0 --placement in"
    env = box.environment("cost") | {"SUMBOX_THREADS": str(threads)}
    ranks = start_ranks(box.site.workers, [program("sumbox-bench"), *flags.split()], env)
    wait_until(lambda: _summed_bytes(box) > 16 * MIB, "the ranks to start")
    return ranks


def _end(box: Box, ranks: Sequence[Process]) -> None:
    for rank in ranks:
        rank.destroy()
    box.wait_until_idle()


def _summed_bytes(box: Box) -> int:
    return sum(job["chunks"] * job["chunk_bytes"] for job in box.report("jobs"))


def _sent_bytes(process: Process) -> int:
    devices = Path(f"/proc/{process.pid}/net/dev").read_text()
    return int(devices.partition("eth0:")[2].split()[8])


def _pin_threads(rank: Process) -> None:
    """After a pause, the kernel is slow to move a thread to a CPU that has gone idle."""
    tasks = sorted(Path(f"/proc/{rank.pid}/task").iterdir())
    helpers = [int(task.name) for task in tasks if "helper" in (task / "comm").read_text()]
    for thread, cpu in zip([rank.pid, *helpers], sorted(os.sched_getaffinity(0)), strict=False):
        os.sched_setaffinity(thread, [cpu])


def _one_thread(box: Box, seconds: float) -> Cost:
    ranks = _start(box, 1)
    summed, spent = _summed_bytes(box), cpu_seconds(ranks[0].pid)
    time.sleep(seconds)
    cost = (cpu_seconds(ranks[0].pid) - spent) / (_summed_bytes(box) - summed)
    _end(box, ranks)
    return cost, cost


def _in_turns(box: Box, threads: int) -> Cost:
    rank, other = _start(box, threads)
    _pin_threads(rank)
    # A virtual CPU that has been idle for the pause can take milliseconds to wake.
    spinners = [
        box.site.box_host.start(["taskset", "-c", cpu, "sh", "-c", "while :; do :; done"])
        for cpu in sorted(os.sched_getaffinity(0))[:threads]
    ]
    sides = [([each], TURN_SECONDS) for each in (rank, other, box.process)]
    turns = _take_turns([(spinners, PAUSE_SECONDS), *sides])
    # The first stretch lets what is in flight grow.
    before, after = (
        (_sent_bytes(rank), _caller_seconds(rank), cpu_seconds(rank.pid)) for _ in islice(turns, 2)
    )
    box.process.send_signal(signal.SIGCONT)
    sent, caller, in_all = (now - then for now, then in zip(after, before, strict=True))
    _end(box, [rank, other, *spinners])
    return caller / sent, in_all / sent


def _bare_passes(box: Box) -> Cost:
    seconds = seconds_of_passes(
        box.site.box_host, "rank", chunk_bytes_for(box.site.ports[0]["mtu"])
    )
    return seconds, seconds


def _compare(driver: Driver, mtu: int, trials: dict[str, Trial], rounds: int) -> None:
    """Each against the first."""
    with Scope() as scope:
        box = Box(Network(scope, Layout(workers=2, driver=driver, mtu=mtu)).site).start()
        samples = [[trial(box) for trial in trials.values()] for _ in range(rounds)]
        box.stop()
    for index, name in enumerate(trials):
        speed = 8e-9 / median(costs[index][0] for costs in samples)
        ratio = median(costs[0][0] / costs[index][0] for costs in samples)
        in_all = 1e9 * median(costs[index][1] for costs in samples)
        print(row(driver, mtu, name, f"{speed:.1f}", f"{ratio:.2f}", f"{in_all:.2f}"), flush=True)


def main(_: Scope) -> None:
    parser = argparse.ArgumentParser(prog="scripts/rank-cost", description=__doc__)
    add = parser.add_argument
    tables = ["socket", "memif", "threads"]
    add("--tables", nargs="+", choices=tables, default=tables, help="default: all")
    add("--mtus", nargs="+", type=between(576, 9000), default=MTUS, help="default: 9000 1500")
    add("--rounds", type=between(1, 100), default=3, help="samples for each figure; default: 3")
    add("--seconds", type=between(0.1, 10.0), default=1.0, help="of a free run; default: 1")
    options = parser.parse_args()

    alone = {"one thread": partial(_one_thread, seconds=options.seconds)}
    counts = [count for count in (1, 2, 4, 8) if count <= len(os.sched_getaffinity(0))]
    in_turns = {f"{n}, in turns": partial(_in_turns, threads=n) for n in counts}
    plans: dict[str, tuple[Driver, dict[str, Trial]]] = {
        "socket": ("socket", {**alone}),
        "memif": ("memif", {"bare passes": _bare_passes, **alone}),
        "threads": ("socket", {**in_turns}),
    }
    for table in options.tables:
        titles = "Gbit/s", "over the first", "CPU in all, s for each GB"
        print("\n" + heading("port", "MTU", "threads", *titles, align="lrlr"))
        driver, trials = plans[table]
        for mtu in options.mtus:
            _compare(driver, mtu, trials, options.rounds)
