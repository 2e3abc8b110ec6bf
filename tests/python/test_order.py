"""The order of calls, and of the collectives that futures' callbacks start."""

import random
import sys
import time

import pytest
import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks import powerSGD_hook as power_sgd
from torch.nn.parallel import DistributedDataParallel

from forks import FORK, in_group
from sumbox.torch import _pipeline
from sumbox.torch._order import PendingCalls


def again(future):
    return dist.all_reduce(future.value()[0], async_op=True).get_future().wait()


def test_an_expanded_tensor_gets_its_result(box):
    def rank_main(rank, size):
        dist.all_reduce(total := torch.ones(1).expand(4))
        dist.broadcast(rows := torch.tensor([rank, 5]).expand(3, 2), 1)
        return total.tolist(), rows.tolist()

    assert in_group(box, rank_main, 2) == [([2] * 4, [[1, 5]] * 3)] * 2


@pytest.mark.parametrize("memory", ["apart", "shared"])
def test_a_call_costs_the_same_however_many_are_pending(box, memory):
    """It counts Python's calls, which a busy machine does not change."""
    has_called = FORK.Event()

    def rank_main(rank, size):
        flat, costs = torch.ones(4000, dtype=torch.int64), []
        if rank == 1:
            has_called.wait()
        for index in range(len(flat)):
            tensor, events = flat[index if memory == "apart" else 0], []
            sys.setprofile(lambda *_, events=events: events.append(None))
            dist.all_reduce(tensor, dist.ReduceOp.MAX, async_op=True)
            sys.setprofile(None)
            costs.append(len(events))
        has_called.set()
        dist.barrier()
        return costs[10], costs[-1]

    early, late = in_group(box, rank_main, 2)[0]
    assert late == early


class Call:
    def __init__(self, span, after):
        self.span, self.ended = span, False
        self.follows = set(after).union(*(call.follows for call in after))

    def is_done(self):
        return self.ended


@pytest.mark.parametrize("seed", range(5))
def test_a_call_follows_every_unfinished_one_that_shares_its_memory(seed):
    chance, pending, calls = random.Random(seed), PendingCalls(), []
    for _ in range(300):
        start = chance.randrange(400)
        span = range(start, start + chance.randrange(1, 12))
        call = Call(span, pending.using([span]))
        sharing = {other for other in calls if not other.ended and set(other.span) & set(span)}
        assert sharing <= call.follows
        pending.add(call, [span])
        calls.append(call)
        ready = [c for c in calls if not c.ended and all(other.ended for other in c.follows)]
        if chance.random() < 0.8:
            chance.choice(ready).ended = True
    for call in calls:
        call.ended = True
    assert pending.is_empty()
    assert pending._ranges == []


def test_a_callbacks_collectives_come_where_it_was_attached(box):
    """One rank's futures are complete by then, and the other's are far from it."""
    has_called = FORK.Event()

    def rank_main(rank, size):
        chains = []
        if rank == 1:
            has_called.wait()
        for value in (1, 10, 100):
            first = dist.all_reduce(torch.tensor([value]), async_op=True).get_future()
            if rank == 1:
                first.wait()
            chains.append(first.then(again).then(again))
        has_called.set()
        dist.all_reduce(last := torch.tensor([1000]))
        return [chain.wait()[0].item() for chain in chains], last.item()

    assert in_group(box, rank_main, 2) == [([8, 80, 800], 2000)] * 2


def test_power_sgd_with_several_buckets(box):
    def rank_main(rank, size):
        torch.manual_seed(0)
        layers = nn.Sequential(*(nn.Linear(64, 64) for _ in range(6)))
        model = DistributedDataParallel(layers, bucket_cap_mb=0.01)
        state = power_sgd.PowerSGDState(None, start_powerSGD_iter=2, min_compression_rate=1)
        model.register_comm_hook(state, power_sgd.powerSGD_hook)
        for step, batch in enumerate(torch.randn(6, size, 4, 64)):
            time.sleep(0.02 * (step % size == rank))
            model(batch[rank]).square().mean().backward()
        assert len(state.p_memory_dict) > 3
        return [weight.grad.tolist() for weight in model.parameters()]

    overlapped = in_group(box, rank_main, 2)
    assert overlapped[0] == overlapped[1]
    assert overlapped == in_group(box, rank_main, 2, SUMBOX_BLOCKING="1")


def test_a_callback_that_waits_for_a_later_call_gives_up_its_place(box, monkeypatch):
    monkeypatch.setattr(_pipeline, "PLACE_SECONDS", 0.2)
    has_called = FORK.Event()

    def rank_main(rank, size):
        later = torch.futures.Future()
        if rank == 1:
            has_called.wait()
        first = dist.all_reduce(torch.ones(1), async_op=True).get_future()
        chain = first.then(lambda _: later.wait().wait()[0] + 1) if rank == 0 else first
        later.set_result(dist.all_reduce(torch.ones(1), async_op=True).get_future())
        has_called.set()
        return chain.wait()[0].item()

    assert in_group(box, rank_main, 2) == [3, 2]


def test_a_callback_without_a_place_is_refused_once_overtaken(box):
    has_called = FORK.Event()

    def rank_main(rank, size):
        if rank == 1:
            has_called.wait()
        futures = [dist.all_reduce(torch.ones(1), async_op=True).get_future()]
        if rank == 0:
            chain = torch.futures.collect_all(futures).then(lambda _: again(futures[0]))
        second = dist.all_reduce(torch.ones(1), async_op=True)
        has_called.set()
        if rank == 0:
            with pytest.raises(RuntimeError, match="SUMBOX_BLOCKING=1"):
                chain.wait()
        second.wait()

    in_group(box, rank_main, 2)
