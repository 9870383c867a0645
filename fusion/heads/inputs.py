"""Layers that take one feature into a head's common width."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

GRU_WIDTH = 1024

Frames = tuple[Tensor, Tensor]
"""``(batch, frames, dim)`` rows, and the mask of those that are real."""


@dataclass(frozen=True)
class InputShape:
    """One feature as a head sees it.

    Attributes:
        dim: The width of its vectors or word vectors.
        words: The size of its vocabulary, padding included.
        tiled: Whether it is copied into every space instead of projected, to keep CLIP's alignment.
    """

    name: str
    kind: Literal["vector", "frames", "bert", "bow", "w2v", "gru"]
    dim: int = 0
    words: int = 0
    tiled: bool = False


class FrameAttention(nn.Module):
    """LAFF-ml's frame-level block: one space, no projection. Padding gets no weight."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.score = nn.Linear(dim, 1, bias=False)

    def forward(self, inputs: Frames) -> Tensor:
        frames, real = inputs[0].float(), inputs[1]
        weights = self.score(frames).squeeze(-1).masked_fill(~real, -torch.inf).softmax(-1)
        return functional.normalize((weights[:, None] @ frames).squeeze(1), dim=-1)


class MeanWordVector(nn.Module):
    table: Tensor

    def __init__(self, words: int, dim: int) -> None:
        super().__init__()
        self.register_buffer("table", torch.zeros(words, dim))

    def forward(self, numbers: Tensor) -> Tensor:
        return functional.embedding_bag(numbers, self.table, mode="mean", padding_idx=0)


class MeanGru(nn.Module):
    """The mean hidden state over a sentence's real positions."""

    def __init__(self, words: int, dim: int) -> None:
        super().__init__()
        self.table = nn.Parameter(torch.empty(words, dim).uniform_(-1, 1))
        self.gru = nn.GRU(dim, GRU_WIDTH, batch_first=True)

    def forward(self, numbers: Tensor) -> Tensor:
        real = numbers > 0
        longest = int(real.sum(1).max())
        states, _ = self.gru(functional.embedding(numbers[:, :longest], self.table))
        return (states * real[:, :longest, None]).sum(1) / real.sum(1, keepdim=True)


class BagOfWords(nn.Module):
    """A linear layer on word counts, computed as a sum of rows."""

    def __init__(self, words: int, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(nn.init.xavier_uniform_(torch.empty(words, width)))
        self.bias = nn.Parameter(torch.zeros(width))

    def forward(self, numbers: Tensor) -> Tensor:
        return functional.embedding_bag(numbers, self.weight, mode="sum", padding_idx=0).add_(self.bias)


class _Vector(nn.Module):
    def __init__(self, normalise: bool) -> None:
        super().__init__()
        self._normalise = normalise

    def forward(self, vectors: Tensor) -> Tensor:
        return functional.normalize(vectors.float(), dim=-1) if self._normalise else vectors.float()


class Tile(nn.Module):
    """Batch norm over a vector repeated for each space. The copies share statistics, so those are taken once."""

    def __init__(self, dim: int, spaces: int) -> None:
        super().__init__()
        self.norm = nn.BatchNorm1d(dim, affine=False)
        self.scale, self.shift = nn.Parameter(torch.ones(spaces, dim)), nn.Parameter(torch.zeros(spaces, dim))

    def forward(self, vectors: Tensor) -> Tensor:
        normed = self.norm(vectors.float())
        return torch.addcmul(self.shift, normed[:, None], self.scale).flatten(1)


def reader(shape: InputShape, *, normalise: bool) -> nn.Module:
    """From a feature's raw input to its vector. A bag of words stays sparse."""
    if shape.kind == "frames":
        return FrameAttention(shape.dim)
    if shape.kind in ("w2v", "gru"):
        return (MeanWordVector if shape.kind == "w2v" else MeanGru)(shape.words, shape.dim)
    return nn.Identity() if shape.kind == "bow" else _Vector(normalise)


def projection(shape: InputShape, width: int) -> nn.Module:
    if shape.kind == "bow":
        return BagOfWords(shape.words, width)
    layer = nn.Linear(GRU_WIDTH if shape.kind == "gru" else shape.dim, width)
    nn.init.xavier_uniform_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer
