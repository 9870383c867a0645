"""From scored segments to moments: one for each video or occurrence, with the span that matches best."""

import numpy as np

from reelseek.core.arrays import Array
from reelseek.search.corpus import StoredCorpus
from reelseek.search.hits import Moment
from reelseek.search.options import SearchOptions
from reelseek.search.query import Query

# A span takes in the frames beside the best that lie within this share of the scores' range below it.
_SPAN_DROP = 0.35
# Or within this much, so that an unchanging scene is not cut up by its noise.
_SPAN_NOISE = 0.015
# A neighbouring segment continues a moment if it scores within this share of the range among those fetched.
_MERGE_DROP = 0.5


def moments_of(corpus: StoredCorpus, query: Query, rows: Array, scores: Array, options: SearchOptions) -> list[Moment]:
    """The ``k`` best moments, given segments best first."""
    moments = _merged(rows, scores, options.k, every=options.all_moments)
    for moment in moments:
        seconds, curve = corpus.curve(query.vector, moment.key, moment.start, moment.end)
        moment.start, moment.end = best_span(seconds, curve, moment.start, moment.end)
    return moments


def _merged(rows: Array, scores: Array, k: int, *, every: bool) -> list[Moment]:
    """Merge segments with their strong neighbours. Without ``every``, a video has one moment."""
    moments: list[Moment] = []
    by_video: dict[int, list[Moment]] = {}
    slack = _MERGE_DROP * float(scores[0] - scores[:32][-1]) if len(scores) else 0.0
    for (key, start, end), score in zip(rows[["key", "start", "end"]].tolist(), scores.tolist(), strict=True):
        earlier = by_video.setdefault(key, [])
        if beside := next((moment for moment in earlier if start < moment.end and moment.start < end), None):
            if score >= beside.score - slack:
                beside.start, beside.end = min(beside.start, start), max(beside.end, end)
        elif (every or not earlier) and len(moments) < k:
            moments.append(Moment(key, start, end, score))
            earlier.append(moments[-1])
    return moments


def best_span(seconds: Array, scores: Array, start: float, end: float) -> tuple[float, float]:
    """The run of good frames around the best one. A frame stands for the time until the next."""
    if len(seconds) < 2:
        return start, end
    peak = int(scores.argmax())
    weak = np.flatnonzero(scores < scores[peak] - max(_SPAN_DROP * (scores[peak] - scores.min()), _SPAN_NOISE))
    first, stop = weak[weak < peak].max(initial=-1) + 1, weak[weak > peak].min(initial=len(scores))
    return float(seconds[first]), float(seconds[stop]) if stop < len(scores) else end
