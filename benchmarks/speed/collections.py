"""Large stores for timing, blended from a small store's real vectors."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from reelseek.core.arrays import Array, offsets_of, slices, unit
from reelseek.store.shard import Entry, Video
from reelseek.store.store import Store
from reelseek.store.writer import ShardWriter

_BLENDED = 3


def _blends(source: Store, name: str, count: int, first: int) -> Iterator[tuple[list[str], Array]]:
    """Batches of ids and vectors. Each mixes one frame from each of three real videos."""
    feature, random = source.feature(name), np.random.default_rng(first)
    clips = [unit(feature.frames(position)[0]) for position in feature.usable.tolist()]
    frames, lengths = np.concatenate(clips), np.array([len(clip) for clip in clips])
    for part in slices(count, 8192):
        shape = part.stop - part.start, _BLENDED
        videos, shares = random.integers(len(clips), size=shape), random.dirichlet(np.ones(_BLENDED), shape[0])
        rows = offsets_of(lengths)[videos] + random.integers(lengths[videos])
        vectors = (shares[:, None].astype(np.float32) @ frames[rows])[:, 0].astype(np.float16)
        yield [f"blends/v{first + number}.mp4" for number in range(part.start, part.stop)], vectors


def blend_into(target: Store, source: Store, name: str, count: int) -> None:
    target.define(name, source.identity(name))
    with ShardWriter(target.feature(name)) as writer:
        for ids, vectors in _blends(source, name, count, 0):
            for video_id, vector in zip(ids, vectors, strict=True):
                writer.add(Entry(Video(video_id), pooled=vector))


def write_blends(path: Path, source: Store, name: str, count: int, first: int = 0) -> None:
    """A Parquet file for `import`, of the videos numbered from ``first``."""
    dim = source.identity(name).dim
    schema = pa.schema([("video_id", pa.string()), ("vector", pa.list_(pa.float16(), dim))])
    with pq.ParquetWriter(path, schema, use_dictionary=False, compression="none", write_statistics=False) as writer:
        for ids, vectors in _blends(source, name, count, first):
            writer.write_table(pa.table([ids, pa.FixedSizeListArray.from_arrays(vectors.ravel(), dim)], schema=schema))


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
