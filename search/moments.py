"""Where in a video a query matches: spans chosen from its score curve.

A span is judged by how far its mean score stands out from the rest of the curve, and by its length. Its position
plays no part, so a video played backwards gives the mirrored span. docs/figures.md says how the settings were chosen.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from reelseek.core.arrays import Array

CONTEXT_SECONDS = 24.0
"""How much of the curve on each side of the matching segments a span is set against."""

# Scores that differ by less than this are an unchanging scene's noise.
_NOISE = 0.015
# Things happen where the picture moves. This decides only between rows that score nearly alike.
_MOTION_WEIGHT = 0.1
_MOST_MOTION = 0.4
# A faint curve gets a span of about the usual length; a clear one overrules that.
_USUAL_SECONDS = 9.0
_LENGTH_TOLERANCE = 0.8
_CONTRAST_WEIGHT = 30.0
# No span crosses a row that lies this far below the best, both as a share of the curve's range and in score.
_GAP_SHARE = 0.6
_GAP_DROP = 0.08
# Where every occurrence is wanted, a shallower gap parts two of them.
_GAP_DROP_BETWEEN_OCCURRENCES = 0.06
# Another occurrence rises at least this share as far above the background as the best.
_OCCURRENCE_SHARE = 0.6
_MOST_EDGES = 64


@dataclass(frozen=True)
class Curve:
    """A stretch of a video's rows. A row stands for the time until the next, and the last until ``end_seconds``.

    Attributes:
        scores: How well each row matches, on the scale of a cosine.
        motion: From ``motion_of``.
    """

    seconds: Array
    scores: Array
    motion: Array
    end_seconds: float


class Span(NamedTuple):
    """``shortfall`` is how far its mean score lies below that of the best span."""

    start_seconds: float
    end_seconds: float
    shortfall: float = 0.0


class _Rows(NamedTuple):
    merit: float
    first: int
    stop: int


def motion_of(rows: Array) -> Array:
    """How far each unit row lies from the nearer of its two neighbours, so that a cut is not motion."""
    if len(rows) < 3:
        return np.zeros(len(rows))
    steps = np.sqrt(np.maximum(2 - 2 * np.einsum("nd,nd->n", rows[1:], rows[:-1]), 0))
    inner = np.minimum(steps[1:], steps[:-1])
    return np.concatenate([inner[:1], inner, inner[-1:]])


def spans_of(curve: Curve, start: float = 0.0, end: float = np.inf, *, every: bool = False) -> list[Span]:
    """The best span among those that overlap ``start`` to ``end``; with ``every``, then the other occurrences."""
    curve = _one_row_an_instant(curve)
    scores, edges = curve.scores, np.append(curve.seconds, max(curve.end_seconds, curve.seconds[-1]))
    first = max(int(curve.seconds.searchsorted(start, "right")) - 1, 0)
    stop = max(int(curve.seconds.searchsorted(end)), first + 1)
    peak, lowest = float(scores[first:stop].max()), float(scores.min())
    values = _bridged(scores) + _MOTION_WEIGHT * np.minimum(curve.motion, _MOST_MOTION)
    if values.max() - values.min() < _NOISE:
        return [Span(float(edges[first]), float(edges[stop]))]
    judge = _Judge(edges, values, first, stop)
    drop = max(_GAP_SHARE * (peak - lowest), _GAP_DROP_BETWEEN_OCCURRENCES if every else _GAP_DROP)
    runs = _runs(scores >= peak - drop)
    best = max(judge.best_in(*run) for run in runs if judge.reaches(*run))
    found = _occurrences(judge, scores, runs, best) if every else [best]
    level = scores[best.first : best.stop].mean()
    shortfalls = (max(float(level - scores[rows.first : rows.stop].mean()), 0) for rows in found)
    return [
        Span(float(edges[rows.first]), float(edges[rows.stop]), shortfall)
        for rows, shortfall in zip(found, shortfalls, strict=True)
    ]


def _one_row_an_instant(curve: Curve) -> Curve:
    """Where several cameras show one instant, the best of them counts."""
    fresh = curve.seconds[1:] > curve.seconds[:-1]
    if fresh.all():
        return curve
    firsts = np.flatnonzero(np.append(True, fresh))
    scores = np.maximum.reduceat(curve.scores, firsts)
    return Curve(curve.seconds[firsts], scores, np.zeros(len(firsts)), curve.end_seconds)


def _bridged(scores: Array) -> Array:
    """A row that misses may only have been taken at a bad instant, so it gains half of what a neighbour has more."""
    padded = np.concatenate([scores[:1], scores, scores[-1:]])
    return (scores + np.maximum(scores, np.maximum(padded[2:], padded[:-2]))) / 2


def _runs(mask: Array) -> list[tuple[int, int]]:
    """The first and stop of each run of true values."""
    padded = np.concatenate([[False], mask, [False]])
    changes = np.flatnonzero(padded[1:] != padded[:-1]).tolist()
    return list(zip(changes[::2], changes[1::2], strict=True))


@lru_cache(256)
def _choices(count: int) -> tuple[Array, Array]:
    """The firsts and stops of the spans to try among ``count`` rows: all, or an even grid if those are too many."""
    grid = np.linspace(0, count, min(count, _MOST_EDGES) + 1).round().astype(int)
    firsts, stops = np.triu_indices(len(grid), 1)
    return grid[firsts], grid[stops]


class _Judge:
    """Rates the spans of one curve. Only those that overlap the rows from ``first`` to ``stop`` count."""

    def __init__(self, edges: Array, values: Array, first: int, stop: int) -> None:
        self._first, self._stop, self._count = first, stop, len(values)
        self._row_seconds = max(float(edges[-1] - edges[0]) / len(values), 1e-3)
        self._totals = np.concatenate([[0], np.cumsum(values - values.mean())])

    def reaches(self, first: int, stop: int) -> bool:
        return first < self._stop and self._first < stop

    def best_in(self, first: int, stop: int) -> _Rows:
        firsts, stops = (first + offsets for offsets in _choices(stop - first))
        lengths = np.arange(1, stop - first + 1)
        # The two-sample t statistic of a span against the rest, with the noise of a second taken as fixed.
        scale = np.sqrt(self._row_seconds * self._count / (lengths * np.maximum(self._count - lengths, 1)))
        oddness = 2 * np.log1p((np.log(lengths * self._row_seconds / _USUAL_SECONDS) / _LENGTH_TOLERANCE) ** 2)
        sized = stops - firsts - 1
        merits = _CONTRAST_WEIGHT * scale[sized] * (self._totals[stops] - self._totals[firsts]) - oddness[sized]
        merits[(firsts >= self._stop) | (stops <= self._first)] = -np.inf
        best = merits.argmax()
        return _Rows(float(merits[best]), int(firsts[best]), int(stops[best]))


def _occurrences(judge: _Judge, scores: Array, runs: list[tuple[int, int]], best: _Rows) -> list[_Rows]:
    """The best span, then each that is nearly as good and that a dip parts from the others, strongest first."""
    background = float(np.quantile(scores, 0.25))
    rise = float(scores[best.first : best.stop].mean()) - background
    if rise < _NOISE:
        return [best]
    least = background + _OCCURRENCE_SHARE * rise
    found, waiting = [], [run for run in runs if judge.reaches(*run)]
    while waiting:
        first, stop = waiting.pop()
        rows = judge.best_in(first, stop)
        if rows != best and scores[rows.first : rows.stop].mean() < least:
            continue
        found.append(rows)
        dips = first + np.flatnonzero(scores[first:stop] < background + rise / 3)
        before, after = dips[dips < rows.first].max(initial=first), dips[dips >= rows.stop].min(initial=stop) + 1
        sides = (first, int(before)), (int(after), stop)
        waiting += [(begin, finish) for begin, finish in sides if begin < finish and judge.reaches(begin, finish)]
    return sorted(found, reverse=True)
