"""Times MPI's calls with libsumbox_mpi.so and without, in turns within one job.

The call dup is an all-reduce on a communicator that is made and freed for it. The lab's links
report 10 Gbit/s however they are shaped, so the library takes them for fast ones.
"""

import argparse
import itertools
from dataclasses import asdict
from pathlib import Path

from sumbox_lab import command_line
from sumbox_lab.box import Box
from sumbox_lab.build import BUILD, built
from sumbox_lab.command_line import between, size_text
from sumbox_lab.host import Scope
from sumbox_lab.mpi import compile_program, mpirun
from sumbox_lab.tables import heading, row

_CALLS = ("allreduce", "iallreduce", "reduce", "bcast", "dup")


def _options() -> argparse.Namespace:
    parser = command_line.network_parser("compare calls", __doc__, rate="1gbit")
    add = parser.add_argument
    sizes = "8,512,4K,64K,128K,1M,4M,32M"
    add("--sizes", type=command_line.parse_sizes, default=sizes, help=f"default: {sizes}")
    add("--calls", nargs="+", choices=_CALLS, default=_CALLS, help="default: all")
    add("--ranks", type=between(1, 64), default=1, help="on each worker; default: 1")
    add("--rounds", type=between(1, 1000), default=9, help="of turns; default: 9")
    add("--force", action="store_true", help="sets SUMBOX_FORCE, to show where the box loses")
    add("--min-bytes", type=between(0, 1 << 32), help="sets SUMBOX_MPI_MIN_BYTES; default: unset")
    add("--out", type=Path, default=BUILD / "compare", help="a folder; default: build/compare")
    return parser.parse_args()


def main(scope: Scope) -> None:
    options = _options()
    network = command_line.build_network(scope, options)
    site = network.site
    program = compile_program(site, Path(__file__).with_name("mpi_calls.c"))
    cases = list(itertools.product(options.sizes, options.calls))
    # A turn is long enough to empty what a shaped link lets through in one burst.
    arguments = [f"{call},{size},{min(max((2 << 20) // size, 1), 100)}" for size, call in cases]
    preload = ["-x", f"LD_PRELOAD={built('lib/libsumbox_mpi.so')}"]
    command = [*mpirun(site, {}, options.ranks), *preload, str(program), str(options.rounds)]
    box = Box(site).start()
    env = box.environment("compare") | {"SUMBOX_FORCE": str(int(options.force))}
    if options.min_bytes is not None:
        env["SUMBOX_MPI_MIN_BYTES"] = str(options.min_bytes)
    output = site.workers[0].start([*command, *arguments], env).finish(3600)
    box.stop()

    lines = [tuple(map(float, line.split())) for line in output.splitlines()]
    measured = dict(zip(cases, lines, strict=True))
    rows = [heading("size", *options.calls)]
    for size in options.sizes:
        times = (measured[size, call] for call in options.calls)
        rows.append(row(size_text(size), *(f"{x:.2f} ({us:,.0f} µs)" for us, _, x in times)))
    text = "Speed over plain Open MPI, and the time of a call\n\n" + "\n".join(rows) + "\n"
    results = [
        {"call": call, "size": size, "sumbox_us": ours, "plain_us": plain, "speed": speed}
        for (size, call), (ours, plain, speed) in measured.items()
    ]
    keys = ("ranks", "rounds", "force", "min_bytes", "loss")
    settings = {key: getattr(options, key) for key in keys}
    record = {"layout": asdict(network.layout), **settings, "results": results}
    options.out.mkdir(parents=True, exist_ok=True)
    command_line.write_results(options.out, "calls", text, record)
