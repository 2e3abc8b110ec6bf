"""A job whose ranks sum a tensor over and over, when they are told to."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from sumbox_lab.box import start_ranks
from sumbox_lab.host import Host, lab_program


@dataclass(frozen=True)
class Span:
    start: float
    end: float


class LoopingJob:
    def __init__(
        self, hosts: Sequence[Host], env: dict[str, str], size: int, gap: float = 0, store: str = ""
    ) -> None:
        command = lab_program("shares.rank", size, str(gap), store)
        self._ranks = start_ranks(hosts, command, env, piped=True)

    def wait_until_joined(self) -> None:
        for rank in self._ranks:
            rank.read_until()

    def run(self, start: float, end: float) -> None:
        """Returns at once. The times are on the monotonic clock."""
        for rank in self._ranks:
            rank.write_line(f"{start} {end}")

    def finish(self) -> list[Span]:
        """Waits for the run's end, and returns its all-reduces as rank 0 saw them."""
        answers = [json.loads(rank.read_until()) for rank in self._ranks]
        return [Span(*span) for span in answers[0]]

    def destroy(self) -> None:
        for rank in self._ranks:
            rank.destroy()
