"""Measures the box's CPU time against its load, with scheduling and with plain polling."""

import argparse
import os
import time
from dataclasses import dataclass

from sumbox_lab import command_line
from sumbox_lab.box import Box
from sumbox_lab.command_line import between
from sumbox_lab.host import LabError, Scope, wait_until
from sumbox_lab.resources import cpu_seconds
from sumbox_lab.tables import heading, row

MODES = ("adaptive", "polling")
SETTLING_SECONDS = 1.2  # lanes gather after one


@dataclass(frozen=True)
class Cost:
    bits_per_second: float  # of payload into the box
    cores: float  # CPU seconds for each second, of the whole process
    cores_with_lanes: int

    @property
    def seconds_per_gigabyte(self) -> float:
        return self.cores / (self.bits_per_second / 8e9)


def _sample(box: Box, seconds: float) -> Cost:
    time.sleep(SETTLING_SECONDS)
    bytes_before, start = box.received_bytes(), time.monotonic()
    cpu_before = cpu_seconds(box.process.pid)
    time.sleep(seconds)
    cores = (cpu_seconds(box.process.pid) - cpu_before) / (time.monotonic() - start)
    bits_per_second = 8 * (box.received_bytes() - bytes_before) / (time.monotonic() - start)
    awake = sum(bool(core["lanes"]) for core in box.report("status")["cores"])
    return Cost(bits_per_second, cores, awake)


def _measure(options: argparse.Namespace, mode: str, loaded: bool = True) -> Cost:
    with Scope() as scope:
        box = Box(command_line.build_network(scope, options).site)
        box.topology["dataplane"] = {"cores": options.cpus, "scheduling": mode}
        box.start()
        ranks = box.start_bench("load", "-b 32M -e 32M -n 100000 -c 0") if loaded else []
        if loaded:
            wait_until(lambda: box.received_bytes() > 1 << 20, "the workers to send")
        cost = _sample(box, options.seconds)
        for rank in ranks:
            if rank.poll() is not None:
                raise LabError(f"{rank.label} ended early\n{rank.log()}")
        box.stop()
        return cost


def _print_row(load: str, adaptive: Cost, polling: Cost) -> None:
    cells = [load]
    for cost in (adaptive, polling):
        per_gigabyte = f"{cost.seconds_per_gigabyte:.2f}" if load != "idle" else ""
        cells += [f"{cost.bits_per_second / 1e9:.2f}", f"{cost.cores:.4f}", per_gigabyte]
    cells += [str(adaptive.cores_with_lanes), f"{adaptive.cores / polling.cores:.3f}"]
    print(row(*cells), flush=True)


def _options() -> argparse.Namespace:
    parser = command_line.network_parser("cpu-cost", __doc__, rate="none")
    add = parser.add_argument
    first_two = sorted(os.sched_getaffinity(0))[:2]
    add("--cpus", type=int, nargs="+", default=first_two, help="of the box; default: the first two")
    percent, about = command_line.parse_percent, "of full load; default: 50 25 10"
    add("--loads", type=percent, nargs="+", metavar="PERCENT", default=[50, 25, 10], help=about)
    add("--seconds", type=between(0.1, 60), default=2, help="for each figure; default: 2")
    options = parser.parse_args()
    if min(options.loads) < 1:
        parser.error("--loads takes 1 to 100")
    return options


def main(_: Scope) -> None:
    options = _options()
    titles = [title for mode in MODES for title in (f"{mode}: Gbit/s", "CPU s/s", "CPU s/GB")]
    print(heading("load", *titles, "cores awake", "CPU, adaptive over polling"))
    full = [_measure(options, mode) for mode in MODES]
    _print_row("100%", *full)
    for percent in options.loads:
        bits_per_second = max(cost.bits_per_second for cost in full) * percent / 100
        options.rate = round(bits_per_second / options.workers)
        _print_row(f"{percent:g}%", *(_measure(options, mode) for mode in MODES))
    _print_row("idle", *(_measure(options, mode, loaded=False) for mode in MODES))
