"""One rank of the benchmark. It takes its settings as JSON, and rank 0 prints JSON lines."""

import gc
import json
import os
import statistics
import sys
import time
from typing import Any

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks.debugging_hooks import noop_hook
from torch.nn.parallel import DistributedDataParallel

from sumbox_lab.training.models import MODELS, Task
from sumbox_lab.training.parameter_server import Client

_WARM_UPS = 2  # DDP arranges its buckets in the second step


def _wrap(model: nn.Module, system: str, client: Client | None) -> nn.Module:
    group = None
    if system in ("flat", "local-first"):
        os.environ["SUMBOX_LOCAL_REDUCE"] = str(int(system == "local-first"))
        group = dist.new_group(backend="sumbox")
    parallel = DistributedDataParallel(
        model, process_group=group, gradient_as_bucket_view=True, init_sync=False
    )
    if system == "server":
        parallel.register_comm_hook(client, Client.average)
    if system == "none":
        parallel.register_comm_hook(None, noop_hook)
    return parallel


def _median_step_seconds(task: Task, steps: int) -> float:
    model, inputs, targets = task
    optimizer = torch.optim.SGD(model.parameters(), lr=0.001)
    marks = []
    for _ in range(_WARM_UPS + steps):
        optimizer.zero_grad(set_to_none=False)
        nn.functional.cross_entropy(model(inputs), targets).backward()
        optimizer.step()
        dist.barrier()  # or, with no communication, a rank could finish early and free its core
        marks.append(time.perf_counter())
    return statistics.median(marks[i] - marks[i - 1] for i in range(_WARM_UPS, len(marks)))


def _check_same_weights(model: nn.Module, system: str) -> None:
    """Every rank has its own batch, so the weights agree only if the gradients were combined."""
    sums = torch.stack([weight.detach().view(torch.int32).sum() for weight in model.parameters()])
    first = sums.clone()
    dist.broadcast(first, 0)
    if not torch.equal(sums, first):
        sys.exit(f"with {system}, this rank's weights differ from rank 0's")


def main(settings: dict[str, Any]) -> None:
    rank, ranks = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{settings['store']}", rank=rank, world_size=ranks)
    client = Client(settings["server_store"]) if "server" in settings["systems"] else None
    for name in settings["models"]:
        torch.manual_seed(0)
        model, inputs, targets = MODELS[name](settings["batch"] * ranks)
        batch = inputs.chunk(ranks)[rank], targets.chunk(ranks)[rank]
        for system in [*settings["systems"], "none"]:
            seconds = _median_step_seconds(
                (_wrap(model, system, client), *batch), settings["steps"]
            )
            gc.collect()  # until the wrapper is freed, its hooks stay on the model
            if system != "none":
                _check_same_weights(model, system)
            if rank == 0:
                print(json.dumps({"model": name, "system": system, "seconds": seconds}), flush=True)
    if client:
        client.stop_server()
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
