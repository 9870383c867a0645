"""Whether two stretches of video are the same footage, judged on small pictures.

One camera's recordings share their background, and a copy may have bars, a logo or a turn. So the background only
says how one picture lies in the other. What decides is whether the same things change, in the same places and times.
"""

from enum import Enum
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from reelseek.core.arrays import Array
from reelseek.search.small_frames import FPS, SIDE, Stretch

_CELLS = 24
_SAMPLE_STEP = 4
_ZOOMS = np.geomspace(1, 0.6, 33).tolist()
# A picture is taken to fill its frame, or to touch two sides of it, unless a smaller one fits better by this much.
_PLAIN_BONUS = 0.03
# In levels of 255.
_NOISE = 1.5
_FLAT = 3.0
_CLEAR_CHANGE = 4.0
_OTHER_LOOK = 12.0
_MOST_BRIGHTER = 20.0
_LARGEST_LOGO = 0.2
_FEWEST_CELLS = 1.0
_SPOT_CELLS = 3
# Nearly all copies score 0.97 or more. Two takes that open with the same swing of exposure have reached 0.82.
_SAME_CHANGE = 0.9
_MOST_CLASHING = 0.04


class Finding(Enum):
    """``STILL``: they look alike, and too little happens in either to tell more."""

    DIFFERENT = 0
    STILL = 1
    SAME = 2


class _Box(NamedTuple):
    """The middle of a picture, in shares of its sides."""

    width: float = 1.0
    height: float = 1.0


class Layout(NamedTuple):
    """The part of each picture that the other shows. ``turn`` numbers the eight ways to turn and mirror the first."""

    first: _Box
    second: _Box
    turn: int


class Comparison(NamedTuple):
    """How two stretches compare.

    Attributes:
        other_look: The share of the picture that looks different throughout, as a logo does.
        shift_seconds: What to add to the first video's times to get the second's.
    """

    finding: Finding
    other_look: float
    shift_seconds: float
    layout: Layout


@lru_cache(1024)
def _shrinking(share: float) -> Array:
    """``(_CELLS, SIDE)`` weights that average the middle ``share`` of a line into cells."""
    centres = SIDE * (0.5 + share * ((np.arange(_CELLS) + 0.5) / _CELLS - 0.5))
    reach = max(share * SIDE / _CELLS, 1)
    weights = (1 - np.abs(np.arange(SIDE) + 0.5 - centres[:, None]) / reach).clip(0)
    # Pixels that straddle the edge are partly bar.
    weights[:, np.abs(np.arange(SIDE) + 0.5 - SIDE / 2) > max(share * SIDE / 2 - 0.4, 1)] *= 1e-3
    return (weights / weights.sum(1, keepdims=True)).astype(np.float32)


def _cells(pictures: Array, box: _Box) -> Array:
    """``(..., SIDE, SIDE)`` to ``(..., _CELLS, _CELLS)``."""
    return _shrinking(round(box.height, 3)) @ pictures @ _shrinking(round(box.width, 3)).T


def _turned(cells: Array, turn: int) -> Array:
    return np.rot90(cells[..., ::-1] if turn >= 4 else cells, turn % 4, (-2, -1))


def _boxes(aspect: float, inner_aspect: float) -> list[_Box]:
    """Where a picture of ``inner_aspect`` may lie: stretched to fill the frame, touching two sides, or smaller."""
    fitted = _Box(min(inner_aspect / aspect, 1), min(aspect / inner_aspect, 1))
    return [_Box(), *(_Box(fitted.width * zoom, fitted.height * zoom) for zoom in _ZOOMS)]


def _best_layout(first: Array, second: Array, first_aspect: float, second_aspect: float) -> Layout:
    """From two mean pictures. Either may have the bars."""
    layouts, misfits = [], []
    for turns in ((0, 2, 4, 6), (1, 3, 5, 7)):
        power = -1 if turns[0] else 1
        in_first, in_second = _boxes(first_aspect, second_aspect**power), _boxes(second_aspect, first_aspect**power)
        pairs = [(box, _Box()) for box in in_first] + [(_Box(), box) for box in in_second]
        ones = np.array([_cells(first, box) for box in in_first])
        others = np.array([_cells(second, box) for box in in_second])
        bonus = np.tile(np.where(np.arange(len(in_first)) < 2, _PLAIN_BONUS, 0), 2)
        for turn in turns:
            turned = _turned(ones, turn)
            differences = np.concatenate([turned - others[0], turned[0] - others])
            differences -= differences.mean((1, 2), keepdims=True).clip(-_MOST_BRIGHTER, _MOST_BRIGHTER)
            # The root keeps a logo from outweighing the rest of the picture.
            misfits.append(np.sqrt(np.abs(differences) + 1).mean((1, 2)) - bonus)
            layouts += [Layout(one, other, turn) for one, other in pairs]
    return layouts[int(np.concatenate(misfits).argmin())]


def _planes(frames: Array) -> Array:
    return np.moveaxis(frames, -1, 1).astype(np.float32, order="C")


def _mean_picture(frames: Array) -> Array:
    return frames.mean(0, np.float32).mean(-1)


def is_blank(stretch: Stretch) -> bool:
    """Whether it is an empty black, grey or white throughout."""
    return bool(stretch.frames[::_SAMPLE_STEP].std(dtype=np.float32) < _FLAT)


def compare(first: Stretch, second: Stretch, layout: Layout | None = None) -> Comparison:
    """At the place in the second stretch where the first fits best, and in the best layout unless that is known."""
    count = min(len(first.frames), len(second.frames))
    numbers = np.unique(np.append(np.arange(0, count, _SAMPLE_STEP), count - 1))
    samples, frames = first.frames[numbers], _planes(second.frames)

    def layout_for(seen: Array) -> Layout:
        return layout or _best_layout(_mean_picture(samples), _mean_picture(seen), first.aspect, second.aspect)

    def fitted(tried: Layout) -> tuple[Comparison, Array]:
        ones, others = _turned(_cells(_planes(samples), tried.first), tried.turn), _cells(frames, tried.second)
        shift, chosen = _best_shift(ones.reshape(len(ones), -1), others.reshape(len(others), -1), numbers)
        shift_seconds = second.start_seconds + shift / FPS - first.start_seconds
        return Comparison(*_judged(ones, others[chosen]), shift_seconds, tried), second.frames[chosen]

    # The layout shows more clearly once the times are known, and the other way round.
    rough, seen = fitted(layout_for(second.frames[::2]))
    better = rough.layout if rough.finding == Finding.SAME else layout_for(seen)
    return rough if better == rough.layout else fitted(better)[0]


def _best_shift(samples: Array, frames: Array, numbers: Array) -> tuple[int, Array]:
    """The shift at which the samples change most like the frames, and the frame for each sample.

    Frame rates differ, so a sample may take the frame beside its own.
    """
    changes, frames = samples - samples.mean(0), frames - frames.mean(0)
    places = np.arange(len(frames) - numbers[-1])[:, None] + numbers
    products, overlaps = changes @ frames.T, frames @ frames.T
    spreads = np.diag(overlaps)[places].sum(1) - overlaps[places[:, None], places[..., None]].mean(1).sum(1)
    shift = int((products[np.arange(len(numbers)), places].sum(1) / np.sqrt(spreads.clip(1))).argmax())
    near = (places[shift][:, None] + [0, -1, 1]).clip(0, len(frames) - 1)
    misses = frames[near] - frames[places[shift]].mean(0) - changes[:, None]
    return shift, near[np.arange(len(near)), np.einsum("snd,snd->sn", misses, misses).argmin(1)]


def _judged(ones: Array, others: Array) -> tuple[Finding, float]:
    """Of two ``(samples, 3, _CELLS, _CELLS)`` that lie on each other: the finding, and ``other_look``."""
    differences = ones.mean(0) - others.mean(0)
    differences -= np.median(differences, (1, 2), keepdims=True).clip(-_MOST_BRIGHTER, _MOST_BRIGHTER)
    unlike = np.abs(differences).max(0) > _OTHER_LOOK
    other_look, own, seen = float(unlike.mean()), _changes(ones, ~unlike), _changes(others, ~unlike)
    own_energy, energy, missed = (np.square(change).mean((0, 1)) for change in (own, seen, own - seen))
    under_logo = unlike & (np.minimum(own_energy, energy) < _NOISE**2) & (other_look < _LARGEST_LOGO)
    # A large change counts little more than a clear one, so that a shared one cannot hide those that differ.
    excess = np.where(under_logo, 0, np.maximum(own_energy, energy) - _NOISE**2).clip(0)
    changing = excess / (excess + _CLEAR_CHANGE**2)
    alike = (1 - (missed - _NOISE**2 / 2).clip(0) / (own_energy + energy + 1e-6)).clip(0)
    changes_differ = changing.sum() >= _FEWEST_CELLS and np.average(alike, weights=changing) < _SAME_CHANGE
    # A logo hides changes, but adds none that clash with the other video's.
    in_both = np.minimum(own_energy, energy) > _CLEAR_CHANGE**2
    clashes = np.count_nonzero(in_both & (alike < 0.5)) > max(_MOST_CLASHING * in_both.sum(), _SPOT_CELLS)
    if changes_differ or clashes or other_look > max(_LARGEST_LOGO, changing.mean()):
        return Finding.DIFFERENT, other_look
    # A clock or a blinking cursor changes alike in any two recordings, but only in one spot.
    busiest_spot = sliding_window_view(changing, (_SPOT_CELLS, _SPOT_CELLS)).sum((2, 3)).max()
    return Finding.SAME if changing.sum() - busiest_spot >= _FEWEST_CELLS else Finding.STILL, other_look


def _changes(cells: Array, plain: Array) -> Array:
    """How each picture differs from the mean one. A change of light or exposure is taken out of the ``plain`` cells."""
    look = cells.mean(0)
    changes = cells - look
    if not plain.any() or look[:, plain].std(1).max() < _FLAT:
        return changes
    pattern, own = look[:, plain] - look[:, plain].mean(1, keepdims=True), changes[..., plain]
    gains = (own * pattern).sum(2, keepdims=True) / (np.square(pattern).sum(1, keepdims=True) + 1)
    changes[..., plain] = own - own.mean(2, keepdims=True) - gains * pattern
    return changes
