"""Usage: DEVICE STORE BYTES...

Times the PyTorch backend's all-reduce of a tensor in host memory, and of one that is staged from
the device. Prints GB/s as JSON. With the device `cpu` this only proves that the code runs.
"""

import json
import os
import statistics
import sys
import time

import torch
import torch.distributed as dist

from sumbox.torch._plans import Planner
from sumbox_lab.gpu.one_gpu import use_own_nccl_host_id

ROUNDS = 7


def seconds_for_a_sum(size: int, device: str) -> float:
    ranks, runtime = dist.get_world_size(), getattr(torch, device)
    pattern = (torch.arange(size // 4, device=device) % 251).float()  # so that any sum is exact
    tensor = pattern + dist.get_rank()
    runtime.synchronize()
    dist.all_reduce(torch.zeros(1))  # the ranks begin together
    start = time.perf_counter()
    dist.all_reduce(tensor)
    runtime.synchronize()
    seconds = time.perf_counter() - start
    if not torch.equal(tensor, pattern * ranks + sum(range(ranks))):
        sys.exit(f"the sum of {size} bytes on {device} is wrong")
    return seconds


def measure(size: int, device: str) -> dict[str, float]:
    """The two take turns, so that a drift of the machine's speed hits both."""
    host, staged = [], []
    for _ in range(1 + ROUNDS):  # the first makes the buffers
        host.append(seconds_for_a_sum(size, "cpu"))
        staged.append(seconds_for_a_sum(size, device))
    times = {"host all-reduce": host, "staged all-reduce": staged}
    return {way: size / 1e9 / statistics.median(each[1:]) for way, each in times.items()}


def main(device: str, store: str, *sizes: str) -> None:
    rank, ranks = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    use_own_nccl_host_id(rank)
    Planner.staged_device = device
    dist.init_process_group("sumbox", f"file://{store}", rank=rank, world_size=ranks)
    figures = {f"{size} bytes": measure(int(size), device) for size in sizes}
    dist.destroy_process_group()
    print(json.dumps(figures))


if __name__ == "__main__":
    main(*sys.argv[1:])
