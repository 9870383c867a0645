"""What an encoder is. A user's own class needs nothing more."""

from collections.abc import Sequence
from typing import Protocol

from reelseek.core.arrays import Array
from reelseek.extract.sampling import Framing


class Encoder(Protocol):
    """Turns pictures into vectors. ``encode`` may be called from several threads at once.

    Optional attributes: ``batch_size``; ``weights``, any text that changes when the vectors would; and
    ``encode_text``, as in ``TextEncoder``, which makes the feature searchable.
    """

    framing: Framing

    def encode(self, pixels: Array) -> Array:
        """``(n, *framing.shape) uint8`` RGB to ``(n, dim)``."""


class TextEncoder(Protocol):
    def encode_text(self, texts: Sequence[str]) -> Array:
        """``(texts, dim)``. A text's vector must not depend on the others."""


def weights_checksum_of(encoder: object) -> str:
    """What an encoder's ``weights`` attribute says of its weights. A user's class may keep real ones there."""
    stated = getattr(encoder, "weights", "")
    return stated if isinstance(stated, str) else ""
