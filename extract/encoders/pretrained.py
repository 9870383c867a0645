"""A library's own float32 model, described in the terms that every faster path starts from."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from reelseek.core.errors import ReelseekError, first_line
from reelseek.extract.encoders.tokenizing import Tokenizing
from reelseek.extract.encoders.tower import Blueprint
from reelseek.extract.sampling import Framing

Loaded = TypeVar("Loaded")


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
        self.weights = weights_checksum(self.module)

    def normalise(self, pixels: Tensor) -> Tensor:
        """``(..., h, w, 3) uint8`` to ``(..., 3, h, w)`` float32, still channels-last in memory."""
        mean, std = (torch.tensor(values, device=pixels.device) for values in (self.mean, self.std))
        # Tiled along a row, so that the arithmetic runs over long contiguous stretches.
        scale, shift = (values.repeat(pixels.shape[-2]) for values in (1 / (255 * std), mean / std))
        return pixels.flatten(-2).float().mul_(scale).sub_(shift).unflatten(-1, (-1, 3)).movedim(-1, -3)


def weights_checksum(module: nn.Module) -> str:
    """A sum of bit patterns, so that a library renaming, reordering or fusing its tensors changes nothing."""
    flat = (weight.detach().float().reshape(-1).view(torch.int32) for weight in module.parameters())
    return f"{sum(int(bits.numpy().sum(dtype='int64')) for bits in flat) % 2**64:016x}"


@contextmanager
def _hub_offline(offline: bool) -> Iterator[None]:
    from huggingface_hub import constants

    before = constants.HF_HUB_OFFLINE, constants.HF_HUB_DISABLE_TELEMETRY
    constants.HF_HUB_OFFLINE, constants.HF_HUB_DISABLE_TELEMETRY = offline or before[0], True
    try:
        yield
    finally:
        constants.HF_HUB_OFFLINE, constants.HF_HUB_DISABLE_TELEMETRY = before


def fetch(name: str, load: Callable[[], Loaded]) -> Loaded:
    """Load from the hub's cache, and touch the network only if that fails."""
    for offline in (True, False):
        try:
            with _hub_offline(offline):
                return load()
        except ReelseekError:
            raise
        except Exception as error:
            failure = error
    raise ReelseekError(f"Cannot load the weights of '{name}': {first_line(failure)}") from failure


def with_vocabulary(tokenizer: Loaded) -> Loaded:
    """Offline and without its files, transformers makes an empty tokenizer instead of failing."""
    if getattr(getattr(tokenizer, "tokenizer", tokenizer), "vocab_size", 1000) < 50:
        raise FileNotFoundError("its tokenizer's vocabulary is missing")
    return tokenizer


def hub_file(repository: str, file: str) -> Path:
    from huggingface_hub import hf_hub_download

    if Path(repository).is_dir():
        return Path(repository, file)
    return Path(fetch(repository, lambda: hf_hub_download(repository, file)))


def load_weights_file(module: nn.Module, path: str) -> None:
    """Load a safetensors file or a plain torch state dict. Every key must match."""
    from safetensors.torch import load_file

    try:
        state: Any = load_file(path) if path.endswith(".safetensors") else torch.load(path, "cpu", weights_only=True)
        module.load_state_dict(state.get("state_dict", state))
    except Exception as error:
        cause = " ".join(str(error).split())[:200]
        raise ReelseekError(f"'{path}' does not hold weights for this model: {cause}") from error
