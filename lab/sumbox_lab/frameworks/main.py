"""Trains with each framework under plain torchrun with Gloo, and again under sumbox-run.

A case passes if every rank's loss at every step is Gloo's within rounding, the box counted at least
all the gradients as summed, and torch.compile made as many graphs as with Gloo. A control run, with
the box's sums rounded to bf16, must change the losses, which shows that the check can fail.
"""

import argparse
from collections import Counter
from importlib.metadata import version
from pathlib import Path

from sumbox_lab.box import Box
from sumbox_lab.build import BUILD
from sumbox_lab.frameworks import judge, runs
from sumbox_lab.host import LabError, Scope
from sumbox_lab.site import loopback
from sumbox_lab.tables import heading, row

# Three ranks, since two add in the same order everywhere, and split every tensor evenly.
_PROGRAMS = {
    "trainer": ("with_trainer", 3),
    "accelerate": ("with_accelerate", 3),
    "lightning": ("with_lightning", 3),
    "fabric": ("with_fabric", 3),
    "zero1": ("with_deepspeed --stage 1", 3),
    "zero2": ("with_deepspeed --stage 2", 3),
    "zero3": ("with_deepspeed --stage 3", 3),
    "fsdp2-tp": ("with_fsdp2", 4),
}
_MODES = ["eager", "compiled"]
_PACKAGES = ["sumbox", "torch", "transformers", "accelerate", "lightning", "deepspeed"]
_FIGURES = ["graphs", "loss", "off Gloo's by", "control off by", "gradients, MB", "box summed, MB"]


def _check(box: Box, case: runs.Case, folder: Path) -> tuple[list[str], str]:
    """Returns the figures and the verdict."""
    try:
        gloo = runs.with_gloo(box.site.box_host, case, folder / "gloo")
    except runs.ProgramError as error:
        if not case.compiled:  # then the program or its packages are at fault
            raise
        return [], f"Gloo cannot: {error}"
    through_box = runs.with_box(box, case, folder / "sumbox")
    control = runs.with_box(box, case, folder / "control", SUMBOX_WIRE="bf16")
    figures = [
        str(through_box.graphs),
        f"{through_box.losses[0][0]:.3f} to {through_box.losses[0][-1]:.3f}",
        f"{judge.difference(gloo, through_box):.1e}",
        f"{judge.difference(gloo, control):.1e}",
        f"{through_box.bytes_to_sum / 1e6:.2f}",
        f"{through_box.bytes_summed / 1e6:.2f}",
    ]
    fault = judge.fault(gloo, through_box, control, case.compiled)
    return figures, f"failed: {fault}" if fault else "passed"


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/frameworks", description=__doc__)
    add = parser.add_argument
    add("programs", nargs="*", metavar="PROGRAM", help=f"of {', '.join(_PROGRAMS)}; default: all")
    add("--mode", choices=_MODES, help="default: both")
    add("--out", type=Path, default=BUILD / "frameworks", help="default: build/frameworks")
    options = parser.parse_args()
    for name in options.programs:
        if name not in _PROGRAMS:
            parser.error(f"there is no program {name!r}: choose from {', '.join(_PROGRAMS)}")
    return options


def main(scope: Scope) -> int:
    options = _options()
    box = Box(loopback(scope, 1))
    box.topology["reduce"]["engine"] = "cpu"
    box.start()
    print(", ".join(f"{name} {version(name)}" for name in _PACKAGES), end="\n\n")
    print(heading("program", "mode", "ranks", *_FIGURES, "verdict", align="llrrrrrrrl"), flush=True)

    verdicts: Counter[str] = Counter()
    for name in options.programs or _PROGRAMS:
        for mode in [options.mode] if options.mode else _MODES:
            case = runs.Case(name, *_PROGRAMS[name], compiled=mode == "compiled")
            try:
                figures, verdict = _check(box, case, options.out / f"{name}-{mode}")
            except LabError as error:
                figures, verdict = [], f"failed: {error}"
            print(
                row(name, mode, case.ranks, *figures or [""] * len(_FIGURES), verdict), flush=True
            )
            verdicts[verdict.partition(":")[0]] += 1
    box.stop()

    passed = verdicts["passed"] > 0 and verdicts["failed"] == 0
    counts = ", ".join(f"{verdict}: {count}" for verdict, count in verdicts.items())
    print(f"\n{'PASS' if passed else 'FAIL'} ({counts}; tolerance {judge.TOLERANCE:g})")
    return 0 if passed else 1
