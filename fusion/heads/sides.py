"""Ways to fuse one side's features. Each gives ``(batch, spaces, width)``; a pair's score is the mean inner product."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from reelseek.fusion.heads.attention_mix import AttentionMix
from reelseek.fusion.heads.inputs import InputShape, Tile, projection, reader


@dataclass(frozen=True)
class SideShape:
    """``normalise`` scales input vectors to length 1; ``batch_norm`` is LAFF-ml's extra one after dropout."""

    inputs: Sequence[InputShape]
    spaces: int
    width: int
    dropout: float
    normalise: bool
    batch_norm: bool = False


class Side(nn.Module):
    def __init__(self, shape: SideShape) -> None:
        super().__init__()
        self.shape = shape
        self.readers = nn.ModuleList(reader(each, normalise=shape.normalise) for each in shape.inputs)

    def _each(self, layers: nn.ModuleList, inputs: Sequence[Any]) -> list[Tensor]:
        return [layer(read(x)) for layer, read, x in zip(layers, self.readers, inputs, strict=True)]

    def _transforms(self, copies: int) -> nn.ModuleList:
        """For each feature, the paper's linear, tanh and dropout to ``copies`` times the width, or its tiling."""
        shape, transforms = self.shape, nn.ModuleList()
        total = copies * shape.width
        for each in shape.inputs:
            if each.tiled and each.dim == shape.width:
                transforms.append(Tile(each.dim, copies))
                continue
            transform = nn.Sequential(projection(each, total), nn.Tanh())
            if each.kind != "bert" and shape.dropout:
                transform.append(nn.Dropout(shape.dropout))
            if each.kind == "bert" or shape.batch_norm:
                transform.append(nn.BatchNorm1d(total))
            transforms.append(transform)
        return transforms

    def _unit(self, fused: Tensor) -> Tensor:
        return functional.normalize(fused.reshape(len(fused), self.shape.spaces, -1).float(), dim=-1)


class Laff(Side):
    """In each space, a convex mix of the transformed features, weighted by a linear score of each."""

    def __init__(self, shape: SideShape, *, attend: bool = True) -> None:
        super().__init__(shape)
        self.transforms = self._transforms(shape.spaces)
        start = torch.empty(shape.spaces, shape.width).uniform_(-1, 1) / shape.width**0.5
        # The paper's bias on the scores cancels in the softmax.
        self.score = nn.Parameter(start if attend else torch.zeros_like(start), requires_grad=attend)

    def attend(self, inputs: Sequence[Any]) -> tuple[Tensor, Tensor]:
        """The fused vectors, and the ``(batch, spaces, features)`` weights."""
        parts = [part.float().unflatten(1, self.score.shape) for part in self._each(self.transforms, inputs)]
        fused, weights = AttentionMix.apply(self.score, *parts)
        return fused, weights.squeeze(-1).permute(1, 2, 0)

    def forward(self, inputs: Sequence[Any]) -> Tensor:
        return self.attend(inputs)[0]


class SelfAttention(Side):
    """MHSA: self-attention over the features, with a residual and a norm, then their mean."""

    def __init__(self, shape: SideShape) -> None:
        super().__init__(shape)
        self.transforms = self._transforms(shape.spaces)
        self.attention = nn.MultiheadAttention(shape.spaces * shape.width, shape.spaces, batch_first=True)
        self.norm = nn.LayerNorm(shape.spaces * shape.width)

    def forward(self, inputs: Sequence[Any]) -> Tensor:
        parts = torch.stack([part.float() for part in self._each(self.transforms, inputs)], 1)
        return self._unit(self.norm(parts + self.attention(parts, parts, parts, need_weights=False)[0]).mean(1))


class Concatenation(Side):
    """One linear layer over all features joined, which is the sum of one over each."""

    def __init__(self, shape: SideShape) -> None:
        super().__init__(shape)
        self.layers = nn.ModuleList(projection(each, shape.spaces * shape.width) for each in shape.inputs)
        self.dropout = nn.Dropout(shape.dropout)

    def forward(self, inputs: Sequence[Any]) -> Tensor:
        first, *rest = self._each(self.layers, inputs)
        return self._unit(self.dropout(sum(rest, first).tanh()))


class SpaceEach(Side):
    """A space for each feature. ``weights`` are JE's fixed shares; ``layers`` add MMT's Transformer across them."""

    weights: Tensor

    def __init__(self, shape: SideShape, weights: Sequence[float] | None = None, layers: int = 0) -> None:
        super().__init__(shape)
        self.transforms = self._transforms(1)
        self.register_buffer("weights", torch.tensor(weights or [1 / shape.spaces] * shape.spaces) * shape.spaces)
        self.kinds = nn.Parameter(torch.zeros(shape.spaces, shape.width), requires_grad=layers > 0)
        self.blocks = nn.Sequential(
            *(nn.TransformerEncoderLayer(shape.width, 4, 2 * shape.width, batch_first=True) for _ in range(layers))
        )

    def forward(self, inputs: Sequence[Any]) -> Tensor:
        parts = torch.stack([part.float() for part in self._each(self.transforms, inputs)], 1)
        return self._unit(self.blocks(parts + self.kinds)) * self.weights[:, None]


class Gated(Concatenation):
    """MMT's text side: the query also decides how much each video feature counts."""

    def __init__(self, shape: SideShape) -> None:
        super().__init__(shape)
        self.gate = nn.Linear(shape.spaces * shape.width, shape.spaces)

    def forward(self, inputs: Sequence[Any]) -> Tensor:
        vectors = super().forward(inputs)
        return vectors * (self.gate(vectors.flatten(1)).float().softmax(-1) * self.shape.spaces)[..., None]
