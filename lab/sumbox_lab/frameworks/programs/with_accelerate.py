"""Accelerate, with a loop of its own."""

from accelerate import Accelerator
from torch.utils.data import DataLoader

from . import task

options = task.parser().parse_args()
accelerator = Accelerator(cpu=True, dynamo_backend="inductor" if options.compile else "no")
model = task.Model()
loader = DataLoader(task.dataset(accelerator.num_processes), task.BATCH, shuffle=True)
model, optimizer, loader = accelerator.prepare(model, task.optimizer(model), loader)

losses = []
for tokens in loader:
    loss = model(tokens)
    accelerator.backward(loss)
    accelerator.clip_grad_norm_(model.parameters(), task.MAX_NORM)
    optimizer.step()
    optimizer.zero_grad()
    losses.append(loss.item())
    accelerator.print(accelerator.gather_for_metrics(loss.detach()))

accelerator.save_state(options.folder / "checkpoint")
task.save(options.folder, losses, accelerator.num_processes * task.gradient_bytes(model))
accelerator.end_training()
