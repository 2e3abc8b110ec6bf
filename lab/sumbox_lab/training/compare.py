"""Times DDP's steps with each way to communicate, and writes a table, JSON and a plot.

Results that the output folder has already are kept, unless this run measures them again.
"""

import argparse
import json
from dataclasses import asdict, dataclass
from pathlib import Path

from matplotlib.figure import Figure

from sumbox_lab import command_line
from sumbox_lab.box import Box, finish_ranks, start_ranks
from sumbox_lab.build import BUILD
from sumbox_lab.command_line import between
from sumbox_lab.host import Scope, lab_program
from sumbox_lab.site import Site
from sumbox_lab.tables import heading, row

_MODELS = ["alexnet", "transformer"]
_SYSTEMS = {
    "server": "parameter server",
    "gloo": "Gloo ring",
    "flat": "sumbox flat",
    "local-first": "sumbox local-first",
}


@dataclass(frozen=True)
class StepTime:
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


def _measure(site: Site, options: argparse.Namespace) -> list[StepTime]:
    box, scope = Box(site).start(), site.box_host.scope
    hosts = [host for host in site.workers for _ in range(options.ranks)]
    settings = {name: vars(options)[name] for name in ("models", "systems", "batch", "steps")}
    settings |= {name: str(scope.new_file(".store")) for name in ("store", "server_store")}
    env = box.environment("training") | {"GLOO_SOCKET_IFNAME": "eth0"}
    if "server" in options.systems:
        server = lab_program("training.parameter_server", settings["server_store"], len(hosts))
        site.box_host.start(server, env)
    command = lab_program("training.rank", json.dumps(settings))
    rows = map(json.loads, finish_ranks(start_ranks(hosts, command, env), 3600).splitlines())
    seconds = {(each["model"], each["system"]): each["seconds"] for each in rows}
    box.stop()
    samples = options.batch * len(hosts)
    return [
        StepTime(_cluster(options), model, system, samples, step, seconds[model, "none"])
        for (model, system), step in seconds.items()
        if system != "none"
    ]


def _panels(results: list[StepTime]) -> dict[tuple[str, str], dict[str, StepTime]]:
    """By cluster and model, then by system. A later result replaces an earlier one."""
    panels: dict[tuple[str, str], dict[str, StepTime]] = {}
    for result in sorted(results, key=lambda result: list(_SYSTEMS).index(result.system)):
        panels.setdefault((result.cluster, result.model), {})[result.system] = result
    return dict(sorted(panels.items()))


def _table(results: list[StepTime]) -> str:
    titles = "step, s", "samples/s", "communicating", "× Gloo"
    lines = [heading("cluster", "model", "system", *titles, align="lllr")]
    for (cluster, model), panel in _panels(results).items():
        for system, result in panel.items():
            gain = f"{panel['gloo'].seconds / result.seconds:.2f}" if "gloo" in panel else ""
            speed = f"{result.seconds:.2f}", f"{result.samples_per_second:.1f}"
            share = f"{result.share_communicating:.0%}"
            lines.append(row(cluster, model, _SYSTEMS[system], *speed, share, gain))
    return "\n".join(lines) + "\n"


def _plot(results: list[StepTime], path: Path) -> None:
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
    add("--ranks", type=between(1, 16), default=1, help="on each worker; default: 1")
    add("--models", nargs="+", choices=_MODELS, default=_MODELS, help="default: both")
    add("--systems", nargs="+", choices=_SYSTEMS, help="default: all that differ")
    add("--batch", type=between(1, 1024), default=4, help="for each rank; default: 4")
    add("--steps", type=between(1, 1000), default=3, help="to time, after 2 to warm up; default: 3")
    add("--out", type=Path, default=BUILD / "training", help="a folder; default: build/training")
    options = parser.parse_args()
    distinct = [system for system in _SYSTEMS if options.ranks > 1 or system != "local-first"]
    options.systems = options.systems or distinct
    return options


def main(scope: Scope) -> None:
    options = _options()
    options.out.mkdir(parents=True, exist_ok=True)
    record = options.out / "training.json"
    earlier = json.loads(record.read_text()) if record.exists() else []
    results = [StepTime(**each) for each in earlier]
    results += _measure(command_line.build_network(scope, options).site, options)

    kept = [asdict(result) for panel in _panels(results).values() for result in panel.values()]
    _plot(results, options.out / "training.png")
    command_line.write_results(options.out, "training", _table(results), kept, "training.png")
