"""One replica of a job that outlives its replicas, with torchft and the box.

    torchft_lighthouse --min_replicas 2 --join_timeout_ms 1000 &
    export SUMBOX_ADDR=box:7400 TORCHFT_LIGHTHOUSE=http://lighthouse:29510
    torchrun --standalone examples/train_replica.py    # on each of three or more servers

Kill or stop one, and the others go on within seconds. Start or continue it, and it takes the
weights from another and joins in again: it then prints the same digests as they do.
"""

import argparse
import hashlib
import os

import torch
import torchft
from torch import nn

from sumbox.torchft import ProcessGroupSumbox


def digest(model: nn.Module) -> str:
    weights = nn.utils.parameters_to_vector(model.parameters()).detach()
    return hashlib.sha256(weights.numpy().tobytes()).hexdigest()[:16]


def train(steps: int) -> None:
    model = nn.Sequential(nn.Linear(16, 64), nn.Tanh(), nn.Linear(64, 1))
    adam = torch.optim.Adam(model.parameters(), lr=0.01)

    def load(state: dict[str, dict[str, object]]) -> None:
        model.load_state_dict(state["model"])
        adam.load_state_dict(state["adam"])

    manager = torchft.Manager(
        pg=ProcessGroupSumbox(),  # the only line that differs from a job on Gloo or NCCL
        state_dict=lambda: {"model": model.state_dict(), "adam": adam.state_dict()},
        load_state_dict=load,
        min_replica_size=2,
        use_async_quorum=False,
    )
    parallel = torchft.DistributedDataParallel(manager, model)
    optimizer = torchft.Optimizer(manager, adam)
    data = torch.Generator().manual_seed(int.from_bytes(os.urandom(4)))  # each replica has its own

    while manager.current_step() < steps:
        optimizer.zero_grad()  # forms a quorum, and heals this replica if it is behind
        before, inputs = manager.current_step(), torch.randn(32, 16, generator=data)
        loss = nn.functional.mse_loss(parallel(inputs), inputs[:, :2].prod(1, keepdim=True))
        loss.backward()
        optimizer.step()  # unless a replica was lost during this step
        if (step := manager.current_step()) > before:
            replicas = manager.num_participants()
            print(f"step {step}, {replicas} replicas, weights {digest(model)}", flush=True)
    manager.shutdown()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--steps", type=int, default=10_000)
    train(parser.parse_args().steps)
