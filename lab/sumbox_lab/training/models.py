"""The benchmark's models. Each comes with one batch of random inputs and targets."""

import torch
from torch import Tensor, nn

Task = tuple[nn.Module, Tensor, Tensor]


def alexnet(batch: int) -> Task:
    """The single-tower form: 61,100,840 parameters, nearly all in the last three layers."""
    layers: list[nn.Module] = []
    for inputs, outputs, kernel, stride, padding, is_pooled in (
        (3, 64, 11, 4, 2, True),
        (64, 192, 5, 1, 2, True),
        (192, 384, 3, 1, 1, False),
        (384, 256, 3, 1, 1, False),
        (256, 256, 3, 1, 1, True),
    ):
        layers += [nn.Conv2d(inputs, outputs, kernel, stride, padding), nn.ReLU()]
        layers += [nn.MaxPool2d(3, 2)] if is_pooled else []
    layers.append(nn.Flatten())
    for inputs in (256 * 6 * 6, 4096):
        layers += [nn.Dropout(), nn.Linear(inputs, 4096), nn.ReLU()]
    model = nn.Sequential(*layers, nn.Linear(4096, 1000))
    return model, torch.randn(batch, 3, 224, 224), torch.randint(1000, (batch,))


def transformer(batch: int) -> Task:
    """An encoder that labels each of 32 tokens: 4 layers of width 256, 7,361,536 parameters."""
    words, width, length = 8192, 256, 32
    model = nn.Sequential(
        nn.Embedding(words, width),
        *(nn.TransformerEncoderLayer(width, 4, 4 * width, batch_first=True) for _ in range(4)),
        nn.Linear(width, words),
        nn.Flatten(0, 1),
    )
    return model, torch.randint(words, (batch, length)), torch.randint(words, (batch * length,))


MODELS = {"alexnet": alexnet, "transformer": transformer}
