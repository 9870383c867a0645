"""CAT (Qian et al., 2022) and its baselines: a front end for each frame, then a way of joining the frames."""

import itertools
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from reelseek.verify.encoded import SEGMENTS

EMBEDDING = 128
_HEAD_WIDTH = 64
_IMAGENET_MEAN, _IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


@dataclass(frozen=True)
class NetworkConfig:
    """With a ``backbone`` the input is pictures of ``size``; without, stored features ``dim`` wide."""

    kind: str
    classes: int
    dim: int = 0
    backbone: str = ""
    size: tuple[int, int] = (180, 320)
    encoder: bool = True
    width: int = 1024
    layers: int = 6
    heads: int = 8


class _Block(nn.Module):
    """Pre-norm, with CAT's particulars: narrow heads, no bias on Q, K or V, and logits scaled by the full width."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self._heads = heads
        self.qkv = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * heads * _HEAD_WIDTH, bias=False))
        self.out = nn.Linear(heads * _HEAD_WIDTH, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width)
        )

    def forward(self, x: Tensor) -> Tensor:
        query, key, value = self.qkv(x).unflatten(-1, (3, self._heads, -1)).permute(2, 0, 3, 1, 4)
        mixed = functional.scaled_dot_product_attention(query, key, value, scale=x.shape[-1] ** -0.5)
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        return x + self.mlp(x)


class _Encoder(nn.Module):
    """CAT proper: a token a frame, a Transformer, and a head that keeps the frames' order."""

    def __init__(self, config: NetworkConfig, shape: torch.Size) -> None:
        super().__init__()
        channels, cells = shape[0], shape[1] * shape[2]
        self.bottleneck = nn.Conv2d(channels, 128, 3, padding=1) if config.backbone else nn.Identity()
        self.token = nn.Linear(128 * cells if config.backbone else channels, config.width)
        self.first = nn.Parameter(torch.randn(1, 1, config.width))
        self.position = nn.Parameter(torch.randn(SEGMENTS + 1, config.width))
        self.blocks = nn.Sequential(*(_Block(config.width, config.heads) for _ in range(config.layers)))
        self.head = nn.Linear(SEGMENTS * config.width, EMBEDDING)

    def forward(self, maps: Tensor) -> Tensor:
        narrowed = self.bottleneck(maps.flatten(0, 1)).permute(0, 2, 3, 1)
        tokens = self.token(narrowed.flatten(1)).unflatten(0, maps.shape[:2])
        tokens = torch.cat([self.first.expand(len(tokens), 1, -1), tokens], 1) + self.position
        return self.head(self.blocks(tokens)[:, 1:].flatten(1))


class _Pooled(nn.Module):
    """TSN's mean over frames or, with ``ordered``, the frames end to end."""

    def __init__(self, channels: int, *, ordered: bool) -> None:
        super().__init__()
        self._ordered = ordered
        self.head = nn.Linear(channels * (SEGMENTS if ordered else 1), EMBEDDING)

    def forward(self, maps: Tensor) -> Tensor:
        frames = maps.mean((3, 4))
        return self.head(frames.flatten(1) if self._ordered else frames.mean(1))


class _Relations(nn.Module):
    """TRN: an MLP over ordered tuples of frames, at several scales."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.narrow = nn.Linear(channels, EMBEDDING)
        self._tuples = []
        for scale in (2, 4, 8, SEGMENTS):
            every = list(itertools.combinations(range(SEGMENTS), scale))
            self._tuples.append(every[len(every) // 8 :: max(len(every) // 4, 1)])
        sizes = (len(tuples[0]) * EMBEDDING for tuples in self._tuples)
        self.scales = nn.ModuleList(
            nn.Sequential(nn.ReLU(), nn.Linear(n, 256), nn.ReLU(), nn.Linear(256, EMBEDDING)) for n in sizes
        )

    def forward(self, maps: Tensor) -> Tensor:
        frames = self.narrow(maps.mean((3, 4)))
        relations = [
            mlp(frames[:, torch.tensor(tuples)].flatten(2)).sum(1)
            for mlp, tuples in zip(self.scales, self._tuples, strict=True)
        ]
        return torch.stack(relations).sum(0)


def shift_in_time(x: Tensor) -> Tensor:
    """TSM: of ``(videos * SEGMENTS, channels, ...)``, move an eighth of the channels one frame each way."""
    clips, part = x.unflatten(0, (-1, SEGMENTS)), x.shape[1] // 8
    shifted = torch.zeros_like(clips)
    shifted[:, :-1, :part] = clips[:, 1:, :part]
    shifted[:, 1:, part : 2 * part] = clips[:, :-1, part : 2 * part]
    shifted[:, :, 2 * part :] = clips[:, :, 2 * part :]
    return shifted.flatten(0, 1)


class Adapter(nn.Module):
    """The trainable layer in front of stored features. Without one, the alignment loss would have nothing to move."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.change = nn.Sequential(nn.Dropout(0.1), nn.Linear(dim, 512), nn.GELU(), nn.Linear(512, dim))
        for parameter in self.change[-1].parameters():
            nn.init.zeros_(parameter)

    def forward(self, frames: Tensor, *, shifts: bool = False) -> Tensor:
        """``(rows, dim)`` to the same. It starts as the identity."""
        frames = functional.normalize(frames.float(), dim=-1) * frames.shape[-1] ** 0.5
        return frames + self.change(shift_in_time(frames) if shifts else frames)


class Network(nn.Module):
    """``pretrained`` loads the backbone's published weights, which a saved model has no need of."""

    def __init__(self, config: NetworkConfig, *, pretrained: bool = False) -> None:
        super().__init__()
        self.config = config
        self.front = _backbone(config, pretrained) if config.backbone else Adapter(config.dim)
        with torch.no_grad():
            example = torch.zeros(1, SEGMENTS, *((3, *config.size) if config.backbone else [config.dim]))
            shape = self.eval().maps(example).shape[2:]
        if config.kind == "cat" and config.encoder:
            self.join: nn.Module = _Encoder(config, shape)
        else:
            self.join = (
                _Relations(shape[0]) if config.kind == "trn" else _Pooled(shape[0], ordered=config.kind == "cat")
            )
        self.classifier = nn.Linear(EMBEDDING, config.classes)

    @property
    def device(self) -> torch.device:
        return self.classifier.weight.device

    def adapt(self, rows: Tensor) -> Tensor:
        """Stored ``(rows, dim)`` features as the alignment sees them."""
        return self.front(rows)

    def maps(self, clips: Tensor) -> Tensor:
        """Clips of features, or of ``(3, h, w)`` pictures from 0 to 1, to ``(videos, frames, channels, h, w)``."""
        if not self.config.backbone:
            adapted = self.front(clips.flatten(0, 1), shifts=self.config.kind == "tsm")
            return adapted.unflatten(0, clips.shape[:2])[..., None, None]
        mean, std = (clips.new_tensor(values)[:, None, None] for values in (_IMAGENET_MEAN, _IMAGENET_STD))
        clips = (clips - mean) / std
        front: Any = self.front
        if self.config.kind == "swin":
            return front.norm(front.features(front.patch_embed(clips.transpose(1, 2)))).permute(0, 1, 4, 2, 3)
        frames = clips.flatten(0, 1).contiguous(memory_format=torch.channels_last)
        return front.forward_features(frames).unflatten(0, clips.shape[:2])

    def forward(self, clips: Tensor) -> tuple[Tensor, Tensor]:
        """The embeddings, and each frame's features from before the bottleneck."""
        maps = self.maps(clips)
        return self.join(maps), maps.mean((3, 4))


def _backbone(config: NetworkConfig, pretrained: bool) -> nn.Module:
    """A backbone named ``MODEL@random`` starts untrained, and says so in the saved model."""
    import timm
    from torchvision.models import get_model

    from reelseek.extract.encoders.loading import load_pretrained
    from reelseek.extract.encoders.spec import Spec

    name, _, weights = config.backbone.partition("@")
    library = "torchvision" if config.kind == "swin" else "timm"
    if pretrained and weights != "random":
        model: Any = load_pretrained(Spec(library, name, weights)).module.requires_grad_(True)
    else:
        model = get_model(name) if config.kind == "swin" else timm.create_model(name)
    if config.kind == "swin":
        model.head = nn.Identity()
        return model
    model.reset_classifier(0)
    if config.kind == "tsm":
        for path, layer in model.named_modules():
            if path.startswith("layer") and path.endswith(".conv1"):
                layer.register_forward_pre_hook(lambda _, inputs: shift_in_time(inputs[0]))
    return model.to(memory_format=torch.channels_last)


def sequence_alignment_loss(first: Tensor, second: Tensor) -> Tensor:
    """CAT's L_seq on ``(pairs, frames, dim)``: frame i of one video should match frame i of the other."""
    cosines = functional.normalize(first.float(), dim=-1) @ functional.normalize(second.float(), dim=-1).transpose(1, 2)
    matches = (cosines.softmax(1) + cosines.softmax(2)) / 2
    return (1 - matches.diagonal(dim1=1, dim2=2)).sum(1).mean()
