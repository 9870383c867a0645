"""Tries a faster form of a model before it is trusted: tuning is generic, and a model or device may do anything."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from reelseek.core.arrays import lowest_cosine
from reelseek.core.errors import first_line
from reelseek.core.hardware import Hardware
from reelseek.extract.encoders.module_encoder import ModuleEncoder
from reelseek.extract.encoders.pretrained import Pretrained
from reelseek.extract.encoders.protocol import Encoder
from reelseek.extract.photographs import sample_pictures

REFERENCE = Hardware("cpu", "float32")
_LOWEST_COSINES = 0.99, 0.98
"""On a photograph, and on a black frame, where rounding tells most."""

Tried = TypeVar("Tried", bound=Encoder)


class UnfaithfulError(Exception):
    """An encoder does not run, or gives other vectors than its library."""


class Probe:
    """A photograph and a black frame, with the vectors that the library's own model gives them."""

    def __init__(self, pretrained: Pretrained) -> None:
        framing = pretrained.framing
        pictures = sample_pictures(1, framing.height, framing.width)[:2]
        self._pixels = np.stack([np.broadcast_to(picture, framing.shape) for picture in pictures])
        self._expected = ModuleEncoder(pretrained, REFERENCE).encode(self._pixels)

    def checked(self, build: Callable[[], Tried], lowest_cosines: tuple[float, float] = _LOWEST_COSINES) -> Tried:
        try:
            encoder = build()
            cosines = np.array(list(map(lowest_cosine, encoder.encode(self._pixels), self._expected)))
        except (RuntimeError, AttributeError, KeyError, TypeError) as error:
            raise UnfaithfulError(first_line(error)) from error
        if not (cosines >= lowest_cosines).all():
            raise UnfaithfulError(f"cosine {cosines.min():.3f}")
        return encoder
