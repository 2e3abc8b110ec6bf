"""Tests and measures the engines on this machine's GPUs, and judges the figures."""

import argparse
import json
import os
import shutil
import signal
import sys
import time
from pathlib import Path
from typing import Any

from sumbox_lab.build import BUILD
from sumbox_lab.gpu import steps, targets
from sumbox_lab.gpu.steps import NO_GPU, Bench, NoGpu, NotRun, Step
from sumbox_lab.host import LabError, Scope
from sumbox_lab.site import Json

ALL_SECONDS = 460  # for all steps, so that a run ends within 8 minutes whatever hangs
MISSED = 3  # the exit status where all is correct, but too slow
LABELS = {
    "real": "measured on a GPU",
    "emulated": "EMULATED on the CPU: no figure here says anything about a GPU",
    "none": "NO GPU: only the CPU was measured",
}


def _hardware(bench: Bench) -> Json:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    cpu = next((line.partition(": ")[2] for line in lines if line.startswith("model name")), None)
    fields = "name,driver_version,pcie.link.gen.max,pcie.link.width.max"
    query = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv"]
    gpus = bench.run(query).splitlines() if shutil.which("nvidia-smi") else []
    return {"cpu": cpu, "cpus": len(os.sched_getaffinity(0)), "gpus": gpus}


class Check:
    def __init__(self, emulated: bool, seconds: float = ALL_SECONDS) -> None:
        self.gpu = "emulated" if emulated else "real"
        self.steps: Json = {}
        self.figures: Json = {}
        self._start = time.monotonic()
        self._end = self._start + seconds

    def run(self, step: Step) -> None:
        """Whatever the step does, the others still get their turn."""
        start = time.monotonic()
        outcome = {"status": "passed"}
        try:
            self.figures[step.name] = self._figures_of(step)
        except NotRun as reason:
            self.gpu = "none" if isinstance(reason, NoGpu) else self.gpu
            outcome = {"status": "not run", "reason": str(reason)}
        except Exception as error:
            outcome = {"status": "failed", "reason": f"{type(error).__name__}: {error}"[-4000:]}
        seconds = round(time.monotonic() - start, 1)
        self.steps[step.name] = {**outcome, "seconds": seconds}
        print(f"{step.name} ({seconds} s): {': '.join(outcome.values())}", flush=True)

    def _figures_of(self, step: Step) -> Any:
        if step.needs_gpu and self.gpu == "none":
            raise NoGpu("there is no GPU")
        seconds = min(step.seconds, self._end - time.monotonic())
        if seconds <= 0:
            raise LabError("the run's time was up")

        def give_up(*_: object) -> None:
            raise LabError(f"it did not end within {seconds:.3g} s")

        with Scope() as scope:
            handler = signal.signal(signal.SIGALRM, give_up)
            signal.setitimer(signal.ITIMER_REAL, seconds)
            try:
                return step.run(Bench(scope, self.gpu == "emulated"))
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
            "variants_gb_per_s": targets.rank_variants(self.figures),
            "steps": self.steps,
            "figures": self.figures,
        }


def exit_status(result: Json) -> int:
    if any(step["status"] == "failed" for step in result["steps"].values()):
        return 1
    if result["gpu"] != "real":
        return NO_GPU
    return 0 if all(target["verdict"] == "met" for target in result["targets"]) else MISSED


def _summary(result: Json) -> str:
    lines = [f"\n{result['label']}"]
    for target in result["targets"]:
        ratio = "" if target["ratio"] is None else f"{target['ratio']:.3f}, "
        lines.append(f"{target['name']}, {target['goal']}: {ratio}{target['verdict']}")
    for size, rates in result["variants_gb_per_s"].items() if result["gpu"] == "real" else ():
        lines.append(f"GB/s at {size}: " + ", ".join(f"{way} {r:.1f}" for way, r in rates.items()))
    return "\n".join(lines)


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/gpu-check", description=__doc__)
    add = parser.add_argument
    add("--emulate", action="store_true", help="run on the tests' fake CUDA runtime")
    add("--out", type=Path, default=BUILD / "result.json", help="default: %(default)s")
    add("--only", nargs="+", metavar="STEP", help="run the steps whose names start so")
    options = parser.parse_args()
    try:
        options.out.write_text("")
    except OSError as error:
        parser.error(f"cannot write {options.out}: {error.strerror}")

    check = Check(options.emulate)
    check.run(Step("hardware", 15, _hardware, needs_gpu=False))
    check.run(Step("variants", 15, lambda bench: bench.benchmark("variants"), needs_gpu=False))
    plan = steps.plan(check.figures.get("variants", []))
    chosen = [step for step in plan if step.name.startswith(tuple(options.only or [""]))]
    if not chosen:
        parser.error(f"--only takes some of: {', '.join(step.name for step in plan)}")
    check.run(Step("device", 30, steps.device, needs_gpu=False))
    for step in chosen:
        check.run(step)
        # After each, so that a run that is cut short leaves what it has.
        options.out.write_text(json.dumps(check.result(), indent=1) + "\n")
    print(f"{_summary(check.result())}\nWrote {options.out}")
    return exit_status(check.result())


if __name__ == "__main__":
    sys.exit(main())
