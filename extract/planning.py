"""What an extraction has to do, once every vector that still fits a file has been kept.

Files are planned a batch at a time, against only the stored videos that bear on them. So memory does not grow with
the names in a store, and the lock that runs share is held briefly, for a run's own files alone.
"""

import os
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import compress

import numpy as np

from reelseek.core.arrays import Array, distinct, slices
from reelseek.core.progress import task
from reelseek.core.spool import Spool, batches
from reelseek.extract.contents import Contents, Twins, same_content
from reelseek.extract.found import Found, Survey, path_keys, stored_path_keys
from reelseek.extract.holdings import Holdings
from reelseek.extract.ids import Identifier
from reelseek.extract.nearby import Nearby, StoredFiles, held_in
from reelseek.extract.words.subtitle_files import SubtitleFile
from reelseek.store.claims import has_claims, open_claims
from reelseek.store.feature import keys_of
from reelseek.store.library import PassedOver, lies_in, read_checksums, write_checksums
from reelseek.store.removals import Removal, record_removals
from reelseek.store.shard import Video, tombstone
from reelseek.store.store import Store
from reelseek.store.writer import ShardWriter

BATCH_FILES = 20_000


@dataclass(frozen=True, slots=True)
class Work:
    """A video, and the features that it lacks.

    Attributes:
        planned_at: The store's last revision when this was planned. With it, writing needs no look at the store.
    """

    video: Video
    features: tuple[str, ...]
    subtitle_files: tuple[SubtitleFile, ...] = ()
    planned_at: int | None = None


_Planned = tuple[str, str, int, int, tuple[str, ...], tuple[SubtitleFile, ...], int]
"""The fields of ``Work`` and its video, which are several times quicker to set aside than they are."""


@dataclass
class Plan:
    """What to extract, and what was found not to need it.

    Attributes:
        due: How many videos lack something.
        lacking: The features that some video lacks.
        outdated: By feature, the videos whose files may have changed but that this run does not redo.
        dangling: Stored videos that were found as links to nothing, as to an unplugged disk.
    """

    due: int = 0
    skipped: int = 0
    moved: int = 0
    lacking: set[str] = field(default_factory=set)
    has_subtitle_files: bool = False
    passed_over: list[PassedOver] = field(default_factory=list)
    outdated: dict[str, list[Video]] = field(default_factory=dict)
    dangling: list[Video] = field(default_factory=list)
    set_aside: Spool[_Planned] = field(default_factory=Spool)

    @property
    def videos(self) -> Iterator[Work]:
        """All that are this run's to look after."""
        return map(_as_work, self.set_aside)

    @property
    def work(self) -> Iterator[Work]:
        return (item for item in self.videos if item.features)


def _as_work(fields: _Planned) -> Work:
    video_id, path, size, mtime_ns, features, subtitle_files, revision = fields
    return Work(Video(video_id, path, size, mtime_ns), features, subtitle_files, revision)


def plan(
    store: Store, scan: Survey, features: Sequence[str], *, named: Collection[str] = (), retry: bool = False
) -> Plan:
    """Also records, in every feature, the files that were moved, copied or touched.

    Args:
        named: The paths that the user gave one by one. These are taken even if they were removed.
        retry: Redo failed and partial videos though their files have not changed.
    """
    planner = _Planner(store, scan, features, named, retry)
    with task("Planning", len(scan) if len(scan) > BATCH_FILES else 0, "files") as advance:
        for files in batches(scan, BATCH_FILES):
            planner.add(files)
            advance(len(files), "")
    return planner.plan


class _Planner:
    def __init__(
        self, store: Store, scan: Survey, features: Sequence[str], named: Collection[str], retry: bool
    ) -> None:
        self._store, self._scan, self._features, self._named, self._retry = store, scan, features, named, retry
        self._index, self.plan = StoredFiles(), Plan()

    def add(self, files: Sequence[Found]) -> None:
        store, contents = self._store, Contents(read_checksums(self._store))
        nearby = Nearby(store.all_features())
        self._compare(nearby.load_around(files, self._index, contents), nearby, contents)
        with store.lock("planning"):
            if store.all_features() != nearby.features:
                nearby = Nearby(store.all_features())
                nearby.load_around(files, self._index, contents)
            with open_claims(store) as claims:
                batch = Identifier(store, self._scan, self._named, nearby, contents, claims).run(files)
            holdings = {each.name: Holdings(each, nearby.held[each.name], contents) for each in nearby.features}
            record_removals(store, {old: Removal(renamed_to=new) for old, new in batch.renamed.items()})
            for held in holdings.values():
                held.keep_what_fits(batch)
            write_checksums(store, read_checksums(store) | contents.checksums, {video.path for video in batch.videos})
            revision = max((feature.last_revision for feature in store.all_features()), default=0)
        self.plan.passed_over += batch.passed_over
        videos: list[Video] = []
        for video in batch.videos:
            is_dangling = video.is_unread and video.id in nearby.videos and video.is_gone
            (self.plan.dangling if is_dangling else videos).append(video)
        self._note_what_lacks(videos, {file.path: file.subtitle_files for file in files}, holdings, revision)

    def _compare(self, files: Sequence[Found], nearby: Nearby, contents: Contents) -> None:
        """Do ahead of the lock what is slow: reading files that may be copies, and asking after their originals."""
        twins = Twins(nearby.videos.values() if files else (), contents)
        videos = [Video("", file.path, file.size, file.mtime_ns) for file in files]
        pairs = [(video, twins.alike(video)[0]) for video in videos if twins.alike(video)]
        contents.look_for({twin.path for _, twin in pairs})
        with task("Comparing", len(pairs), "files") as advance:
            for video, twin in pairs:
                contents.holds(video, twin)
                advance(1, "")

    def _note_what_lacks(
        self,
        videos: Sequence[Video],
        subtitle_files: dict[str, tuple[SubtitleFile, ...]],
        holdings: dict[str, Holdings],
        revision: int,
    ) -> None:
        plan = self.plan
        for video in videos:
            files = subtitle_files[video.path]
            lacking = tuple(
                name
                for name in self._features
                if name not in holdings or holdings[name].lacks(video, files, self._retry)
            )
            plan.set_aside.append((video.id, video.path, video.size, video.mtime_ns, lacking, files, revision))
            if lacking:
                plan.due += 1
                plan.lacking.update(lacking)
        plan.skipped = len(plan.set_aside) - plan.due
        plan.has_subtitle_files |= any(subtitle_files.values())
        plan.moved += len(set().union(*(held.moved for held in holdings.values())))
        for name in holdings.keys() - set(self._features):
            plan.outdated.setdefault(name, []).extend(holdings[name].outdated(videos))


def release_claims(store: Store, planned: Plan) -> None:
    """Once all that was planned is stored."""
    for batch in batches(planned.videos if has_claims(store) else (), BATCH_FILES):
        with store.lock("planning"), open_claims(store) as claims:
            claims.release(item.video.path for item in batch)


def plan_subtitles(store: Store, planned: Plan, name: str, *, retry: bool) -> Iterator[tuple[list[Work], set[str]]]:
    """In batches, the videos whose subtitles are new or changed, and which of those had other work too.

    The other features, once extracted, tell which files hold any.
    """
    features = store.all_features()
    feature = next((each for each in features if each.name == name), None)
    any_tracks = any(shard.column("has_text_tracks").any() for each in features for shard in each.shards)
    if feature is None and not any_tracks and not planned.has_subtitle_files:
        return
    for batch in batches(planned.videos, BATCH_FILES):
        keys = keys_of([item.video.id for item in batch])
        held = None if feature is None else Holdings(feature, held_in(feature, keys), Contents({}))
        has_rows, has_tracks = np.zeros(len(keys), bool), np.zeros(len(keys), bool)
        for each in features:
            positions = each.find(keys)
            has_rows |= positions >= 0
            has_tracks[positions >= 0] |= each.column("has_text_tracks", positions[positions >= 0]).astype(bool)
        due = []
        for number, item in enumerate(batch):
            video, files = item.video, item.subtitle_files
            # Subtitles that were imported rest on no file, and are not replaced unasked.
            if held and held.has(video.id):
                is_due = held.rests_on_subtitles(video.id) and held.lacks(video, files, retry)
            else:
                is_due = bool(has_rows[number] and (files or has_tracks[number]))
            if is_due:
                due.append(item)
        if due:
            work = [Work(item.video, (name,), item.subtitle_files) for item in due]
            yield work, {item.video.id for item in due if item.features}


def unseen_videos(store: Store, scan: Survey, below: Collection[str] | None) -> Iterator[list[Video]]:
    """In batches, the stored videos of a scan's share that it did not find: all, or those below some sources."""
    start = os.fsencode(os.path.commonprefix(list(below or ())))  # noqa: RUF071 - only a first sieve

    def is_unseen(paths: Array) -> Array:
        passing = np.strings.startswith(paths, start) & (paths != b"")
        passing[passing] = ~scan.has_keys(stored_path_keys(paths[passing]))
        return passing

    features = store.all_features()
    unseen = (shard.videos["key"][is_unseen(shard.videos["path"])] for each in features for shard in each.shards)
    keys = distinct(np.concatenate([np.empty(0, np.uint64), *unseen]))
    for part in slices(len(keys), BATCH_FILES):
        nearby = Nearby(features)
        nearby.load(keys[part])
        videos = [video for video in nearby.videos.values() if video.path and scan.share.has(video.path)]
        videos = [video for video in videos if below is None or lies_in(video.path, below)]
        yield list(compress(videos, ~scan.has_keys(path_keys(video.path for video in videos))))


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
