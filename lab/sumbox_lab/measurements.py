"""Measurements beside their targets."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from math import inf, isinf

from sumbox_lab.host import Scope
from sumbox_lab.tables import heading, row


@dataclass(frozen=True)
class Measurement:
    what: str
    value: float
    least: float = -inf
    most: float = inf

    @property
    def is_on_target(self) -> bool:
        return self.least <= self.value <= self.most


Trial = Callable[[Scope], Iterator[Measurement]]


def _row(figure: Measurement) -> str:
    limits = {"at least": figure.least, "at most": figure.most}
    target = ", ".join(
        f"{words} {limit:.4g}" for words, limit in limits.items() if not isinf(limit)
    )
    verdict = "" if figure.is_on_target else ": MISSED"
    return row(figure.what, f"{figure.value:.4g}", target + verdict)


def print_trials(trials: Iterable[Trial]) -> int:
    """Runs each in a lab of its own, prints a table, and returns how many targets were missed."""
    missed = 0
    print(heading("figure", "measured", "target", align="lrl"))
    for trial in trials:
        with Scope() as scope:
            for figure in trial(scope):
                print(_row(figure), flush=True)
                missed += not figure.is_on_target
    return missed
