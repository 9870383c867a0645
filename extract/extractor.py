"""Runs the pipeline on a list of videos, and commits what comes out to a store."""

import json
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path

from reelseek.core.hardware import Hardware
from reelseek.extract.encoders.loading import LoadedEncoder, load_encoder
from reelseek.extract.encoders.spec import Spec
from reelseek.extract.feature_settings import FeatureSettings
from reelseek.extract.lanes import Lanes
from reelseek.extract.media.reading import Request
from reelseek.extract.outcome import Outcome
from reelseek.extract.pipeline import InFlight, OnProgress, Pipeline
from reelseek.extract.planning import Work
from reelseek.extract.track import Track
from reelseek.store.feature import Identity
from reelseek.store.shard import Entry, Video
from reelseek.store.store import Store
from reelseek.store.writer import COMMIT_EVERY_SECONDS, ShardWriter


def identity_of(settings: FeatureSettings, loaded: LoadedEncoder) -> Identity:
    framing = json.loads(json.dumps(asdict(loaded.encoder.framing)))
    sampling = settings.sampling.as_stored()
    return Identity(loaded.dim, str(settings.spec), loaded.weights_checksum, loaded.text_aligned, framing, sampling)


def encode_files(
    settings: FeatureSettings, loaded: LoadedEncoder, paths: Sequence[str], hardware: Hardware
) -> list[Entry]:
    """Each file's entry, made as an extraction would make it but stored nowhere. Its id is its path."""
    name, identity = settings.name, identity_of(settings, loaded)
    videos = [InFlight(Video(path, path), {name: Track(identity)}) for path in paths]
    with Lanes({hardware.each_device()[0].device: {name: loaded}}) as lanes:
        pipeline = Pipeline(lanes, {name: Request(loaded.encoder.framing, settings.sampling)}, lambda video: None)
        pipeline.run(videos, len(videos), _allows_shortcuts(hardware))
    return [video.entries()[name] for video in videos]


def _allows_shortcuts(hardware: Hardware) -> bool:
    return hardware.precision != "float32"


class Extractor:
    """Loads the encoders once, on every device, and then runs any number of work lists."""

    def __init__(
        self,
        store: Store,
        features: Sequence[FeatureSettings],
        hardware: Hardware,
        load: Callable[[Spec, Hardware], LoadedEncoder] = load_encoder,
    ) -> None:
        self.store, self.shortcuts = store, _allows_shortcuts(hardware)
        self.encoders = {
            each.device: {settings.name: load(settings.spec.located(store.root), each) for settings in features}
            for each in hardware.each_device()
        }
        self.identities: dict[str, Identity] = {}
        self.requests: dict[str, Request] = {}
        for settings in features:
            loaded = next(iter(self.encoders.values()))[settings.name]
            self.identities[settings.name] = store.define(settings.name, identity_of(settings, loaded))
            self.requests[settings.name] = Request(loaded.encoder.framing, settings.sampling)

    def run(self, work: Sequence[Work], on_progress: OnProgress = lambda share, rows: None) -> Outcome:
        with Lanes(self.encoders) as lanes:
            return _Run(self, lanes, on_progress, work[-1].planned_at if work else None).through(work)


class _Run:
    def __init__(self, extractor: Extractor, lanes: Lanes, on_progress: OnProgress, planned_at: int | None) -> None:
        self._shortcuts = extractor.shortcuts
        self._features = {name: extractor.store.empty_feature(name) for name in extractor.requests}
        self._writers = {
            name: ShardWriter.unopened(extractor.store, name, made_by, planned_at)
            for name, made_by in extractor.identities.items()
        }
        self._pipeline = Pipeline(lanes, extractor.requests, self._store, on_progress)
        self._spent_saves: list[Path] = []
        self._committed = time.monotonic()
        self._outcome = Outcome()

    def through(self, work: Sequence[Work]) -> Outcome:
        try:
            self._pipeline.run(map(self._in_flight, work), len(work), self._shortcuts, self._commit_if_due)
        finally:
            self._commit()
        return self._outcome

    def _in_flight(self, item: Work) -> InFlight:
        features = {name: self._features[name] for name in item.features}
        tracks = {name: Track(each.identity, each.unfinished_file(item.video)) for name, each in features.items()}
        return InFlight(item.video, tracks)

    def _store(self, video: InFlight) -> None:
        entries = video.entries()
        for name, entry in entries.items():
            self._writers[name].add(entry)
        self._outcome.count(list(entries.values()))
        # A video that will be tried again goes on from its saved rows.
        if not video.ended.passing:
            self._spent_saves += [track.saved_at for track in video.tracks.values() if track.saved_at]

    def _commit_if_due(self) -> None:
        if time.monotonic() - self._committed > COMMIT_EVERY_SECONDS:
            self._pipeline.submit_all()
            self._commit()

    def _commit(self) -> None:
        for writer in self._writers.values():
            writer.commit()
        while self._spent_saves:
            self._spent_saves.pop().unlink(missing_ok=True)
        for video in self._pipeline.reading:
            for track in video.tracks.values():
                track.save()
        self._committed = time.monotonic()
