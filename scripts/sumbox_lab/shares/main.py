"""Measures how tenants share a full port, and plots jobs that come and go, beside Gloo."""

import argparse
from math import isinf
from pathlib import Path

from sumbox_lab import command_line
from sumbox_lab.build import BUILD
from sumbox_lab.host import Scope
from sumbox_lab.shares import full_port, timeline

_TRIALS = {"weights": full_port.weights, "equals": full_port.equals, "latency": full_port.latency}


def _row(figure: full_port.Figure) -> str:
    limits = {"at least": figure.least, "at most": figure.most}
    target = ", ".join(
        f"{words} {limit:.4g}" for words, limit in limits.items() if not isinf(limit)
    )
    verdict = "" if figure.is_on_target else ": MISSED"
    return f"| {figure.what} | {figure.value:.4g} | {target}{verdict} |"


def main(scope: Scope) -> int:
    parser = argparse.ArgumentParser(prog="scripts/shares", description=__doc__)
    names = [*_TRIALS, "plot"]
    parser.add_argument("--only", nargs="+", choices=names, default=names, help="default: all")
    parser.add_argument("--plot", type=Path, default=BUILD / "rates.png", help="the file to write")
    options = parser.parse_args()

    missed = 0
    print("| figure | measured | target |\n|---|--:|---|")
    for name, trial in _TRIALS.items():
        if name in options.only:
            with Scope() as own:
                for figure in trial(own):
                    print(_row(figure), flush=True)
                    missed += not figure.is_on_target
    if "plot" in options.only:
        timeline.plot(scope, options.plot)
        print(f"\nWrote {options.plot}")
    return 1 if missed else 0


if __name__ == "__main__":
    command_line.run(main)
