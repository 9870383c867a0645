"""A whole extraction, from the files found to a store."""

import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from reelseek.core.errors import ReelseekError
from reelseek.core.hardware import Hardware
from reelseek.core.progress import task
from reelseek.extract.extractors import Extractors
from reelseek.extract.feature_settings import SUBTITLES, FeatureSettings, settle_features
from reelseek.extract.found import Found
from reelseek.extract.outcome import Outcome
from reelseek.extract.planning import Plan, Work, plan, plan_subtitles, withdraw_outdated
from reelseek.store.library import open_claims
from reelseek.store.store import Store

if TYPE_CHECKING:
    from reelseek.extract.cluster import Cluster


@dataclass(frozen=True, kw_only=True)
class ExtractOptions:
    """The options of ``Collection.extract``, which describes them. ``part`` is its ``shard``."""

    features: Sequence[str | type] = ()
    fps: float | None = None
    frames: int | None = None
    exact: bool | None = None
    folder_fps: float | None = None
    retry: bool = False
    part: tuple[int, int] = (0, 1)
    ray: str | None = None

    def __post_init__(self) -> None:
        number, count = self.part
        if not 0 <= number < count:
            raise ReelseekError(f"--shard I/N counts from 0 to N - 1, so {number}/{count} does not exist.")

    @property
    def sampling(self) -> dict[str, object]:
        """The fields of ``Sampling`` that were given."""
        fields = {"fps": self.fps, "frames": self.frames, "exact": self.exact, "folder_fps": self.folder_fps}
        return {name: value for name, value in fields.items() if value is not None}


class Extraction:
    """The encoders are loaded when first needed, and kept for later runs."""

    def __init__(self, store: Store, options: ExtractOptions, hardware: Hardware) -> None:
        self.store, self.options, self.hardware = store, options, hardware
        self.features = settle_features(store, options.features, options.sampling)
        self._extractors: dict[tuple[str, ...], Extractors] = {}

    def run(self, found: Sequence[Found], named: Collection[str] = ()) -> tuple[Outcome, Plan]:
        """Extract what the store lacks of some files. Those ``named`` are taken even if they were removed."""
        names = [settings.name for settings in self.features]
        planned = plan(self.store, found, names, named=named, retry=self.options.retry, part=self.options.part)
        outcome = Outcome(skipped=planned.skipped, moved=planned.moved)
        if planned.work:
            self._encode(planned.work, outcome)
            with self.store.lock("planning"):
                open_claims(self.store)  # Deletes this run's, which are now met.
        withdraw_outdated(self.store, planned)
        if SUBTITLES.name not in names:
            self._read_subtitles(found, planned, outcome)
        return outcome, planned

    def _read_subtitles(self, found: Sequence[Found], planned: Plan, outcome: Outcome) -> None:
        """It needs no model, so it is done here even if the rest ran on Ray."""
        store, name = self.store, SUBTITLES.name
        if name in store.all_names() and store.identity(name).encoder != str(SUBTITLES.spec):
            return  # The user has given the name to something else.
        work = plan_subtitles(store, found, planned, name, retry=self.options.retry)
        if work:
            from reelseek.extract.words.text_extractor import TextExtractor

            counted = {item.video.id for item in planned.work}
            outcome.skipped -= len({item.video.id for item in work} - counted)
            with task("Reading subtitles", len(work), "videos") as advance:
                count = partial(outcome.count_text, name, counted)
                TextExtractor(store, SUBTITLES, self.hardware).run(work, count, lambda share: advance(share, ""))

    def _encode(self, work: Sequence[Work], outcome: Outcome) -> None:
        needed = {name for item in work for name in item.features}
        runner = self._runner([settings for settings in self.features if settings.name in needed])
        started, rows_read = time.monotonic(), 0
        with task("Extracting", len(work), "videos") as advance:

            def on_progress(share: float, rows: int) -> None:
                nonlocal rows_read
                rows_read += rows
                advance(share, f"{rows_read / (time.monotonic() - started):,.0f} frames/s" if rows_read else "")

            outcome.absorb(runner.run(work, on_progress))
        outcome.seconds = time.monotonic() - started

    def _runner(self, features: Sequence[FeatureSettings]) -> "Cluster | Extractors":
        if self.options.ray:
            from reelseek.extract.cluster import Cluster

            return Cluster(self.options.ray, self.store, features, self.hardware)
        names = tuple(settings.name for settings in features)
        if names not in self._extractors:
            self._extractors = {names: Extractors(self.store, features, self.hardware)}
        return self._extractors[names]
