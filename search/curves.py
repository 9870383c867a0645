"""Score curves: how well each row of a video matches a query, for many stretches of video at once."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from reelseek.core.arrays import Array, joined_ranges, offsets_of, slices
from reelseek.search.corpus import StoredCorpus
from reelseek.store.feature import Feature
from reelseek.store.segments import SEGMENT

_ROWS_A_BLOCK = 512
# Where a picture hardly changes, time alone decides which of a sparse feature's rows stands for it.
_LEAST_CHANGE = 1e-3


@dataclass(frozen=True)
class Curves:
    """The rows of several stretches, end to end. A stretch may have none.

    Attributes:
        counts: How many rows each stretch has. Every other array has a value for each row.
        seconds: When the row's picture is shown.
        starts: Where the time that it stands for starts.
        ends: Where that ends. Infinite for a video's last row.
        scores: On the scale of a cosine.
        steps: How far its unit vector lies from that of the row before. Infinite for a stretch's first.
    """

    counts: Array
    seconds: Array
    starts: Array
    ends: Array
    scores: Array
    steps: Array

    @property
    def owners(self) -> Array:
        """The stretch that each row belongs to."""
        return np.repeat(np.arange(len(self.counts)), self.counts)

    def take(self, stretches: Array) -> "Curves":
        rows = joined_ranges(offsets_of(self.counts)[stretches], self.counts[stretches])
        return Curves(self.counts[stretches], *(getattr(self, field.name)[rows] for field in fields(self)[1:]))

    @classmethod
    def joined(cls, parts: Sequence["Curves"]) -> "Curves":
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))


def curve_of(
    corpus: StoredCorpus, query: Array, key: int, start: float = 0, end: float = np.inf
) -> tuple[Array, Array]:
    """The times of the rows in a stretch of one video, and how well each matches. Empty if the corpus cannot tell."""
    curves = curves_of(corpus, query, np.array([(key, start, end)], SEGMENT))
    return curves.seconds, curves.scores


def curves_of(corpus: StoredCorpus, query: Array, stretches: Array) -> Curves:
    """At the rows of each stretch's densest feature, which sets the times even if the query is not scored by it."""
    directions = corpus.directions(query)
    if not directions:
        return _without_rows(len(stretches))
    parts = [
        _of_feature(feature, directions.get(name), stretches)
        for name, feature in corpus.features.items()
        if name in directions or feature.identity.text_aligned
    ]
    if len(parts) == 1:
        return parts[0]
    densest = np.argmax([part.counts for part in parts], 0)
    dense = (
        Curves.joined(parts).take(densest * len(stretches) + np.arange(len(stretches))) if densest.any() else parts[0]
    )
    scores, source = dense.scores.copy(), densest[dense.owners]
    for number, part in enumerate(parts):
        if len(part.scores) and (source != number).any():
            scores += np.where(source == number, 0, _spread_over(dense, part))
    return replace(dense, scores=scores)


def _without_rows(count: int) -> Curves:
    none = np.empty(0, np.float32)
    return Curves(np.zeros(count, int), none, none, none, none, none)


def _of_feature(feature: Feature, direction: Array | None, stretches: Array) -> Curves:
    """Rows from the one on show at each stretch's start."""
    counts, after = np.zeros(len(stretches), int), np.full(len(stretches), np.inf)
    opens_video, frames, times = np.zeros(len(stretches), bool), [], []
    positions = feature.find(stretches["key"]).tolist()
    for number, (position, (start, end)) in enumerate(
        zip(positions, stretches[["start", "end"]].tolist(), strict=True)
    ):
        if position < 0:
            continue
        rows, seconds = feature.frames(position)
        first = max(int(seconds.searchsorted(start, "right")) - 1, 0)
        stop = max(int(seconds.searchsorted(end)), first + 1)
        frames.append(rows[first:stop])
        times.append(seconds[first:stop])
        counts[number], opens_video[number] = stop - first, first == 0
        if stop < len(seconds):
            after[number] = seconds[stop]
    if not frames:
        return _without_rows(len(stretches))
    has_rows, offsets, seconds = counts > 0, offsets_of(counts), np.concatenate(times)
    firsts, lasts = offsets[:-1][has_rows], offsets[1:][has_rows] - 1
    ends = np.append(seconds[1:], [np.inf])
    ends[lasts] = after[has_rows]
    if _samples_middles(feature):
        ends = (seconds + ends) / 2
    starts = np.append([0], ends[:-1])
    starts[firsts] = np.where(opens_video[has_rows], 0, seconds[firsts])
    scores, steps = _scores_and_steps(np.concatenate(frames), direction)
    steps[firsts] = np.inf
    return Curves(counts, seconds, starts, ends, scores, steps)


def _samples_middles(feature: Feature) -> bool:
    """Whether a row is taken in the middle of the time that it stands for, and not at its start."""
    sampling, framing = feature.identity.sampling, feature.identity.framing
    return bool(sampling.get("frames") or sampling.get("least_frames") or framing.get("clip_frames"))


def _scores_and_steps(frames: Array, direction: Array | None) -> tuple[Array, Array]:
    """By ``einsum``, which unlike BLAS gives a row the same result wherever it stands."""
    scores, squares, products = np.zeros((3, len(frames)), np.float32)
    for part in slices(len(frames), _ROWS_A_BLOCK):
        rows = frames[part.start : part.stop + 1].astype(np.float32)
        own = rows[: part.stop - part.start]
        squares[part] = np.einsum("nd,nd->n", own, own)
        products[part.start + 1 : part.start + len(rows)] = np.einsum("nd,nd->n", rows[1:], rows[:-1])
        if direction is not None:
            scores[part] = np.einsum("nd,d->n", own, direction.astype(np.float32, copy=False))
    lengths = np.maximum(np.sqrt(squares), 1e-12)
    products[1:] /= lengths[1:] * lengths[:-1]
    return scores / lengths, np.sqrt(np.maximum(2 - 2 * products, 0))


def _spread_over(dense: Curves, sparse: Curves) -> Array:
    """A sparser feature's scores at the dense rows.

    They are interpolated over how much the picture has changed, not over time, so a score changes at the cut.
    """
    owners = dense.owners
    changed = np.cumsum(np.minimum(dense.steps, 2) ** 2 + _LEAST_CHANGE, dtype=np.float64)
    # One clock for all stretches, on which each lies far from the next.
    apart = 1e7
    placed = np.interp(sparse.seconds + apart * sparse.owners, dense.seconds + apart * owners, changed)
    offsets = offsets_of(sparse.counts)
    lowest, highest = placed.take(offsets[:-1], mode="clip"), placed.take(offsets[1:] - 1, mode="clip")
    scores = np.interp(changed.clip(lowest[owners], highest[owners]), placed, sparse.scores)
    return np.where(sparse.counts[owners] > 0, scores, 0)
