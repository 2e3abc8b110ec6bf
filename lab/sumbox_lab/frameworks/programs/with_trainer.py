"""Hugging Face's Trainer, on a small Llama, with a checkpoint at the end."""

from typing import Any

import torch
from transformers import LlamaConfig, LlamaForCausalLM, Trainer, TrainingArguments, set_seed

from . import task

options = task.parser().parse_args()
losses: list[float] = []


class RecordingTrainer(Trainer):
    def training_step(self, *positional: Any, **named: Any) -> torch.Tensor:
        loss = super().training_step(*positional, **named)
        losses.append(loss.item())
        return loss


arguments = TrainingArguments(
    options.folder / "checkpoints",
    use_cpu=True,
    torch_compile=options.compile,
    num_train_epochs=1,
    per_device_train_batch_size=task.BATCH,
    max_grad_norm=task.MAX_NORM,
    logging_steps=1,
    report_to="none",
    disable_tqdm=True,
)
config = LlamaConfig(
    vocab_size=task.VOCABULARY,
    hidden_size=task.WIDTH,
    intermediate_size=4 * task.WIDTH,
    num_hidden_layers=1,
    num_attention_heads=2,
    use_cache=False,
)
set_seed(0)
model = LlamaForCausalLM(config)
data = [{"input_ids": tokens, "labels": tokens} for tokens in task.dataset(arguments.world_size)]
optimizers = task.optimizer(model), None
RecordingTrainer(model, arguments, train_dataset=data, optimizers=optimizers).train()
task.save(options.folder, losses, arguments.world_size * task.gradient_bytes(model))
