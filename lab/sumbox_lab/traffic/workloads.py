"""What a rank times. Values are small integers, so any order of adding and any wire is exact."""

import os
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pydoc_data.topics import topics
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

Group = Any  # a process group, or None for the default one, which is sumbox's


@dataclass(frozen=True)
class Settings:
    workload: str
    size: int
    iterations: int
    zeros: float
    width: int
    tokens: int


@dataclass(frozen=True)
class Variant:
    system: str
    name: str
    run: Callable[..., list[Tensor]]  # takes copies of the inputs
    inputs: list[Tensor]
    expected: list[Tensor]


Workload = tuple[list[Variant], list[str]]  # the first is the baseline; and notes for the reader


def _values(count: int, rank: int) -> Tensor:
    """Their sum over 64 ranks is at most 256, which bf16 still holds exactly."""
    return ((torch.arange(count) % 251 + rank) % 4 + 1).float()


def _own_and_sum(tensor_of: Callable[[int], Tensor]) -> tuple[Tensor, Tensor]:
    own = tensor_of(dist.get_rank())
    return own, sum(map(tensor_of, range(dist.get_world_size())), torch.zeros_like(own))


def _all_reduce(system: str, name: str, group: Group, own: Tensor, total: Tensor) -> Variant:
    def run(tensor: Tensor) -> list[Tensor]:
        dist.all_reduce(tensor, group=group)
        return [tensor]

    return Variant(system, name, run, [own], [total])


def _per_chunk() -> int:
    world: Group = dist.group.WORLD
    return int(world.info()["chunk_bytes"]) // 4


def _group_with_wire(name: str) -> Group:
    os.environ["SUMBOX_WIRE"] = name
    group = dist.new_group()
    del os.environ["SUMBOX_WIRE"]
    return group


def wire(settings: Settings, gloo: Group) -> Workload:
    own, total = _own_and_sum(partial(_values, settings.size // 4))

    def cast(tensor: Tensor) -> list[Tensor]:
        """As DDP's bf16_compress_hook does."""
        narrow = tensor.bfloat16()
        dist.all_reduce(narrow, group=gloo)
        return [tensor.copy_(narrow)]

    return [
        _all_reduce("sumbox", "fp32", None, own, total),
        _all_reduce("sumbox", "SUMBOX_WIRE=bf16", _group_with_wire("bf16"), own, total),
        _all_reduce("sumbox", "SUMBOX_WIRE=fp16", _group_with_wire("fp16"), own, total),
        _all_reduce("Gloo", "fp32", gloo, own, total),
        Variant("Gloo", "cast to bf16", cast, [own], [total]),
    ], []


def sparse(settings: Settings, gloo: Group) -> Workload:
    count, per_chunk = settings.size // 4, _per_chunk()
    own, total = _own_and_sum(partial(_values, count))
    chunks = -(-count // per_chunk)
    order = torch.randperm(chunks, generator=torch.Generator().manual_seed(0))
    is_kept = order >= round(chunks * settings.zeros / 100)
    mask = is_kept.repeat_interleave(per_chunk)[:count]
    name = f"{settings.zeros:g}% zeros"
    return [
        _all_reduce("sumbox", "dense", None, own, total),
        _all_reduce("sumbox", name, None, own * mask, total * mask),
        _all_reduce("Gloo", name, gloo, own * mask, total * mask),
    ], [f"{int(is_kept.sum())} of {chunks} chunks, picked at random, are not zero."]


def _word_numbers(vocabulary: int) -> Tensor:
    """Python's language reference. As in a tokenizer, common words have the low numbers."""
    words = re.findall(r"\w+|[^\w\s]", " ".join(text for _, text in sorted(topics.items())))
    common = Counter(words).most_common(vocabulary - 1)
    numbers = {word: number for number, (word, _) in enumerate(common, 1)}
    return torch.tensor([numbers.get(word, 0) for word in words])


def embedding(settings: Settings, gloo: Group) -> Workload:
    rows, width = settings.size // 4 // settings.width, settings.width
    table = torch.nn.Embedding(rows, width, sparse=True)
    passages = _word_numbers(rows).tensor_split(dist.get_world_size())

    def gradient(rank: int) -> Tensor:
        words = passages[rank][: settings.tokens]
        output = table(words)
        from_above = _values(output.numel(), rank).view_as(output)
        return torch.autograd.grad(output, table.weight, from_above)[0].coalesce()

    own, total = _own_and_sum(lambda rank: gradient(rank).to_dense())
    own_rows = gradient(dist.get_rank())
    chunks = total.flatten().split(_per_chunk())
    return [
        _all_reduce("sumbox", "no zeros", None, own + 1, total + dist.get_world_size()),
        _all_reduce("sumbox", "dense tensor", None, own, total),
        _all_reduce("Gloo", "dense tensor", gloo, own, total),
        _all_reduce("Gloo", "sparse tensor", gloo, own_rows, total),
    ], [
        f"The table is {rows} × {width}, and each rank embeds {settings.tokens} words. Rank 0 "
        f"touches {len(own_rows.values())} rows, and all ranks {int(total.any(1).sum())}, which "
        f"lie in {sum(bool(chunk.any()) for chunk in chunks)} of {len(chunks)} chunks."
    ]


def sharded(settings: Settings, gloo: Group) -> Workload:
    rank, ranks = dist.get_rank(), dist.get_world_size()
    count = settings.size // 4 // ranks
    gradients, total = _own_and_sum(partial(_values, count * ranks))
    weights = torch.cat([_values(count, owner) + owner for owner in range(ranks)])
    expected = [total.chunk(ranks)[rank], weights]
    inputs = [gradients, weights.chunk(ranks)[rank], *map(torch.zeros_like, expected)]

    def pair(groups: tuple[Group, Group], together: bool, *tensors: Tensor) -> list[Tensor]:
        whole, shard, scattered, gathered = tensors
        gathering = dist.all_gather_single(gathered, shard, groups[0], async_op=together)
        dist.reduce_scatter_single(scattered, whole, group=groups[1])
        if gathering:
            gathering.wait()
        return [scattered, gathered]

    ways = [
        ("sumbox", "in turn", (None, None), False),
        ("sumbox", "together", (None, None), True),
        ("Gloo", "in turn", (gloo, gloo), False),
        ("Gloo", "together", (gloo, gloo), True),
        ("Gloo", "together, two groups", (gloo, dist.new_group(backend="gloo")), True),
    ]
    return [
        Variant(system, name, partial(pair, groups, together), inputs, expected)
        for system, name, groups, together in ways
    ], []


WORKLOADS = {workload.__name__: workload for workload in (wire, sparse, embedding, sharded)}
