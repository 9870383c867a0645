"""Finding when and where the writing in a picture may have changed, so that nothing else is read."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from PIL import Image
from scipy import ndimage

from reelseek.core.arrays import Array
from reelseek.extract.media.picture import Showable
from reelseek.extract.media.reading import Source

LOOKS_A_SECOND = 2
LONGEST_SIDE = 1920
"""Larger pictures are shrunk to this before they are read."""

_WATCHED_SIDE = 640
_CELL = 8
_MARGIN_CELLS = 3
_STROKE_LEVELS, _BOLD_LEVELS = 24, 64
_NOISE_LEVELS = 10
_PIXELS_OF_A_MARK, _PIXELS_OF_A_MOVE, _PIXELS_OF_A_LETTER = 4, 8, 8
_CELLS_OF_A_LINE = 4
# A cell is restless for a few seconds after it has moved in two looks of the last few.
_UNREST_RATE, _RESTLESS = 0.1, 0.12
_SECONDS_BETWEEN_READINGS = 1.0
# Credits that roll and signs filmed by hand never hold still, so much movement is read at this pace.
_SECONDS_BETWEEN_MOVING_READINGS = 2.0
_MOVING_SHARE = 0.08


@dataclass(frozen=True)
class Change:
    """What the picture has shown since ``seconds`` between the rows ``top`` and ``bottom``.

    Attributes:
        pixels: RGB, from the row ``pixels_top``. They have a margin, so that a line at the band's edge is whole.
    """

    seconds: float
    top: int
    bottom: int
    pixels: Array
    pixels_top: int = 0


def looks_at(source: Source, per_second: float, from_seconds: float = 0.0) -> Iterator[tuple[Array, Showable]]:
    """Each picture that is on show at some of the evenly spaced instants, with those instants."""
    instants = np.arange(np.ceil(from_seconds * per_second), source.timeline.duration_seconds * per_second) / per_second
    numbers, firsts = np.unique(source.timeline.showing_at(instants), return_index=True)
    pictures = source.pictures(numbers) if len(numbers) else ()
    for times, (_, picture) in zip(np.split(instants, firsts[1:]), pictures, strict=False):
        yield times, picture


def shrunk(picture: Showable, longest_side: int) -> Image.Image:
    width, height = picture.size
    scale = min(longest_side / max(width, height), 1)
    size = max(round(width * scale), 1), max(round(height * scale), 1)
    return picture.image(size).resize(size, Image.Resampling.BILINEAR)


def changes_in(source: Source, from_seconds: float = 0.0) -> Iterator[Change]:
    """Writing is strokes that hold still, so a change counts once it has lasted from one look to the next."""
    watch, earlier_seconds = None, from_seconds
    for times, picture in looks_at(source, LOOKS_A_SECOND, from_seconds):
        strokes = _strokes(picture)
        if watch is None or watch.shape != strokes.shape:
            watch = _Watch(strokes)
        # A held picture needs looks enough to be read, and no more.
        for seconds in times[:4].tolist():
            if rows := watch.changed_rows(strokes, seconds):
                yield _band_of(picture, earlier_seconds, *rows)
            earlier_seconds = seconds
        earlier_seconds = float(times[-1])


def _band_of(picture: Showable, seconds: float, watched_top: int, watched_bottom: int) -> Change:
    pixels = np.asarray(shrunk(picture, LONGEST_SIDE))
    scale = max(max(pixels.shape[:2]) / _WATCHED_SIDE, 1)
    top, bottom, margin = (round(scale * rows) for rows in (watched_top, watched_bottom, _MARGIN_CELLS * _CELL))
    first = max(top - margin, 0)
    return Change(seconds, top, bottom, pixels[first : bottom + margin], first)


def _strokes(picture: Showable) -> Array:
    """How the brightness steps from left to right, padded to whole cells."""
    grey = np.asarray(shrunk(picture, _WATCHED_SIDE).convert("L"), np.int16)
    grey = np.pad(grey, [(0, -grey.shape[0] % _CELL), (1, 1 + -grey.shape[1] % _CELL)], "edge")
    return grey[:, 2:] - grey[:, :-2]


def _cells_with(pixels: Array, least: int) -> Array:
    rows = pixels.view(np.uint8).reshape(-1, _CELL, pixels.shape[1]).sum(1, dtype=np.uint8)
    return rows.reshape(len(rows), -1, _CELL).sum(2) >= least


def _in_rows_of(cells: Array, length: int) -> Array:
    """The cells that lie in a horizontal run of at least this length."""
    return ndimage.binary_opening(cells, np.ones((1, length), bool))


class _Watch:
    """Remembers the strokes as they were last seen and as they were last read, and which cells keep moving."""

    def __init__(self, first: Array) -> None:
        self.shape = first.shape
        self._seen, self._read = first, np.zeros_like(first)
        self._read_seconds = self._writing_seconds = -np.inf
        self._unrest = np.zeros((len(first) // _CELL, first.shape[1] // _CELL))
        self._is_unlike = False

    def changed_rows(self, strokes: Array, seconds: float) -> tuple[int, int] | None:
        """The top and bottom of the band to read now."""
        moves, self._seen = np.abs(strokes - self._seen) > _NOISE_LEVELS, strokes
        moving = _cells_with(moves, _PIXELS_OF_A_MOVE)
        self._unrest += _UNREST_RATE * (moving - self._unrest)
        difference = np.abs(strokes - self._read)
        differing = _cells_with(difference > _STROKE_LEVELS, _PIXELS_OF_A_MARK)
        written = self._new_writing(np.where(moves, 0, difference), moving)
        # One look at a very different picture may be the middle of a cut or a fade, so it takes two.
        was_unlike, self._is_unlike = self._is_unlike, differing.mean() > _MOVING_SHARE
        if written.any() and seconds - self._writing_seconds >= _SECONDS_BETWEEN_READINGS:
            self._writing_seconds = seconds
        elif not (was_unlike and self._is_unlike and seconds - self._read_seconds >= _SECONDS_BETWEEN_MOVING_READINGS):
            return None
        rows = np.flatnonzero((differing if self._is_unlike else written).any(1))
        top, bottom = _CELL * max(int(rows[0]) - 1, 0), _CELL * (int(rows[-1]) + 2)
        self._read[top:bottom], self._read_seconds, self._is_unlike = strokes[top:bottom], seconds, False
        return top, bottom

    def _new_writing(self, steady_difference: Array, moving: Array) -> Array:
        """Where the picture is calm, any new mark. Amid footage, such as a speaker's camera, only a bold line."""
        restless = ndimage.binary_dilation((self._unrest > _RESTLESS) | moving, iterations=2)
        marks = _cells_with(steady_difference > _STROKE_LEVELS, _PIXELS_OF_A_MARK) & ~restless
        bold = _cells_with(steady_difference > _BOLD_LEVELS, _PIXELS_OF_A_LETTER)
        return marks | _in_rows_of(bold, _CELLS_OF_A_LINE)
