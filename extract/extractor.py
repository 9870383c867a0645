"""The extraction loop: decoders feed batches that span videos to the encoders, and results go to shards."""

import itertools
import json
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from reelseek.core.arrays import Array
from reelseek.core.hardware import Hardware, core_count
from reelseek.extract.decode_pool import DecodePool
from reelseek.extract.decode_worker import Ended, Job, Message, Opened
from reelseek.extract.encoders.loading import LoadedEncoder, load_encoder
from reelseek.extract.encoders.spec import Spec
from reelseek.extract.lanes import Lanes
from reelseek.extract.media.reading import Request
from reelseek.extract.outcome import Outcome
from reelseek.extract.planning import Work
from reelseek.extract.recipes import Recipe
from reelseek.extract.track import Track
from reelseek.store.feature import Identity
from reelseek.store.shard import Video
from reelseek.store.store import Store
from reelseek.store.writer import ShardWriter

COMMIT_EVERY_SECONDS = 20.0

OnProgress = Callable[[float, int], None]
"""Takes the share of a video, and the number of rows, that have just been read."""


class Extractor:
    """Loads the encoders once, on every device, and then runs any number of work lists."""

    def __init__(
        self,
        store: Store,
        recipes: Sequence[Recipe],
        hardware: Hardware,
        load: Callable[[Spec, Hardware], LoadedEncoder] = load_encoder,
    ) -> None:
        self.store, self.shortcuts = store, hardware.precision != "float32"
        self.encoders = {
            each.device: {recipe.name: load(recipe.spec.located(store.root), each) for recipe in recipes}
            for each in hardware.each_device()
        }
        self.requests: dict[str, Request] = {}
        for recipe in recipes:
            loaded = next(iter(self.encoders.values()))[recipe.name]
            store.define(recipe.name, _identity(recipe, loaded))
            self.requests[recipe.name] = Request(loaded.encoder.framing, recipe.sampling)

    def run(self, work: Sequence[Work], on_progress: OnProgress = lambda share, rows: None) -> Outcome:
        with Lanes(self.encoders) as lanes:
            return _Run(self, lanes, on_progress).through(work)


def _identity(recipe: Recipe, loaded: LoadedEncoder) -> Identity:
    framing = json.loads(json.dumps(asdict(loaded.encoder.framing)))
    return Identity(
        loaded.dim, str(recipe.spec), loaded.weights, loaded.text_aligned, framing, recipe.sampling.as_stored()
    )


@dataclass(eq=False)
class _InFlight:
    video: Video
    tracks: dict[str, Track]
    duration_seconds: float = 0.0
    share_read: float = 0.0
    cause: str = ""


@dataclass
class _Batch:
    tracks: list[Track] = field(default_factory=list)
    inputs: list[Array] = field(default_factory=list)


class _Run:
    def __init__(self, extractor: Extractor, lanes: Lanes, on_progress: OnProgress) -> None:
        self._extractor, self._lanes, self._on_progress = extractor, lanes, on_progress
        self._features = {name: extractor.store.feature(name) for name in extractor.requests}
        self._writers = {name: ShardWriter(feature) for name, feature in self._features.items()}
        self._filling = {name: _Batch() for name in self._features}
        self._encoding: deque[tuple[list[Track], Future[Array]]] = deque()
        self._reading: set[_InFlight] = set()
        self._read: list[_InFlight] = []
        self._spent_saves: list[Path] = []
        self._outcome = Outcome()

    def through(self, work: Sequence[Work]) -> Outcome:
        workers = max(min(core_count(), len(work)), 1)
        committed = time.monotonic()
        try:
            with DecodePool(self._jobs(work, core_count() // workers), workers) as decoders:
                for item in decoders:
                    if item is not None:
                        self._take(*item)
                    if time.monotonic() - committed > COMMIT_EVERY_SECONDS:
                        self._submit_all()
                        self._commit()
                        committed = time.monotonic()
                    self._collect(keep=2 * self._lanes.count)
            self._submit_all()
            self._collect(keep=0)
        finally:
            self._commit()
        return self._outcome

    def _jobs(self, work: Sequence[Work], threads: int) -> Iterator[tuple[_InFlight, Job]]:
        extractor = self._extractor
        gpus = itertools.cycle(device.partition(":")[2] or None for device in extractor.encoders)
        for item, gpu in zip(work, gpus, strict=False):
            tracks = {name: Track(self._features[name], item.video) for name in item.features}
            requests = {n: replace(extractor.requests[n], first_row=t.first_row) for n, t in tracks.items()}
            yield _InFlight(item.video, tracks), Job(item.video.path, requests, extractor.shortcuts, threads, gpu)

    def _take(self, video: _InFlight, message: Message) -> None:
        if isinstance(message, Opened):
            video.duration_seconds = message.duration_seconds
            video.video = replace(video.video, fingerprint=message.fingerprint)
            self._reading.add(video)
        elif isinstance(message, Ended):
            video.cause = message.cause
            # An impossible size makes the next run try again.
            video.video = replace(video.video, size=-1) if message.passing else video.video
            self._reading.discard(video)
            self._read.append(video)
            self._on_progress(1 - video.share_read, 0)
            self._finish_videos()
        else:
            track, batch = video.tracks[message.feature], self._filling[message.feature]
            track.expect(message.seconds, repeat=message.pixels is None)
            gained = max(message.seconds / video.duration_seconds - video.share_read, 0)
            video.share_read += gained
            self._on_progress(gained, 1)
            if message.pixels is not None:
                batch.tracks.append(track)
                batch.inputs.append(message.pixels)
                if len(batch.inputs) >= self._lanes.batch_sizes[message.feature]:
                    self._submit(message.feature)

    def _submit(self, feature: str) -> None:
        batch, self._filling[feature] = self._filling[feature], _Batch()
        self._encoding.append((batch.tracks, self._lanes.submit(feature, batch.inputs)))

    def _submit_all(self) -> None:
        for feature in [name for name, batch in self._filling.items() if batch.inputs]:
            self._submit(feature)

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
            entries = {n: t.entry(video.video, video.duration_seconds, video.cause) for n, t in video.tracks.items()}
            for name, entry in entries.items():
                self._writers[name].add(entry)
                self._spent_saves.append(video.tracks[name].saved_at)
            self._outcome.count(list(entries.values()))

    def _commit(self) -> None:
        for writer in self._writers.values():
            writer.commit()
        while self._spent_saves:
            self._spent_saves.pop().unlink(missing_ok=True)
        for video in self._reading:
            for track in video.tracks.values():
                track.save()
