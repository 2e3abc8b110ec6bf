"""Usage: DEVICE STORE

Checks NCCL's collectives under the plugin, and prints figures as JSON. Large sums go through the
box, and the rest over the plugin's sockets. With the device `cpu`, Gloo stands in for NCCL, which
only proves that the plugin loads and that this code runs.
"""

import ctypes
import json
import os
import sys
import time

import torch
import torch.distributed as dist

from sumbox_lab.gpu.one_gpu import use_own_nccl_host_id

TYPES = "int8 uint8 int32 int64 float16 bfloat16 float32 float64".split()
FOLDS = {"SUM": torch.sum, "PRODUCT": torch.prod, "MIN": torch.amin, "MAX": torch.amax}
LARGE, TIMED = 2 << 20, 32 << 20


def checked_all_reduce(size: int, name: str, op: str, device: str) -> float:
    """Its seconds. The values are so small that every type is exact, in any order."""
    element, ranks = getattr(torch, name), dist.get_world_size()
    period = torch.arange(3) + torch.arange(1, ranks + 1)[:, None]
    places = torch.arange(max(size // element.itemsize, 1), device=device) % 3
    tensor = period[dist.get_rank()].to(device, element)[places]
    getattr(torch, device).synchronize()
    start = time.perf_counter()
    dist.all_reduce(tensor, getattr(dist.ReduceOp, op))
    getattr(torch, device).synchronize()
    seconds = time.perf_counter() - start
    if not torch.equal(tensor, FOLDS[op](period, 0).to(device, element)[places]):
        sys.exit(f"the {op} of {size} bytes of {name} is wrong")
    return seconds


def main(device: str, store: str) -> None:
    rank, ranks = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    use_own_nccl_host_id(rank)
    assert ctypes.CDLL("libnccl-net-sumbox.so").ncclCollNetPlugin_v8
    backend = "nccl" if device == "cuda" else "gloo"
    dist.init_process_group(backend, f"file://{store}", rank=rank, world_size=ranks)

    for name in TYPES:
        for op in FOLDS:
            for size in (4, LARGE):
                checked_all_reduce(size, name, op, device)
    seconds = checked_all_reduce(TIMED, "float32", "SUM", device)
    message = torch.full((LARGE,), float(rank), device=device)
    dist.broadcast(message, 1)
    if not (message == 1).all():
        sys.exit("the broadcast is wrong")
    dist.destroy_process_group()

    figures = {
        "nccl": ".".join(map(str, torch.cuda.nccl.version())) if device == "cuda" else None,
        "large_bytes": len(TYPES) * len(FOLDS) * LARGE + TIMED,
        "gb_per_s": TIMED / 1e9 / seconds,  # of ranks that take turns on one GPU
    }
    print(json.dumps(figures))


if __name__ == "__main__":
    main(*sys.argv[1:])
