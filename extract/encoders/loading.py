"""From an encoder's name to the fastest faithful way of running it."""

import importlib
import logging
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from reelseek.core.errors import ReelseekError
from reelseek.core.hardware import Hardware
from reelseek.core.progress import task
from reelseek.extract.encoders import compiled
from reelseek.extract.encoders.module_encoder import ModuleEncoder, tune
from reelseek.extract.encoders.own import own_encoder
from reelseek.extract.encoders.pretrained import Pretrained
from reelseek.extract.encoders.probe import Probe, UnfaithfulError
from reelseek.extract.encoders.protocol import Encoder, weights_checksum_of
from reelseek.extract.encoders.spec import Spec


@dataclass(frozen=True)
class LoadedEncoder:
    encoder: Encoder
    text_aligned: bool

    @property
    def weights_checksum(self) -> str:
        return weights_checksum_of(self.encoder)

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
        probe = Probe(pretrained)
        compiled.compile_vision(spec, pretrained, hardware, probe)
        cached = compiled.cached_vision(spec, hardware)
        encoder = _tuned_module(spec, pretrained, hardware, probe) if cached is None else cached.encoder
        return LoadedEncoder(encoder, bool(pretrained.embed_text))


def _tuned_module(spec: Spec, pretrained: Pretrained, hardware: Hardware, probe: Probe) -> ModuleEncoder:
    try:
        return probe.checked(lambda: tune(pretrained, hardware))
    except UnfaithfulError as cause:
        logging.getLogger("reelseek").warning("%s runs in float32: the tuned path fails it (%s).", spec.model, cause)
    return ModuleEncoder(load_pretrained(spec), Hardware(hardware.device, "float32"))
