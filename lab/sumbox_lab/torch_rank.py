"""Usage: BACKEND STORE BYTES,WARMUPS,ITERATIONS...

For each case, rank 0 prints the median, the 99th percentile and the mean in µs.
"""

import math
import os
import statistics
import sys
import time

import torch
import torch.distributed as dist


def check_sum(tensor: torch.Tensor) -> None:
    ranks = dist.get_world_size()
    pattern = torch.arange(len(tensor)) % 251  # small integers, so any order of adding is exact
    tensor.copy_(pattern + dist.get_rank())
    dist.all_reduce(tensor)
    if not torch.equal(tensor, (pattern * ranks + ranks * (ranks - 1) // 2).float()):
        sys.exit("the sum is wrong")


def sorted_times_us(size: int, warmups: int, iterations: int) -> list[float]:
    tensor = torch.zeros(size // 4, dtype=torch.float32)
    check_sum(tensor)
    dist.barrier()
    for _ in range(warmups):
        dist.all_reduce(tensor)
    times = []
    for _ in range(iterations):
        start = time.perf_counter()
        dist.all_reduce(tensor)
        times.append(time.perf_counter() - start)
    totals = torch.tensor(times, dtype=torch.float64)
    dist.all_reduce(totals)
    return sorted((totals / dist.get_world_size() * 1e6).tolist())


def main(backend: str, store: str, *cases: str) -> None:
    rank, ranks = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    torch.set_num_threads(1)
    dist.init_process_group(backend, f"file://{store}", rank=rank, world_size=ranks)
    for case in cases:
        times = sorted_times_us(*map(int, case.split(",")))
        if rank == 0:
            p99 = times[math.ceil(len(times) * 0.99) - 1]
            print(statistics.median(times), p99, statistics.fmean(times))
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main(*sys.argv[1:])
