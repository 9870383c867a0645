"""What an extraction has to do: which files are new, changed or moved."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from reelseek.core.files import hash64
from reelseek.extract.ids import Fingerprint, identify
from reelseek.extract.sources import Found, content_fingerprint
from reelseek.store.feature import Feature
from reelseek.store.shard import Status, Video
from reelseek.store.store import Store
from reelseek.store.writer import ShardWriter


@dataclass(frozen=True, slots=True)
class Work:
    """A video, and the features that it lacks."""

    video: Video
    features: tuple[str, ...]


@dataclass(frozen=True)
class Plan:
    work: list[Work]
    skipped: int
    moved: int


def plan(
    store: Store,
    found: Sequence[Found],
    features: Sequence[str],
    *,
    retry: bool = False,
    part: tuple[int, int] = (0, 1),
) -> Plan:
    """Also records moves, and withdraws the vectors of features that a changed file has outdated.

    Args:
        retry: Redo failed and partial videos though their files have not changed.
        part: ``(i, n)`` keeps the i-th of n disjoint shares of the videos.
    """
    fingerprint = cache(_fingerprint)
    with store.lock("planning"):
        holdings = [_Holdings(feature) for feature in store.features()]
        videos = identify(store, found, [video for held in holdings for video in held.videos.values()], fingerprint)
        moved = set().union(*(held.follow_moves(videos, fingerprint) for held in holdings))
    videos = [video for video in videos if part[1] == 1 or hash64(os.fsencode(video.path)) % part[1] == part[0]]
    by_name = {held.feature.name: held for held in holdings}
    for name in by_name.keys() - set(features):
        by_name[name].withdraw_changed(videos, fingerprint)
    work = []
    for video in videos:
        if lacking := tuple(n for n in features if n not in by_name or not by_name[n].is_current(video, retry)):
            work.append(Work(video, lacking))
    return Plan(work, len(videos) - len(work), len(moved))


def _fingerprint(path: str) -> int | None:
    try:
        return content_fingerprint(Path(path)) if Path(path).is_file() or Path(path).is_dir() else None
    except OSError:
        return None


class _Holdings:
    """The files that one feature has seen."""

    def __init__(self, feature: Feature) -> None:
        self.feature = feature
        stamps = (feature.column(name).tolist() for name in ("size", "mtime_ns", "fingerprint"))
        self.videos = {video.id: video for video in map(Video, feature.ids(), feature.paths(), *stamps)}
        self._troubled = set(feature.ids((feature.statuses != Status.DONE).nonzero()[0]))

    def is_current(self, video: Video, retry: bool) -> bool:
        held = self.videos.get(video.id)
        if held is None or held.size < 0 or (retry and video.id in self._troubled):
            return False
        return (held.path, held.size, held.mtime_ns) == (video.path, video.size, video.mtime_ns)

    def follow_moves(self, videos: Sequence[Video], fingerprint: Fingerprint) -> set[str]:
        """Give each new file the vectors of a vanished one with the same content."""
        new = [v for v in videos if v.id not in self.videos or self.videos[v.id].path != v.path]
        sizes = {video.size for video in new}
        vanished: dict[int, dict[int | None, dict[str, Video]]] = {}
        for held in self.videos.values():
            if held.path and held.size in sizes and held.fingerprint and not Path(held.path).exists():
                vanished.setdefault(held.size, {}).setdefault(held.fingerprint, {})[held.id] = held
        moved = set()
        with ShardWriter(self.feature) as writer:
            # Among identical files, those that keep their id choose first.
            for video in sorted(new, key=lambda video: video.id not in self.videos):
                twins = vanished[video.size].get(fingerprint(video.path)) if video.size in vanished else None
                if twins:
                    old = twins.pop(video.id, None) or twins.popitem()[1]
                    entry = self.feature.get(old.id)
                    assert entry is not None
                    self.videos[video.id] = replace(video, fingerprint=old.fingerprint)
                    writer.add(replace(entry, video=self.videos[video.id]))
                    if old.id != video.id:
                        writer.add(entry.tombstone())
                    moved.add(video.id)
        return moved

    def withdraw_changed(self, videos: Sequence[Video], fingerprint: Fingerprint) -> None:
        """Vectors of what a file used to show must not be found under its name."""
        with ShardWriter(self.feature) as writer:
            for video in videos:
                held = self.videos.get(video.id)
                touched = held and held.fingerprint and not self.is_current(video, retry=False)
                changed = held and touched and fingerprint(video.path) not in (None, held.fingerprint)
                if changed and (entry := self.feature.get(video.id)):
                    writer.add(entry.tombstone())
