"""Reads one text feature from a list of videos, and commits it to a store."""

import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

from reelseek.core.hardware import Hardware, core_count
from reelseek.extract.contents import is_described, same_stamp
from reelseek.extract.decode_pool import DecodePool
from reelseek.extract.decode_worker import Ended, Opened
from reelseek.extract.encoders.spec import Spec
from reelseek.extract.feature_settings import FeatureSettings
from reelseek.extract.planning import Work
from reelseek.extract.words.jobs import Piece, RestsOnSubtitles, TextJob
from reelseek.extract.words.reader import Reader, SubtitleReader, Transcript
from reelseek.extract.words.subtitle_files import stamp_of
from reelseek.store.feature import TextIdentity
from reelseek.store.shard import Entry, Status, Video
from reelseek.store.store import Store
from reelseek.store.timed_text import TimedText
from reelseek.store.writer import COMMIT_EVERY_SECONDS, ShardWriter

_CORES_A_DECODER = 4


def load_reader(spec: Spec, hardware: Hardware) -> Reader:
    if spec.library == "whisper":
        from reelseek.extract.words.whisper import WhisperReader

        return WhisperReader(spec, hardware)
    if spec.library == "ocr":
        from reelseek.extract.words.screen_reader import ScreenReader

        return ScreenReader()
    return SubtitleReader()


@dataclass(eq=False)
class _InFlight:
    item: Work
    video: Video
    duration_seconds: float
    transcript: Transcript
    subtitles_stamp: int = 0
    share_read: float = 0.0

    def entry(self, ended: Ended) -> Entry:
        # An impossible size makes the next run try again.
        video = replace(self.video, size=-1) if ended.passing else self.video
        end_seconds = self.transcript.until_seconds if ended.cause else self.duration_seconds
        text = TimedText.of(() if ended.cut_off else self.transcript.cues(end_seconds))
        status = Status.DONE if not ended.cause else Status.PARTIAL if len(text) else Status.FAILED
        return Entry(video, status, ended.cause, self.duration_seconds, text=text, subtitles_stamp=self.subtitles_stamp)


class TextExtractor:
    """Loads its model once, and then runs any number of work lists."""

    def __init__(self, store: Store, settings: FeatureSettings, hardware: Hardware) -> None:
        self.store, self.settings = store, settings
        self.reader = load_reader(settings.spec.located(store.root), hardware)
        self.identity = store.define(settings.name, TextIdentity(0, str(settings.spec), self.reader.weights))

    def run(self, work: Sequence[Work], on_entry: Callable[[Entry], None], on_share: Callable[[float], None]) -> None:
        """``on_share`` takes the share of a video that has just been read."""
        lanes = ThreadPoolExecutor(self.reader.lanes)
        try:
            _Run(self, lanes, on_entry, on_share).through(work)
        finally:
            lanes.shutdown(cancel_futures=True)


class _Run:
    def __init__(
        self,
        extractor: TextExtractor,
        lanes: ThreadPoolExecutor,
        on_entry: Callable[[Entry], None],
        on_share: Callable[[float], None],
    ) -> None:
        self._reader, self._settings, self._lanes = extractor.reader, extractor.settings, lanes
        self._on_entry, self._on_share = on_entry, on_share
        self._features = extractor.store.all_features()
        self._feature = extractor.store.feature(extractor.settings.name)
        self._writer = ShardWriter(self._feature, made_by=extractor.identity)
        self._queue: deque[tuple[_InFlight, Piece | Ended, Future[Any] | None]] = deque()
        self._unfinished: set[Transcript] = set()
        self._finished: list[Transcript] = []
        self._committed = time.monotonic()

    def through(self, work: Sequence[Work]) -> None:
        workers = min(core_count() // _CORES_A_DECODER + 1, len(work))
        try:
            with DecodePool(self._jobs(work), workers, backlog=2) as decoders:
                for item in decoders:
                    if item is not None:
                        self._take(*item)
                    self._collect(keep=2 * self._reader.lanes)
            self._collect(keep=0)
        finally:
            self._commit()

    def _jobs(self, work: Sequence[Work]) -> Iterator[tuple[_InFlight, TextJob]]:
        for item in work:
            known = self._known(item.video)
            transcript = self._reader.transcript(self._feature.unfinished_file(item.video).with_suffix(".json"))
            job = self._reader.job(
                path=item.video.path,
                subtitle_files=item.subtitle_files,
                has_text_tracks=known.video.has_text_tracks if known else None,
                folder_fps=self._settings.sampling.folder_fps,
                from_seconds=transcript.until_seconds,
            )
            video, duration = (known.video, known.duration_seconds) if known else (item.video, 0.0)
            yield _InFlight(item, video, duration, transcript), job

    def _known(self, video: Video) -> Entry | None:
        """Another feature's record of the file, which spares reading all of it for a checksum."""
        entries = (feature.get(video.id) for feature in self._features)
        sound = (entry for entry in entries if entry and entry.status == Status.DONE and is_described(entry.video))
        return next((entry for entry in sound if same_stamp(entry.video, video)), None)

    def _take(self, video: _InFlight, message: object) -> None:
        if isinstance(message, Opened):
            video.video, video.duration_seconds = message.described(video.video), message.duration_seconds
        elif isinstance(message, RestsOnSubtitles):
            video.subtitles_stamp = stamp_of(video.item.subtitle_files)
        elif isinstance(message, Piece):
            self._queue.append((video, message, self._lanes.submit(self._reader.read, message.content)))
        elif isinstance(message, Ended):
            self._queue.append((video, message, None))

    def _collect(self, keep: int) -> None:
        """Take results in order, waiting while more than ``keep`` are under way."""
        while self._queue:
            video, message, reading = self._queue[0]
            if reading and not reading.done() and len(self._queue) <= keep:
                break
            self._queue.popleft()
            if isinstance(message, Ended):
                self._finish(video, message)
            elif reading:
                video.transcript.add(reading.result())
                video.transcript.until_seconds = message.until_seconds
                self._unfinished.add(video.transcript)
                self._advance(video, message.until_seconds / max(video.duration_seconds, 1))
        if time.monotonic() - self._committed > COMMIT_EVERY_SECONDS:
            self._commit()

    def _advance(self, video: _InFlight, share: float) -> None:
        gained = max(min(share, 1) - video.share_read, 0)
        video.share_read += gained
        self._on_share(gained)

    def _finish(self, video: _InFlight, ended: Ended) -> None:
        entry = video.entry(ended)
        self._writer.add(entry)
        self._on_entry(entry)
        self._advance(video, 1)
        # A video that will be tried again goes on from its saved cues.
        if not ended.passing:
            self._unfinished.discard(video.transcript)
            self._finished.append(video.transcript)

    def _commit(self) -> None:
        self._writer.commit()
        for transcript in self._finished:
            if transcript.saved_at:
                transcript.saved_at.unlink(missing_ok=True)
        for transcript in self._unfinished:
            transcript.save()
        self._finished, self._committed = [], time.monotonic()
