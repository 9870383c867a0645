"""What one feature holds for a batch of files, and giving its rows to files that were moved, copied or touched."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace

from reelseek.core.progress import task
from reelseek.extract.contents import Contents, Twins, is_described, same_stamp
from reelseek.extract.ids import Identified
from reelseek.extract.nearby import Held
from reelseek.extract.words.subtitle_files import SubtitleFile, stamp_of
from reelseek.store.feature import Feature
from reelseek.store.shard import Entry, Status, Video, tombstone
from reelseek.store.writer import ShardWriter


class Holdings:
    def __init__(self, feature: Feature, held: Mapping[str, Held], contents: Contents) -> None:
        self._feature, self._contents = feature, contents
        self._videos = {video_id: each.video for video_id, each in held.items()}
        self._troubled = {video_id for video_id, each in held.items() if each.status != Status.DONE.value}
        self._adopted: dict[str, Status] = {}
        self.moved: set[str] = set()
        self._subtitles_stamps = {video_id: each.subtitles_stamp for video_id, each in held.items()}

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

    def keep_what_fits(self, batch: Identified) -> None:
        """Give each file the rows that were made from the same content, under whatever name."""
        former_id = {new: old for old, new in batch.renamed.items()}
        files = [video for video in batch.videos if not self.is_current(video) or self._is_undescribed(video.id)]
        if not files and not batch.renamed:
            return
        twins = Twins(self._videos.values(), self._contents)
        with ShardWriter(self._feature) as writer, task("Comparing", len(files), "files") as advance:
            for file in files:
                entry = self._entry_that_fits(file, former_id.get(file.id, ""), twins)
                if entry:
                    self._adopt(entry, file, former_id, writer)
                advance(1, "")
            # The rows are safe under their new ids before the old ones go.
            writer.commit()
            for old in batch.renamed.keys() & self._videos.keys():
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
