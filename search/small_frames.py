"""Stretches of a video as small square pictures, for comparing footage."""

import itertools
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from PIL import Image

from reelseek.core.arrays import Array
from reelseek.extract.media.footage import Footage, header_of
from reelseek.extract.media.preview import side_by_side
from reelseek.extract.media.seeking import on_show

FPS = 10
SIDE = 64

# A short video is read once for all its comparisons.
_WHOLE_UP_TO_SECONDS = 24
_STRETCHES_KEPT = 96


@dataclass(frozen=True)
class Stretch:
    """``(frames, SIDE, SIDE, 3) uint8`` pictures, ``FPS`` a second, squashed from ``aspect``: width over height."""

    frames: Array
    aspect: float
    start_seconds: float


class SmallFrames:
    """Reads stretches, and keeps the latest."""

    def __init__(self) -> None:
        self._read = lru_cache(_STRETCHES_KEPT)(_read)

    def between(self, footage: Footage, start: float, end: float) -> Stretch:
        """What lies within the video of that span, and at least one picture."""
        count = max(int(np.ceil(footage.duration_seconds * FPS - 0.01)), 1)
        first = min(max(round(start * FPS), 0), count - 1)
        stop = min(max(round(end * FPS), first + 1), count)
        if footage.duration_seconds > _WHOLE_UP_TO_SECONDS:
            return self._read(footage, first, stop)
        whole = self._read(footage, 0, count)
        return Stretch(whole.frames[first:stop], whole.aspect, first / FPS)


def _read(footage: Footage, first: int, stop: int) -> Stretch:
    """The last picture is held for as long as the video goes on."""
    frames, last = np.empty((stop - first, SIDE, SIDE, 3), np.uint8), None
    shown = on_show(footage, header_of(footage), first / FPS, 1 / FPS)
    for number, pictures in enumerate(itertools.islice(shown, len(frames))):
        if pictures != last:
            last, image = pictures, side_by_side(pictures, 2 * SIDE)
            small = np.asarray(image.resize((SIDE, SIDE), Image.Resampling.BILINEAR))
        frames[number] = small
    frames[number:] = small
    return Stretch(frames, sum(picture.size[0] / picture.size[1] for picture in pictures), first / FPS)
