"""What an extraction has to do: which files are new, changed or moved, and what their ids are."""

import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from reelseek.core.files import digest, hash64, read_json, write_json
from reelseek.core.names import without_video_suffix
from reelseek.extract.sources import Found, content_fingerprint
from reelseek.store.feature import Feature
from reelseek.store.shard import Status, Video, key_of
from reelseek.store.store import Store
from reelseek.store.writer import ShardWriter

Fingerprint = Callable[[str], int | None]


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
        videos = _identify(store, found, holdings, fingerprint)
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


def _identify(store: Store, found: Sequence[Found], holdings: list[_Holdings], fingerprint: Fingerprint) -> list[Video]:
    """Give each file its id. New ids are claimed on disk, so that a run beside this one cannot take them too."""
    stored: dict[str, Video] = {}
    for held in holdings:
        stored |= {i: video for i, video in held.videos.items() if video.path or i not in stored}
    id_of = _open_claims(store, stored)
    id_of |= {video.path: video.id for held in holdings for video in held.videos.values() if video.path}
    new = [file for file in found if file.path not in id_of]
    taken = {key_of(video_id) for video_id in (*stored, *id_of.values())} if new else set()
    granted = set(id_of.values()) - stored.keys()

    def may_take(video_id: str, file: Found) -> bool:
        if key_of(video_id) not in taken:
            return True
        owner = stored.get(video_id)
        if owner is None or video_id in granted:
            return False
        return not owner.path or (not Path(owner.path).exists() and owner.fingerprint == fingerprint(file.path))

    for file in new:
        video_id = next(name for name in _ids_for(file, stored) if may_take(name, file))
        taken.add(key_of(video_id))
        granted.add(video_id)
        id_of[file.path] = video_id
    if claims := {file.path: id_of[file.path] for file in new}:
        write_json(store.root / "claims" / f"{digest(claims)}.json", claims)
    return [Video(id_of[file.path], file.path, file.size, file.mtime_ns) for file in found]


def _ids_for(file: Found, stored: dict[str, Video]) -> Iterator[str]:
    """The file's name below its source, then ever more of its path."""
    name = os.fsencode(file.name).decode(errors="backslashreplace")
    # Vectors imported as "video7" belong with the file "video7.mp4".
    if (imported := stored.get(without_video_suffix(name))) and not imported.path:
        yield imported.id
    yield name
    parents = Path(os.fsencode(file.path).decode(errors="backslashreplace")).parts[1 : -1 - name.count("/")]
    for parent in reversed(parents):
        yield (name := f"{parent}/{name}")
    yield from (f"{number}/{name}" for number in itertools.count(2))


def _open_claims(store: Store, stored: dict[str, Video]) -> dict[str, str]:
    """Ids by path that some run has planned but not yet stored. Claims with nothing left to hold are deleted."""
    claims: dict[str, str] = {}
    for file in store.root.glob("claims/*.json"):
        unmet = {p: i for p, i in read_json(file).items() if i not in stored and Path(p).exists()}
        claims |= unmet
        if not unmet:
            file.unlink()
    return claims
