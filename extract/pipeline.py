"""Decoders feed batches that span videos to the encoders, and whole videos come out."""

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field, replace

from reelseek.core.arrays import Array
from reelseek.core.hardware import core_count
from reelseek.extract.decode_pool import DecodePool
from reelseek.extract.decode_worker import Ended, Job, Message, Opened, Sample
from reelseek.extract.lanes import Lanes
from reelseek.extract.media.reading import Request
from reelseek.extract.track import Track
from reelseek.store.shard import Entry, Status, Video

OnProgress = Callable[[float, int], None]
"""Takes the share of a video, and the number of rows, that have just been read."""


@dataclass(eq=False)
class InFlight:
    """A video on its way through, with a track for each feature that it lacks."""

    video: Video
    tracks: dict[str, Track]
    duration_seconds: float = 0.0
    share_read: float = 0.0
    ended: Ended = field(default_factory=Ended)

    def entries(self) -> dict[str, Entry]:
        # An impossible size makes the next run try again.
        video = replace(self.video, size=-1) if self.ended.passing else self.video
        if self.ended.cut_off:
            return dict.fromkeys(self.tracks, Entry(video, Status.FAILED, self.ended.cause))
        return {
            name: track.entry(video, self.duration_seconds, self.ended.cause) for name, track in self.tracks.items()
        }


@dataclass
class _Batch:
    tracks: list[Track] = field(default_factory=list)
    inputs: list[Array] = field(default_factory=list)


class Pipeline:
    """One run. ``reading`` holds the videos that are being decoded."""

    def __init__(
        self,
        lanes: Lanes,
        requests: Mapping[str, Request],
        on_finished: Callable[[InFlight], None],
        on_progress: OnProgress = lambda share, rows: None,
    ) -> None:
        self._lanes, self._requests, self._on_finished, self._on_progress = lanes, requests, on_finished, on_progress
        self._filling = {name: _Batch() for name in requests}
        self._encoding: deque[tuple[list[Track], Future[Array]]] = deque()
        self.reading: set[InFlight] = set()
        self._read: list[InFlight] = []

    def run(
        self, videos: Iterable[InFlight], count: int, shortcuts: bool, meanwhile: Callable[[], None] = lambda: None
    ) -> None:
        """``meanwhile`` is called at least once a second while decoding goes on."""
        workers = max(min(core_count(), count), 1)
        with DecodePool(self._jobs(videos, count, shortcuts), workers) as decoders:
            for item in decoders:
                if item is not None:
                    video, message = item
                    self._take(video, message)
                meanwhile()
                self._collect(keep=2 * self._lanes.count)
        self.submit_all()
        self._collect(keep=0)

    def submit_all(self) -> None:
        """Encode what has been decoded, without waiting for batches to fill."""
        for feature in [name for name, batch in self._filling.items() if batch.inputs]:
            self._submit(feature)

    def _jobs(self, videos: Iterable[InFlight], count: int, shortcuts: bool) -> Iterator[tuple[InFlight, Job]]:
        gpus = itertools.cycle(self._lanes.cuda_numbers or [None])
        for number, video in enumerate(videos):
            # The last videos get more threads, since the other decoders will run out of work before they end.
            threads = max(core_count() // max(count - number, 1), 1)
            requests = {
                name: replace(self._requests[name], first_row=track.first_row) for name, track in video.tracks.items()
            }
            yield video, Job(video.video.path, requests, shortcuts, threads, next(gpus))

    def _take(self, video: InFlight, message: Message) -> None:
        if isinstance(message, Opened):
            video.duration_seconds = message.duration_seconds
            video.video = message.described(video.video)
            self.reading.add(video)
        elif isinstance(message, Ended):
            video.ended = message
            self.reading.discard(video)
            self._read.append(video)
            self._on_progress(1 - video.share_read, 0)
            self._finish_videos()
        else:
            self._take_sample(video, message)

    def _take_sample(self, video: InFlight, sample: Sample) -> None:
        track, batch = video.tracks[sample.feature], self._filling[sample.feature]
        track.expect(sample.seconds, repeat=sample.pixels is None)
        gained = max(sample.seconds / video.duration_seconds - video.share_read, 0)
        video.share_read += gained
        self._on_progress(gained, 1)
        if sample.pixels is not None:
            batch.tracks.append(track)
            batch.inputs.append(sample.pixels)
            if len(batch.inputs) >= self._lanes.batch_sizes[sample.feature]:
                self._submit(sample.feature)

    def _submit(self, feature: str) -> None:
        batch, self._filling[feature] = self._filling[feature], _Batch()
        self._encoding.append((batch.tracks, self._lanes.submit(feature, batch.inputs)))

    def _collect(self, keep: int) -> None:
        """Take finished batches in order, waiting while more than ``keep`` are under way."""
        while self._encoding and (len(self._encoding) > keep or self._encoding[0][1].done()):
            tracks, vectors = self._encoding.popleft()
            for track, vector in zip(tracks, vectors.result(), strict=True):
                track.receive(vector)
            self._finish_videos()

    def _finish_videos(self) -> None:
        for video in [video for video in self._read if all(track.complete for track in video.tracks.values())]:
            self._read.remove(video)
            self._on_finished(video)
