"""Training goes on through the deaths of its boxes, and not a bit of the weights changes."""

import os
import signal
import time
from multiprocessing.pool import ThreadPool

import pytest
import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from forks import FORK, in_group
from sumbox_lab.host import wait_until
from sumbox_lab.pool import Pool
from sumbox_lab.site import loopback

RANKS, STEPS, FATAL_STEPS = 3, 12, (2, 5, 8)


def train(rank, in_backward=lambda step: None):
    """Returns the weights' bytes, and when each step ended."""
    torch.manual_seed(0)
    layers = nn.Sequential(
        nn.Linear(64, 512), nn.Tanh(), nn.Linear(512, 512), nn.Tanh(), nn.Linear(512, 8)
    )
    ended = []
    # By the first layer's turn, the later layers' buckets are on their way through the box.
    layers[0].weight.register_hook(lambda _: in_backward(len(ended)))
    model = DistributedDataParallel(layers, bucket_cap_mb=0.25)
    optimizer = torch.optim.Adam(model.parameters())
    for batch in torch.randn(STEPS, RANKS, 16, 64):
        optimizer.zero_grad()
        model(batch[rank]).square().mean().backward()
        optimizer.step()
        ended.append(time.monotonic())
    return nn.utils.parameters_to_vector(model.parameters()).detach().numpy().tobytes(), ended


@pytest.mark.parametrize("count", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_ddp_through_three_kills(box, scope, count):
    undisturbed = in_group(box, lambda rank, size: train(rank)[0], RANKS)
    pool = Pool.on([loopback(scope, 1) for _ in range(count)]).start()
    pids = FORK.Array("i", [each.process.pid for each in pool.boxes])

    def rank_main(rank, size):
        kills = []

        def kill_a_box(step):
            if rank == 0 and step in FATAL_STEPS:
                wait_until(lambda: dist.group.WORLD.info()["boxes"] == count, "every box")
                wait_until(lambda: all(pids), "the new box's process id")
                pid, pids[len(kills) % count] = pids[len(kills) % count], 0
                kills.append(time.monotonic())
                os.kill(pid, signal.SIGKILL)

        return *train(rank, kill_a_box), kills, dist.group.WORLD.info()["regroups"]

    # A box ends with the thread that started it, so it is the ranks that get another.
    with ThreadPool(1) as threads:
        run = threads.apply_async(in_group, (pool, rank_main, RANKS))
        readies = []
        for turn in range(len(FATAL_STEPS)):
            victim = pool.boxes[turn % count]
            wait_until(lambda box=victim: box.process.poll() or run.ready(), "the kill", 90)
            victim.kill()
            pids[turn % count] = victim.start().process.pid
            readies.append(time.monotonic())
        weights, ended, kills, regroups = zip(*run.get(), strict=True)
    pool.stop()

    assert list(weights) == undisturbed
    assert min(regroups) >= 3
    causes = readies if count == 1 else kills[0]
    waits = [ended[0][step] - since for step, since in zip(FATAL_STEPS, causes, strict=True)]
    print(f"the steps ended after {', '.join(f'{wait:.3f}' for wait in waits)} s")
    assert max(waits) < 7  # so no timeout was waited for; the simulator gives the exact time
