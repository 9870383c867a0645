"""Retrieval and verification metrics. Ties always count against the query."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from reelseek.core.arrays import Array, groups_of, slices


@dataclass(frozen=True)
class RetrievalMetrics:
    """Recalls are percentages; ``r1_interval`` is a 95% bootstrap interval that resamples videos."""

    r1: float
    r5: float
    r10: float
    median_rank: int
    mean_rank: float
    map: float
    queries: int
    r1_interval: tuple[float, float]


def text_to_video_ranks(scores: Array, video_of: Array) -> Array:
    """The 1-based rank of each caption's video, given ``(captions, videos)`` scores."""
    right = scores[np.arange(len(scores)), video_of][:, None]
    # Written as "not below" so that NaN ranks last.
    below = [(scores[part] < right[part]).sum(1) for part in slices(len(scores), 4096)]
    return scores.shape[1] - np.concatenate(below)


def mean_reciprocal_rank(scores: Array, video_of: Array) -> float:
    return float(np.mean(1 / text_to_video_ranks(scores, video_of)))


def text_to_video(scores: Array, video_of: Array) -> RetrievalMetrics:
    ranks = text_to_video_ranks(scores, video_of)
    return _summary(ranks, 1 / ranks, video_of)


def video_to_text(scores: Array, video_of: Array) -> RetrievalMetrics:
    """Each video is a query; its rank is that of its best caption."""
    captions_of = dict(groups_of(video_of))
    ranks, precisions = [], []
    for part in slices(scores.shape[1], 256):
        for video, column in enumerate(np.ascontiguousarray(scores[:, part].T), part.start):
            if video in captions_of:
                right = np.sort(column[captions_of[video]])[::-1]
                wrong = np.sort(np.delete(column, captions_of[video]))
                found = np.arange(1, len(right) + 1)
                places = found + len(wrong) - np.searchsorted(wrong, right)
                ranks.append(places[0])
                precisions.append(np.mean(found / places))
    return _summary(np.array(ranks), np.array(precisions), np.arange(len(ranks)))


def _summary(ranks: Array, precisions: Array, video_of: Array) -> RetrievalMetrics:
    _, group = np.unique(video_of, return_inverse=True)
    hits, asked = np.bincount(group, ranks == 1), np.bincount(group)
    random = np.random.default_rng(0)
    draws = (random.integers(len(asked), size=len(asked)) for _ in range(1000))
    low, high = np.percentile([100 * hits[d].sum() / asked[d].sum() for d in draws], [2.5, 97.5])
    r1, r5, r10 = (float(100 * np.mean(ranks <= k)) for k in (1, 5, 10))
    median, mean = int(np.median(ranks)), float(ranks.mean())
    return RetrievalMetrics(r1, r5, r10, median, mean, float(precisions.mean()), len(ranks), (float(low), float(high)))


def paired_p_values(hits: Array, draws: int = 50_000) -> Array:
    """``(methods, methods)``: the chance of each gap if two methods were alike, given ``(methods, videos)`` hits.

    A randomisation test, both ways, that swaps whole videos, since the captions of one are not independent.
    Holm's correction is over all pairs, so the values stay valid for whichever method turns out best.
    """
    first, second = np.triu_indices(len(hits), 1)
    gaps, random = (hits[first] - hits[second]).T, np.random.default_rng(0)
    as_large = np.ones(len(first))
    for part in slices(draws, 500):
        signs = random.choice([-1.0, 1.0], (part.stop - part.start, len(gaps)))
        as_large += (np.abs(signs @ gaps) >= np.abs(gaps.sum(0)) - 1e-9).sum(0)
    order = np.argsort(as_large)
    corrected = np.maximum.accumulate(as_large[order] / (draws + 1) * np.arange(len(order), 0, -1)).clip(max=1)
    table = np.ones((len(hits), len(hits)))
    table[first[order], second[order]] = table[second[order], first[order]] = corrected
    return table


def xinfap(ranked: Sequence[str], judged: Mapping[str, tuple[str, int]], depth: int = 1000) -> float:
    """Extended inferred average precision of one topic (Yilmaz, Kanoulas and Aslam, 2008).

    Args:
        ranked: Shots, best first.
        judged: Each pooled shot's stratum and judgement: above 0 relevant, 0 not, below 0 unjudged.
        depth: How many shots count.
    """
    pooled = Counter(stratum for stratum, _ in judged.values())
    sampled = Counter(stratum for stratum, judgement in judged.values() if judgement >= 0)
    relevant = sum(pooled[s] / sampled[s] for s, judgement in judged.values() if judgement > 0)
    above: dict[str, Array] = {stratum: np.zeros(3) for stratum in pooled}
    total = 0.0
    for rank, shot in enumerate(ranked[:depth], 1):
        if shot in judged:
            stratum, judgement = judged[shot]
            if judgement > 0:
                expected = sum(n * (right + 1e-5) / (seen + 3e-5) for n, seen, right in above.values())
                total += pooled[stratum] / sampled[stratum] * (1 + expected) / rank
            above[stratum] += (1, judgement >= 0, judgement > 0)
    return float(total / min(relevant, depth)) if relevant else 0.0


def auc(distances: Array, same: Array) -> float:
    """The chance, in percent, that a differing pair lies farther apart than a matching one."""
    matching, differing = np.sort(distances[same]), distances[~same]
    nearer = np.searchsorted(matching, differing, "left") + np.searchsorted(matching, differing, "right")
    return float(50 * nearer.mean() / len(matching))


def roc_curve(distances: Array, same: Array) -> tuple[Array, Array, Array]:
    """Every distinct threshold, with the shares of differing and of matching pairs that it accepts."""
    thresholds = np.unique(distances)
    false, true = (np.searchsorted(np.sort(distances[m]), thresholds, "right") / m.sum() for m in (~same, same))
    return thresholds, false, true


def best_threshold(distances: Array, same: Array) -> float:
    """The threshold with the best balanced accuracy, set midway between two pairs."""
    thresholds, false, true = roc_curve(distances, same)
    best = int(np.argmax(true - false))
    return float(thresholds[best : best + 2].mean())


def edit_distance(first: Sequence[str], second: Sequence[str], *, substitution: int = 2) -> int:
    """Edits between two step lists. SVIP's published figures charge 2 for a substitution."""
    costs = list(range(len(second) + 1))
    for row, step in enumerate(first, 1):
        previous, costs = costs, [row]
        for column, other in enumerate(second):
            swap = previous[column] + (substitution if step != other else 0)
            costs.append(min(swap, previous[column + 1] + 1, costs[column] + 1))
    return costs[-1]


def wdr(distances: Array, same: Array, edits: Array) -> float:
    """Weighted distance ratio: distance per edit among differing pairs, over distance among matching ones."""
    return float(np.mean(distances[~same] / edits[~same]) / max(distances[same].mean(), 1e-12))
