"""Giving files their ids, so that no two videos ever share one and a video keeps its own wherever it goes."""

import itertools
import os
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from reelseek.core.names import without_video_suffix
from reelseek.core.places import is_remote
from reelseek.extract.contents import Contents, Twins
from reelseek.extract.found import Found, Survey
from reelseek.extract.nearby import Nearby
from reelseek.store.claims import Claims
from reelseek.store.library import PassedOver
from reelseek.store.removals import Removal, read_removals, record_removals
from reelseek.store.shard import IMPORTED, Status, Video
from reelseek.store.store import Store

REMOVED = "removed from the store"
COPY = "a copy of a stored video"


@dataclass
class Identified:
    """A batch of files as videos.

    Attributes:
        renamed: The ids of videos whose files are gone, each with the id under which its content goes on.
    """

    videos: list[Video] = field(default_factory=list)
    renamed: dict[str, str] = field(default_factory=dict)
    passed_over: list[PassedOver] = field(default_factory=list)


class Identifier:
    """Gives files their ids. New ones are claimed, so that a run beside this one cannot take them too.

    Args:
        scan: All that was found, of which ``run`` gets a batch.
        named: The paths that the user gave one by one. These are taken even if they were removed.
    """

    def __init__(
        self, store: Store, scan: Survey, named: Collection[str], nearby: Nearby, contents: Contents, claims: Claims
    ) -> None:
        self._store, self._scan, self._named = store, scan, named
        self._nearby, self._stored, self._contents, self._claims = nearby, nearby.videos, contents, claims
        self._removals, self._result = read_removals(store), Identified()
        kept_out = [each.kept_out for each in self._removals.values() if each.kept_out]
        nearby.load_ids([video.id for video in kept_out])
        self._kept_out = {video.path: video for video in kept_out if video.id not in self._stored}
        self._kept_out_twins = Twins(self._kept_out.values(), contents)
        self._reserved = {video.id for video in self._kept_out.values()}
        self._given: set[str] = set()

    def run(self, files: Sequence[Found]) -> Identified:
        id_at, new = {video.path: video.id for video in self._stored.values()}, []
        for found in files:
            file = Video(id_at.get(found.path) or self._claimed_id(found.path), found.path, found.size, found.mtime_ns)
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
        back = self._given & self._removals.keys()
        record_removals(self._store, {each: Removal() for each in back if self._removals[each] != Removal()})
        order = {found.path: number for number, found in enumerate(files)}
        self._result.videos.sort(key=lambda video: order[video.path])
        return self._result

    def _claimed_id(self, path: str) -> str:
        video_id = self._claims.id_for(path)
        return video_id if video_id and not self._nearby.get(video_id) else ""

    def _is_claimed(self, video_id: str, own_path: str) -> bool:
        """Whether another file has the id. A claim lapses with its file."""
        path = self._claims.path_for(video_id)
        return bool(path) and path != own_path and (is_remote(path) or Path(path).exists())

    def _is_given(self, video: Video) -> bool:
        """Whether a stored video has its file in this scan, in whichever batch or share."""
        return video.id in self._given or video.path in self._scan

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
        named = []
        for name, file in new:
            video_id = self._id_for(name, file)
            if video_id is None:
                self._result.passed_over.append(PassedOver(file.path, COPY))
                continue
            named.append(Video(video_id, file.path, file.size, file.mtime_ns))
            self._take(named[-1])
        self._claims.add({video.path: video.id for video in named})
        # Only now, so that among identical files those that keep their id have chosen first.
        twins = self._twins_not_given()
        for video in (video for video in named if video.id not in self._stored):
            unclaimed = (twin for twin in twins.alike(video) if self._is_unaccounted_for(twin))
            old = next((twin for twin in unclaimed if self._contents.holds(video, twin)), None)
            if old:
                self._result.renamed[old.id] = video.id

    def _twins_not_given(self) -> Twins:
        return Twins((video for video in self._stored.values() if not self._is_given(video)), self._contents)

    def _is_unaccounted_for(self, video: Video) -> bool:
        return video.id not in self._result.renamed and self._contents.is_gone(video)

    def _id_for(self, name: str, file: Video) -> str | None:
        """``None`` for a file with the name and content of a video whose own file is in this scan too."""
        if file.path in self._kept_out:
            return self._kept_out[file.path].id
        for video_id in self._possible_ids(name, file.path):
            owner = self._nearby.get(video_id)
            if owner and self._contents.holds(file, owner):
                return None if self._is_given(owner) else video_id
            if owner:
                is_free = not self._is_given(owner) and self._has_nothing_to_lose(owner)
            else:
                is_free = video_id not in self._given and video_id not in self._reserved
            if is_free and not self._is_claimed(video_id, file.path):
                return video_id
        raise AssertionError("the possible ids never end")

    def _has_nothing_to_lose(self, video: Video) -> bool:
        """True of imported vectors without a file, and of a video that failed and whose file is gone."""
        entries = (held[video.id] for held in self._nearby.held.values() if video.id in held)
        return not video.path or (
            all(each.status == Status.FAILED for each in entries) and self._contents.is_gone(video)
        )

    def _possible_ids(self, name: str, path: str) -> Iterator[str]:
        """The file's name below its source, then ever more of its path."""
        name = os.fsencode(name).decode(errors="backslashreplace")
        # Vectors imported as "video7" belong with the file "video7.mp4".
        imported = self._nearby.get(without_video_suffix(name))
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
        twins = self._twins_not_given()
        for video in self._result.videos:
            live = self._stored.get(video.id)
            for twin in twins.alike(live) if live and live.fingerprint else ():
                is_double = twin.id.endswith(f"/{video.id}") or video.id.endswith(f"/{twin.id}")
                if is_double and self._is_unaccounted_for(twin) and self._contents.holds(video, twin):
                    self._result.renamed[twin.id] = video.id
