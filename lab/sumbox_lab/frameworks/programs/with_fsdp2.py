"""FSDP2 over pairs of ranks with tensor and sequence parallelism, and a sharded checkpoint.

Each block is compiled whole, so its graph holds the collectives of tensor parallelism.
"""

import torch
import torch.distributed.checkpoint as dcp
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import Replicate, Shard
from torch.distributed.tensor.parallel import (
    ColwiseParallel,
    RowwiseParallel,
    SequenceParallel,
    parallelize_module,
)

from . import task

options = task.parser().parse_args()
replicas = task.ranks() // 2
mesh = init_device_mesh("cpu", (replicas, 2), mesh_dim_names=("data", "tensor"))
model = task.Model()
bytes_to_sum = replicas * task.gradient_bytes(model)
# Blocks pass DTensors. Given the embedding's local output, a compiled block of torch 2.16 returns
# no gradient to it, even with Gloo.
plan = {
    "embedding": RowwiseParallel(
        input_layouts=Replicate(), output_layouts=Shard(1), use_local_output=False
    ),
    "blocks.*.norm": SequenceParallel(),
    "blocks.*.up": ColwiseParallel(input_layouts=Shard(1)),
    "blocks.*.down": RowwiseParallel(output_layouts=Shard(1), use_local_output=False),
    "head": ColwiseParallel(input_layouts=Shard(1), output_layouts=Replicate()),
}
parallelize_module(model, mesh["tensor"], plan)
for block in model.blocks:
    if options.compile:
        block.compile(fullgraph=True)
    fully_shard(block, mesh=mesh["data"])
fully_shard(model, mesh=mesh["data"])
optimizer = task.optimizer(model)

losses = []
for tokens in task.batches(mesh["data"].get_local_rank(), replicas):
    loss = model(tokens)
    loss.backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), task.MAX_NORM)
    optimizer.step()
    optimizer.zero_grad()
    losses.append(loss.item())

dcp.save(model.state_dict(), checkpoint_id=options.folder / "checkpoint")
task.save(options.folder, losses, bytes_to_sum)
torch.distributed.destroy_process_group()
