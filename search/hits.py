"""From scored segments to hits: one for each video or moment, with the span that matches best."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from reelseek.core.arrays import Array
from reelseek.store.feature import Feature

# A span takes in the frames beside the best that lie within this share of the scores' range below it.
_SPAN_DROP = 0.35
# Or within this much, so that an unchanging scene is not cut up by its noise.
_SPAN_NOISE = 0.015
# A neighbouring segment continues a moment if it scores within this share of the range among those fetched.
_MERGE_DROP = 0.5

FrameScores = Callable[[int, float, float], tuple[Array, Array]]


@dataclass(frozen=True)
class Hit:
    """``path`` is ``None`` for vectors imported without one. Scores compare within one query only."""

    query: str
    rank: int
    video_id: str
    score: float
    path: str | None
    start_seconds: float
    end_seconds: float


@dataclass
class Moment:
    key: int
    start: float
    end: float
    score: float


def moments_of(rows: Array, scores: Array, k: int, *, every: bool) -> list[Moment]:
    """Merge segments, given best first, with their strong neighbours. Without ``every``, a video has one moment."""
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


def hits_of(query: str, moments: list[Moment], features: Mapping[str, Feature], frame_scores: FrameScores) -> list[Hit]:
    keys = np.array([moment.key for moment in moments], np.uint64)
    found = [(feature, feature.find(keys)) for feature in features.values()]
    hits = []
    for number, moment in enumerate(moments):
        entries = [feature.entry(positions[number]) for feature, positions in found if positions[number] >= 0]
        end = min(moment.end, max(entry.duration_seconds for entry in entries))
        span = best_span(*frame_scores(moment.key, moment.start, moment.end), moment.start, end)
        path = next((entry.video.path for entry in entries if entry.video.path), None)
        hits.append(Hit(query, number + 1, entries[0].video.id, moment.score, path, *(round(at, 3) for at in span)))
    return hits


def best_span(seconds: Array, scores: Array, start: float, end: float) -> tuple[float, float]:
    """The run of good frames around the best one. A frame stands for the time until the next."""
    if len(seconds) < 2:
        return start, end
    peak = int(scores.argmax())
    weak = np.flatnonzero(scores < scores[peak] - max(_SPAN_DROP * (scores[peak] - scores.min()), _SPAN_NOISE))
    first, stop = weak[weak < peak].max(initial=-1) + 1, weak[weak > peak].min(initial=len(scores))
    return float(seconds[first]), float(seconds[stop]) if stop < len(scores) else max(end, float(seconds[-1]))
