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
_STROKE_LEVELS = 24
_NOISE_LEVELS = 10
_PIXELS_OF_A_MARK = 4
_SECONDS_BETWEEN_READINGS = 1.0
# Credits that roll and signs filmed by hand never hold still, so much movement is read at this pace.
_SECONDS_BETWEEN_MOVING_READINGS = 2.0
_MOVING_SHARE = 0.08

Box = tuple[int, int, int, int]
"""Left, top, right and bottom."""


@dataclass(frozen=True)
class Change:
    """What a part of the picture has shown since ``seconds``. ``box`` places the RGB ``pixels`` in the picture."""

    seconds: float
    box: Box
    pixels: Array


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
            if shares := watch.changed_part(strokes, seconds):
                image = shrunk(picture, LONGEST_SIDE)
                left, top, right, bottom = np.round(np.array(shares) * (2 * image.size)).astype(int).tolist()
                box = left, top, right, bottom
                yield Change(earlier_seconds, box, np.asarray(image.crop(box)))
            earlier_seconds = seconds
        earlier_seconds = float(times[-1])


def _strokes(picture: Showable) -> Array:
    """How the brightness steps from left to right, padded to whole cells."""
    grey = np.asarray(shrunk(picture, _WATCHED_SIDE).convert("L"), np.int16)
    grey = np.pad(grey, [(0, -grey.shape[0] % _CELL), (1, 1 + -grey.shape[1] % _CELL)], "edge")
    return grey[:, 2:] - grey[:, :-2]


def _cells_with(pixels: Array, least: int) -> Array:
    rows = pixels.view(np.uint8).reshape(-1, _CELL, pixels.shape[1]).sum(1, dtype=np.uint8)
    return rows.reshape(len(rows), -1, _CELL).sum(2) >= least


class _Watch:
    """Remembers the strokes as they were last seen, and as they were last read."""

    def __init__(self, first: Array) -> None:
        self.shape = first.shape
        self._seen, self._read, self._read_seconds = first, np.zeros_like(first), -np.inf

    def changed_part(self, strokes: Array, seconds: float) -> tuple[float, ...] | None:
        """The box to read now, in shares of the picture's width and height."""
        seen, self._seen = self._seen, strokes
        waited = seconds - self._read_seconds
        if waited < _SECONDS_BETWEEN_READINGS:
            return None
        differs = np.abs(strokes - self._read) > _STROKE_LEVELS
        changed = _cells_with(differs, _PIXELS_OF_A_MARK)
        if changed.mean() < _MOVING_SHARE or waited < _SECONDS_BETWEEN_MOVING_READINGS:
            moving = np.abs(strokes - seen) > _NOISE_LEVELS
            changed = _cells_with(differs & ~moving, _PIXELS_OF_A_MARK) & ~_cells_with(moving, _CELL * _CELL // 4)
        if not changed.any():
            return None
        marked = _cells_with(np.maximum(np.abs(strokes), np.abs(self._read)) > _STROKE_LEVELS, 2)
        top, bottom, left, right = (_CELL * cells for cells in _around_whole_marks(changed, marked))
        self._read[top:bottom, left:right], self._read_seconds = strokes[top:bottom, left:right], seconds
        height, width = self.shape
        return left / width, top / height, right / width, bottom / height


def _around_whole_marks(changed: Array, marked: Array) -> tuple[int, int, int, int]:
    """The top, bottom, left and right of the least box of cells that has every change and cuts no line of writing."""
    # The margin joins the words of a line, and gives the reader some background.
    labels, _ = ndimage.label(ndimage.binary_dilation(marked | changed, np.ones((3, 7), bool)))
    inside = changed
    while True:
        touched = np.isin(labels, labels[inside]) & (labels > 0)
        [(rows, columns)] = ndimage.find_objects(touched.view(np.uint8))
        boxed = np.zeros_like(changed)
        boxed[rows, columns] = True
        if np.array_equal(boxed, inside):
            return rows.start, rows.stop, columns.start, columns.stop
        inside = boxed
