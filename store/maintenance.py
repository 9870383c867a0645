"""Removing videos, reclaiming space and finding damage."""

import shutil
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from reelseek.core.arrays import groups_of
from reelseek.core.files import UNFINISHED_SUFFIX, stats_of
from reelseek.store.feature import Feature, shard_names
from reelseek.store.shard import DamagedShardError, Shard, Status, is_intact, write_shard
from reelseek.store.store import Store
from reelseek.store.writer import SHARD_BYTES, ShardWriter

_ABANDONED_AFTER_SECONDS = 24 * 3600


@dataclass(frozen=True)
class CheckReport:
    """``damaged`` lists the shards that were moved to their feature's ``damaged`` folder."""

    shards: int
    damaged: list[str]


@dataclass(frozen=True)
class CompactReport:
    shards_before: int
    shards_after: int
    bytes_freed: int


def remove(store: Store, names: Sequence[str], *, missing: bool = False) -> int:
    """Remove the named videos and, with ``missing``, those whose files are gone. Returns how many."""
    ids = set(store.video_names().resolve(names, where="the store").values())
    features = store.features()
    if missing:
        for feature in features:
            pairs = zip(feature.ids(), feature.paths(), strict=True)
            ids.update(video_id for video_id, path in pairs if path and not Path(path).exists())
    for feature in features:
        with ShardWriter(feature) as writer:
            for video_id in ids:
                if entry := feature.get(video_id):
                    writer.add(entry.tombstone())
    return len(ids)


def remove_feature(store: Store, name: str) -> int:
    """Delete a whole feature. Returns how many videos it held."""
    feature = store.feature(name)
    aside = store.root / f".{time.time_ns()}{UNFINISHED_SUFFIX}"
    shutil.rmtree(feature.folder.rename(aside))
    return len(feature)


def check(store: Store) -> CheckReport:
    """Set aside shards that fail their checksum, so that the next extraction redoes their videos."""
    total, damaged = 0, []
    with store.lock("maintenance"):
        for name in store.feature_names():
            folder = store.feature_folder(name)
            for file in shard_names(folder):
                total += 1
                if not is_intact(folder / file):
                    (folder / "damaged").mkdir(exist_ok=True)
                    (folder / file).rename(folder / "damaged" / file)
                    damaged.append(f"{name}/{file}")
    return CheckReport(total, damaged)


def compact(store: Store) -> CompactReport:
    """Merge small shards and drop superseded entries. Safe beside readers and writers, and when killed."""

    def sizes() -> list[int]:
        return [stat.st_size for stat in stats_of(store.root.glob("features/*/*.h5")).values()]

    with store.lock("maintenance"):
        before = sizes()
        for name in store.feature_names():
            _compact(store.feature(name))
        for pattern in (f"features/*/.*{UNFINISHED_SUFFIX}", "features/*/unfinished/*"):
            for path, stat in stats_of(store.root.glob(pattern)).items():
                if time.time() - stat.st_mtime > _ABANDONED_AFTER_SECONDS:
                    path.unlink(missing_ok=True)
        after = sizes()
    return CompactReport(len(before), len(after), max(sum(before) - sum(after), 0))


def _compact(feature: Feature) -> None:
    live_rows = {number: np.sort(feature.row_of[members]) for number, members in groups_of(feature.shard_of)}
    untidy = {
        shard: live_rows.get(number, np.empty(0, int))
        for number, shard in enumerate(feature.shards)
        if len(live_rows.get(number, ())) < len(shard.videos) or shard.path.stat().st_size < SHARD_BYTES // 2
    }
    if len(untidy) == 1 and all(len(rows) == len(shard.videos) for shard, rows in untidy.items()):
        return
    for shard in untidy:
        # Copying would put a fresh checksum on the damage.
        if not is_intact(shard.path):
            raise DamagedShardError(shard.path)
    # Tombstones are deleted last, or a kill would bring back the videos that they hide.
    tombstones = [
        shard.entry(row)
        for shard in untidy
        for row in np.flatnonzero(
            (shard.videos["status"] == Status.REMOVED) & np.isin(shard.videos["key"], feature.removed_keys)
        ).tolist()
    ]
    guard = write_shard(feature.folder, tombstones, feature.identity.dim) if tombstones else None
    for group in _groups(list(untidy)):
        with ShardWriter(feature) as writer:
            for shard in group:
                for row in untidy[shard].tolist():
                    writer.copy(shard.entry(row))
        for shard in group:
            shard.path.unlink()
    if guard:
        guard.unlink()


def _groups(shards: list[Shard]) -> list[list[Shard]]:
    """Runs of shards to rewrite together, so that compaction needs little spare disk."""
    filled = np.cumsum([shard.path.stat().st_size for shard in shards]) // (8 * SHARD_BYTES)
    return [[shards[member] for member in members] for _, members in groups_of(filled)]
