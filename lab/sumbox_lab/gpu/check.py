"""Tests and measures the engines on this machine's GPUs, and judges the figures."""

import argparse
import json
import signal
import sys
import time
from pathlib import Path
from typing import Any

from sumbox_lab.build import BUILD
from sumbox_lab.gpu import nccl, steps, targets
from sumbox_lab.gpu.steps import NO_GPU, NoGpu, NotRun, Step, StepContext
from sumbox_lab.host import LabError, Scope
from sumbox_lab.site import Json

ALL_SECONDS = 590  # for all steps, so that a run ends within 10 minutes whatever hangs
MOST_OVERRUN = 3  # times a step's own seconds, where the others leave that much
RESULT_NAME = "gpu-check.json"
MISSED = 3  # the exit status where all is correct, but too slow
LABELS = {
    "real": "measured on a GPU",
    "emulated": "EMULATED on the CPU: no figure here says anything about a GPU",
    "none": "NO GPU: only the CPU was measured",
}


class Check:
    def __init__(self, emulated: bool, seconds: float = ALL_SECONDS) -> None:
        self.gpu = "emulated" if emulated else "real"
        self.steps: Json = {}
        self.figures: Json = {}
        self._start = time.monotonic()
        self._end = self._start + seconds

    def run_all(self, plan: list[Step], out: Path) -> None:
        for index, step in enumerate(plan):
            self.run(step, reserved=sum(later.seconds for later in plan[index + 1 :]))
            # After each, so that a run that is cut short leaves what it has.
            out.write_text(json.dumps(self.result(), indent=1) + "\n")

    def run(self, step: Step, reserved: float = 0) -> None:
        """Whatever the step does, it leaves `reserved` seconds for those that follow."""
        start = time.monotonic()
        outcome = {"status": "passed"}
        try:
            self.figures[step.name] = self._figures_of(step, reserved)
        except NotRun as reason:
            self.gpu = "none" if isinstance(reason, NoGpu) else self.gpu
            outcome = {"status": "not run", "reason": str(reason)}
        except Exception as error:
            outcome = {"status": "failed", "reason": f"{type(error).__name__}: {error}"[-4000:]}
        seconds = round(time.monotonic() - start, 1)
        self.steps[step.name] = {**outcome, "seconds": seconds}
        print(f"{step.name} ({seconds} s): {': '.join(outcome.values())}", flush=True)

    def _figures_of(self, step: Step, reserved: float) -> Any:
        if step.needs_gpu and self.gpu == "none":
            raise NoGpu("there is no GPU")
        left = self._end - time.monotonic()
        seconds = min(MOST_OVERRUN * step.seconds, max(step.seconds, left - reserved), left)
        if seconds <= 0:
            raise LabError("the run's time was up")

        with Scope() as scope:

            def give_up(*_: object) -> None:
                logs = "\n".join(process.log()[-1000:] for process in scope.processes)
                raise LabError(f"{logs}\nit did not end within {seconds:.3g} s".lstrip())

            handler = signal.signal(signal.SIGALRM, give_up)
            signal.setitimer(signal.ITIMER_REAL, seconds)
            try:
                return step.run(StepContext(scope, self.gpu == "emulated"))
            finally:
                signal.setitimer(signal.ITIMER_REAL, 0)
                signal.signal(signal.SIGALRM, handler)

    def result(self) -> Json:
        revision = BUILD / "revision"
        return {
            "gpu": self.gpu,
            "label": LABELS[self.gpu],
            "revision": revision.read_text().strip() if revision.exists() else None,
            "seconds": round(time.monotonic() - self._start),
            "targets": targets.judge(self.figures, self.gpu == "real"),
            "steps": self.steps,
            "figures": self.figures,
        }


def whole_plan() -> list[Step]:
    first, *rest = steps.PLAN
    return [first, nccl.STEP, *rest]


def exit_status(result: Json) -> int:
    if any(step["status"] == "failed" for step in result["steps"].values()):
        return 1
    if result["gpu"] != "real":
        return NO_GPU
    return 0 if all(target["verdict"] == "met" for target in result["targets"]) else MISSED


def summary(result: Json) -> str:
    """All that matters most, in case the terminal's last lines are all that comes back."""
    lines = [f"\n{result['label']}"]
    for status in ("passed", "not run", "failed"):
        if names := [name for name, step in result["steps"].items() if step["status"] == status]:
            lines.append(f"{status}: {', '.join(names)}")
    for target in result["targets"]:
        ratio = "" if target["ratio"] is None else f"{target['ratio']:.3f}, "
        lines.append(f"{target['name']}, {target['goal']}: {ratio}{target['verdict']}")
    if result["gpu"] == "real":
        for name in ("split-1", "split-4"):
            if name in result["figures"]:
                share = result["figures"][name]["plain_share_together"]
                lines.append(f"{name}: bare folds and a copy, together over apart: {share:.3f}")
        staged = result["figures"].get("staged all-reduce", {})
        for size, rates in staged.items():
            ways = ", ".join(f"{way} {rate:.3g}" for way, rate in rates.items())
            lines.append(f"GB/s at {size}: {ways}")
    return "\n".join(lines)


def result_file(path: str) -> Path:
    """An empty file, made at once so that no run ends with nowhere to put its figures."""
    file = Path(path, RESULT_NAME) if path.endswith("/") or Path(path).is_dir() else Path(path)
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("")
    except OSError as error:
        raise argparse.ArgumentTypeError(f"cannot write {file}: {error.strerror}") from None
    return file.absolute()


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/gpu-check", description=__doc__)
    add = parser.add_argument
    add("--emulate", action="store_true", help="run on the tests' fake CUDA runtime")
    add("--out", type=result_file, default=RESULT_NAME, help="a file or folder; ./%(default)s")
    add("--only", nargs="+", metavar="STEP", help="run the steps whose names start so")
    options = parser.parse_args()

    check = Check(options.emulate)
    plan = whole_plan()
    chosen = [step for step in plan if step.name.startswith(tuple(options.only or [""]))]
    if not chosen:
        parser.error(f"--only takes some of: {', '.join(step.name for step in plan)}")
    check.run_all([*steps.FIRST, *chosen], options.out)
    print(f"{summary(check.result())}\nWrote {options.out}")
    return exit_status(check.result())


if __name__ == "__main__":
    sys.exit(main())
