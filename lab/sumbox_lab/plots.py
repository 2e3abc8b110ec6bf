"""Plots the compare.json files of several runs: time against size and ranks, gain against rate."""

import argparse
import json
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sumbox_lab.command_line import size_text
from sumbox_lab.systems import Result, fastest, mean, median

_FEWEST_POINTS = 3  # that make a curve


@dataclass(frozen=True)
class Setting:
    """Runs with the same setting are pieces of one sweep."""

    workers: int
    links: str
    rate: int | None  # of a worker, in bit/s

    def __str__(self) -> str:
        return f"fp32 all-reduce, {self.workers} workers on {self.links}"


Sweeps = dict[Setting, list[Result]]


def _draw(axes: Axes, points: Sequence[tuple[str, float, float]]) -> None:
    """Each point is a system, x and y."""
    for system in sorted({point[0] for point in points}, reverse=True):
        own = sorted(point[1:] for point in points if point[0] == system)
        axes.plot(*zip(*own, strict=True), "o-", label=system)
    axes.grid(alpha=0.3)


def against_size(sweeps: Sweeps, path: Path) -> None:
    figure = Figure(figsize=(11, 3.8 * len(sweeps)), layout="constrained")
    rows = figure.subfigures(len(sweeps), squeeze=False)[:, 0]
    for row, (setting, results) in zip(rows, sweeps.items(), strict=True):
        row.suptitle(str(setting))
        time, speed = row.subplots(1, 2)
        best = fastest(results)
        _draw(time, [(r.system, r.size, r.median_us) for r in best])
        _draw(speed, [(r.system, r.size, r.bits_per_second / 1e9) for r in best])
        if setting.rate:
            speed.axhline(setting.rate / 1e9, color="grey", linestyle="--", label="link")
        sizes = sorted({result.size for result in best})
        for axes in (time, speed):
            axes.set_xscale("log", base=2)
            axes.set_xticks(sizes, [size_text(size) for size in sizes], rotation=45)
        time.set(ylabel="median time in µs", yscale="log")
        speed.set(ylabel="Gbit/s of tensor for each rank", ylim=0)
        speed.legend()
    figure.savefig(path, dpi=90)


def _by_ranks(sweeps: Sweeps) -> dict[tuple[str, int], list[tuple[str, int, float]]]:
    """Points for each kind of link and size that enough numbers of ranks have in common."""
    panels: dict[tuple[str, int], list[tuple[str, int, float]]] = {}
    for setting, results in sweeps.items():
        for result in fastest(results):
            point = (result.system, setting.workers, result.median_us)
            panels.setdefault((setting.links, result.size), []).append(point)
    return {
        key: points
        for key, points in sorted(panels.items())
        if len({ranks for _, ranks, _ in points}) >= _FEWEST_POINTS
    }


def against_ranks(sweeps: Sweeps, path: Path) -> bool:
    """False if there is nothing to plot."""
    if not (panels := _by_ranks(sweeps)):
        return False
    figure = Figure(figsize=(5.5 * len(panels), 3.8), layout="constrained")
    for index, ((links, size), points) in enumerate(panels.items(), start=1):
        axes = figure.add_subplot(1, len(panels), index)
        _draw(axes, points)
        axes.set_title(f"fp32 all-reduce of {size_text(size)}\n{links}", fontsize=10)
        axes.set(xlabel="ranks", xticks=sorted({ranks for _, ranks, _ in points}))
        times = [time for _, _, time in points]
        axes.set_ylabel("median time in µs")
        axes.set(**({"yscale": "log"} if max(times) > 10 * min(times) else {"ylim": 0}))
        axes.legend()
    figure.savefig(path, dpi=90)
    return True


Curve = tuple[int, int, str]  # workers, size, and the rest of the setting


def gains(sweeps: Sweeps, time: Callable[[Result], float]) -> dict[Curve, dict[float, float]]:
    """The best peer's time over sumbox's, at each rate in Gbit/s. Unshaped links' is infinite."""
    curves: dict[Curve, dict[float, float]] = {}
    for setting, results in sweeps.items():
        rate = setting.rate / 1e9 if setting.rate else math.inf
        rest = setting.links.partition(" links, ")[2]
        best = fastest(results, time)
        for ours in (result for result in best if result.system == "sumbox"):
            if peers := [time(r) for r in best if r.size == ours.size and r.is_peer]:
                curve = curves.setdefault((setting.workers, ours.size, rest), {})
                curve[rate] = min(peers) / time(ours)
    return {key: curve for key, curve in sorted(curves.items()) if len(curve) > 1}


def _draw_gains(axes: Axes, curves: dict[Curve, dict[float, float]], title: str) -> None:
    rates = sorted({rate for curve in curves.values() for rate in curve})
    fastest_shaped = max(rate for rate in rates if rate < math.inf)
    places = {rate: min(rate, 3 * fastest_shaped) for rate in rates}
    settings = {rest for _, _, rest in curves}
    for (workers, size, rest), curve in curves.items():
        label = f"{workers} workers, {size_text(size)}" + (f", {rest}" if len(settings) > 1 else "")
        points = sorted((places[rate], gain) for rate, gain in curve.items())
        axes.plot(*zip(*points, strict=True), "o-", label=label)
    axes.axhline(1, color="grey", linestyle="--")
    axes.set(xscale="log", xlabel="Gbit/s of each worker's link", ylim=0)
    axes.set_ylabel("the best peer's time over sumbox's")
    ticks = [f"{rate:g}" if rate < math.inf else "unshaped" for rate in rates]
    axes.set_xticks(list(places.values()), ticks)
    axes.minorticks_off()
    axes.set_title("\n".join([title, *(settings if len(settings) == 1 else ())]), fontsize=10)
    axes.grid(alpha=0.3)
    axes.legend(fontsize=8)


def gain_against_rate(sweeps: Sweeps, path: Path) -> bool:
    """False if there is nothing to plot."""
    # Older files have no means.
    with_means = {s: r for s, r in sweeps.items() if all(each.mean_us for each in r)}
    both = {"median": gains(sweeps, median), "mean": gains(with_means, mean)}
    if not (panels := {name: curves for name, curves in both.items() if curves}):
        return False
    figure = Figure(figsize=(5.5 * len(panels), 3.8), layout="constrained")
    row = figure.subplots(1, len(panels), squeeze=False)[0]
    for axes, (name, curves) in zip(row, panels.items(), strict=True):
        _draw_gains(axes, curves, f"sumbox's gain in an fp32 all-reduce, by the {name}")
    figure.savefig(path, dpi=90)
    return True


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/compare plot", description=__doc__)
    parser.add_argument("runs", type=Path, nargs="+", metavar="JSON")
    parser.add_argument("--out", type=Path, default=Path(), help="a folder; default: this one")
    options = parser.parse_args()
    sweeps: Sweeps = {}
    for file in options.runs:
        try:
            record = json.loads(file.read_text())
            results = [Result(**result) for result in record["results"]]
            sweeps.setdefault(Setting(**record["setting"]), []).extend(results)
        except (OSError, ValueError, KeyError, TypeError) as error:
            parser.error(f"cannot read {file} ({error}): name a compare.json of scripts/compare")

    options.out.mkdir(parents=True, exist_ok=True)
    long = {s: r for s, r in sweeps.items() if len({each.size for each in r}) >= _FEWEST_POINTS}
    if long:
        against_size(long, options.out / "sizes.png")
    written = ["sizes.png"] if long else []
    for name, plot in (("ranks.png", against_ranks), ("gain.png", gain_against_rate)):
        if plot(sweeps, options.out / name):
            written.append(name)
    if not written:
        parser.error(
            f"give runs with at least {_FEWEST_POINTS} sizes or numbers of workers, "
            "or of sumbox and a peer at 2 link rates"
        )
    for name in written:
        print(f"Wrote {name} in {options.out}")


if __name__ == "__main__":
    main()
