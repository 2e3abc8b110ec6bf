"""Trials on one box port of 1 Gbit/s. Each job has servers of its own, whose bytes are counted."""

import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from sumbox_lab.box import Box, new_tenant
from sumbox_lab.host import Host, IsolatedHost, Scope
from sumbox_lab.layout import Layout
from sumbox_lab.measurements import Measurement
from sumbox_lab.network import Network
from sumbox_lab.shares.job import LoopingJob

PORT_RATE = 10**9
_BULK = 16 << 20
_SETTLE = 0.5  # seconds
_MEASURE = 3.0


def _sent_bytes(host: Host, interface: str) -> int:
    assert isinstance(host, IsolatedHost)
    table = Path(f"/proc/{host.pid}/net/dev").read_text()
    return int(table.partition(f" {interface}:")[2].split()[8])


class _TenantSetup:
    """Tenants t0, t1..., each with one job."""

    def __init__(
        self, scope: Scope, ranks: Sequence[int], weights: Sequence[int], is_paced: bool = True
    ) -> None:
        self.network = Network(scope, Layout(workers=sum(ranks)))
        # The burst is small, so that it hides no queue.
        self.network.switch.shell(
            f"tc qdisc add dev p0 root tbf rate {PORT_RATE} burst 32k limit 4m"
        )
        self.box = Box(self.network.site)
        if is_paced:
            self.box.topology["ports"][0]["rate"] = f"{PORT_RATE}bit"
        self.box.topology["tenants"] = [
            new_tenant(f"t{i}", weight=w) for i, w in enumerate(weights)
        ]
        self.box.start()
        workers = iter(self.network.site.workers)
        self.hosts = [[next(workers) for _ in range(count)] for count in ranks]

    def job(self, tenant: int, size: int = _BULK, gap: float = 0) -> LoopingJob:
        job = LoopingJob(self.hosts[tenant], self.box.environment("job", tenant), size, gap)
        job.wait_until_joined()
        return job

    def fill(self, tenants: Sequence[int]) -> None:
        for job in [self.job(tenant) for tenant in tenants]:
            job.run(0, time.monotonic() + 60)
        time.sleep(_SETTLE)

    def rates(self, seconds: float = _MEASURE) -> tuple[list[float], float]:
        """What each tenant's servers send, and what passes the port, as parts of its rate."""

        def read() -> tuple[float, list[int]]:
            tenants = [sum(_sent_bytes(host, "eth0") for host in hosts) for hosts in self.hosts]
            return time.monotonic(), [*tenants, _sent_bytes(self.network.switch, "p0")]

        start, before = read()
        time.sleep(seconds)
        end, after = read()
        parts = [
            8 * (b - a) / (end - start) / PORT_RATE for a, b in zip(before, after, strict=True)
        ]
        return parts[:-1], parts[-1]


def weights(scope: Scope) -> Iterator[Measurement]:
    setup = _TenantSetup(scope, ranks=(2, 3), weights=(3, 1))
    setup.fill((0, 1))
    (first, second), port = setup.rates()
    yield Measurement("weights 3:1, on 2 and 3 ranks: ratio", first / second, 2.85, 3.15)
    yield Measurement("weights 3:1: port's fill", port, least=0.92)

    asked = time.monotonic()
    setup.box.control("rate set t1 --weight 9")
    while time.monotonic() < asked + _MEASURE:
        (first, second), _ = setup.rates(0.1)
        if abs(second / first / 3 - 1) < 0.05:
            break
    yield Measurement(
        "rate set: seconds until 0.1 s has had the new ratio", time.monotonic() - asked, most=1
    )

    setup.box.control("rate set t1 --max 200mbit")
    time.sleep(_SETTLE)
    (_, second), port = setup.rates()
    yield Measurement("max 200mbit: Mbit/s", second * PORT_RATE / 1e6, 194, 206)
    yield Measurement("max 200mbit: port's fill", port, least=0.92)

    setup.box.control("rate set t1 --weight 0.1 --min 600mbit --max unlimited")
    time.sleep(_SETTLE)
    (_, second), _ = setup.rates()
    yield Measurement("min 600mbit, at weights 0.1:3: Mbit/s", second * PORT_RATE / 1e6, least=582)


def equals(scope: Scope) -> Iterator[Measurement]:
    setup = _TenantSetup(scope, ranks=[2] * 8, weights=[1] * 8)
    setup.fill(range(8))
    rates, port = setup.rates()
    jain = sum(rates) ** 2 / (len(rates) * sum(rate**2 for rate in rates))
    yield Measurement("eight equal jobs: Jain's index", jain, least=0.99)
    yield Measurement("eight equal jobs: port's fill", port, least=0.92)


def latency(_: Scope) -> Iterator[Measurement]:
    def p99_us(setup: _TenantSetup, job: LoopingJob) -> tuple[float, float]:
        job.run(0, time.monotonic() + _MEASURE)
        port = setup.rates()[1]
        times = [span.end - span.start for span in job.finish()[1:]]
        return float(np.percentile(times, 99)) * 1e6, port

    for is_paced in (True, False):
        with Scope() as own:
            setup = _TenantSetup(own, ranks=(2, 3), weights=(1, 1), is_paced=is_paced)
            small = setup.job(0, 4096, gap=0.002)
            idle = p99_us(setup, small)[0]
            setup.fill([1])
            beside, port = p99_us(setup, small)
        if is_paced:
            yield Measurement("4 KiB on an idle port: 99th percentile in µs", idle)
            yield Measurement("4 KiB beside bulk: the same", beside, most=idle + 1000)
            yield Measurement("4 KiB beside bulk: port's fill", port, least=0.92)
        else:
            yield Measurement("4 KiB beside bulk, the box not told the port's rate", beside)
