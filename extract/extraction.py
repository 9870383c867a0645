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
from reelseek.extract.found import Share, Survey
from reelseek.extract.outcome import Outcome
from reelseek.extract.planning import Plan, plan, plan_subtitles, release_claims, withdraw_outdated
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
    def share(self) -> Share:
        number, count = self.part
        return Share(number, count)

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

    def run(self, scan: Survey, named: Collection[str] = ()) -> tuple[Outcome, Plan]:
        """Extract what the store lacks of some files. Those ``named`` are taken even if they were removed."""
        names = [settings.name for settings in self.features]
        planned = plan(self.store, scan, names, named=named, retry=self.options.retry)
        outcome = Outcome(skipped=planned.skipped, moved=planned.moved)
        if planned.due:
            self._encode(planned, outcome)
        release_claims(self.store, planned)
        withdraw_outdated(self.store, planned)
        if SUBTITLES.name not in names:
            self._read_subtitles(planned, outcome)
        return outcome, planned

    def _read_subtitles(self, planned: Plan, outcome: Outcome) -> None:
        """It needs no model, so it is done here even if the rest ran on Ray."""
        store, name = self.store, SUBTITLES.name
        if name in store.all_names() and store.identity(name).encoder != str(SUBTITLES.spec):
            return  # The user has given the name to something else.
        for work, counted in plan_subtitles(store, planned, name, retry=self.options.retry):
            from reelseek.extract.words.text_extractor import TextExtractor

            outcome.skipped -= len(work) - len(counted)
            with task("Reading subtitles", len(work), "videos") as advance:
                count = partial(outcome.count_text, name, counted)
                TextExtractor(store, SUBTITLES, self.hardware).run(work, count, lambda share: advance(share, ""))

    def _encode(self, planned: Plan, outcome: Outcome) -> None:
        runner = self._runner([settings for settings in self.features if settings.name in planned.lacking])
        started, rows_read = time.monotonic(), 0
        with task("Extracting", planned.due, "videos") as advance:

            def on_progress(share: float, rows: int) -> None:
                nonlocal rows_read
                rows_read += rows
                advance(share, f"{rows_read / (time.monotonic() - started):,.0f} frames/s" if rows_read else "")

            outcome.absorb(runner.run_all(planned.work, planned.due, on_progress))
        outcome.seconds = time.monotonic() - started

    def _runner(self, features: Sequence[FeatureSettings]) -> "Cluster | Extractors":
        if self.options.ray:
            from reelseek.extract.cluster import Cluster

            return Cluster(self.options.ray, self.store, features, self.hardware)
        names = tuple(settings.name for settings in features)
        if names not in self._extractors:
            self._extractors = {names: Extractors(self.store, features, self.hardware)}
        return self._extractors[names]
