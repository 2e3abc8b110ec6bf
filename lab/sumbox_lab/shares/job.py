"""A job whose ranks sum a tensor over and over, when they are told to."""

import json
import select
import sys
from collections.abc import Sequence
from dataclasses import dataclass

from sumbox_lab.box import rank_environment
from sumbox_lab.host import Host, LabError, Process

_PATIENCE = 120  # seconds


@dataclass(frozen=True)
class Span:
    start: float
    end: float


def _read_line(rank: Process) -> bytes:
    """A rank says one line at a time, and then waits."""
    assert rank.stdout
    line = b""
    while not line.endswith(b"\n"):
        has_spoken = select.select([rank.stdout], [], [], _PATIENCE)[0]
        if not (has_spoken and (piece := rank.stdout.read(1 << 16))):
            raise LabError(f"{rank.label} did not answer\n{rank.log()}")
        line += piece
    return line


class Job:
    def __init__(
        self, hosts: Sequence[Host], env: dict[str, str], size: int, gap: float = 0, store: str = ""
    ) -> None:
        command = [sys.executable, "-m", "sumbox_lab.shares.rank", str(size), str(gap), store]
        self._ranks = [
            host.start(command, env | rank_environment(rank, len(hosts)), piped=True)
            for rank, host in enumerate(hosts)
        ]

    def wait_until_joined(self) -> None:
        for rank in self._ranks:
            _read_line(rank)

    def run(self, start: float, end: float) -> None:
        """Returns at once. The times are on the monotonic clock."""
        for rank in self._ranks:
            assert rank.stdin
            rank.stdin.write(f"{start} {end}\n".encode())

    def finish(self) -> list[Span]:
        """Waits for the run's end, and returns its all-reduces as rank 0 saw them."""
        answers = [json.loads(_read_line(rank)) for rank in self._ranks]
        return [Span(*span) for span in answers[0]]

    def destroy(self) -> None:
        for rank in self._ranks:
            rank.destroy()
