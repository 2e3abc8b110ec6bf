"""Three tenants' jobs come and go on the same servers, through the box and then by Gloo."""

import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from sumbox_lab.box import Box, new_tenant
from sumbox_lab.host import Scope
from sumbox_lab.layout import Layout
from sumbox_lab.network import Network
from sumbox_lab.shares.job import LoopingJob, Span

_LAYOUT = Layout(workers=3, rate=400_000_000)
_TENSOR = 2 << 20
_STEP = 0.25  # seconds


@dataclass(frozen=True)
class _JobPlan:
    tenant: str
    policy: dict[str, object]
    start: float
    end: float


_PLANS = [
    _JobPlan("speech", {"weight": 1}, 0, 10),
    _JobPlan("vision", {"weight": 3}, 2, 8),
    _JobPlan("batch", {"max": "120mbit"}, 4, 6),
]


def _run(jobs: list[LoopingJob]) -> list[list[Span]]:
    """Each job's all-reduces, in seconds from the start."""
    for job in jobs:
        job.wait_until_joined()
    zero = time.monotonic() + 0.2
    for job, plan in zip(jobs, _PLANS, strict=True):
        job.run(zero + plan.start, zero + plan.end)
    runs = [[Span(span.start - zero, span.end - zero) for span in job.finish()] for job in jobs]
    for job in jobs:
        job.destroy()
    return runs


def _draw(systems: dict[str, list[list[Span]]], path: Path) -> None:
    assert _LAYOUT.rate
    figure = Figure(figsize=(10, 4), layout="constrained")
    links = f"links of {_LAYOUT.rate / 1e6:g} Mbit/s"
    figure.suptitle(f"Three jobs on the same {_LAYOUT.workers} servers, with {links}")
    edges = np.arange(0, max(plan.end for plan in _PLANS) + _STEP, _STEP)
    for index, (system, runs) in enumerate(systems.items()):
        axes = figure.add_subplot(1, len(systems), index + 1)
        for plan, spans in zip(_PLANS, runs, strict=True):
            times = [spans[0].start, *(span.end for span in spans)]
            megabits = np.interp(edges, times, np.arange(len(times)) * _TENSOR * 8 / 1e6)
            policy = ", ".join(f"{key} {value}" for key, value in plan.policy.items())
            axes.stairs(np.diff(megabits) / _STEP, edges, label=f"{plan.tenant} ({policy})", lw=2)
        axes.axhline(_LAYOUT.rate / 1e6, color="grey", linestyle="--", label="link")
        axes.set(title=system, xlabel="seconds", ylabel="Mbit/s of tensor for each rank", ylim=0)
        axes.grid(alpha=0.3)
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, 0.94))
    figure.savefig(path, dpi=110)


def plot(scope: Scope, path: Path) -> None:
    site = Network(scope, _LAYOUT).site
    box = Box(site)
    box.topology["tenants"] = [new_tenant(plan.tenant, **plan.policy) for plan in _PLANS]
    box.start()
    tenants = range(len(_PLANS))
    sumbox = _run([LoopingJob(site.workers, box.environment("job", i), _TENSOR) for i in tenants])
    box.stop()
    env = {"GLOO_SOCKET_IFNAME": "eth0"}
    stores = [str(scope.new_file(".store")) for _ in tenants]
    gloo = _run([LoopingJob(site.workers, env, _TENSOR, store=store) for store in stores])
    _draw({"sumbox": sumbox, "Gloo, which has no policy": gloo}, path)
