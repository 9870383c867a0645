"""Merging shards and dropping superseded entries. Safe beside readers and writers, and when killed."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from reelseek.core.arrays import Array, groups_of
from reelseek.core.files import stats_of
from reelseek.store.feature import Feature
from reelseek.store.leftovers import clear_leftovers, delete
from reelseek.store.removals import Removal, record_removals
from reelseek.store.shard import DamagedShardError, Entry, Shard, Status, is_intact
from reelseek.store.store import Store
from reelseek.store.writer import SHARD_BYTES, ShardWriter

MOST_SMALL_SHARDS = 64
"""With more than this, a run that has added to a feature merges them unasked."""


@dataclass(frozen=True)
class CompactReport:
    shards_before: int
    shards_after: int
    bytes_freed: int


@dataclass(frozen=True)
class _Survey:
    """What is worth keeping of a shard. It holds no mapping, since Windows and NFS cannot delete a mapped file."""

    path: Path
    size: int
    rows: int
    live: Array
    tombstones: Array
    needs_h5py: bool


def compact(store: Store) -> CompactReport:
    """Leave each feature with full shards that hold nothing but its live entries."""

    def sizes() -> list[int]:
        return [stat.st_size for stat in stats_of(store.root.glob("features/*/*.h5")).values()]

    with store.lock("maintenance"):
        before = sizes()
        for name in store.all_names():
            shards = _survey(store.feature(name))
            wasteful = [shard for shard in shards if len(shard.live) < shard.rows or shard.needs_h5py]
            small = [shard for shard in shards if shard.size < SHARD_BYTES // 2]
            if wasteful or len(small) > 1:
                _rewrite(store, name, [*wasteful, *small], drop_tombstones=True)
        clear_leftovers(store)
        after = sizes()
    return CompactReport(len(before), len(after), max(sum(before) - sum(after), 0))


def tidy(store: Store) -> None:
    """The cheap part of compaction, for the end of a run. The run's work is safe by then, so this never fails it."""
    from filelock import Timeout

    try:
        with suppress(Timeout), store.lock("maintenance").acquire(blocking=False):
            for name in store.all_names():
                if chosen := _untidy(store.feature(name)):
                    _rewrite(store, name, chosen, drop_tombstones=False)
            clear_leftovers(store)
    except (OSError, DamagedShardError) as error:
        logging.getLogger("reelseek").warning("The store was not tidied: %s", error)


def _untidy(feature: Feature) -> list[_Survey]:
    """Shards that are mostly dead, and the small ones if there are many. Finding none reads no video's entry."""
    live, tombstones = feature.count_by_shard, feature.removed.count_by_shard
    chosen = {n for n, rows in enumerate(feature.shards.counts) if 2 * (live[n] + tombstones[n]) < rows}
    small = [number for number, size in enumerate(feature.shards.sizes) if size < SHARD_BYTES // 8]
    if len(small) > MOST_SMALL_SHARDS:
        chosen.update(small)
    return [shard for number, shard in enumerate(_survey(feature)) if number in chosen] if chosen else []


def _survey(feature: Feature) -> list[_Survey]:
    (numbers, rows), none = feature.places(np.arange(len(feature))), np.empty(0, int)
    live = {number: np.sort(rows[members]) for number, members in groups_of(numbers)}
    hiding = {number: feature.removed.row_of[members] for number, members in groups_of(feature.removed.shard_of)}
    return [
        _Survey(shard.path, shard.size, len(shard.videos), live.get(n, none), hiding.get(n, none), shard.needs_h5py)
        for n, shard in enumerate(feature.shards)
    ]


def _rewrite(store: Store, name: str, chosen: list[_Survey], *, drop_tombstones: bool) -> None:
    """``drop_tombstones`` is right only if every shard with an entry that they hide is among those chosen."""
    shards = sorted({shard.path: shard for shard in chosen}.values(), key=lambda shard: shard.path)
    for shard in shards:
        # Copying would put a fresh checksum on the damage.
        if not is_intact(shard.path):
            raise DamagedShardError(shard.path)
    store.release()
    if any(len(shard.live) < shard.rows for shard in shards) and store.owns(store.word_index_folder(name)):
        delete(store.word_index_folder(name))  # It has the words of the entries that are about to go.
    # Tombstones go to shards of their own, deleted last, or a kill would bring back the videos that they hide.
    with ShardWriter(store.empty_feature(name)) as guard:
        former_ids = [_copy(shard.path, shard.tombstones, guard) for shard in shards if len(shard.tombstones)]
    for group in _groups(shards):
        with ShardWriter(store.empty_feature(name)) as writer:
            for shard in group:
                _copy(shard.path, shard.live, writer)
        for shard in group:
            shard.path.unlink()
    if drop_tombstones:
        record_removals(store, {video_id: Removal() for ids in former_ids for video_id in ids}, keep_earlier=True)
        for path in guard.written:
            path.unlink()


def _copy(path: Path, rows: Array, writer: ShardWriter) -> list[str]:
    """Returns the ids of the tombstones among the rows."""
    entries: list[Entry] = list(map(Shard(path, mapped=False).entry, rows.tolist())) if len(rows) else []
    for entry in entries:
        writer.copy(entry)
    return [entry.video.id for entry in entries if entry.status == Status.REMOVED]


def _groups(shards: list[_Survey]) -> Iterator[list[_Survey]]:
    """Runs of shards to rewrite together, so that compaction needs little spare disk."""
    filled = np.cumsum([shard.size for shard in shards]) // (8 * SHARD_BYTES)
    for _, members in groups_of(filled):
        yield [shards[member] for member in members]
