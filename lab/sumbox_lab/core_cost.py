"""Measures what a packet costs one box core, beside dpdk-testpmd and against ranks and groups."""

import argparse
import os
import signal
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median, quantiles

from sumbox_lab.command_line import between
from sumbox_lab.generator import (
    BoxLoadRun,
    Load,
    LoadRun,
    Speed,
    chunk_bytes_for,
    load_testpmd,
    seconds_of_passes,
    take_turns,
)
from sumbox_lab.host import Host, LabError, Scope, wait_until
from sumbox_lab.resources import MIB
from sumbox_lab.tables import heading, row

TESTPMD_BURSTS = (8, 32)
WORKING_SET_PACKETS = 1024  # one chunk of the largest group
# Groups, the ranks in each, and the box's memory.
SHAPES = [(1, ranks, "384MiB") for ranks in (8, 64, 512, 1024)]
SHAPES += [(100, 8, "384MiB"), (100, 64, "2GiB")]

Turns = Callable[[Sequence[LoadRun]], list[list[Speed]]]


def _gigabits(samples: Sequence[Speed]) -> float:
    return median(sample.bits_per_second for sample in samples) / 1e9


def _nanoseconds(samples: Sequence[Speed]) -> float:
    return median(sample.seconds_per_packet for sample in samples) * 1e9


def _idle(samples: Sequence[Speed]) -> str:
    return f"{median(sample.generator_idle for sample in samples):.0%}"


def _spread(ratios: Sequence[float]) -> str:
    low, middle, high = quantiles(ratios, method="inclusive")
    return f"{middle:.2f} ({low:.2f} to {high:.2f})"


def _against_testpmd(turns: Turns) -> None:
    speeds = ("box, Gbit/s", "testpmd, Gbit/s", "box over testpmd")
    print("\n" + heading("payloads", *speeds, "generator idle: box", "testpmd"))
    for rewrites, name in ((False, "left in place"), (True, "written for each packet")):
        with Scope() as scope:
            load = Load(rewrites=rewrites)
            box = BoxLoadRun(scope, load, polls=True)
            ours, *peers = turns([box, *(load_testpmd(scope, load, n) for n in TESTPMD_BURSTS)])
            box.finish()
        best = max(peers, key=_gigabits)
        ratios = [a.bits_per_second / b.bits_per_second for a, b in zip(ours, best, strict=True)]
        rates = f"{_gigabits(ours):.1f}", f"{_gigabits(best):.1f}"
        print(row(name, *rates, _spread(ratios), _idle(ours), _idle(best)), flush=True)


def _compare_boxes(loads: dict[str, Load], turns: Turns) -> None:
    """Each against the first."""
    with Scope() as scope:
        runs = [BoxLoadRun(scope, load) for load in loads.values()]
        samples = turns(runs)
        memories = [run.finish() for run in runs]

    print("\n" + heading("load", "working set, MiB", "Gbit/s", "ns a packet", "cost per byte"))
    for name, taken in zip(loads, samples, strict=True):
        pairs = zip(taken, samples[0], strict=True)
        ratios = [a.seconds_per_byte / b.seconds_per_byte for a, b in pairs]
        working_set = median(sample.working_set_bytes for sample in taken) / MIB
        speed = f"{_gigabits(taken):.1f}", f"{_nanoseconds(taken):.0f}"
        print(row(name, f"{working_set:.2f}", *speed, _spread(ratios)), flush=True)
    titles = "predicted, MiB", "reserved", "held at the worst", "process grew by"
    print("\n" + heading("load", *titles))
    for name, memory in zip(loads, memories, strict=True):
        sizes = memory.predicted, memory.reserved, memory.held, memory.grown
        print(row(name, *(f"{size / MIB:.1f}" for size in sizes)), flush=True)
        if not memory.held <= memory.reserved == memory.predicted:
            raise LabError(f"with {name}, the box's memory is not as admission predicts")


def _against_size(turns: Turns) -> None:
    loads = {
        f"{groups} x {ranks} ranks": Load(ranks, groups, WORKING_SET_PACKETS // ranks, memory=size)
        for groups, ranks, size in SHAPES
    }
    _compare_boxes(loads, turns)


def _against_packets(turns: Turns) -> None:
    loads = {
        "8 KiB, multicast": Load(),
        "8 KiB, multicast, 8 MiB waiting": Load(sweep=WORKING_SET_PACKETS // 8),
        "8 KiB, unicast": Load(multicast=False),
        "MTU 1500, multicast": Load(chunk_bytes=chunk_bytes_for(1500)),
    }
    _compare_boxes(loads, turns)


def _bare_passes(_: Turns) -> None:
    print("\n" + heading("the passes alone, chunk bytes", "Gbit/s", "ns a packet"))
    with Scope() as scope:
        for size in (Load().chunk_bytes, chunk_bytes_for(1500)):
            host = Host(scope, "this host")
            seconds = median(seconds_of_passes(host, "box", size) for _ in range(5))
            print(row(size, f"{8e-9 / seconds:.1f}", f"{1e9 * seconds * size:.0f}"), flush=True)


def _profile(file: Path) -> None:
    with Scope() as scope:
        run = BoxLoadRun(scope, Load(), polls=True)
        file.unlink(missing_ok=True)
        perf = run.box.site.box_host.start(
            ["perf", "record", "-e", "cpu-clock", "-p", run.receiver.pid, "-o", file]
        )
        wait_until(lambda: perf.poll() is not None or file.exists(), "perf to start")
        speed = run.sample(1.5)
        perf.send_signal(signal.SIGINT)
        perf.wait()
        run.finish()
    if not file.exists():
        raise LabError(f"perf failed: install linux-perf\n{perf.log()}")
    print(f"\n{speed.seconds_per_packet * 1e9:.0f} ns a packet: see `perf report -i {file}`")


def main(_: Scope) -> None:
    tables = {
        "testpmd": _against_testpmd,
        "size": _against_size,
        "packets": _against_packets,
        "passes": _bare_passes,
    }
    parser = argparse.ArgumentParser(prog="scripts/core-cost", description=__doc__)
    add = parser.add_argument
    add("--tables", nargs="*", choices=tables, default=list(tables), help="default: all")
    add("--rounds", type=between(2, 1000), default=21, help="samples for each figure; default: 21")
    add("--seconds", type=between(0.01, 0.5), default=0.05, help="of each sample; default: 0.05")
    add("--profile", type=Path, metavar="FILE", help="also record the box with perf")
    options = parser.parse_args()
    if len(os.sched_getaffinity(0)) < 2:
        raise LabError("the generator and the box need a CPU each")
    for name in options.tables:
        tables[name](lambda runs: take_turns(runs, options.rounds, options.seconds))
    if options.profile:
        _profile(options.profile)
