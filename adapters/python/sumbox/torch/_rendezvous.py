"""What the ranks settle through torch's store, before they depend on the box."""

import hashlib
import secrets
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta

import torch.distributed as dist

from sumbox.torch._job import Job

_LINGER_SECONDS = 5
_VOTE_SECONDS = 120  # longer than any join, so a rank that has not voted by then is dead
_NAMED_RANKS = 16


class JoinError(Exception):
    """Some rank could not join the box."""


def _read(store: dist.Store, key: str) -> str:
    return store.get(key).decode() if store.check([key]) else ""


def _poll(is_done: Callable[[], bool], seconds: float) -> bool:
    """The store's own waits would not notice Ctrl-C."""
    deadline, pause = time.monotonic() + seconds, 0.001
    while not is_done():
        if time.monotonic() > deadline:
            return False
        time.sleep(pause)
        pause = min(pause * 1.5, 0.1)
    return True


class Rendezvous:
    """Gives the ranks a `key`, and a `store` under it, that no other job or attempt has. They all
    take rank 0's `job`.

    The store may still hold an earlier attempt's entries, so a rank accepts only what echoes its
    own nonce: rank 0 takes the replies that quote its nonce, and publishes them as the roster, and
    the others take the roster that has their reply.
    """

    def __init__(
        self,
        store: dist.Store,
        rank: int,
        size: int,
        timeout: timedelta,
        job: Job,
        allows_fallback: bool,
    ) -> None:
        self.rank, self.size = rank, size
        self._seconds = timeout.total_seconds()
        entry = f"{secrets.token_hex(16)}:{job.encode() if rank == 0 else ''}:{allows_fallback:d}"
        meet = self._gather_replies if rank == 0 else self._reply
        roster = meet(dist.PrefixStore("sumbox", store), entry)
        self.all_allow_fallback = all(entry.endswith(":1") for entry in roster.split())
        self.job = Job.decode(roster.split(":")[1])
        self.key = hashlib.sha256(roster.encode()).hexdigest()[:32]
        self.store = dist.PrefixStore(self.key, store)

    def raise_failure(self) -> None:
        if failure := _read(self.store, "failure"):
            raise JoinError(failure)

    def vote(self, failure: str | None) -> None:
        """Waits for every rank's vote, and raises the first failure on all of them."""
        if failure:
            text = f"rank {self.rank} ({socket.gethostname()}) could not join: {failure}"
            self.store.compare_set("failure", "", text)
        self._count("voted")
        self._seconds = min(self._seconds, _VOTE_SECONDS)
        if not _poll(lambda: self.store.check(["all voted"]), self._seconds):
            raise self._timeout(failure or "a rank that met the others did not say if it joined")
        try:
            self.raise_failure()
        except JoinError:
            # Rank 0 may be the store's host and about to exit, so it lets the others read first.
            with suppress(RuntimeError):
                self._count("read")
                _poll(lambda: self.rank > 0 or self.store.check(["all read"]), _LINGER_SECONDS)
            raise

    def _count(self, name: str) -> None:
        if self.store.add(name, 1) == self.size:
            self.store.set(f"all {name}", "1")

    def _gather_replies(self, store: dist.Store, entry: str) -> str:
        store.set("call", entry)
        entries, missing = {0: entry}, set(range(1, self.size))

        def all_replied() -> bool:
            for rank in sorted(missing):
                call, _, reply = _read(store, f"reply {rank}").partition(" ")
                if call == entry:
                    entries[rank] = reply
                    missing.remove(rank)
            return not missing

        if not _poll(all_replied, self._seconds):
            raise self._missing_ranks(sorted(missing))
        roster = " ".join(entries[rank] for rank in range(self.size))
        store.set("roster", roster)
        return roster

    def _reply(self, store: dist.Store, entry: str) -> str:
        answered = roster = ""

        def is_on_roster() -> bool:
            nonlocal answered, roster
            if (call := _read(store, "call")) != answered:
                store.set(f"reply {self.rank}", f"{call} {entry}")
                answered = call
            roster = _read(store, "roster")
            return entry in roster

        if not _poll(is_on_roster, self._seconds):
            # If the call that it answered is on a roster, that was an earlier attempt's rank 0.
            replies = {rank: _read(store, f"reply {rank}") for rank in range(1, self.size)}
            missing = [rank for rank, reply in replies.items() if not reply.startswith(answered)]
            raise self._missing_ranks(missing if missing and answered not in roster else [0])
        return roster

    def _missing_ranks(self, ranks: list[int]) -> Exception:
        names = ", ".join(map(str, ranks[:_NAMED_RANKS]))
        more = f" and {len(ranks) - _NAMED_RANKS} more" if len(ranks) > _NAMED_RANKS else ""
        return self._timeout(f"{'ranks' if len(ranks) > 1 else 'rank'} {names}{more} never came")

    def _timeout(self, cause: str) -> Exception:
        return dist.DistBackendError(
            f"sumbox: timed out after {self._seconds:g} s, making a group of {self.size}: {cause}"
        )
