"""Measures what a pool of boxes gains, and what losing a box costs."""

import argparse
import time
from collections.abc import Callable, Iterator
from statistics import median

from sumbox_lab import faults
from sumbox_lab.host import Scope
from sumbox_lab.layout import Layout
from sumbox_lab.measurements import Measurement, print_trials
from sumbox_lab.network import Network
from sumbox_lab.pool import Pool
from sumbox_lab.shares.job import LoopingJob, Span

_LINK = 500_000_000
_BULK = 8 << 20
_SMALL = 256 << 10  # so that the end of a sum tells closely when the job went on
_SETTLE = 0.5  # seconds
_MEASURE = 2.5
_REPEATS = 3
_TAKE_BACK = 3.5  # is over by then


class _PoolSetup:
    """Four workers on 500 Mbit/s links, which sum one tensor over and over."""

    def __init__(self, scope: Scope, layout: Layout, size: int = _BULK) -> None:
        self.network = Network(scope, layout)
        self.pool = Pool.on(self.network.sites).start()
        self._size = size
        self._job = LoopingJob(self.pool.site.workers, self.pool.environment("trial"), size)
        self._job.wait_until_joined()

    def mbit_per_second(self) -> float:
        """Of tensor, for each rank."""
        start = time.monotonic() + _SETTLE
        self._job.run(0, start + _MEASURE)
        spans = [span for span in self._job.finish() if span.start > start]
        return 8e-6 * self._size / median(span.end - span.start for span in spans)

    def resumption(self, fault: Callable[[], object], seconds: float) -> float:
        """From the end of `fault`, in a run of that length, to that of the sum that it held up."""
        done, longest = self._disturb(fault, seconds)
        return longest.end - done

    def longest_sum(self, event: Callable[[], object], seconds: float) -> float:
        _, longest = self._disturb(event, seconds)
        return longest.end - longest.start

    def _disturb(self, event: Callable[[], object], seconds: float) -> tuple[float, Span]:
        self._job.run(0, time.monotonic() + _SETTLE + seconds)
        time.sleep(_SETTLE)
        event()
        return time.monotonic(), max(self._job.finish(), key=lambda span: span.end - span.start)


def _boxes(*rates: int) -> Layout:
    return Layout(rate=_LINK, box_rates=rates)


def _rate_with(layout: Layout) -> float:
    with Scope() as scope:
        return _PoolSetup(scope, layout).mbit_per_second()


def scaling(scope: Scope) -> Iterator[Measurement]:
    one = _rate_with(_boxes(_LINK))
    yield Measurement("1 box of 500 Mbit/s: Mbit/s of tensor", one)
    yield Measurement("2 boxes, over 1", _rate_with(_boxes(_LINK, _LINK)) / one, least=1.9)
    yield Measurement("boxes of 500 and 250, over 1", _rate_with(_boxes(_LINK, _LINK // 2)) / one)
    setup = _PoolSetup(scope, _boxes(*[_LINK] * 4))
    yield Measurement("4 boxes, over 1", setup.mbit_per_second() / one, least=3.6)
    setup.pool.boxes[0].kill()
    yield Measurement("with one of those killed", setup.mbit_per_second() / one)
    setup.pool.boxes[0].start()
    time.sleep(_TAKE_BACK)
    yield Measurement("with it back", setup.mbit_per_second() / one, least=3.6)


def full_links(_: Scope) -> Iterator[Measurement]:
    for count in (1, 4):
        share = _rate_with(Layout(rate=_LINK, boxes=count)) * 1e6 / _LINK
        yield Measurement(f"boxes with no limit, {count}: tensor over link rate", share)


def on_servers(scope: Scope) -> Iterator[Measurement]:
    layout = Layout(driver="socket", rate=_LINK, boxes_on_workers=True)
    share = _PoolSetup(scope, layout).mbit_per_second() * 1e6 / _LINK
    yield Measurement(
        "a box on each server: tensor over link rate, where a ring's limit is 0.667", share
    )


def restart(scope: Scope) -> Iterator[Measurement]:
    setup = _PoolSetup(scope, _boxes(_LINK), _SMALL)
    [box] = setup.pool.boxes

    def kill_and_start() -> None:
        box.kill()
        box.start()

    times = [setup.resumption(kill_and_start, 0.5) for _ in range(_REPEATS)]
    yield Measurement("the only box is killed: most seconds after it is ready", max(times), most=2)


def second_box(scope: Scope) -> Iterator[Measurement]:
    setup = _PoolSetup(scope, _boxes(_LINK, _LINK), _SMALL)
    box = setup.pool.boxes[0]
    kills, returns = [], []
    for _ in range(_REPEATS):
        kills.append(setup.resumption(box.process.kill, 0.5))
        box.process.wait()
        returns.append(setup.longest_sum(box.start, _TAKE_BACK + 1))
    yield Measurement("one of 2 boxes is killed: most seconds after the kill", max(kills), most=2)
    yield Measurement("it is taken back: longest sum, in seconds", max(returns))
    drain = setup.longest_sum(lambda: box.control("drain"), 2.5)
    yield Measurement("it is drained: longest sum, in seconds", drain)


def cut_off(scope: Scope) -> Iterator[Measurement]:
    setup = _PoolSetup(scope, _boxes(_LINK, _LINK), _SMALL)
    seconds = setup.resumption(lambda: faults.cut_off(setup.network, setup.pool.site.box_host), 1)
    yield Measurement("one of 2 boxes is cut off: seconds after the cut", seconds)


def main(_: Scope) -> int:
    every = (scaling, full_links, on_servers, restart, second_box, cut_off)
    trials = {each.__name__: each for each in every}
    parser = argparse.ArgumentParser(prog="scripts/pool", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=trials, default=trials, help="default: all")
    return 1 if print_trials(trials[name] for name in parser.parse_args().only) else 0
