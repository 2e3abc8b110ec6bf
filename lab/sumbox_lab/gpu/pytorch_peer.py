"""Copies batches to the GPU, sums them with PyTorch and copies the results back. Prints JSON.

The batches are the engine benchmark's, but each lies in one piece of pinned memory, which spares
PyTorch the gathering of packets. With the argument `cpu` this only proves that the code runs.
"""

import json
import statistics
import sys
import time
from typing import Any

import torch

RANKS, PACKET_BYTES, BATCH_JOBS = 8, 8192, 256


def gigabytes_per_second(device: str, inputs: Any, outputs: Any, in_flight: int) -> float:
    runtime = getattr(torch, device)
    streams = [runtime.Stream() for _ in range(in_flight)]
    rates = []
    for _ in range(6):
        start = time.perf_counter()
        for index, batch in enumerate(inputs):
            with runtime.stream(streams[index % in_flight]):
                total = batch.to(device, non_blocking=True).sum(dim=1)
                outputs[index].copy_(total, non_blocking=True)
            if in_flight == 1:
                runtime.synchronize()
        runtime.synchronize()
        rates.append(inputs.nbytes / 1e9 / (time.perf_counter() - start))
    return float(statistics.median(rates[1:]))  # the first loads the kernels


def measure(device: str, kind: str) -> dict[str, float]:
    dtype, on_gpu = getattr(torch, kind), device == "cuda"
    batches, elements = 32 if on_gpu else 1, PACKET_BYTES // dtype.itemsize
    inputs = torch.ones(batches, BATCH_JOBS, RANKS, elements, dtype=dtype, pin_memory=on_gpu)
    outputs = torch.empty(batches, BATCH_JOBS, elements, dtype=dtype, pin_memory=on_gpu)
    figures = {}
    for name, in_flight in (("one_at_a_time_gb_per_s", 1), ("four_streams_gb_per_s", 4)):
        figures[name] = gigabytes_per_second(device, inputs, outputs.zero_(), in_flight)
        if not (outputs == RANKS).all():
            sys.exit("PyTorch's sums are wrong")
    return figures


if __name__ == "__main__":
    results = {kind: measure(sys.argv[1], kind) for kind in ("float32", "bfloat16")}
    print(json.dumps({"version": torch.__version__, **results}))
