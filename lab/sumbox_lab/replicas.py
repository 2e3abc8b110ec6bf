"""Kills and freezes a replica of examples/train_replica.py, and times the others' pause."""

import argparse
import itertools
import os
import re
import signal
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from sumbox_lab.box import Box
from sumbox_lab.build import ROOT
from sumbox_lab.host import Host, LabError, Process, Scope, wait_until
from sumbox_lab.site import free_port, loopback

REPLICAS = 3
# What torchrun would do for a replica of one rank, without the second Python. Each backward pass
# also sleeps, as if for a GPU, so that replicas spend most of a step where real ones do.
LAUNCHER = """
import os, runpy, socket, sys, time, torch
backward = torch.Tensor.backward
torch.Tensor.backward = lambda loss: (time.sleep(0.1), backward(loss))
socket.gethostname = lambda: "localhost"
store = torch.distributed.TCPStore("localhost", 0, is_master=True, wait_for_workers=False)
os.environ.update(MASTER_ADDR="localhost", MASTER_PORT=str(store.port), RANK="0", WORLD_SIZE="1")
sys.argv = sys.argv[1:]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


@dataclass
class Step:
    number: int
    replicas: int
    weights: str


def steps_of(replica: Process) -> list[Step]:
    found = re.findall(r"step (\d+), (\d+) replicas, weights (\w{16})", replica.output())
    return [Step(int(number), int(count), weights) for number, count, weights in found]


class Job:
    def __init__(self, scope: Scope, box: Box) -> None:
        self._host, port = Host(scope, "this machine"), free_port()
        lighthouse = Path(sys.executable).with_name("torchft_lighthouse")
        options = ["--bind", f"127.0.0.1:{port}", "--min_replicas=2", "--join_timeout_ms=1000"]
        self._host.start([lighthouse, *options])
        self._environment = box.environment("replicas") | {
            "TORCHFT_LIGHTHOUSE": f"http://127.0.0.1:{port}",
            "OMP_NUM_THREADS": "1",
        }
        self.replicas = [self._start() for _ in range(REPLICAS)]
        self._wait_for_a_step_of(REPLICAS)

    def lose_one(self, how: signal.Signals) -> float:
        """The seconds until the others have made a step without it. It then comes back."""
        os.kill(self.replicas[-1].pid, how)
        start = time.monotonic()
        self._wait_for_a_step_of(REPLICAS - 1)
        seconds = time.monotonic() - start
        if how == signal.SIGSTOP:
            os.kill(self.replicas[-1].pid, signal.SIGCONT)
        else:
            self.replicas.append(self._start())
        self._wait_for_a_step_of(REPLICAS)
        return seconds

    def check_weights(self) -> None:
        """After each step, all that made it have the same."""
        seen: dict[int, str] = {}
        for step in itertools.chain.from_iterable(map(steps_of, self.replicas)):
            if seen.setdefault(step.number, step.weights) != step.weights:
                raise LabError(f"the replicas' weights differ after step {step.number}")

    def _start(self) -> Process:
        example = [str(ROOT / "examples/train_replica.py"), f"--steps={10**9}"]
        return self._host.start([sys.executable, "-c", LAUNCHER, *example], self._environment)

    def _wait_for_a_step_of(self, count: int) -> None:
        watched = self.replicas[-1 if count == REPLICAS else 0]
        before = len(steps_of(watched))
        wait_until(
            lambda: any(step.replicas == count for step in steps_of(watched)[before:]),
            f"a step of {count} replicas",
            120,
        )


def main(scope: Scope) -> int:
    argparse.ArgumentParser(prog="scripts/replicas", description=__doc__).parse_args()
    job = Job(scope, Box(loopback(scope, 1)).start())
    for name, how in (("killed", signal.SIGKILL), ("frozen", signal.SIGSTOP)):
        times = ", ".join(f"{job.lose_one(how):.1f}" for _ in range(3))
        print(f"a {name} replica cost the others {times} s")
    job.check_weights()
    return 0
