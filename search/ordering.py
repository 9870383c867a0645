"""Moments in which several things happen in order."""

from collections.abc import Sequence

import numpy as np

from reelseek.core.arrays import Array, offsets_of
from reelseek.search.curves import curves_of
from reelseek.search.hits import Moment
from reelseek.search.moments import best_spans
from reelseek.search.options import MOST_HITS, SearchOptions
from reelseek.search.pipeline import Pipeline
from reelseek.search.query import Query
from reelseek.search.scorer import Scorer
from reelseek.store.segments import SEGMENT

REACH_SECONDS = 60.0
"""How far on each side of a segment that matches one step the others are looked for."""
_FEWEST_PROPOSALS = 32


def moments_in_order(
    pipeline: Pipeline[Scorer], steps: Sequence[Array], options: SearchOptions
) -> tuple[list[Moment], Array]:
    """The ``k`` best, and their steps' own spans as ``(moments, steps)`` segments."""
    scorer, stretches = pipeline.corpus, _proposed(pipeline, steps, options)
    curves = [curves_of(scorer, step, stretches) for step in steps]
    offsets, seconds, found = offsets_of(curves[0].counts), curves[0].seconds, []
    for number, stretch in enumerate(stretches):
        rows = slice(offsets[number], offsets[number + 1])
        if rows.stop - rows.start >= len(steps):
            score, chosen = _best_in_order([_smoothed(curve.scores[rows]) for curve in curves])
            found.append((score, stretch, seconds[rows][chosen]))
    found.sort(key=lambda each: -each[0])
    kept = _apart(found, options)
    spans = np.empty((len(kept), len(steps)), SEGMENT)
    for number, step in enumerate(steps):
        spans[:, number] = _spans_of_step(scorer, step, number, kept)
    moments = [
        Moment(int(own["key"][0]), float(own["start"][0]), float(own["end"][-1]), score)
        for (score, _, _), own in zip(kept, spans, strict=True)
    ]
    return moments, spans


_Found = tuple[float, Array, Array]
"""A score, the stretch that it was found in, and the time of each step."""


def _proposed(pipeline: Pipeline[Scorer], steps: Sequence[Array], options: SearchOptions) -> Array:
    """Stretches around the segments that match any one step, or all at once."""
    count = min(max(2 * options.k, _FEWEST_PROPOSALS), MOST_HITS)
    wide = SearchOptions.of({**vars(options), "k": count})
    rows = np.concatenate([pipeline.ranked(Query("", vector), wide)[0] for vector in (np.mean(steps, 0), *steps)])
    stretches = np.empty(len(rows), SEGMENT)
    stretches["key"] = rows["key"]
    # On a grid, so that neighbouring segments share a stretch.
    stretches["start"] = np.maximum(np.floor(rows["start"] / REACH_SECONDS - 1) * REACH_SECONDS, 0)
    stretches["end"] = np.ceil(rows["end"] / REACH_SECONDS + 1) * REACH_SECONDS
    return np.unique(stretches)


def _smoothed(scores: Array) -> Array:
    """One lucky frame is not a step."""
    return np.convolve(np.pad(scores, 1, "edge"), [0.25, 0.5, 0.25], "valid")


def _best_in_order(curves: Sequence[Array]) -> tuple[float, list[int]]:
    """A row for each step, each later than the last. One strong step cannot make up for another that is absent."""
    totals = [curves[0]]
    for scores in curves[1:]:
        totals.append(scores + np.append([-np.inf], np.maximum.accumulate(totals[-1])[:-1]))
    rows = [int(totals[-1].argmax())]
    for earlier in reversed(totals[:-1]):
        rows.insert(0, int(earlier[: rows[0]].argmax()))
    chosen = [scores[row] for scores, row in zip(curves, rows, strict=True)]
    return float(np.mean(chosen) + np.min(chosen)) / 2, rows


def _apart(found: list[_Found], options: SearchOptions) -> list[_Found]:
    """The best of each video or, with ``all_moments``, all that do not overlap a better one."""
    kept: list[_Found] = []
    taken: dict[int, list[Array]] = {}
    for each in found:
        times, earlier = each[2], taken.setdefault(int(each[1]["key"]), [])
        is_clear = all(times[-1] < other[0] or other[-1] < times[0] for other in earlier)
        if len(kept) < options.k and (not earlier or (options.all_moments and is_clear)):
            kept.append(each)
            earlier.append(times)
    return kept


def _spans_of_step(scorer: Scorer, step: Array, number: int, found: list[_Found]) -> Array:
    """Each is the best around the step's time, and stays between the times of its neighbours."""
    between, anchors = np.empty((2, len(found)), SEGMENT)
    for place, (_, stretch, times) in enumerate(found):
        bounds = [stretch["start"], *times, stretch["end"]]
        between[place] = stretch["key"], bounds[number], bounds[number + 2]
        anchors[place] = stretch["key"], times[number], np.nextafter(np.float32(times[number]), np.inf)
    return best_spans(curves_of(scorer, step, between), anchors)
