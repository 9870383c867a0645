"""From a decoded frame to the RGB picture that a player would show, and on to an encoder's input."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from av.video.frame import VideoFrame
from av.video.reformatter import VideoReformatter
from PIL import Image

from reelseek.core.arrays import Array
from reelseek.extract.media.colour import to_rgb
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
            terms = np.frombuffer(bytes(matrix), np.int32)[[0, 1, 3, 4]] if matrix else np.array([1, 0, 0, 1])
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

    def _unturned(self, size: tuple[int, int]) -> Array:
        width, height = self._turned(size)
        if (width, height) not in self.converter.scalers:
            self.converter.scalers[width, height] = VideoReformatter()
        return to_rgb(self.frame, self.converter.scalers[width, height], width, height)

    def image(self, size: tuple[int, int]) -> Image.Image:
        image, turn = Image.fromarray(self._unturned(size)), self.converter.turn(self.frame)
        return image if turn is None else image.transpose(turn)

    def pixels(self) -> Array:
        """Upright RGB at full size."""
        is_upright = self.converter.turn(self.frame) is None
        return self._unturned(self.size) if is_upright else np.asarray(self.image(self.size))


def fit(picture: Showable, framing: Framing, *, scale_early: bool = True) -> Array:
    """An encoder's ``(height, width, 3) uint8`` input.

    With ``scale_early``, a large frame is first shrunk to twice the size needed, and only what the crop keeps
    is resized. That is far cheaper.
    """
    width, height = picture.size
    resized = framing.resized(width, height)
    left, top, right, bottom = crop = _crop(resized, framing)
    needs_padding = min(left, top) < 0 or right > resized[0] or bottom > resized[1]
    if isinstance(picture, Picture) and resized == picture.size and not needs_padding:
        return picture.pixels()[top:bottom, left:right]
    if framing.interpolation == "bilinear-aliased":
        image = picture.image((width, height))
        image = image.transform(resized, Image.Transform.EXTENT, (0, 0, *image.size), Image.Resampling.BILINEAR)
        return np.asarray(image.crop(crop))
    scale = _OVERSAMPLING * max(resized[0] / width, resized[1] / height)
    if scale_early and scale < 0.8:
        width, height = max(round(width * scale / 2) * 2, 2), max(round(height * scale / 2) * 2, 2)
    image, method = picture.image((width, height)), Image.Resampling[framing.interpolation.upper()]
    if needs_padding or not scale_early:
        return np.asarray(image.resize(resized, method).crop(crop))
    kept = (
        left * image.width / resized[0],
        top * image.height / resized[1],
        right * image.width / resized[0],
        bottom * image.height / resized[1],
    )
    return np.asarray(image.resize((framing.width, framing.height), method, kept))


def _crop(resized: tuple[int, int], framing: Framing) -> tuple[int, int, int, int]:
    """The left, top, right and bottom of the centre crop."""

    def start(margin: int) -> int:
        return int(margin / 2) if framing.crop_rounds_down or margin < 0 else round(margin / 2)

    left, top = start(resized[0] - framing.width), start(resized[1] - framing.height)
    return left, top, left + framing.width, top + framing.height
