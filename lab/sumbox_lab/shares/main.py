"""Measures how tenants share a full port, and plots jobs that come and go, beside Gloo."""

import argparse
from pathlib import Path

from sumbox_lab.build import BUILD
from sumbox_lab.host import Scope
from sumbox_lab.measurements import print_trials
from sumbox_lab.shares import full_port, timeline

_TRIALS = {"weights": full_port.weights, "equals": full_port.equals, "latency": full_port.latency}


def main(scope: Scope) -> int:
    parser = argparse.ArgumentParser(prog="scripts/shares", description=__doc__)
    names = [*_TRIALS, "plot"]
    parser.add_argument("--only", nargs="+", choices=names, default=names, help="default: all")
    parser.add_argument("--plot", type=Path, default=BUILD / "rates.png", help="the file to write")
    options = parser.parse_args()

    missed = print_trials(trial for name, trial in _TRIALS.items() if name in options.only)
    if "plot" in options.only:
        timeline.plot(scope, options.plot)
        print(f"\nWrote {options.plot}")
    return 1 if missed else 0
