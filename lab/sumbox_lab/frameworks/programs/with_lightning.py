"""Lightning's Trainer, with DDP, a metric that it averages, and a checkpoint."""

import lightning
import torch

from . import task

options = task.parser().parse_args()
losses: list[float] = []


class Module(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.model = torch.compile(task.Model(), disable=not options.compile)

    def training_step(self, tokens: torch.Tensor) -> torch.Tensor:
        loss = self.model(tokens)
        self.log("loss", loss, sync_dist=True)
        losses.append(loss.item())
        return loss

    def train_dataloader(self) -> torch.utils.data.DataLoader:
        return torch.utils.data.DataLoader(task.dataset(self.trainer.world_size), task.BATCH)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return task.optimizer(self)


trainer = lightning.Trainer(
    accelerator="cpu",
    strategy="ddp",
    devices=task.ranks(),
    max_epochs=1,
    gradient_clip_val=task.MAX_NORM,
    default_root_dir=options.folder,
    enable_progress_bar=False,
)
module = Module()
trainer.fit(module)
task.save(options.folder, losses, trainer.world_size * task.gradient_bytes(module))
