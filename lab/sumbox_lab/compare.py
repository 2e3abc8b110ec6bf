"""Times sumbox and its peers on the same links, and writes a table, JSON and a plot."""

import argparse
import os
import sys
from dataclasses import asdict
from functools import partial
from pathlib import Path

from sumbox_lab import command_line, plots
from sumbox_lab.build import BUILD
from sumbox_lab.command_line import between, size_text
from sumbox_lab.host import Scope
from sumbox_lab.layout import Layout
from sumbox_lab.mpi import MPICH, UCC, is_installed
from sumbox_lab.systems import MPI_VARIANTS, SYSTEMS, Case, Result, fastest, mean, open_mpi
from sumbox_lab.tables import heading, row

_INSTALL = "install micromamba, and run scripts/install-deps peers"


def _setting(layout: Layout, loss: float) -> plots.Setting:
    rates = layout.rails or (layout.rate,)
    links = " + ".join(f"{rate / 1e9:g} Gbit/s" if rate else "unshaped" for rate in rates)
    links += f" links, {layout.driver}, MTU {layout.host_mtu}, {loss:g}% loss"
    if layout.rails:
        links += f", {layout.cabling} cabling"
    if layout.ports > 1 or layout.port_rate:
        limit = f" of {layout.port_rate / 1e9:g} Gbit/s" if layout.port_rate else ""
        links += f", box ports: {layout.ports}{limit}"
    links += f", {os.cpu_count()} cores"
    return plots.Setting(layout.workers, links, layout.worker_rate)


def table(results: list[Result], rate: int | None) -> str:
    """A row for each size and system, of the variant that has the best median."""
    best = fastest(results)
    # A peer's best mean may be another variant's.
    best_means = fastest(results, mean)
    sketch = {result.size: result.median_us for result in best if result.system == "sketch"}
    titles = ["median µs", "mean µs", "99% µs", "Gbit/s", "of link", "mean of link"]
    titles += ["× best peer", "mean × best peer", "copies sent"] + (["of sketch"] if sketch else [])
    rows = [heading("size", "system", "variant", *titles, align="lllr")]
    for result in best:
        medians = [r.median_us for r in best if r.size == result.size and r.is_peer]
        means = [mean(r) for r in best_means if r.size == result.size and r.is_peer]
        cells = [
            size_text(result.size),
            result.system,
            result.variant,
            f"{result.median_us:,.0f}",
            f"{result.mean_us:,.0f}",
            f"{result.p99_us:,.0f}",
            f"{result.bits_per_second / 1e9:.3f}",
            f"{result.bits_per_second / rate:.3f}" if rate else "",
            f"{result.size * 8e6 / mean(result) / rate:.3f}" if rate else "",
            f"{min(medians) / result.median_us:.2f}" if medians else "",
            f"{min(means) / mean(result):.2f}" if means else "",
            f"{result.copies_sent:.2f}" if result.copies_sent else "",
        ]
        if sketch:
            cells.append(f"{sketch[result.size] / result.median_us:.2f}")
        rows.append(row(*cells))
    return "\n".join(rows)


def _options() -> argparse.Namespace:
    parser = command_line.network_parser("compare", __doc__, rate="1gbit")
    add = parser.add_argument
    sizes = "4K,64K,1M,32M"
    add("--sizes", type=command_line.parse_sizes, default=sizes, help=f"default: {sizes}")
    enough = "default: enough to move 64 MiB, from 7 to 200"
    add("--iterations", type=between(1, 100_000), help=enough)
    usual = [system for system in SYSTEMS if system != "sketch"]
    add("--systems", nargs="+", choices=SYSTEMS, default=usual, help="default: all but sketch")
    add("--rounds", type=between(1, 100), default=1, help="of turns for the systems; default: 1")
    ways = f"for the system mpi, of: {'; '.join(MPI_VARIANTS)}. Default: all"
    add("--variants", nargs="+", choices=MPI_VARIANTS, default=MPI_VARIANTS, metavar="V", help=ways)
    add("--out", type=Path, default=BUILD / "compare", help="a folder; default: build/compare")
    options = parser.parse_args()
    has_own_cables = options.driver == "memif" or options.cabling == "straight"
    if has_own_cables and {"gloo", "mpi", "ucc", "mpich"} & set(options.systems):
        parser.error("the peers cannot use memif or straight cables: give --systems sumbox")
    is_plain = options.driver == "socket" and not (options.loss or options.rails or has_own_cables)
    if "sketch" in options.systems and not is_plain:
        parser.error("sketch needs --driver socket, and takes no loss, rails or straight cables")
    absent = {name for name, peer in (("ucc", UCC), ("mpich", MPICH)) if not is_installed(peer)}
    options.left_out = sorted(absent & set(options.systems))
    options.systems = [system for system in options.systems if system not in absent]
    if not options.systems:
        parser.error(f"there is nothing to run: {_INSTALL}")
    return options


def main(scope: Scope) -> None:
    options = _options()
    counts = [options.iterations or min(max((64 << 20) // size, 7), 200) for size in options.sizes]
    cases = [Case(size, max(1, n // 10), n) for size, n in zip(options.sizes, counts, strict=True)]
    network = command_line.build_network(scope, options)

    systems = SYSTEMS | {"mpi": partial(open_mpi, variants=options.variants)}
    results = []
    for system in options.systems * options.rounds:
        for result in systems[system](network.site, cases):
            label = f"{result.system} ({result.variant}), {size_text(result.size)}"
            print(f"{label}: {result.median_us:,.0f} µs", file=sys.stderr)
            results.append(result)

    setting, best = _setting(network.layout, options.loss), fastest(results)
    text = f"{setting}\n\n{table(results, setting.rate)}\n"
    for result in best:
        if len(result.port_shares) > 1:
            shares = ", ".join(f"{share:.3f}" for share in result.port_shares)
            text += f"\nThe box's ports took {shares} of the traffic at {size_text(result.size)}.\n"
    if options.left_out:
        names = " and ".join(options.left_out)
        text += f"\nThis comparison lacks {names}: {_INSTALL}.\n"
    record = {
        "setting": asdict(setting),
        "layout": asdict(network.layout),
        "loss_percent": options.loss,
        "left_out": options.left_out,
        "trials": [asdict(case) for case in cases],
        "results": [asdict(result) for result in results],
    }
    options.out.mkdir(parents=True, exist_ok=True)
    plots.against_size({setting: best}, options.out / "compare.png")
    command_line.write_results(options.out, "compare", text, record, "compare.png")
