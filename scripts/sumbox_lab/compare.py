"""Times sumbox, Gloo and Open MPI on the same links, and writes a table, JSON and a plot."""

import argparse
import json
import os
import sys
from dataclasses import asdict
from pathlib import Path

from matplotlib.figure import Figure

from sumbox_lab import command_line
from sumbox_lab.build import BUILD
from sumbox_lab.command_line import size_text
from sumbox_lab.contenders import CONTENDERS, Result, Trial
from sumbox_lab.host import Scope
from sumbox_lab.layout import Layout


def _fastest(results: list[Result]) -> list[Result]:
    """Each system's best variant, for each size."""
    best: dict[tuple[int, str], Result] = {}
    for result in sorted(results, key=lambda result: (result.size, result.median_us)):
        best.setdefault((result.size, result.system), result)
    return list(best.values())


def _title(layout: Layout, loss: float) -> str:
    rates = layout.rails or (layout.rate,)
    links = " + ".join(f"{rate / 1e9:g} Gbit/s" if rate else "unshaped" for rate in rates)
    return (
        f"fp32 all-reduce, {layout.workers} workers on {links} links, MTU {layout.host_mtu}, "
        f"{loss:g}% loss, {os.cpu_count()} cores"
    )


def _table(results: list[Result], rate: int | None) -> str:
    rows = [
        "| size | system | variant | median µs | Gbit/s | of link | × best peer | copies sent |",
        "|---|---|---|--:|--:|--:|--:|--:|",
    ]
    for result in results:
        peers = [r.median_us for r in results if r.size == result.size and "sumbox" not in r.system]
        cells = [
            size_text(result.size),
            result.system,
            result.variant,
            f"{result.median_us:,.0f}",
            f"{result.bits_per_second / 1e9:.3f}",
            f"{result.bits_per_second / rate:.3f}" if rate else "",
            f"{min(peers) / result.median_us:.2f}" if peers else "",
            f"{result.copies_sent:.2f}" if result.copies_sent else "",
        ]
        rows.append(f"| {' | '.join(cells)} |")
    return "\n".join(rows)


def _plot(results: list[Result], rate: int | None, title: str, path: Path) -> None:
    figure = Figure(figsize=(10, 4), layout="constrained")
    figure.suptitle(title)
    speed, time = figure.add_subplot(1, 2, 1), figure.add_subplot(1, 2, 2)
    for system in sorted({result.system for result in results}, reverse=True):
        own = [result for result in results if result.system == system]
        own_sizes = [result.size for result in own]
        speed.plot(own_sizes, [r.bits_per_second / 1e9 for r in own], "o-", label=system)
        time.plot(own_sizes, [r.median_us for r in own], "o-")
    if rate:
        speed.axhline(rate / 1e9, color="grey", linestyle="--", label="link")
    sizes = sorted({result.size for result in results})
    for axes in (speed, time):
        axes.set_xscale("log", base=2)
        axes.set_xticks(sizes, [size_text(size) for size in sizes])
        axes.grid(alpha=0.3)
    speed.set(ylabel="Gbit/s of tensor for each rank", ylim=0)
    time.set(ylabel="median time in µs", yscale="log")
    speed.legend()
    figure.savefig(path, dpi=110)


def _options() -> argparse.Namespace:
    parser = command_line.network_parser("compare", __doc__, rate="1gbit")
    add = parser.add_argument
    sizes = "4K,64K,1M,32M"
    add("--sizes", type=command_line.parse_sizes, default=sizes, help=f"default: {sizes}")
    add("--iterations", type=int, help="default: enough to move 64 MiB, from 7 to 200")
    add("--systems", nargs="+", choices=CONTENDERS, default=list(CONTENDERS), help="default: all")
    add("--out", type=Path, default=BUILD / "compare", help="a folder; default: build/compare")
    options = parser.parse_args()
    if options.iterations is not None and not 1 <= options.iterations <= 100_000:
        parser.error("--iterations takes 1 to 100000")
    return options


def main(scope: Scope) -> int:
    options = _options()
    counts = [options.iterations or min(max((64 << 20) // size, 7), 200) for size in options.sizes]
    trials = [
        Trial(size, max(1, n // 10), n) for size, n in zip(options.sizes, counts, strict=True)
    ]
    network = command_line.build_network(scope, options)

    results = []
    for system in options.systems:
        for result in CONTENDERS[system](network.site, trials):
            label = f"{result.system} ({result.variant}), {size_text(result.size)}"
            print(f"{label}: {result.median_us:,.0f} µs", file=sys.stderr)
            results.append(result)

    title, best = _title(network.layout, options.loss), _fastest(results)
    rate = network.layout.worker_rate
    text = f"{title}\n\n{_table(best, rate)}\n"
    for result in best:
        if len(result.port_shares) > 1:
            shares = ", ".join(f"{share:.3f}" for share in result.port_shares)
            text += f"\nThe box's ports took {shares} of the traffic at {size_text(result.size)}.\n"
    record = {
        "layout": asdict(network.layout),
        "loss_percent": options.loss,
        "trials": [asdict(trial) for trial in trials],
        "results": [asdict(result) for result in results],
    }
    options.out.mkdir(parents=True, exist_ok=True)
    (options.out / "compare.md").write_text(text)
    (options.out / "compare.json").write_text(json.dumps(record, indent=2) + "\n")
    _plot(best, rate, title, options.out / "compare.png")
    print(f"{text}\nWrote compare.md, compare.json and compare.png in {options.out}")
    return 0


if __name__ == "__main__":
    command_line.run(main)
