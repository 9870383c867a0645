"""What an extraction has to do, once every vector that still fits a file has been kept."""

import itertools
import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from reelseek.core.files import hash64
from reelseek.core.progress import task
from reelseek.extract.contents import Contents, Twins, is_described, same_content, same_stamp
from reelseek.extract.found import Found
from reelseek.extract.ids import Identified, identify
from reelseek.extract.words.subtitle_files import SubtitleFile, stamp_of
from reelseek.store.feature import Feature
from reelseek.store.library import PassedOver, read_checksums, write_checksums
from reelseek.store.removals import Removal, record_removals
from reelseek.store.shard import Entry, Status, Video, tombstone
from reelseek.store.store import Store
from reelseek.store.writer import ShardWriter


@dataclass(frozen=True, slots=True)
class Work:
    """A video, and the features that it lacks."""

    video: Video
    features: tuple[str, ...]
    subtitle_files: tuple[SubtitleFile, ...] = ()


@dataclass(frozen=True)
class Plan:
    """What to extract, and what was found not to need it.

    Attributes:
        unseen: The stored videos that the scan did not find.
        outdated: By feature, the videos whose files may have changed but that this run does not redo.
        videos: All that are this run's to look after.
    """

    work: list[Work]
    skipped: int
    moved: int
    passed_over: list[PassedOver] = field(default_factory=list)
    unseen: list[Video] = field(default_factory=list)
    outdated: dict[str, list[Video]] = field(default_factory=dict)
    videos: list[Video] = field(default_factory=list)


def plan(
    store: Store,
    found: Sequence[Found],
    features: Sequence[str],
    *,
    named: Collection[str] = (),
    retry: bool = False,
    part: tuple[int, int] = (0, 1),
) -> Plan:
    """Also records, in every feature, the files that were moved, copied or touched.

    Args:
        named: The paths that the user gave one by one. These are taken even if they were removed.
        retry: Redo failed and partial videos though their files have not changed.
        part: ``(i, n)`` keeps the i-th of n disjoint shares of the videos.
    """
    with store.lock("planning"):
        contents = Contents(read_checksums(store))
        scan = identify(store, found, named, contents)
        holdings = {feature.name: _Holdings(feature, contents) for feature in store.all_features()}
        record_removals(store, {old: Removal(renamed_to=new) for old, new in scan.renamed.items()})
        for held in holdings.values():
            held.keep_what_fits(scan)
        write_checksums(store, contents.checksums, {video.path for video in scan.videos})
    # A link to an unplugged disk is found, but is no more to be read than a file that is not.
    videos = [video for video in scan.videos if not (video.is_unread and video.id in scan.stored and video.is_gone)]
    seen = {video.id for video in videos} | scan.renamed.keys()
    unseen = [video for video in scan.stored.values() if video.id not in seen]
    if part[1] > 1:
        videos = [video for video in videos if hash64(os.fsencode(video.path)) % part[1] == part[0]]
    work, subtitle_files = [], _subtitle_files(found)
    for video in videos:
        files = subtitle_files.get(video.path, ())
        lacking = [name for name in features if name not in holdings or holdings[name].lacks(video, files, retry)]
        if lacking:
            work.append(Work(video, tuple(lacking), files))
    moved = set().union(*(held.moved for held in holdings.values())) & {video.id for video in videos}
    outdated = {name: held.outdated(videos) for name, held in holdings.items() if name not in features}
    return Plan(work, len(videos) - len(work), len(moved), scan.passed_over, unseen, outdated, videos)


def _subtitle_files(found: Sequence[Found]) -> dict[str, tuple[SubtitleFile, ...]]:
    return {file.path: file.subtitle_files for file in found if file.subtitle_files}


def plan_subtitles(store: Store, found: Sequence[Found], planned: Plan, name: str, *, retry: bool) -> list[Work]:
    """The videos whose subtitles are new or changed. The other features, once extracted, tell which files hold any."""
    features, subtitle_files = store.all_features(), _subtitle_files(found)
    held = next((_Holdings(feature, Contents({})) for feature in features if feature.name == name), None)
    with_tracks = {
        each for feature in features for each in feature.ids(np.flatnonzero(feature.column("has_text_tracks")))
    }
    work = []
    for video in planned.videos if held or with_tracks or subtitle_files else ():
        files = subtitle_files.get(video.path, ())
        # Subtitles that were imported rest on no file, and are not replaced unasked.
        if held and held.has(video.id):
            is_due = held.rests_on_subtitles(video.id) and held.lacks(video, files, retry)
        else:
            is_due = (files or video.id in with_tracks) and any(feature.has_vectors(video.id) for feature in features)
        if is_due:
            work.append(Work(video, (name,), files))
    return work


def withdraw_outdated(store: Store, planned: Plan) -> None:
    """Once a changed file has good new rows, those of what it used to show must not be found under its name."""
    features = {feature.name: feature for feature in store.all_features()}
    redone = [feature for name, feature in features.items() if name not in planned.outdated]
    for name in planned.outdated.keys() & features.keys():
        with ShardWriter(features[name]) as writer:
            for old in planned.outdated[name]:
                entries = (feature.get(old.id) for feature in redone)
                if any(new and new.is_usable and _supersedes(new.video, old) for new in entries):
                    writer.amend(tombstone(old.id))


def _supersedes(new: Video, old: Video) -> bool:
    return bool(new.fingerprint) and not new.is_unread and not same_content(new, old)


class _Holdings:
    """The files that one feature has seen."""

    def __init__(self, feature: Feature, contents: Contents) -> None:
        self._feature, self._contents = feature, contents
        self._videos = {video.id: video for video in feature.videos()}
        self._troubled = set(feature.ids(np.flatnonzero(feature.statuses != Status.DONE)))
        self._adopted: dict[str, Status] = {}
        self.moved: set[str] = set()
        stamps = feature.column("subtitles_stamp").tolist() if feature.identity.is_text else []
        self._subtitles_stamps = dict(zip(self._videos, stamps, strict=False))

    def has(self, video_id: str) -> bool:
        return video_id in self._videos

    def rests_on_subtitles(self, video_id: str) -> bool:
        return bool(self._subtitles_stamps.get(video_id))

    def lacks(self, video: Video, subtitle_files: Sequence[SubtitleFile], retry: bool) -> bool:
        if self.rests_on_subtitles(video.id) and self._subtitles_stamps[video.id] != stamp_of(subtitle_files):
            return True
        return not self.is_current(video, retry)

    def is_current(self, video: Video, retry: bool = False) -> bool:
        if video.id in self._adopted:
            return not retry or self._adopted[video.id] == Status.DONE
        held = self._videos.get(video.id)
        if held is None or held.is_unread or (retry and video.id in self._troubled):
            return False
        return same_stamp(held, video)

    def outdated(self, videos: Sequence[Video]) -> list[Video]:
        held = (self._videos.get(video.id) for video in videos if not self.is_current(video))
        return [video for video in held if video and video.fingerprint]

    def keep_what_fits(self, scan: Identified) -> None:
        """Give each file the rows that were made from the same content, under whatever name."""
        former_id = {new: old for old, new in scan.renamed.items()}
        files = [video for video in scan.videos if not self.is_current(video) or self._is_undescribed(video.id)]
        twins = Twins(self._videos.values() if files else (), self._contents)
        with ShardWriter(self._feature) as writer, task("Comparing", len(files), "files") as advance:
            for file in files:
                entry = self._entry_that_fits(file, former_id.get(file.id, ""), twins)
                if entry:
                    self._adopt(entry, file, former_id, writer)
                advance(1, "")
            # The rows are safe under their new ids before the old ones go.
            writer.commit()
            for old in scan.renamed.keys() & self._videos.keys():
                writer.add(tombstone(old))

    def _is_undescribed(self, video_id: str) -> bool:
        held = self._videos[video_id]
        return bool(held.fingerprint) and not is_described(held)

    def _entry_that_fits(self, file: Video, former_id: str, twins: Twins) -> Entry | None:
        own = [self._videos[each] for each in (file.id, former_id) if each in self._videos]
        # A partial or failed video follows a move, but is tried again if its file was written to.
        own = [
            each for each in own if each.id not in self._troubled or each.path != file.path or same_stamp(each, file)
        ]
        others = (each for each in twins.alike(file) if each.id not in self._troubled)
        for held in itertools.chain(own, others):
            entry = self._feature.intact_entry(held.id) if self._contents.holds(file, held) else None
            if entry:
                return entry
        return None

    def _adopt(self, entry: Entry, file: Video, former_id: dict[str, str], writer: ShardWriter) -> None:
        video = self._contents.described(file, entry.video)
        if video == entry.video:
            return
        if self._feature.has(file.id):
            writer.amend(replace(entry, video=video))
        else:
            writer.add(replace(entry, video=video))
        if entry.video.id in (file.id, former_id.get(file.id)) and entry.video.path != file.path:
            self.moved.add(file.id)
        self._adopted[file.id] = entry.status
        self._subtitles_stamps[file.id] = entry.subtitles_stamp
