"""Where in a video a query matches: spans chosen from its score curve.

A span is judged by how far its mean score stands out from the rest of the curve, and by its length. Its position
plays no part, so a video played backwards gives the mirrored span. docs/figures.md says how the settings were chosen.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from reelseek.core.arrays import Array, offsets_of, slices
from reelseek.search.curves import Curves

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
_GAP_DROP_BETWEEN_OCCURRENCES = 0.04
# Another occurrence rises at least this share as far above the background as the best.
_OCCURRENCE_SHARE = 0.6
# Spans start and end on a grid no finer than this, because every pair of its points is tried.
_SHORTEST_CELL_SECONDS = 0.25
_MOST_CELLS = 128
_CURVES_A_BLOCK = 32


class _Cells(NamedTuple):
    """Curves side by side, as ``(curves, cells)`` arrays. One with fewer cells than the rest repeats its last."""

    counts: Array
    cell_seconds: Array
    starts: Array
    ends: Array
    scores: Array
    motion: Array


def best_spans(curves: Curves, anchors: Array, *, confined: bool = False) -> Array:
    """For each curve, its best span among those that overlap its anchor or, if ``confined``, lie within it.

    Anchors and spans are ``SEGMENT`` records. Where a curve is empty or flat, the span is the anchor.
    """
    spans, readable = anchors.copy(), np.flatnonzero(curves.counts > 1)
    by_length = readable[np.argsort(curves.counts[readable], kind="stable")]
    for part in slices(len(by_length), _CURVES_A_BLOCK):
        block = by_length[part]
        spans[block] = _best_spans(_cells_of(curves.take(block)), anchors[block], confined)
    return spans


def _cells_of(curves: Curves) -> _Cells:
    """Rows that fall into one cell, as those of several cameras do, count as the best of them."""
    offsets, owners, seconds = offsets_of(curves.counts), curves.owners, curves.seconds
    lengths = seconds[offsets[1:] - 1] - seconds[offsets[:-1]]
    cell_of = seconds // np.maximum(lengths / _MOST_CELLS, _SHORTEST_CELL_SECONDS)[owners]
    firsts = np.flatnonzero((np.diff(cell_of, prepend=-1) != 0) | (np.diff(owners, prepend=-1) != 0))
    lasts = np.append(firsts[1:], len(seconds)) - 1
    counts = np.bincount(owners[firsts])
    cells = offsets_of(counts)[:-1, None] + np.minimum(np.arange(counts.max()), counts[:, None] - 1)
    # A row's motion is its step to the nearer of its neighbours, so that a cut is not motion.
    motion = np.minimum(np.minimum(curves.steps, np.append(curves.steps[1:], [np.inf])), _MOST_MOTION)
    return _Cells(
        counts=counts[:, None],
        cell_seconds=np.maximum(lengths / np.maximum(counts - 1, 1), _SHORTEST_CELL_SECONDS)[:, None],
        starts=curves.starts[firsts][cells],
        ends=curves.ends[lasts][cells],
        scores=np.maximum.reduceat(curves.scores, firsts)[cells],
        motion=np.minimum.reduceat(motion, firsts)[cells],
    )


def _best_spans(cells: _Cells, anchors: Array, confined: bool) -> Array:
    scores, numbers = cells.scores, np.arange(cells.scores.shape[1])
    real = numbers < cells.counts
    middles = np.minimum((cells.starts + cells.ends) / 2, cells.starts + cells.cell_seconds / 2)
    outside = np.maximum(anchors["start"][:, None] - middles, middles - anchors["end"][:, None]).clip(0)
    anchored = real & (outside == outside.min(1, keepdims=True))
    peaks = np.where(anchored, scores, -np.inf).max(1, keepdims=True)
    drops = np.maximum(_GAP_SHARE * (peaks - scores.min(1, keepdims=True)), _GAP_DROP)
    usable = (anchored if confined else real) & (scores >= peaks - drops)
    values = _bridged(scores) + _MOTION_WEIGHT * cells.motion
    lengths = numbers + 1
    allowed = (lengths > _cells_until(anchored)[..., None]) & (lengths <= _cells_until(~usable)[..., None])
    best = np.where(allowed, _merits(cells, values, real), -np.inf).reshape(len(scores), -1).argmax(1)
    firsts, further = np.divmod(best, len(numbers))
    spans, changing = anchors.copy(), np.flatnonzero(np.ptp(np.where(real, values, values[:, :1]), axis=1) >= _NOISE)
    spans["start"][changing] = cells.starts[changing, firsts[changing]]
    spans["end"][changing] = cells.ends[changing, (firsts + further)[changing]]
    return spans


def _bridged(scores: Array) -> Array:
    """A row that misses may only have been taken at a bad instant, so it gains half of what a neighbour has more."""
    padded = np.hstack([scores[:, :1], scores, scores[:, -1:]])
    return (scores + np.maximum(scores, np.maximum(padded[:, 2:], padded[:, :-2]))) / 2


def _cells_until(mask: Array) -> Array:
    """For each cell, how far it is to the next true one from there on, or to the end."""
    numbers = np.arange(mask.shape[1])
    return np.minimum.accumulate(np.where(mask, numbers, len(numbers))[:, ::-1], 1)[:, ::-1] - numbers


def _merits(cells: _Cells, values: Array, real: Array) -> Array:
    """``(curves, first cell, length - 1)``."""
    count, counts = values.shape[1], cells.counts
    means = np.where(real, values, 0).sum(1, np.float64, keepdims=True) / counts
    totals = np.zeros((len(values), 2 * count), np.float32)
    totals[:, 1 : count + 1] = np.cumsum(values - means, 1)
    lengths = np.arange(1, count + 1)
    # The two-sample t statistic of a span against the rest, with the noise of a second taken as fixed.
    scales = _CONTRAST_WEIGHT * np.sqrt(cells.cell_seconds * counts / (lengths * np.maximum(counts - lengths, 1)))
    oddness = 2 * np.log1p((np.log(lengths * cells.cell_seconds / _USUAL_SECONDS) / _LENGTH_TOLERANCE) ** 2)
    merits = sliding_window_view(totals[:, 1:], count, 1) - totals[:, :count, None]
    merits *= scales.astype(np.float32)[:, None]
    merits -= oddness.astype(np.float32)[:, None]
    return merits


def occurrences(curve: Curves, start: float, end: float) -> list[tuple[float, float, float]]:
    """The stretches of one curve that match nearly as well as it does from ``start`` to ``end``, with dips between.

    Returns:
        The start and end of each, and how far its peak falls short: the given one first, then the strongest first.
    """
    anchored = np.flatnonzero((curve.ends > start) & (curve.starts < end))
    if not len(anchored):
        return [(start, end, 0.0)]
    # Several cameras' rows of one instant count as the best of them.
    instants = np.flatnonzero(np.diff(curve.seconds, prepend=-1) > 0)
    scores = np.repeat(np.maximum.reduceat(curve.scores, instants), np.diff(instants, append=len(curve.scores)))
    summit = anchored[scores[anchored].argmax()]
    rise = scores[summit] - np.quantile(scores, 0.25)
    high = scores >= scores[summit] - max(_GAP_SHARE * rise, _GAP_DROP_BETWEEN_OCCURRENCES)
    firsts, stops = np.flatnonzero(np.diff(high, prepend=False, append=False)).reshape(-1, 2).T
    shortfalls = scores[summit] - np.maximum.reduceat(scores, firsts)
    order = np.lexsort((shortfalls, (summit < firsts) | (stops <= summit)))
    kept = order[shortfalls[order] <= max((1 - _OCCURRENCE_SHARE) * rise, _NOISE)]
    found = curve.starts[firsts[kept]], curve.ends[stops[kept] - 1], shortfalls[kept].clip(0)
    return list(zip(*(column.tolist() for column in found), strict=True))
