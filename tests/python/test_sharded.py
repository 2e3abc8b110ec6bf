"""Reduce-scatters get a group of their own on the box, so that all-gathers run beside them."""

import os
import signal
import warnings

import pytest
import torch
import torch.distributed as dist

from forks import (
    all_gather_single,
    carried,
    in_group,
    init,
    reduce_scatter_single,
    run,
    shared_file,
)
from sumbox_lab.box import Box, new_tenant
from sumbox_lab.host import wait_until
from sumbox_lab.site import loopback

COUNT = 100_003  # of one block; three make a reduce-scatter large enough


def values(rank):
    return (torch.arange(3 * COUNT) % 251 + rank).float()


def scatter(rank, **options):
    block = torch.empty(COUNT)
    return block, reduce_scatter_single(block, values(rank), **options)


def scatter_and_gather(rank):
    """The all-gather reads what the reduce-scatter before it writes."""
    total = torch.empty(3 * COUNT)
    block, _ = scatter(rank, async_op=True)
    all_gather_single(total, block)
    assert torch.equal(total, sum(map(values, range(3))))


def test_an_all_gather_is_done_while_a_reduce_scatter_before_it_waits(box):
    def rank_main(rank, size):
        scatter_and_gather(rank)
        scatter_and_gather(rank)
        assert carried() == 4
        ranks = torch.zeros(size)
        if rank > 0:
            block, scattering = scatter(rank, async_op=True)
        # In one stream this would be a mismatch.
        all_gather_single(ranks, torch.tensor([rank + 1.0]), async_op=True)
        wait_until(lambda: ranks.tolist() == [1, 2, 3], "the all-gather")
        if rank == 0:
            block, scattering = scatter(rank, async_op=True)
        scattering.wait()
        assert torch.equal(block, sum(map(values, range(size))).chunk(size)[rank])

    in_group(box, rank_main, SUMBOX_LOCAL_REDUCE="0")
    box.wait_until_idle()


def test_a_failed_reduce_scatter_fails_the_whole_process_group(box):
    def rank_main(rank, size):
        scatter(rank)
        count = 5 if rank == 1 else 7
        with pytest.raises(dist.DistBackendError, match="ranks disagree"):
            reduce_scatter_single(torch.empty(count), torch.ones(size * count))
        with pytest.raises(dist.DistBackendError, match="ranks disagree"):
            dist.all_reduce(torch.ones(1))

    in_group(box, rank_main)


def test_a_rank_that_dies_is_named_to_a_reduce_scatter(box):
    def rank_main(rank, size):
        init()
        scatter(rank)
        shared_file(f"ready {rank}").touch()
        if rank == 2:
            wait_until(lambda: all(shared_file(f"ready {r}").exists() for r in (0, 1)), "the rest")
            os.kill(os.getpid(), signal.SIGKILL)
        with pytest.raises(dist.DistBackendError, match="rank 2"):
            scatter(rank)

    assert run(box, rank_main) == [None, None, -signal.SIGKILL]


def test_without_room_for_a_second_group_all_ranks_warn_and_go_on(scope):
    box = Box(loopback(scope, 1))
    box.topology["reduce"]["engine"] = "cpu"
    box.topology["tenants"] = [new_tenant("lab", max_groups=1)]

    def rank_main(rank, size):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            scatter_and_gather(rank)
            scatter_and_gather(rank)
        return [str(warning.message) for warning in caught]

    for [message] in in_group(box.start(), rank_main):
        assert "will not overlap" in message
        assert "max_groups of 1" in message
    box.stop()
