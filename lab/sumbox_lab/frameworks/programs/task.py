"""The model, the data and the results' files that the programs share."""

import argparse
import json
import os
from pathlib import Path

import torch
from torch import nn
from torch._dynamo.utils import counters

STEPS = 8
BATCH = 4  # for each replica
LENGTH = 16
VOCABULARY = 64
WIDTH = 64
MAX_NORM = 100.0  # never reached, since clipping would hide a sum that has the wrong scale


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("--compile", action="store_true")
    return parser


def ranks() -> int:
    return int(os.environ["WORLD_SIZE"])


def dataset(replicas: int) -> list[torch.Tensor]:
    """Enough sequences for one epoch of STEPS. Each counts upwards from a random token."""
    generator = torch.Generator().manual_seed(1)
    first = torch.randint(VOCABULARY, (STEPS * BATCH * replicas, 1), generator=generator)
    return list((first + torch.arange(LENGTH + 1)) % VOCABULARY)


def batches(replica: int, replicas: int) -> torch.utils.data.DataLoader:
    return torch.utils.data.DataLoader(dataset(replicas)[replica::replicas], BATCH)


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm = nn.RMSNorm(WIDTH)
        self.up = nn.Linear(WIDTH, 4 * WIDTH, bias=False)
        self.down = nn.Linear(4 * WIDTH, WIDTH, bias=False)

    def forward(self, hidden: torch.Tensor) -> torch.Tensor:
        return hidden + self.down(nn.functional.gelu(self.up(self.norm(hidden))))


class Model(nn.Module):
    """Gives the loss of predicting each token from the one before."""

    def __init__(self) -> None:
        super().__init__()
        torch.manual_seed(0)
        self.embedding = nn.Embedding(VOCABULARY, WIDTH)
        self.blocks = nn.Sequential(Block(), Block())
        self.head = nn.Linear(WIDTH, VOCABULARY, bias=False)

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        logits = self.head(self.blocks(self.embedding(tokens[:, :-1])))
        return nn.functional.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten())


def optimizer(model: nn.Module) -> torch.optim.Optimizer:
    """Not Adam, which would hide a sum that has the wrong scale."""
    return torch.optim.SGD(model.parameters(), lr=0.3, momentum=0.5)


def gradient_bytes(model: nn.Module) -> int:
    """Call this before the model is sharded."""
    return sum(parameter.nbytes for parameter in model.parameters())


def save(folder: Path, losses: list[float], bytes_to_sum: int) -> None:
    """`losses` are this rank's own. `bytes_to_sum` are a step's gradients, over all replicas."""
    result = {
        "losses": losses,
        "bytes_to_sum": STEPS * bytes_to_sum,
        "graphs": counters["stats"]["unique_graphs"],
    }
    assert len(losses) == STEPS
    (folder / f"rank{os.environ['RANK']}.json").write_text(json.dumps(result))
