"""A parameter server over Gloo's send and receive. Usage: STORE RANKS

Ranks push each bucket of gradients in pieces and pull the averages, so both directions of their
links are busy at once. As with the box, the ranks keep the optimizer.
"""

import sys
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

_PIECE = 1 << 18  # elements
_AHEAD = 4  # pieces that the server receives while it sums an earlier one
_LENGTH, _PUSH, _PULL = range(3)  # tags


def _connect(store: str, rank: int, ranks: int) -> Any:
    """The server is the last rank."""
    return dist.ProcessGroupGloo(dist.FileStore(store, ranks + 1), rank, ranks + 1)


class Client:
    def __init__(self, store: str) -> None:
        self._rank, self._server = dist.get_rank(), dist.get_world_size()
        self._group = _connect(store, self._rank, self._server)
        self._waiter = ThreadPoolExecutor(1)

    def average(self, bucket: dist.GradBucket) -> torch.futures.Future[Tensor]:
        """A communication hook for DDP."""
        gradients = bucket.buffer()
        works = self._announce(len(gradients))
        for piece in gradients.split(_PIECE):
            works.append(self._group.recv([piece], self._server, _PULL))
            works.append(self._group.send([piece], self._server, _PUSH))
        waited = self._waiter.submit(lambda: [work.wait() for work in works])
        ended: torch.futures.Future[None] = torch.futures.Future()
        waited.add_done_callback(lambda _: ended.set_result(None))

        def outcome(_: object) -> Tensor:
            waited.result()
            return gradients

        return ended.then(outcome)

    def stop_server(self) -> None:
        for work in self._announce(0):
            work.wait()

    def _announce(self, length: int) -> list[Any]:
        if self._rank > 0:
            return []
        return [self._group.send([torch.tensor(length)], self._server, _LENGTH)]


def _serve_bucket(group: Any, ranks: int, length: int) -> None:
    pushes: deque[tuple[Tensor, list[Any]]] = deque()
    pulls: list[Any] = []

    def answer_oldest() -> None:
        rows, works = pushes.popleft()
        for work in works:
            work.wait()
        average = rows.mean(0)
        pulls.extend(group.send([average], rank, _PULL) for rank in range(ranks))

    for start in range(0, length, _PIECE):
        rows = torch.empty(ranks, min(_PIECE, length - start))
        pushes.append((rows, [group.recv([rows[rank]], rank, _PUSH) for rank in range(ranks)]))
        if len(pushes) > _AHEAD:
            answer_oldest()
    while pushes:
        answer_oldest()
    for work in pulls:
        work.wait()


def serve(store: str, ranks: int) -> None:
    torch.set_num_threads(1)
    group, length = _connect(store, ranks, ranks), torch.tensor(0)
    while group.recv([length], 0, _LENGTH).wait() and length > 0:
        _serve_bucket(group, ranks, int(length))


if __name__ == "__main__":
    serve(sys.argv[1], int(sys.argv[2]))
