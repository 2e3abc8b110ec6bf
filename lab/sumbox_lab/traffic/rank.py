"""Usage: STORE SETTINGS. Times a workload's variants, and rank 0 prints their medians as JSON."""

import json
import os
import statistics
import sys
import time

import torch
import torch.distributed as dist

from sumbox_lab.traffic.workloads import WORKLOADS, Settings, Variant

_WARMUPS = 1


def median_us(variant: Variant, iterations: int) -> float:
    """Each iteration has fresh input, starts after a barrier, and is checked after another."""
    times = []
    for _ in range(_WARMUPS + iterations):
        inputs = [tensor.clone() for tensor in variant.inputs]
        dist.barrier()
        start = time.perf_counter()
        results = variant.run(*inputs)
        times.append(time.perf_counter() - start)
        dist.barrier()
        for result, expected in zip(results, variant.expected, strict=True):
            if not torch.equal(result.to_dense(), expected):
                sys.exit(f"{variant.system} ({variant.name}) gave a wrong result")
    totals = torch.tensor(times[_WARMUPS:], dtype=torch.float64)
    dist.all_reduce(totals)
    return float(statistics.median(totals.tolist()) / dist.get_world_size() * 1e6)


def main(store: str, text: str) -> None:
    settings = Settings(**json.loads(text))
    rank, ranks = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    torch.set_num_threads(1)
    dist.init_process_group("sumbox", f"file://{store}", rank=rank, world_size=ranks)
    variants, notes = WORKLOADS[settings.workload](settings, dist.new_group(backend="gloo"))
    times = [(v.system, v.name, median_us(v, settings.iterations)) for v in variants]
    if rank == 0:
        print(json.dumps({"times": times, "notes": notes}))
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main(*sys.argv[1:])
