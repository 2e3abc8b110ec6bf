"""The two lines by which a job's log shows what went through the box."""

import os
import sys
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass

from sumbox._exit import close_at_exit


@dataclass(slots=True)
class Tally:
    calls: int = 0
    bytes: int = 0

    def add(self, size: int) -> None:
        self.calls += 1
        self.bytes += size

    def __str__(self) -> str:
        return f"{self.calls} call{'' if self.calls == 1 else 's'} ({self.bytes:,} bytes)"


class Usage:
    """It covers all of a process's groups, from the first until the default group is destroyed."""

    def __init__(self) -> None:
        self._begin()
        os.register_at_fork(after_in_child=self._begin)

    def _begin(self) -> None:
        self.routes: defaultdict[str, Tally] = defaultdict(Tally, {"the box": Tally()})
        self.groups_left_to_nccl = 0
        self._has_started = self._reports = False

    def start(self, rank: int, line: str) -> None:
        if self._has_started:
            return
        self._has_started, self._reports = True, rank == 0
        if self._reports:
            _log(line)
            close_at_exit(self.end)

    def end(self) -> None:
        if self._reports:
            routes = ", ".join(f"{tally} through {route}" for route, tally in self.routes.items())
            left = self.groups_left_to_nccl
            _log(f"rank 0 made {routes}" + (f"; groups left to NCCL: {left}" if left else ""))
        self._begin()


def _log(line: str) -> None:
    with suppress(OSError, ValueError):  # a closed stderr is no reason to fail a job
        sys.stderr.write(f"sumbox: {line}\n")


usage = Usage()
