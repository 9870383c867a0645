"""Pairs of videos that may be copies, from the stored vectors, at a bounded number of lookups for each video."""

from dataclasses import dataclass

import numpy as np

from reelseek.core.arrays import Array, groups_of, joined_ranges, offsets_of, slices, top_places, unit
from reelseek.core.progress import task
from reelseek.index.lookup import Lookup
from reelseek.search.likeness import Likeness
from reelseek.search.placement import SAME_LENGTH_SECONDS, Rows, stride_of, worth_placing
from reelseek.store.feature import Feature
from reelseek.store.segments import whole

_PARTNERS = 24
_NEIGHBOURS = 96
_WINDOW_ROWS = 4
_CHANGE_WEIGHT = 0.6
_LEAST_LIKENESS = 0.7
_RHYTHM_PARTNERS = 8
_LEAST_RHYTHM = 0.4
_MOST_OF_ONE_LENGTH = 4096
_VIDEOS_A_BATCH = 256
_PAIRS_A_BATCH = 512
# Placing longer videos is arithmetic, not overhead, so there is nothing to save by taking them together.
_MOST_SCREENED_ROWS = 128


@dataclass(frozen=True)
class Changes(Likeness):
    """Windows of four rows, as how they look and how they change. A segment's start and end count rows, not seconds."""

    def cut(self, keys: Array) -> Array:
        positions = self.feature.find(keys)
        rows = self.feature.frame_counts(positions)
        strides = stride_of(rows, self.feature.column("duration_seconds", positions))
        counts = np.ceil((rows / strides - _WINDOW_ROWS) / 2 + 1).clip(1).astype(int)
        segments, strides = whole(np.repeat(keys, counts)), np.repeat(strides, counts)
        segments["start"] = 2 * strides * joined_ranges(np.zeros_like(counts), counts)
        segments["end"] = segments["start"] + _WINDOW_ROWS * strides
        return segments

    def embed(self, segments: Array) -> Array:
        rows = np.linspace(segments["start"], segments["end"], _WINDOW_ROWS, endpoint=False, axis=1).astype(int)
        windows = np.empty((*rows.shape, self.feature.identity.dim), np.float16)
        for position, members in groups_of(self.feature.find(segments["key"])):
            windows[members] = self.feature.frames(position)[0].take(rows[members], 0, mode="clip")
        return _described(unit(windows))


def _described(windows: Array) -> Array:
    before, after = windows[:, 0] + windows[:, 1], windows[:, 2] + windows[:, 3]
    return unit(unit(before + after) + _CHANGE_WEIGHT * unit(after - before))


def likely_copies(changes: Changes, lookup: Lookup, keys: Array, least_overlap: float) -> Array:
    """``(pairs, 2)`` positions, the shorter first, among sorted ``keys``: the videos that ``lookup`` may find."""
    feature, pairs, rhythms = changes.feature, [], []
    positions = feature.find(keys)
    with task("Finding alike videos", len(keys), "videos") as advance:
        for part in slices(len(keys), _VIDEOS_A_BATCH):
            probes = []
            for position in positions[part].tolist():
                rows = Rows.of(feature.entry(position))
                probes.append(_probes(rows))
                rhythms.append(rows.rhythm)
            found, scores = lookup.proposals(np.concatenate(probes), _NEIGHBOURS)
            edges = offsets_of([len(each) for each in probes])[1:-1]
            for key, own, own_scores in zip(
                keys[part].tolist(), np.split(found, edges), np.split(scores, edges), strict=True
            ):
                alike = (own_scores >= _LEAST_LIKENESS) & (own != key)
                partners = dict.fromkeys(own[alike][np.argsort(-own_scores[alike], kind="stable")].tolist())
                pairs += [(key, partner) for partner in list(partners)[:_PARTNERS]]
            advance(len(probes), "")
    durations, all_rhythms = feature.column("duration_seconds", positions), np.array(rhythms)
    found_alike = keys.searchsorted(np.array(pairs, np.uint64).reshape(-1, 2))
    numbers = np.sort(np.concatenate([found_alike, _in_step(all_rhythms, durations)]))
    numbers = np.unique(np.take_along_axis(numbers, durations[numbers].argsort(1, kind="stable"), 1), axis=0)
    kept = [numbers[:0]]
    with task("Ruling out pairs", len(numbers), "pairs") as advance:
        for part in slices(len(numbers), _PAIRS_A_BATCH):
            kept.append(_promising(feature, positions, all_rhythms, numbers[part], least_overlap))
            advance(part.stop - part.start, "")
    return positions[np.concatenate(kept)]


def _promising(feature: Feature, positions: Array, rhythms: Array, pairs: Array, least_overlap: float) -> Array:
    """Without the pairs of short videos that a first look rules out. ``pairs`` number the positions and rhythms."""
    shorter, longer = positions[pairs].T
    durations = feature.column("duration_seconds", positions[pairs].ravel()).reshape(-1, 2)
    counts, kept = feature.frame_counts(longer), np.ones(len(pairs), bool)
    is_same_length = durations[:, 1] - durations[:, 0] <= SAME_LENGTH_SECONDS + 1e-3
    in_step = np.where(is_same_length, np.sum(rhythms[pairs[:, 0]] * rhythms[pairs[:, 1]], 1).clip(0), 0)
    short = np.flatnonzero((counts > 0) & (counts <= _MOST_SCREENED_ROWS) & (stride_of(counts, durations[:, 1]) == 1))
    for position, members in groups_of(shorter[short]):
        own = short[members]
        stored = zip(feature.frames_of(longer[own]), durations[own, 1].tolist(), strict=True)
        others = [Rows(unit(frames), seconds, duration) for (frames, seconds), duration in stored]
        kept[own] = worth_placing(Rows.of(feature.entry(position)), others, in_step[own], least_overlap)
    return pairs[kept]


def _probes(rows: Rows) -> Array:
    """Every second window is indexed, so two in a row are looked for, in a few places."""
    firsts = np.unique((rows.runs[:, :1] + np.arange(2)).clip(max=max(len(rows) - _WINDOW_ROWS, 0)))
    return _described(rows.vectors.take(firsts[:, None] + np.arange(_WINDOW_ROWS), 0, mode="clip"))


def _in_step(rhythms: Array, durations: Array) -> Array:
    """Each video's number with those of its own length whose rhythm is most like its own."""
    order, pairs = np.argsort(durations, kind="stable"), [np.empty((0, 2), int)]
    lengths = durations[order]
    for part in slices(len(order), _VIDEOS_A_BATCH):
        own = order[part]
        first = max(
            int(lengths.searchsorted(lengths[part.start] - SAME_LENGTH_SECONDS)), part.start - _MOST_OF_ONE_LENGTH
        )
        stop = min(
            int(lengths.searchsorted(lengths[part.stop - 1] + SAME_LENGTH_SECONDS)), part.stop + _MOST_OF_ONE_LENGTH
        )
        others = order[first:stop]
        scores = rhythms[own] @ rhythms[others].T
        scores[(np.abs(durations[own, None] - durations[others]) > SAME_LENGTH_SECONDS) | (own[:, None] == others)] = 0
        best = top_places(scores, _RHYTHM_PARTNERS)
        videos, places = np.nonzero(np.take_along_axis(scores, best, 1) >= _LEAST_RHYTHM)
        pairs.append(np.column_stack([own[videos], others[best[videos, places]]]))
    return np.concatenate(pairs)
