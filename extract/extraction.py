"""A whole extraction, from the files found to a store."""

import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from reelseek.core.errors import ReelseekError
from reelseek.core.hardware import Hardware
from reelseek.core.progress import task
from reelseek.extract.feature_settings import FeatureSettings, settle_features
from reelseek.extract.outcome import Outcome
from reelseek.extract.planning import Plan, Work, plan, withdraw_outdated
from reelseek.extract.sources import Found
from reelseek.store.library import open_claims
from reelseek.store.store import Store

if TYPE_CHECKING:
    from reelseek.extract.cluster import Cluster
    from reelseek.extract.extractor import Extractor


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
        self._extractors: dict[tuple[str, ...], Extractor] = {}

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
        return outcome, planned

    def _encode(self, work: Sequence[Work], outcome: Outcome) -> None:
        needed = {name for item in work for name in item.features}
        runner = self._runner([settings for settings in self.features if settings.name in needed])
        started, rows_read = time.monotonic(), 0
        with task("Extracting", len(work), "videos") as advance:

            def on_progress(share: float, rows: int) -> None:
                nonlocal rows_read
                rows_read += rows
                advance(share, f"{rows_read / (time.monotonic() - started):,.0f} frames/s")

            outcome.absorb(runner.run(work, on_progress))
        outcome.seconds = time.monotonic() - started

    def _runner(self, features: Sequence[FeatureSettings]) -> "Cluster | Extractor":
        if self.options.ray:
            from reelseek.extract.cluster import Cluster

            return Cluster(self.options.ray, self.store, features, self.hardware)
        from reelseek.extract.extractor import Extractor

        names = tuple(settings.name for settings in features)
        if names not in self._extractors:
            self._extractors = {names: Extractor(self.store, features, self.hardware)}
        return self._extractors[names]
