"""Lightning Fabric, which compiles the model again around DDP."""

import lightning
import torch
from torch.utils.data import DataLoader

from . import task

options = task.parser().parse_args()
fabric = lightning.Fabric(accelerator="cpu", strategy="ddp", devices=task.ranks())
fabric.launch()
model = torch.compile(task.Model()) if options.compile else task.Model()
model, optimizer = fabric.setup(model, task.optimizer(model))
loader = fabric.setup_dataloaders(DataLoader(task.dataset(fabric.world_size), task.BATCH))

losses = []
for tokens in loader:
    loss = model(tokens)
    fabric.backward(loss)
    optimizer.step()
    optimizer.zero_grad()
    losses.append(loss.item())
    fabric.print(fabric.all_reduce(loss.detach()))

fabric.save(options.folder / "checkpoint.pt", {"model": model, "optimizer": optimizer})
task.save(options.folder, losses, fabric.world_size * task.gradient_bytes(model))
