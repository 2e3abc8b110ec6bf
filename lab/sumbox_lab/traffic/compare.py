"""Times a workload in sumbox and its peers on the same links, and writes a table and JSON.

wire       an fp32 all-reduce, as it is and with 16 bits on the wire
sparse     an all-reduce with --zeros of its chunks zero on all ranks, beside a dense one
embedding  the gradient of an embedding table, beside Gloo's sparse all-reduce
sharded    a reduce-scatter and an all-gather, in flight together
"""

import argparse
import json
import os
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

from sumbox_lab import command_line
from sumbox_lab.box import Box, finish_ranks, start_ranks
from sumbox_lab.build import BUILD
from sumbox_lab.command_line import between
from sumbox_lab.host import Scope, lab_program
from sumbox_lab.mpi import compile_program, mpirun
from sumbox_lab.site import Site
from sumbox_lab.systems import Case, Result, open_mpi
from sumbox_lab.tables import heading, row

_SCATTER, _GATHER = "coll_tuned_reduce_scatter_algorithm", "coll_tuned_allgather_algorithm"
_RINGS = {_SCATTER: 3, _GATHER: 4}
_SMALL_BUFFERS = {"btl_tcp_sndbuf": 1 << 18, "btl_tcp_rcvbuf": 1 << 18}
# Only the blocking calls have a choice of algorithms.
_MPI_PAIRS: dict[str, tuple[str, dict[str, int]]] = {
    "together": ("together", {}),
    "in turn": ("in-turn", {}),
    "in turn, rings": ("in-turn", _RINGS),
    "in turn, rings, small buffers": ("in-turn", _RINGS | _SMALL_BUFFERS),
}


def _torch(site: Site, options: argparse.Namespace) -> tuple[list[Result], list[str]]:
    """sumbox's and Gloo's results, and notes about the data."""
    box = Box(site).start()
    names = ("workload", "size", "iterations", "zeros", "width", "tokens")
    settings = json.dumps({name: getattr(options, name) for name in names})
    store = site.box_host.scope.new_file(".store")
    command = lab_program("traffic.rank", store, settings)
    env = box.environment("compare") | {"GLOO_SOCKET_IFNAME": ",".join(site.nics)}
    report = json.loads(finish_ranks(start_ranks(site.workers, command, env), 3600))
    box.stop()
    results = [Result(system, variant, options.size, us) for system, variant, us in report["times"]]
    return results, report["notes"]


def _mpi_pairs(site: Site, case: Case) -> Iterator[Result]:
    program = compile_program(site, Path(__file__).with_name("mpi_pair.c"))
    for name, (order, variant) in _MPI_PAIRS.items():
        arguments = [str(program), order, str(case.size), str(case.iterations)]
        output = site.workers[0].start([*mpirun(site, variant), *arguments]).finish(3600)
        yield Result("Open MPI", name, case.size, float(output))


def _table(results: list[Result]) -> str:
    best_peer = min(result.median_us for result in results if result.system != "sumbox")
    titles = "median ms", "Gbit/s", f"× sumbox, {results[0].variant}", "× best peer"
    rows = [heading("system", "variant", *titles, align="llr")]
    for result in results:
        speed = f"{result.median_us / 1e3:,.1f}", f"{result.bits_per_second / 1e9:.3f}"
        gains = (f"{other / result.median_us:.2f}" for other in (results[0].median_us, best_peer))
        rows.append(row(result.system, result.variant, *speed, *gains))
    return "\n".join(rows)


def _options() -> argparse.Namespace:
    parser = command_line.network_parser("compare", __doc__, rate="200mbit")
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    add = parser.add_argument
    add("workload", choices=("wire", "sparse", "embedding", "sharded"))
    add("--size", type=command_line.parse_sizes, default="8M", help="of the tensor; default: 8M")
    add("--iterations", type=between(1, 100_000), default=5, help="default: 5")
    add("--zeros", type=command_line.parse_percent, default=90, help="for sparse; default: 90%%")
    add("--width", type=between(1, 8192), default=1024, help="of an embedding; default: 1024")
    add("--tokens", type=between(1, 4096), default=128, help="that each rank embeds; default: 128")
    add("--no-mpi", action="store_true", help="leave Open MPI out of wire and sharded")
    add("--out", type=Path, default=BUILD / "compare", help="a folder; default: build/compare")
    options = parser.parse_args()
    if len(options.size) != 1 or not 64 << 10 <= options.size[0] <= 1 << 30:
        parser.error("--size takes one size, from 64K to 1G")
    options.size = options.size[0]
    return options


def main(scope: Scope) -> None:
    options = _options()
    network = command_line.build_network(scope, options)
    results, notes = _torch(network.site, options)
    case = Case(options.size, 1, options.iterations)
    if options.workload == "wire" and not options.no_mpi:
        results += open_mpi(network.site, [case])
    if options.workload == "sharded" and not options.no_mpi:
        results += _mpi_pairs(network.site, case)

    layout = network.layout
    links = f"{layout.worker_rate / 1e6:g} Mbit/s" if layout.worker_rate else "unshaped"
    title = (
        f"{options.workload}, {command_line.size_text(options.size)} of fp32, {layout.workers} "
        f"workers on {links} links, {layout.driver}, MTU {layout.host_mtu}, {os.cpu_count()} cores"
    )
    text = "\n\n".join([title, _table(results), *notes]) + "\n"
    record = {"layout": asdict(layout), "results": list(map(asdict, results)), "notes": notes}
    options.out.mkdir(parents=True, exist_ok=True)
    command_line.write_results(options.out, options.workload, text, record)
