"""What may be searched by example, and its vectors."""

import math
import os
import re
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from reelseek.core.arrays import Array
from reelseek.core.console import clock
from reelseek.core.errors import ReelseekError
from reelseek.core.files import PathLike
from reelseek.core.hardware import Hardware
from reelseek.core.tables import Row
from reelseek.search.likeness import Likeness, visual_feature
from reelseek.search.options import check_query
from reelseek.search.query import Query
from reelseek.store.feature import Feature
from reelseek.store.shard import Entry, key_of
from reelseek.store.store import Store

if TYPE_CHECKING:
    from PIL.Image import Image

Picture: TypeAlias = "Image | Array"
Example: TypeAlias = "PathLike | Picture"
When: TypeAlias = str | float | tuple[float, float]
"""A time or a span of a video: in seconds, or as text such as ``1:05`` or ``1:05-1:12``."""

_INSTANT_SECONDS = 0.01


def _is_picture(value: Any) -> bool:
    from PIL.Image import Image

    is_pixels = isinstance(value, np.ndarray) and value.dtype == np.uint8 and value.ndim == 3 and value.shape[2] == 3
    return isinstance(value, Image) or (is_pixels and value.size > 0)


def _described(value: Any) -> str:
    return f"{value.dtype} {value.shape}" if isinstance(value, np.ndarray) else type(value).__name__


def as_pictures(given: Any) -> list[Picture]:
    is_several = isinstance(given, list | tuple) or (isinstance(given, np.ndarray) and given.ndim == 4)
    pictures = list(given) if is_several else [given]
    for picture in pictures or [given]:
        if not _is_picture(picture):
            raise ReelseekError(f"Expected a PIL image or (height, width, 3) uint8, not {_described(picture)}.")
    return pictures


def named_entry(store: Store, feature: Feature, name: PathLike, hardware: Hardware) -> Entry:
    from reelseek.extract.on_demand import entries_for

    if not isinstance(name, str | os.PathLike):
        raise ReelseekError(f"A video is named by its id or path, not by {_described(name)}.")
    check_query(str(name))
    return entries_for(store, feature, [name], hardware)[0]


def feature_for(store: Store, example: Example) -> str | None:
    """A bare vector belongs to the main feature alone. Any other example can be put in the terms of each."""
    return None if isinstance(example, str | os.PathLike) or _is_picture(example) else visual_feature(store).name


def example_query(likeness: Likeness, example: Example, at: When | None, hardware: Hardware) -> Query:
    """With ``at``, only that moment of a video is the example, and the rest of that video may be found."""
    store, features = likeness.store, list(likeness.features.values())
    if not isinstance(example, str | os.PathLike):
        if at is not None:
            raise ReelseekError("--at picks a moment of a video, and a picture or vector has none.")
        if not _is_picture(example):
            return Query("vector", likeness.vector_of([_as_vector(example, likeness.feature)]))
        from reelseek.extract.on_demand import encode_pictures

        vectors = [encode_pictures(store, feature, [example], hardware)[0] for feature in features]
        return Query("picture", likeness.vector_of(vectors))
    start, end = (0.0, math.inf) if at is None else _span_of(at)
    entries = [named_entry(store, feature, example, hardware) for feature in features]
    video, stored = entries[0].video, likeness.feature.get(entries[0].video.id)
    own_key = key_of(video.id) if stored is not None and stored.video.path == video.path else None
    if at is not None:
        if start >= entries[0].duration_seconds:
            length = clock(entries[0].duration_seconds)
            raise ReelseekError(f"--at {clock(start)} is past the end of '{example}', which is {length} long.")
        entries = [_moment_of(entry, feature, start, end) for entry, feature in zip(entries, features, strict=True)]
    elif own_key is None:
        from reelseek.search.excerpts import sampled_densely

        entries[0] = sampled_densely(store, likeness.feature, entries[0], hardware)
    vector = likeness.vector_of([entry.pooled for entry in entries])
    return Query(str(example), vector, entries[0], own_key, (start, end))


def _span_of(at: When) -> tuple[float, float]:
    """A lone time stands for the frame on show then."""
    parts = re.split("[-–]", at) if isinstance(at, str) else at if isinstance(at, tuple | list) else [at]
    times = [Row("--at", {"time": str(part).strip()}).seconds("time") for part in parts]
    given = [time for time in times if time is not None]
    if len(given) != len(times) or len(given) not in (1, 2) or given[-1] < given[0]:
        raise ReelseekError(f"--at takes a time, or a start and a later end such as 1:05-1:12; not {at!r}.")
    return given[0], max(given[-1], given[0] + _INSTANT_SECONDS)


def _moment_of(entry: Entry, feature: Feature, start: float, end: float) -> Entry:
    """The rows within a span, or else the nearest, as a video that ends with the span."""
    if not len(entry.frames):
        return entry
    rows = np.flatnonzero((entry.seconds >= start) & (entry.seconds < end))
    rows = rows if len(rows) else np.abs(entry.seconds - (start + end) / 2).argsort()[:1]
    frames, end = entry.frames[rows], min(end, entry.duration_seconds)
    pooled = feature.identity.pool(frames)
    return replace(entry, frames=frames, seconds=entry.seconds[rows], pooled=pooled, duration_seconds=end)


def _as_vector(example: Any, feature: Feature) -> Array:
    dim, vector = feature.identity.dim, np.asarray(example) if hasattr(example, "__array__") else None
    if vector is None or vector.dtype.kind not in "fi" or vector.shape not in ((dim,), (1, dim)):
        raise ReelseekError(
            f"Cannot search by {_described(example if vector is None else vector)}. Give an id, a path, a PIL image, "
            f"(height, width, 3) uint8, or a vector of the {dim} numbers that '{feature.name}' has."
        )
    if not (np.isfinite(vector).all() and vector.any()):
        raise ReelseekError("A vector to search by must be finite, and not all zeros.")
    return vector.reshape(dim).astype(np.float32)
