"""Torch's own ways to go on without a rank."""

import os
import signal
import time

import pytest
import torch
import torch.distributed as dist

import sumbox
from forks import FORK, carried, init, needs_backend, run, shared_file
from sumbox_lab.host import wait_until

pytestmark = needs_backend


def summed(rank):
    dist.all_reduce(total := torch.tensor([10**rank]))
    return total.item()


def handles_of(rank, ranks):
    shared_file(f"new {rank}").write_text(dist._get_reconfigure_handle())
    shared_file(f"new {rank}").rename(shared_file(f"handle {rank}"))
    files = [shared_file(f"handle {each}") for each in ranks]
    wait_until(lambda: all(file.exists() for file in files), "the handles", 60)
    return [file.read_text() for file in files]


def test_a_group_goes_on_without_a_killed_rank_and_takes_in_another(box):
    has_failed = FORK.Barrier(3)

    def rank_main(rank, size):
        init(enable_reconfigure=True)
        assert dist._supports_reconfigure()
        with pytest.raises(RuntimeError, match="not initialized"):
            summed(rank)
        with pytest.raises(RuntimeError, match="this rank's own"):
            dist._reconfigure(0, ["another's"])
        handles, totals = handles_of(rank, range(size)), []
        if rank < 3:
            dist._reconfigure(1, set(handles[:3])).wait()
            totals.append((dist.get_rank(), dist.get_world_size(), summed(rank)))
            shared_file(f"summed {rank}").touch()
            if rank == 1:
                wait_until(lambda: all(shared_file(f"summed {r}").exists() for r in (0, 2)), "all")
                os.kill(os.getpid(), signal.SIGKILL)
            with pytest.raises(dist.DistBackendError, match="rank 1"):
                summed(rank)
        has_failed.wait()
        dist._reconfigure(2, [handles[3], handles[2], handles[0]]).wait()
        totals.append((dist.get_rank(), dist.get_world_size(), summed(rank)))
        assert carried() == 1
        dist.destroy_process_group()
        return totals

    assert run(box, rank_main, 4) == [
        [(0, 3, 111), (2, 3, 1101)],
        -signal.SIGKILL,
        [(2, 3, 111), (1, 3, 1101)],
        [(0, 3, 1101)],
    ]


def test_a_frozen_rank_is_not_waited_for(box):
    """The usual rank timeout is longer than this group's own."""

    def rank_main(rank, size):
        init(seconds=40, enable_reconfigure=True)
        shared_file(f"pid {rank}").write_text(str(os.getpid()))
        dist._reconfigure(1, handles_of(rank, range(size))).wait()
        if rank == 1:
            time.sleep(60)
        frozen = int(shared_file("pid 1").read_text())
        os.kill(frozen, signal.SIGSTOP)
        with pytest.raises(dist.DistBackendError, match="rank 1") as caught:
            summed(rank)
        os.kill(frozen, signal.SIGKILL)
        return caught.value.__cause__.status

    assert run(box, rank_main, 2) == [sumbox.Status.RANK_LOST, -signal.SIGKILL]


def test_a_shrunk_group_uses_the_box(box):
    def rank_main(rank, size):
        init()
        summed(rank)
        if rank == 1:
            return None
        group = dist.shrink_group([1])
        return group.rank(), summed(rank), carried(group)

    assert run(box, rank_main) == [(0, 101, 1), None, (1, 101, 1)]
