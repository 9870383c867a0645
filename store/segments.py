"""Stretches of videos: the unit that is scored and indexed. A short video is one segment."""

from collections.abc import Iterable
from functools import reduce

import numpy as np
import torch
from torch import Tensor

from reelseek.core.arrays import Array, joined_ranges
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
    for feature in features:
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


def keys_in_any(features: Iterable[Feature]) -> Array:
    return reduce(np.union1d, (feature.keys[feature.usable] for feature in features))


def keys_in_all(features: Iterable[Feature]) -> Array:
    usable = (feature.keys[feature.usable] for feature in features)
    return reduce(lambda first, second: np.intersect1d(first, second, assume_unique=True), usable)


def rows_between(feature: Feature, position: int, start: float, end: float) -> tuple[Array, Array]:
    """The frames and seconds in a stretch or, if it has none, the one before."""
    frames, seconds = feature.frames(position)
    if start == 0 and end == np.inf:
        return frames, seconds
    first, stop = seconds.searchsorted((start, end))
    first = first if stop > first else max(first - 1, 0)
    return frames[first : max(stop, first + 1)], seconds[first : max(stop, first + 1)]


def rows_of(feature: Feature, key: int, start: float, end: float) -> tuple[Array, Array]:
    """``rows_between`` by key. Empty where the feature lacks the video."""
    if (position := feature.find(np.array([key], np.uint64))[0]) < 0:
        return np.empty((0, feature.identity.dim), np.float16), np.empty(0)
    return rows_between(feature, position, start, end)


def pooled(feature: Feature, segments: Array) -> Tensor:
    """``(segments, dim) float32``, zero where the feature lacks the video."""
    positions = feature.find(segments["key"])
    is_whole = (segments["start"] == 0) & (segments["end"] == np.inf)
    vectors = torch.zeros(len(segments), feature.identity.dim)
    stored = np.flatnonzero(is_whole & (positions >= 0))
    vectors[stored] = torch.from_numpy(feature.pooled(positions[stored])).float()
    for number in np.flatnonzero(~is_whole & (positions >= 0)).tolist():
        frames, _ = rows_between(feature, positions[number], segments["start"][number], segments["end"][number])
        vectors[number] = torch.from_numpy(feature.identity.pool(frames))
    return vectors


def padded_frames(feature: Feature, segments: Array) -> tuple[Tensor, Tensor]:
    """``(segments, frames, dim) float16``, thinned evenly to ``MOST_FRAMES``, and the mask of rows that are real."""
    rows, nothing = [], np.empty((0, feature.identity.dim))
    for position, (_, start, end, *_) in zip(feature.find(segments["key"]).tolist(), segments.tolist(), strict=True):
        frames = rows_between(feature, position, start, end)[0] if position >= 0 else nothing
        if len(frames) > MOST_FRAMES:
            frames = frames[np.linspace(0, len(frames) - 1, MOST_FRAMES).round().astype(int)]
        rows.append(frames)
    counts = np.array([len(frames) for frames in rows])
    table = np.zeros((len(rows), max(counts.max(), 1), feature.identity.dim), np.float16)
    for number, frames in enumerate(rows):
        table[number, : len(frames)] = frames
    return torch.from_numpy(table), torch.from_numpy(np.arange(table.shape[1]) < counts[:, None])
