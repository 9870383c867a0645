"""Large stores for timing, blended from a small store's real vectors."""

from collections.abc import Sequence

import numpy as np

from reelseek.core.arrays import slices, unit
from reelseek.store.shard import Entry, Video
from reelseek.store.store import Store
from reelseek.store.writer import ShardWriter

_BLENDED = 3


def blend_into(target: Store, source: Store, features: Sequence[str], count: int, first: int = 0) -> None:
    """Add videos that each mix one frame from each of three real videos, the same three in every feature."""
    random, keys = np.random.default_rng(first), source.feature(features[0]).keys
    videos, shares = random.integers(len(keys), size=(count, _BLENDED)), random.dirichlet(np.ones(_BLENDED), count)
    places = random.random((count, _BLENDED))
    for feature in map(source.feature, features):
        clips = [feature.frames(position)[0] for position in feature.find(keys).tolist()]
        frames, lengths = np.concatenate(clips, dtype=np.float32), np.array([len(clip) for clip in clips])
        frames = unit(frames) if feature.identity.text_aligned else frames
        rows = (np.cumsum(lengths) - lengths)[videos] + (places * lengths[videos]).astype(int)
        target.define(feature.name, feature.identity)
        with ShardWriter(target.feature(feature.name)) as writer:
            for part in slices(count, 8192):
                vectors = (shares[part, None].astype(np.float32) @ frames[rows[part]])[:, 0].astype(np.float16)
                for number, vector in enumerate(vectors, first + part.start):
                    writer.add(Entry(Video(f"v{number}"), pooled=vector))


def copy_features(target: Store, source: Store, features: Sequence[str]) -> None:
    for feature in map(source.feature, features):
        target.define(feature.name, feature.identity)
        with ShardWriter(target.feature(feature.name)) as writer:
            for position in feature.usable.tolist():
                writer.add(feature.entry(position))


def join_hours_into(target: Store, source: Store, name: str, count: int) -> None:
    """Add videos of 3,600 rows: real clips in a random order, each row mixed with a little of another clip."""
    feature, random = source.feature(name), np.random.default_rng(0)
    clips = [unit(feature.frames(position)[0]) for position in feature.usable.tolist()]
    target.define(name, feature.identity)
    with ShardWriter(target.feature(name)) as writer:
        for number in range(count):
            pairs = random.integers(len(clips), size=(400, 2))
            rows = np.concatenate([clips[main] + 0.4 * clips[other][0] for main, other in pairs])[:3600]
            frames, seconds = rows.astype(np.float16), np.arange(len(rows), dtype=float)
            pooled = feature.identity.pool(rows)
            writer.add(
                Entry(Video(f"v{number}"), duration_seconds=len(rows), frames=frames, seconds=seconds, pooled=pooled)
            )
