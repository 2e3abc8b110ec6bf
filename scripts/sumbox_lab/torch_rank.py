"""Usage: BACKEND STORE BYTES,WARMUPS,ITERATIONS... Rank 0 prints each trial's median in µs."""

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


def median_us(size: int, warmups: int, iterations: int) -> float:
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
    return float(statistics.median(totals.tolist()) / dist.get_world_size() * 1e6)


def main(backend: str, store: str, *trials: str) -> None:
    rank, ranks = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    torch.set_num_threads(1)
    dist.init_process_group(backend, f"file://{store}", rank=rank, world_size=ranks)
    for trial in trials:
        median = median_us(*map(int, trial.split(",")))
        if rank == 0:
            print(median)
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main(*sys.argv[1:])
