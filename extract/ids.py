"""Giving files their ids, so that no two videos ever share one and a video keeps its own wherever it goes."""

import itertools
import os
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from reelseek.core.names import without_video_suffix
from reelseek.extract.contents import Contents, Twins
from reelseek.extract.found import Found
from reelseek.store.library import PassedOver, claim_ids, open_claims
from reelseek.store.removals import Removal, read_removals, record_removals
from reelseek.store.shard import IMPORTED, Status, Video, key_of
from reelseek.store.store import Store

REMOVED = "removed from the store"
COPY = "a copy of a stored video"


@dataclass
class Identified:
    """The files of a scan as videos.

    Attributes:
        renamed: The ids of videos whose files are gone, each with the id under which its content goes on.
        stored: What the store held beforehand, by id.
    """

    stored: dict[str, Video]
    videos: list[Video] = field(default_factory=list)
    renamed: dict[str, str] = field(default_factory=dict)
    passed_over: list[PassedOver] = field(default_factory=list)


def identify(store: Store, found: Sequence[Found], named: Collection[str], contents: Contents) -> Identified:
    """Give each file its id. New ids are claimed on disk, so that a run beside this one cannot take them too.

    Args:
        named: The paths that the user gave one by one. These are taken even if they were removed.
    """
    return _Identifier(store, found, named, contents).run()


class _Identifier:
    def __init__(self, store: Store, found: Sequence[Found], named: Collection[str], contents: Contents) -> None:
        self._store, self._found, self._named, self._contents = store, found, named, contents
        self._stored, self._removals = store.videos(), read_removals(store)
        self._result = Identified(self._stored)
        self._id_at = open_claims(store) | {video.path: video.id for video in self._stored.values() if video.path}
        self._scanned = {file.path for file in found}
        self._twins = Twins(self._stored.values(), contents)
        kept_out = [each.kept_out for each in self._removals.values() if each.kept_out]
        self._kept_out = {video.path: video for video in kept_out if video.id not in self._stored}
        self._kept_out_twins = Twins(self._kept_out.values(), contents)
        self._given: set[str] = set()
        self._taken: set[int] = set()

    def run(self) -> Identified:
        new = []
        for found in self._found:
            file = Video(self._id_at.get(found.path, ""), found.path, found.size, found.mtime_ns)
            if file.id in self._stored:
                self._take(file)
            elif self._stays_out(file, found.name):
                self._result.passed_over.append(PassedOver(file.path, REMOVED))
            elif file.id:
                self._take(file)
            else:
                new.append((found.name, file))
        self._name_new_files(new)
        self._drop_dead_doubles()
        back = [video.id for video in self._result.videos if self._removals.get(video.id, Removal()) != Removal()]
        record_removals(self._store, dict.fromkeys(back, Removal()))
        order = {found.path: number for number, found in enumerate(self._found)}
        self._result.videos.sort(key=lambda video: order[video.path])
        return self._result

    def _take(self, video: Video) -> None:
        self._result.videos.append(video)
        self._given.add(video.id)

    def _stays_out(self, file: Video, name: str) -> bool:
        """A removed video is not taken again, nor where it has moved or been copied to, until named or changed."""
        if file.path in self._named:
            return False
        removed = self._kept_out.get(file.path)
        if removed and (file.is_unread or removed.mtime_ns == IMPORTED or self._contents.holds(file, removed)):
            return True
        return any(twin.id == name or self._contents.is_gone(twin) for twin in self._kept_out_twins.of(file))

    def _name_new_files(self, new: Sequence[tuple[str, Video]]) -> None:
        if not new:
            return
        reserved = (video.id for video in self._kept_out.values())
        self._taken = set(map(key_of, itertools.chain(self._stored, self._id_at.values(), reserved)))
        failed, named = _without_vectors(self._store), []
        for name, file in new:
            video_id = self._id_for(name, file, failed)
            if video_id is None:
                self._result.passed_over.append(PassedOver(file.path, COPY))
                continue
            self._taken.add(key_of(video_id))
            named.append(replace(file, id=video_id))
            self._take(named[-1])
        claim_ids(self._store, {video.path: video.id for video in named if video.id not in self._stored})
        # Only now, so that among identical files those that keep their id have chosen first.
        for video in named:
            unclaimed = (twin for twin in self._twins.alike(video) if self._is_unaccounted_for(twin))
            old = next((twin for twin in unclaimed if self._contents.holds(video, twin)), None)
            if old and video.id not in self._stored:
                self._result.renamed[old.id] = video.id

    def _is_unaccounted_for(self, video: Video) -> bool:
        return video.id not in self._given and video.id not in self._result.renamed and self._contents.is_gone(video)

    def _id_for(self, name: str, file: Video, failed: Collection[str]) -> str | None:
        """``None`` for a file with the name and content of a video whose own file is in this scan too."""
        if file.path in self._kept_out:
            return self._kept_out[file.path].id
        for video_id in self._possible_ids(name, file.path):
            if key_of(video_id) not in self._taken:
                return video_id
            owner = self._stored.get(video_id)
            if owner is None:
                continue
            if self._contents.holds(file, owner):
                return None if video_id in self._given else video_id
            has_nothing_to_lose = not owner.path or (video_id in failed and self._contents.is_gone(owner))
            if has_nothing_to_lose and video_id not in self._given:
                return video_id
        raise AssertionError("the possible ids never end")

    def _possible_ids(self, name: str, path: str) -> Iterator[str]:
        """The file's name below its source, then ever more of its path."""
        name = os.fsencode(name).decode(errors="backslashreplace")
        # Vectors imported as "video7" belong with the file "video7.mp4".
        imported = self._stored.get(without_video_suffix(name))
        if imported and (not imported.path or Path(imported.path).name == Path(path).name):
            yield imported.id
        yield name
        parents = Path(os.fsencode(path).decode(errors="backslashreplace")).parts[1 : -1 - name.count("/")]
        for parent in reversed(parents):
            name = f"{parent}/{name}"
            yield name
        yield from (f"{number}/{name}" for number in itertools.count(2))

    def _drop_dead_doubles(self) -> None:
        """A library may be stored twice, as ``a.mp4`` and ``copy/a.mp4``. The one whose file has gone gives way."""
        if len(self._given & self._stored.keys()) == len(self._stored):
            return
        for video in self._result.videos:
            live = self._stored.get(video.id)
            for twin in self._twins.alike(live) if live and live.fingerprint else ():
                is_double = twin.id.endswith(f"/{video.id}") or video.id.endswith(f"/{twin.id}")
                if is_double and self._is_unaccounted_for(twin) and self._contents.holds(video, twin):
                    self._result.renamed[twin.id] = video.id


def _without_vectors(store: Store) -> set[str]:
    features = store.all_features()
    failed = {each for feature in features for each in feature.ids(np.flatnonzero(feature.statuses == Status.FAILED))}
    return {each for each in failed if not any(feature.has_vectors(each) for feature in features)}
