"""A library's own float32 model, described in the terms that every faster path starts from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from reelseek.core.errors import ReelseekError
from reelseek.extract.encoders.tokenizing import Tokenizing
from reelseek.extract.encoders.tower import Blueprint
from reelseek.extract.sampling import Framing


@dataclass(frozen=True)
class PortableText:
    """A text side in the form that is exported. ``embed`` takes the token ids that ``tokenizing`` gives."""

    tokenizing: Tokenizing
    token_table: nn.Embedding
    embed: Callable[[Tensor], Tensor]


@dataclass
class Pretrained:
    """A model with its weights' preprocessing.

    Attributes:
        embed: Normalised ``(n, 3, h, w)`` frames or ``(n, t, 3, h, w)`` clips to ``(n, dim)``.
        tokenize: Texts to token ids, padded as the model was trained.
        embed_text: Token ids to ``(n, dim)``.
        vision_blueprint: The model as a plain transformer, if it may be one. Checked before use.
        portable_text: The text side for export, if it may allow that. Checked before use.
    """

    module: nn.Module
    framing: Framing
    mean: Sequence[float]
    std: Sequence[float]
    embed: Callable[[Tensor], Tensor]
    tokenize: Callable[[Sequence[str]], Tensor] | None = None
    embed_text: Callable[[Tensor], Tensor] | None = None
    vision_blueprint: Callable[[], Blueprint] | None = None
    portable_text: Callable[[], PortableText] | None = None

    def __post_init__(self) -> None:
        self.module.eval().requires_grad_(False)
        self.weights_checksum = _checksum(self.module)

    def normalise(self, pixels: Tensor) -> Tensor:
        """``(..., h, w, 3) uint8`` to ``(..., 3, h, w)`` float32, still channels-last in memory."""
        mean, std = (torch.tensor(values, device=pixels.device) for values in (self.mean, self.std))
        # Tiled along a row, so that the arithmetic runs over long contiguous stretches.
        scale, shift = (values.repeat(pixels.shape[-2]) for values in (1 / (255 * std), mean / std))
        return pixels.flatten(-2).float().mul_(scale).sub_(shift).unflatten(-1, (-1, 3)).movedim(-1, -3)


def _checksum(module: nn.Module) -> str:
    """A sum of bit patterns, so that a library renaming, reordering or fusing its tensors changes nothing."""
    flat = (weight.detach().float().reshape(-1).view(torch.int32) for weight in module.parameters())
    return f"{sum(int(bits.numpy().sum(dtype='int64')) for bits in flat) % 2**64:016x}"


def load_weights_file(module: nn.Module, path: str) -> None:
    """Load a safetensors file or a plain torch state dict. Every key must match."""
    from safetensors.torch import load_file

    try:
        state: Any = load_file(path) if path.endswith(".safetensors") else torch.load(path, "cpu", weights_only=True)
        module.load_state_dict(state.get("state_dict", state))
    except Exception as error:
        cause = " ".join(str(error).split())[:200]
        raise ReelseekError(f"'{path}' does not hold weights for this model: {cause}") from error
