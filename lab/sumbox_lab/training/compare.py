"""Times DDP's steps with each way to communicate, and writes a table, JSON and a plot.

Results that the output folder has already are kept, unless this run measures them again.
"""

import argparse
import json
import sys
from dataclasses import asdict, dataclass
from pathlib import Path

from matplotlib.figure import Figure

from sumbox_lab import command_line
from sumbox_lab.box import Box, finish_ranks, start_ranks
from sumbox_lab.build import BUILD
from sumbox_lab.host import Scope
from sumbox_lab.site import Site

_MODELS = ["alexnet", "transformer"]
_SYSTEMS = {
    "server": "parameter server",
    "gloo": "Gloo ring",
    "flat": "sumbox flat",
    "local-first": "sumbox local-first",
}


@dataclass(frozen=True)
class Result:
    cluster: str
    model: str
    system: str
    samples: int  # in a step, over all ranks
    seconds: float  # of a step
    seconds_alone: float  # of a step that sends nothing

    @property
    def samples_per_second(self) -> float:
        return self.samples / self.seconds

    @property
    def share_communicating(self) -> float:
        return max(0, 1 - self.seconds_alone / self.seconds)


def _cluster(options: argparse.Namespace) -> str:
    links = f"{options.rate / 1e9:g} Gbit/s" if options.rate else "unshaped"
    loss = f", {options.loss:g}% loss" if options.loss else ""
    return f"{options.workers} × {options.ranks} ranks, {links}{loss}, batch {options.batch}"


def _measure(site: Site, options: argparse.Namespace) -> list[Result]:
    box, scope = Box(site).start(), site.box_host.scope
    hosts = [host for host in site.workers for _ in range(options.ranks)]
    settings = {name: vars(options)[name] for name in ("models", "systems", "batch", "steps")}
    settings |= {name: str(scope.new_file(".store")) for name in ("store", "server_store")}
    env = box.environment("training") | {"GLOO_SOCKET_IFNAME": "eth0"}
    if "server" in options.systems:
        module = "sumbox_lab.training.parameter_server"
        site.box_host.start(
            [sys.executable, "-m", module, settings["server_store"], len(hosts)], env
        )
    command = [sys.executable, "-m", "sumbox_lab.training.rank", json.dumps(settings)]
    rows = map(json.loads, finish_ranks(start_ranks(hosts, command, env), 3600).splitlines())
    seconds = {(row["model"], row["system"]): row["seconds"] for row in rows}
    box.stop()
    samples = options.batch * len(hosts)
    return [
        Result(_cluster(options), model, system, samples, step, seconds[model, "none"])
        for (model, system), step in seconds.items()
        if system != "none"
    ]


def _panels(results: list[Result]) -> dict[tuple[str, str], dict[str, Result]]:
    """By cluster and model, then by system. A later result replaces an earlier one."""
    panels: dict[tuple[str, str], dict[str, Result]] = {}
    for result in sorted(results, key=lambda result: list(_SYSTEMS).index(result.system)):
        panels.setdefault((result.cluster, result.model), {})[result.system] = result
    return dict(sorted(panels.items()))


def _table(results: list[Result]) -> str:
    lines = [
        "| cluster | model | system | step, s | samples/s | communicating | × Gloo |",
        "|---|---|---|--:|--:|--:|--:|",
    ]
    for (cluster, model), panel in _panels(results).items():
        for system, result in panel.items():
            gain = f"{panel['gloo'].seconds / result.seconds:.2f}" if "gloo" in panel else ""
            lines.append(
                f"| {cluster} | {model} | {_SYSTEMS[system]} | {result.seconds:.2f} "
                f"| {result.samples_per_second:.1f} | {result.share_communicating:.0%} | {gain} |"
            )
    return "\n".join(lines) + "\n"


def _plot(results: list[Result], path: Path) -> None:
    panels = _panels(results)
    rows = (len(panels) + 1) // 2
    figure = Figure(figsize=(11, 2.4 * rows), layout="constrained")
    for index, ((cluster, model), panel) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(rows, 2, index)
        speeds = [result.samples_per_second for result in panel.values()]
        colours = [f"C{list(reversed(_SYSTEMS)).index(system)}" for system in panel]
        bars = axes.barh([_SYSTEMS[system] for system in panel], speeds, color=colours)
        shares = [f"{result.share_communicating:.0%} communicating" for result in panel.values()]
        axes.bar_label(bars, shares, padding=4)
        axes.set(title=f"{model}: {cluster}", xlabel="samples/s", xlim=(0, 1.75 * max(speeds)))
        axes.invert_yaxis()
    figure.savefig(path, dpi=100)


def _options() -> argparse.Namespace:
    parser = command_line.network_parser("train-compare", __doc__, rate="1gbit")
    add = parser.add_argument
    add("--ranks", type=int, default=1, help="on each worker; default: 1")
    add("--models", nargs="+", choices=_MODELS, default=_MODELS, help="default: both")
    add("--systems", nargs="+", choices=_SYSTEMS, help="default: all that differ")
    add("--batch", type=int, default=4, help="for each rank; default: 4")
    add("--steps", type=int, default=3, help="to time, after 2 to warm up; default: 3")
    add("--out", type=Path, default=BUILD / "training", help="a folder; default: build/training")
    options = parser.parse_args()
    for name, most in (("ranks", 16), ("batch", 1024), ("steps", 1000)):
        if not 1 <= vars(options)[name] <= most:
            parser.error(f"--{name} takes 1 to {most}")
    distinct = [system for system in _SYSTEMS if options.ranks > 1 or system != "local-first"]
    options.systems = options.systems or distinct
    return options


def main(scope: Scope) -> int:
    options = _options()
    options.out.mkdir(parents=True, exist_ok=True)
    record = options.out / "training.json"
    results = [Result(**row) for row in json.loads(record.read_text())] if record.exists() else []
    results += _measure(command_line.build_network(scope, options).site, options)

    kept = [asdict(result) for panel in _panels(results).values() for result in panel.values()]
    record.write_text(json.dumps(kept, indent=2) + "\n")
    (options.out / "training.md").write_text(_table(results))
    _plot(results, options.out / "training.png")
    print(f"{_table(results)}\nWrote training.md, training.json and training.png in {options.out}")
    return 0


if __name__ == "__main__":
    command_line.run(main)
