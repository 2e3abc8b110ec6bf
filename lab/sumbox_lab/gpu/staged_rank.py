"""Usage: DEVICE STORE BYTES...

Times the PyTorch backend's all-reduce of a tensor in host memory, its all-reduce of one that is
staged from the device, and the bus: a pinned copy each way at once. Prints GB/s as JSON. With the
device `cpu` it runs on the fake runtime, and only proves that the code runs.
"""

import json
import os
import statistics
import sys
import time

import torch
import torch.distributed as dist

from sumbox_lab.gpu.fake_runtime import FakeRuntime
from sumbox_lab.gpu.one_gpu import use_own_nccl_host_id

ROUNDS = 7


def synchronize() -> None:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    elif hasattr(FakeRuntime, "default_stream"):
        FakeRuntime.default_stream.synchronize()


def seconds_for_copies(size: int, device: str) -> float:
    runtime, pinned = getattr(torch, device), device != "cpu"
    pairs = [
        (torch.empty(size // 4, device=device), torch.empty(size // 4, pin_memory=pinned))
        for _ in range(2)
    ]
    streams = [runtime.Stream(), runtime.Stream()]
    dist.barrier()
    start = time.perf_counter()
    for stream, (target, source) in zip(streams, (pairs[0], pairs[1][::-1]), strict=True):
        with runtime.stream(stream):
            target.copy_(source, non_blocking=True)
    synchronize()
    return time.perf_counter() - start


def seconds_for_a_sum(size: int, device: str) -> float:
    ranks = dist.get_world_size()
    pattern = (torch.arange(size // 4, device=device) % 251).float()  # so that any sum is exact
    tensor = pattern + dist.get_rank()
    dist.barrier()  # the ranks begin together
    start = time.perf_counter()
    dist.all_reduce(tensor)
    synchronize()
    seconds = time.perf_counter() - start
    if not torch.equal(tensor, pattern * ranks + sum(range(ranks))):
        sys.exit(f"the sum of {size} bytes on {device} is wrong")
    return seconds


def measure(size: int, device: str) -> dict[str, float]:
    """They take turns, so that a drift of the machine's speed hits both."""
    host, staged, bus = [], [], []
    for _ in range(1 + ROUNDS):  # the first makes the buffers
        host.append(seconds_for_a_sum(size, "cpu"))
        staged.append(seconds_for_a_sum(size, device))
        bus.append(seconds_for_copies(size, device))
    times = {"host all-reduce": host, "staged all-reduce": staged, "bus": bus}
    return {way: size / 1e9 / statistics.median(each[1:]) for way, each in times.items()}


def main(device: str, store: str, *sizes: str) -> None:
    rank, ranks = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    use_own_nccl_host_id(rank)
    os.environ["SUMBOX_FORCE"] = "1"
    if device == "cpu":
        FakeRuntime.install(rank)
    dist.init_process_group("sumbox", f"file://{store}", rank=rank, world_size=ranks)
    figures = {f"{size} bytes": measure(int(size), device) for size in sizes}
    dist.destroy_process_group()
    print(json.dumps(figures))


if __name__ == "__main__":
    main(*sys.argv[1:])
