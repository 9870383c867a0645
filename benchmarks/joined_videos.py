"""Constructed videos: stored clips' rows joined end to end, so that it is known where each lies."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from reelseek.core.arrays import offsets_of
from reelseek.store.feature import Feature
from reelseek.store.shard import Entry, Video
from reelseek.store.store import Store
from reelseek.store.writer import ShardWriter


class Piece(NamedTuple):
    """A stretch of a stored video."""

    video_id: str
    start_seconds: float
    end_seconds: float


def write_joined(
    target: Path, features: Sequence[Feature], videos: Mapping[str, Sequence[Piece]]
) -> dict[tuple[str, Piece], tuple[int, int]]:
    """Make a store of ``videos``, and tell where in each of them its pieces start and end."""
    store, places = Store(target, create=True), {}
    for feature in features:
        store.define(feature.name, feature.identity)
        with ShardWriter(store.feature(feature.name)) as writer:
            for name, pieces in videos.items():
                edges = offsets_of([round(end - start) for _, start, end in pieces]).tolist()
                frames, seconds = [], []
                for number, piece in enumerate(pieces):
                    rows, times = feature.frames(feature.locate([piece.video_id])[0])
                    inside = (times >= piece.start_seconds) & (times < piece.end_seconds)
                    frames.append(rows[inside])
                    seconds.append(times[inside] - piece.start_seconds + edges[number])
                    places[name, piece] = edges[number], edges[number + 1]
                rows, times = np.concatenate(frames), np.concatenate(seconds)
                pooled = feature.identity.pool(rows)
                writer.add(Entry(Video(name), duration_seconds=edges[-1], frames=rows, seconds=times, pooled=pooled))
    return places


def whole_clips(feature: Feature, names: Sequence[str]) -> list[Piece]:
    """Each clip for as many seconds as ``feature``, of a row a second, has rows."""
    positions = feature.locate(names)
    lengths = feature.frame_counts(positions).tolist()
    return [Piece(video_id, 0, length) for video_id, length in zip(feature.ids(positions), lengths, strict=True)]
