"""From scored segments to moments: one for each video or occurrence, with the span that matches best."""

from bisect import insort
from dataclasses import replace

import numpy as np

from reelseek.core.arrays import Array, slices
from reelseek.search.corpus import StoredCorpus
from reelseek.search.curves import Curves, curves_of
from reelseek.search.hits import Moment
from reelseek.search.moments import CONTEXT_SECONDS, best_spans, occurrences
from reelseek.search.options import SearchOptions
from reelseek.search.query import Query
from reelseek.store.segments import SEGMENT

# A neighbouring segment continues a moment if it scores within this share of the range among those fetched.
_MERGE_DROP = 0.5
# Deep enough to be a gap that no span crosses.
_OWN_DROP = 0.1
_MOMENTS_A_BLOCK = 128
_SOURCES_TRIED = 32
# The best videos are read from end to end for their other occurrences, until so many rows have been.
_MOST_ROWS_READ_WHOLE = 100_000


def moments_of(corpus: StoredCorpus, query: Query, rows: Array, scores: Array, options: SearchOptions) -> list[Moment]:
    """The ``k`` best moments, given segments best first."""
    moments = _one_a_video(rows, scores, options.k)
    if options.all_moments:
        moments = _every_occurrence(corpus, query, moments, options.k)
    for part in slices(len(moments), _MOMENTS_A_BLOCK):
        anchors = _segments(moments[part])
        spans = best_spans(_curves(corpus, query, _widened(anchors)), anchors, confined=options.all_moments)
        for moment, (_, start, end) in zip(moments[part], spans.tolist(), strict=True):
            moment.start, moment.end = start, end
    if query.example is None or len(query.example.frames) < 2:
        return moments
    from reelseek.search.excerpts import sources_among

    sources = sources_among(corpus, query, query.example, _one_a_video(rows, scores, _SOURCES_TRIED))
    return _with_sources(moments, sources, options)


def _with_sources(moments: list[Moment], sources: list[Moment], options: SearchOptions) -> list[Moment]:
    """The place that an example was cut from stands in for what was found in that video, or at that time in it."""
    for source in sources:
        moments = [
            moment
            for moment in moments
            if moment.key != source.key
            or (options.all_moments and (moment.end <= source.start or source.end <= moment.start))
        ]
    return sorted([*sources, *moments], key=lambda moment: -moment.score)[: options.k]


def _one_a_video(rows: Array, scores: Array, k: int) -> list[Moment]:
    """Each video's best segment, merged with its strong neighbours."""
    moments: dict[int, Moment] = {}
    strong = []
    slack = _MERGE_DROP * float(scores[0] - scores[:32][-1]) if len(scores) else 0.0
    for (key, start, end), score in zip(rows[["key", "start", "end"]].tolist(), scores.tolist(), strict=True):
        if key not in moments and len(moments) < k:
            moments[key] = Moment(key, start, end, score)
        elif key in moments and score >= moments[key].score - slack:
            strong.append((abs(start - moments[key].start), key, start, end))
    for _, key, start, end in sorted(strong):
        moment = moments[key]
        if start < moment.end and moment.start < end:
            moment.start, moment.end = min(moment.start, start), max(moment.end, end)
    return list(moments.values())


def _every_occurrence(corpus: StoredCorpus, query: Query, moments: list[Moment], k: int) -> list[Moment]:
    """The ``k`` best. An occurrence scores as its video does, less what its curve falls short by."""
    found, rows_read = list[Moment](), 0
    for moment in moments:
        if len(found) >= k and found[k - 1].score >= moment.score:
            break
        reach = np.inf if rows_read < _MOST_ROWS_READ_WHOLE else CONTEXT_SECONDS
        curve = _curves(corpus, query, _widened(_segments([moment]), reach))
        rows_read += len(curve.scores)
        for start, end, shortfall in occurrences(curve, moment.start, moment.end):
            insort(found, Moment(moment.key, start, end, moment.score - shortfall), key=lambda each: -each.score)
    return found[:k]


def _segments(moments: list[Moment]) -> Array:
    return np.array([(moment.key, moment.start, moment.end) for moment in moments], SEGMENT)


def _widened(segments: Array, seconds: float = CONTEXT_SECONDS) -> Array:
    wider = segments.copy()
    wider["start"] -= seconds
    wider["end"] += seconds
    return wider


def _curves(corpus: StoredCorpus, query: Query, stretches: Array) -> Curves:
    """The moment that a query was made from is no match for it."""
    curves = curves_of(corpus, query.vector, stretches)
    own_video, (start, end) = (stretches["key"] == query.own_key)[curves.owners], query.own_span
    if not own_video.any():
        return curves
    own = own_video & (curves.seconds < end) & (curves.ends > start)
    return replace(curves, scores=np.where(own, curves.scores[own_video].min() - _OWN_DROP, curves.scores))
