"""Removing videos and features, and finding damage."""

import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from reelseek.core.errors import ReelseekError, unknown
from reelseek.core.files import UNFINISHED_SUFFIX, PathLike
from reelseek.core.places import gone_among, is_remote
from reelseek.store.leftovers import clear_orphaned_indexes, delete
from reelseek.store.library import absolute_source, change_sources, read_sources
from reelseek.store.naming import ids_named
from reelseek.store.removals import Removal, read_removals, record_removals
from reelseek.store.shard import DamagedShardError, Shard, Status, Video, is_intact, key_of, tombstone
from reelseek.store.shards import shard_names
from reelseek.store.store import Store
from reelseek.store.writer import ShardWriter


@dataclass(frozen=True)
class CheckReport:
    """``damaged`` lists the shards that were moved to their feature's ``damaged`` folder."""

    shards: int
    damaged: list[str]


def remove(
    store: Store,
    names: Sequence[PathLike],
    *,
    missing: bool = False,
    confirm: Callable[[list[str], list[Video]], bool] = lambda named, gone: True,
) -> list[str]:
    """Remove the named videos and, with ``missing``, those whose files are gone. Returns their ids."""
    named, gone = _ids_to_remove(store, names), _missing_videos(store) if missing else []
    if not confirm(named, gone):
        return []
    ids = list(dict.fromkeys([*named, *(video.id for video in gone)]))
    _remove_ids(store, ids, keep_out=set(named))
    if missing:
        change_sources(store, drop=gone_among(source for source in read_sources(store) if not is_remote(source)))
    return ids


def forget_source(store: Store, source: PathLike) -> None:
    sources, path = read_sources(store), absolute_source(source)
    if path not in sources:
        raise unknown("source", path, sources, where=f"the store '{store.root.name}'")
    change_sources(store, drop=[path])


def _ids_to_remove(store: Store, names: Sequence[PathLike]) -> list[str]:
    """The videos that some names mean, or an error if any of them leaves a doubt."""
    ids, features = [], store.all_features()
    for name, video_id in zip(names, ids_named(store, names), strict=True):
        if video_id is None and Path(name).is_dir():
            video_id = store.video_names([str(name)]).resolve([str(name)], where="the store", typed=True)[str(name)]
        namesakes = [entry for feature in features if (entry := feature.get(str(name)))]
        if namesakes and video_id != str(name):
            raise ReelseekError(
                f"'{name}' is both a file here and the id of '{namesakes[0].video.path or 'imported vectors'}'. "
                "Give the whole path of the one to remove, or run this from another folder."
            )
        if video_id is None:
            raise ReelseekError(f"The file '{name}' is not in the store.")
        ids.append(video_id)
    return list(dict.fromkeys(ids))


def _missing_videos(store: Store) -> list[Video]:
    """The videos whose files are gone, in order of id."""
    videos = store.videos()
    gone = gone_among(video.path for video in videos.values())
    return sorted((video for video in videos.values() if video.path in gone), key=lambda video: video.id)


def _remove_ids(store: Store, ids: Iterable[str], keep_out: set[str]) -> None:
    """Remove videos from every feature. Later scans pass over the files of those to ``keep_out``."""
    features = store.all_features()
    revision = max([time.time_ns(), *(feature.last_revision + 1 for feature in features)])
    removals = {}
    for video_id in ids:
        held = [entry.video for feature in features if (entry := feature.get(video_id))]
        files = [video for video in held if video.path and video_id in keep_out]
        removals[video_id] = Removal(revision, max(files, key=lambda video: video.mtime_ns, default=None))
    record_removals(store, removals)
    for name in store.all_names():
        _hide(store, name, removals)


def _hide(store: Store, name: str, removals: dict[str, Removal]) -> None:
    feature = store.feature(name)
    with ShardWriter(feature) as writer:
        for video_id, removal in removals.items():
            if feature.has(video_id) and feature.revision_of(video_id) <= removal.revision:
                writer.add(tombstone(video_id))


def remove_feature(store: Store, name: str) -> int:
    """Delete a whole feature, even one that cannot be opened, and its indexes. Returns how many videos it held."""
    if name not in store.all_names():
        raise unknown("feature", name, store.all_names(), where=f"the store '{store.root.name}'")
    count = 0
    with suppress(ReelseekError):
        count = len(store.feature(name))
    store.release()
    folder = store.feature_folder(name)
    if not store.owns(folder.parent):
        raise ReelseekError(f"'{folder.parent}' is a link that leads out of the store, so nothing in it is deleted.")
    with store.lock("maintenance"), store.lock("features"):
        aside = folder.rename(store.root / f".{time.time_ns()}{UNFINISHED_SUFFIX}")
    delete(aside)
    clear_orphaned_indexes(store)
    return count


def check(store: Store) -> CheckReport:
    """Set aside shards that fail their checksum, so that the next extraction redoes their videos."""
    total, damaged = 0, []
    for name in store.all_names():
        folder = store.feature_folder(name)
        files = shard_names(folder)
        total += len(files)
        if faulty := [folder / file for file in files if _is_damaged(folder / file)]:
            _set_aside(store, name, faulty)
            damaged += [f"{name}/{path.name}" for path in faulty]
    return CheckReport(total, damaged)


def _is_damaged(path: Path) -> bool:
    try:
        return not is_intact(path)
    except FileNotFoundError:
        return path.is_symlink()  # Otherwise compaction has replaced it, having checked it first.


def _set_aside(store: Store, name: str, shards: Sequence[Path]) -> None:
    store.release()
    with store.lock("maintenance"):
        legible = {video_id: removal for path in shards for video_id, removal in _legible_tombstones(path).items()}
        for path in shards:
            (path.parent / "damaged").mkdir(exist_ok=True)
            path.rename(path.parent / "damaged" / path.name)
        # Tombstones may have gone with these shards. The first release kept no other record of removals.
        _hide(store, name, legible)
        _hide(store, name, read_removals(store))


def _legible_tombstones(path: Path) -> dict[str, Removal]:
    """Those whose id still agrees with its key."""
    tombstones = {}
    with suppress(DamagedShardError, FileNotFoundError):
        shard = Shard(path, mapped=False)
        for row in np.flatnonzero(shard.videos["status"] == Status.REMOVED).tolist():
            entry = shard.entry(row)
            if key_of(entry.video.id) == shard.videos["key"][row]:
                tombstones[entry.video.id] = Removal(entry.revision)
    return tombstones
