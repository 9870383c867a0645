"""Stretches of videos: the unit that is scored and indexed. A short video is one segment."""

from collections.abc import Iterable, Iterator
from functools import reduce

import numpy as np

from reelseek.core.arrays import Array, distinct, groups_of, joined_ranges, unit
from reelseek.core.words import joined
from reelseek.store.feature import Feature

WHOLE_UP_TO_SECONDS = 32.0
WINDOW_SECONDS = 8.0
HOP_SECONDS = 4.0
MOST_FRAMES = 32

SEGMENT = np.dtype([("key", "<u8"), ("start", "<f4"), ("end", "<f4")])
"""A whole video runs from 0 to infinity."""


def whole(keys: Array) -> Array:
    segments = np.zeros(len(keys), SEGMENT)
    segments["key"], segments["end"] = keys, np.inf
    return segments


def windows(features: Iterable[Feature], keys: Array) -> Array:
    """Each video's segments in order: overlapping windows if it is long and has frames enough to tell them apart."""
    durations, frames = np.zeros(len(keys)), np.zeros(len(keys))
    for feature in _with_vectors(features):
        positions = feature.find(keys)
        has = positions >= 0
        durations[has] = np.maximum(durations[has], feature.column("duration_seconds", positions[has]))
        frames[has] = np.maximum(frames[has], feature.frame_counts(positions[has]))
    hops = np.maximum(HOP_SECONDS, durations / np.maximum(frames, 1))
    spans = hops * WINDOW_SECONDS / HOP_SECONDS
    counts = np.where(durations > WHOLE_UP_TO_SECONDS, np.ceil((durations - spans) / hops) + 1, 1).clip(1).astype(int)
    owner, number = np.repeat(np.arange(len(keys)), counts), joined_ranges(np.zeros_like(counts), counts)
    segments = whole(keys[owner])
    segments["start"] = number * hops[owner]
    segments["end"] = np.where(number == counts[owner] - 1, np.inf, segments["start"] + spans[owner])
    return segments


def _with_vectors(features: Iterable[Feature]) -> Iterator[Feature]:
    return (feature for feature in features if not feature.identity.is_text)


def keys_in_any(features: Iterable[Feature]) -> Array:
    return distinct(np.concatenate([np.empty(0, np.uint64), *(feature.keys[feature.usable] for feature in features)]))


def keys_in_all(features: Iterable[Feature]) -> Array:
    usable = (feature.keys[feature.usable] for feature in features)
    return reduce(lambda first, second: np.intersect1d(first, second, assume_unique=True), usable)


def _row_ranges(seconds: Array, starts: Array, ends: Array) -> tuple[Array, Array]:
    """The first row in each stretch and how many it holds. One that holds none gets the row before."""
    firsts = seconds.searchsorted(starts)
    counts = seconds.searchsorted(ends) - firsts
    return np.where(counts > 0, firsts, np.maximum(firsts - 1, 0)), np.maximum(counts, 1)


def _is_whole(segments: Array) -> Array:
    return (segments["start"] == 0) & (segments["end"] == np.inf)


def _by_video(feature: Feature, segments: Array, positions: Array) -> Iterator[tuple[Array, Array, Array, Array]]:
    """For each video: the places of its segments, its frames, and each segment's first row and count of rows."""
    starts, ends, is_whole = segments["start"], segments["end"], _is_whole(segments)
    videos = {position: members for position, members in groups_of(positions) if position >= 0}
    for members, (frames, seconds) in zip(videos.values(), feature.frames_of(np.array(list(videos), int)), strict=True):
        if len(members) == 1 and is_whole[members[0]]:
            yield members, frames, np.zeros(1, int), np.array([len(frames)])
        else:
            firsts, counts = _row_ranges(seconds, starts[members], ends[members])
            yield members, frames, firsts, counts


def pooled(feature: Feature, segments: Array) -> Array:
    """``(segments, dim) float32``, zero where the feature lacks the video."""
    positions, is_whole = feature.find(segments["key"]), _is_whole(segments)
    stored = is_whole & (positions >= 0)
    if stored.all():
        return feature.pooled(positions).astype(np.float32)
    vectors = np.zeros((len(segments), feature.identity.dim), np.float32)
    vectors[stored] = feature.pooled(positions[stored])
    for members, frames, firsts, counts in _by_video(feature, segments, np.where(is_whole, -1, positions)):
        for count, alike in groups_of(counts):
            rows = frames[firsts[alike, None] + np.arange(count)].astype(np.float32)
            vectors[members[alike]] = (unit(rows) if feature.identity.text_aligned else rows).mean(1)
    return vectors


def words(feature: Feature, segments: Array) -> list[str]:
    """What is said or shown during each segment, in the video's longest track, or ``""``."""
    found = [""] * len(segments)
    for position, members in groups_of(feature.find(segments["key"])):
        tracks = feature.text(position).by_track().values() if position >= 0 else ()
        if text := max(tracks, key=len, default=None):
            lines = text.lines()
            for member in members.tolist():
                during = (text.end_seconds >= segments["start"][member]) & (text.seconds < segments["end"][member])
                found[member] = joined(lines[row] for row in np.flatnonzero(during))
    return found


def padded_frames(feature: Feature, segments: Array) -> tuple[Array, Array]:
    """``(segments, frames, dim) float16``, thinned evenly to ``MOST_FRAMES``, and the mask of rows that are real."""
    table = np.zeros((len(segments), MOST_FRAMES, feature.identity.dim), np.float16)
    lengths = np.zeros(len(segments), int)
    for members, frames, firsts, counts in _by_video(feature, segments, feature.find(segments["key"])):
        for member, first, count in zip(members.tolist(), firsts.tolist(), counts.tolist(), strict=True):
            rows = frames[first : first + count]
            if count > MOST_FRAMES:
                rows = rows[np.linspace(0, count - 1, MOST_FRAMES).round().astype(int)]
            table[member, : len(rows)], lengths[member] = rows, len(rows)
    longest = max(lengths.max(), 1)
    return np.ascontiguousarray(table[:, :longest]), np.arange(longest) < lengths[:, None]
