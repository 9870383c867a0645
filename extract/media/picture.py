"""From a decoded frame to the RGB picture that a player would show, and on to an encoder's input."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from av.video.frame import VideoFrame
from av.video.reformatter import VideoReformatter
from PIL import Image

from reelseek.core.arrays import Array
from reelseek.extract.media.colour import to_image
from reelseek.extract.sampling import Framing

_OVERSAMPLING = 2
_Turn = Image.Transpose
# By the signs of the display matrix's four turning terms.
_TURNS = {
    (-1, 0, 0, 1): _Turn.FLIP_LEFT_RIGHT,
    (1, 0, 0, -1): _Turn.FLIP_TOP_BOTTOM,
    (-1, 0, 0, -1): _Turn.ROTATE_180,
    (0, -1, 1, 0): _Turn.ROTATE_90,
    (0, 1, -1, 0): _Turn.ROTATE_270,
    (0, 1, 1, 0): _Turn.TRANSPOSE,
    (0, -1, -1, 0): _Turn.TRANSVERSE,
}
_SIDEWAYS = (_Turn.ROTATE_90, _Turn.ROTATE_270, _Turn.TRANSPOSE, _Turn.TRANSVERSE)


class Showable(Protocol):
    @property
    def size(self) -> tuple[int, int]:
        """``(width, height)`` as shown."""

    def image(self, size: tuple[int, int]) -> Image.Image:
        """Upright RGB, at that size or larger."""


class Converter:
    """What one video's frames share: pixel shape, orientation and FFmpeg's scalers."""

    def __init__(self, pixel_aspect: float) -> None:
        # Encoders record ratios like 448:447 after rounding a size. Resampling for that only blurs.
        self.pixel_aspect = pixel_aspect if 0.1 <= pixel_aspect <= 10 and abs(pixel_aspect - 1) > 0.02 else 1.0
        self.scalers: dict[tuple[int, int], VideoReformatter] = {}
        self._turn: list[Image.Transpose | None] = []

    def turn(self, frame: VideoFrame) -> Image.Transpose | None:
        if not self._turn:
            matrix = frame.side_data.get("DISPLAYMATRIX")
            terms = np.frombuffer(matrix, np.int32)[[0, 1, 3, 4]] if matrix else np.array([1, 0, 0, 1])
            a, b, c, d = np.round(terms / max(np.abs(terms).max(), 1)).astype(int).tolist()
            self._turn.append(_TURNS.get((a, b, c, d)))
        return self._turn[0]


@dataclass(frozen=True)
class Picture:
    """A decoded frame, not yet converted: FFmpeg can then scale and convert it in one pass."""

    frame: VideoFrame
    converter: Converter

    def _turned(self, size: tuple[int, int]) -> tuple[int, int]:
        return (size[1], size[0]) if self.converter.turn(self.frame) in _SIDEWAYS else size

    @property
    def size(self) -> tuple[int, int]:
        return self._turned((max(round(self.frame.width * self.converter.pixel_aspect), 1), self.frame.height))

    def image(self, size: tuple[int, int]) -> Image.Image:
        width, height = self._turned(size)
        scaler = self.converter.scalers.setdefault((width, height), VideoReformatter())
        image, turn = to_image(self.frame, scaler, width, height), self.converter.turn(self.frame)
        return image if turn is None else image.transpose(turn)


def fit(picture: Showable, framing: Framing, *, scale_early: bool = True) -> Array:
    """An encoder's ``(height, width, 3) uint8`` input.

    With ``scale_early``, a large frame is first shrunk to twice the size needed, which is far cheaper.
    """
    width, height = picture.size
    resized = framing.resized(width, height)
    aliased = framing.interpolation == "bilinear-aliased"
    scale = _OVERSAMPLING * max(resized[0] / width, resized[1] / height)
    if scale_early and not aliased and scale < 0.8:
        width, height = max(round(width * scale / 2) * 2, 2), max(round(height * scale / 2) * 2, 2)
    image = picture.image((width, height))
    if aliased:
        image = image.transform(resized, Image.Transform.EXTENT, (0, 0, *image.size), Image.Resampling.BILINEAR)
    else:
        image = image.resize(resized, Image.Resampling[framing.interpolation.upper()])

    def start(margin: int) -> int:
        return int(margin / 2) if framing.crop_rounds_down or margin < 0 else round(margin / 2)

    left, top = start(resized[0] - framing.width), start(resized[1] - framing.height)
    return np.asarray(image.crop((left, top, left + framing.width, top + framing.height)))
