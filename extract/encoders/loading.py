"""From an encoder's name to the fastest faithful way of running it."""

import importlib
import logging
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from reelseek.core.arrays import lowest_cosine
from reelseek.core.errors import ReelseekError, first_line
from reelseek.core.hardware import Hardware
from reelseek.core.progress import task
from reelseek.extract.encoders import compiled
from reelseek.extract.encoders.module_encoder import ModuleEncoder, tune
from reelseek.extract.encoders.own import own_encoder
from reelseek.extract.encoders.pretrained import Pretrained
from reelseek.extract.encoders.protocol import Encoder, weights_of
from reelseek.extract.encoders.spec import Spec
from reelseek.extract.photographs import sample_pictures

_LOWEST_COSINES = 0.99, 0.98
"""On a photograph, and on a black frame, where rounding tells most."""


@dataclass(frozen=True)
class LoadedEncoder:
    encoder: Encoder
    text_aligned: bool

    @property
    def weights(self) -> str:
        return weights_of(self.encoder)

    @cached_property
    def dim(self) -> int:
        shape = np.shape(self.encoder.encode(np.zeros((1, *self.encoder.framing.shape), np.uint8)))
        if len(shape) != 2 or shape[0] != 1 or not shape[1]:
            name = type(self.encoder).__name__
            raise ReelseekError(f"{name} must give one vector for each input, but gave shape {shape} for one.")
        return shape[1]

    @property
    def batch_size(self) -> int:
        return getattr(self.encoder, "batch_size", 16)


def load_pretrained(spec: Spec) -> Pretrained:
    """The library's own float32 model."""
    return importlib.import_module(f"reelseek.extract.encoders.{spec.library}_models").load(spec)


def load_encoder(spec: Spec, hardware: Hardware) -> LoadedEncoder:
    if spec.library == "python":
        own = own_encoder(spec)
        return LoadedEncoder(own, hasattr(own, "encode_text"))
    tuned = hardware.precision != "float32"
    cached = compiled.cached_vision(spec, hardware) if tuned else None
    if cached is not None:
        return LoadedEncoder(cached.encoder, cached.has_text)
    with task(f"Preparing {spec.model}", 1, "model"):
        pretrained = load_pretrained(spec)
        if not tuned:
            return LoadedEncoder(ModuleEncoder(pretrained, hardware), bool(pretrained.embed_text))
        compiled.compile_vision(spec, pretrained, hardware)
        cached = compiled.cached_vision(spec, hardware)
        encoder = _tuned_module(spec, pretrained, hardware) if cached is None else cached.encoder
        return LoadedEncoder(encoder, bool(pretrained.embed_text))


def _tuned_module(spec: Spec, pretrained: Pretrained, hardware: Hardware) -> ModuleEncoder:
    """Tuning is generic, and a model may do anything, so the result is tried before it is trusted."""
    framing = pretrained.framing
    pictures = sample_pictures(1, framing.height, framing.width)[:2]
    probes = np.stack([np.broadcast_to(picture, framing.shape) for picture in pictures])
    expected = ModuleEncoder(pretrained, Hardware("cpu", "float32")).encode(probes)
    try:
        encoder = tune(pretrained, hardware)
        cosines = np.array(list(map(lowest_cosine, encoder.encode(probes), expected)))
        if (cosines >= _LOWEST_COSINES).all():
            return encoder
        cause = f"cosine {cosines.min():.3f}"
    except (RuntimeError, AttributeError, TypeError) as error:
        cause = first_line(error)
    logging.getLogger("reelseek").warning("%s runs in float32: the tuned path fails it (%s).", spec.model, cause)
    return ModuleEncoder(load_pretrained(spec), Hardware(hardware.device, "float32"))
