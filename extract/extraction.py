"""A whole extraction, from the files found to a store."""

import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from reelseek.core.hardware import Hardware
from reelseek.core.progress import task
from reelseek.extract.encoders.trust import require_trust
from reelseek.extract.feature_settings import FeatureSettings
from reelseek.extract.outcome import Outcome
from reelseek.extract.planning import Plan, Work, plan, withdraw_outdated
from reelseek.extract.sources import Found
from reelseek.store.library import open_claims
from reelseek.store.store import Store

if TYPE_CHECKING:
    from reelseek.extract.cluster import Cluster
    from reelseek.extract.extractor import Extractor


def extract_videos(
    store: Store, found: Sequence[Found], features: Sequence[FeatureSettings], hardware: Hardware
) -> Outcome:
    """Extract what the store lacks of some files."""
    return Extraction(store, features, hardware).run(found)[0]


@dataclass
class Extraction:
    """How to extract. The encoders are loaded when first needed, and kept for later runs.

    Attributes:
        retry: Redo failed and partial videos though their files have not changed.
        part: ``(i, n)`` does the i-th of n disjoint shares of the videos.
        ray: A Ray cluster's address, or ``local``.
    """

    store: Store
    features: Sequence[FeatureSettings]
    hardware: Hardware
    retry: bool = False
    part: tuple[int, int] = (0, 1)
    ray: str | None = None
    _extractors: "dict[tuple[str, ...], Extractor]" = field(default_factory=dict, init=False)

    def run(self, found: Sequence[Found], named: Collection[str] = ()) -> tuple[Outcome, Plan]:
        names = [settings.name for settings in self.features]
        planned = plan(self.store, found, names, named=named, retry=self.retry, part=self.part)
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
        if self.ray:
            from reelseek.extract.cluster import Cluster

            for settings in features:
                # The nodes take this machine's word for what may be loaded.
                require_trust(settings.spec, self.store.root)
            return Cluster(self.ray, self.store, features, self.hardware)
        from reelseek.extract.extractor import Extractor

        names = tuple(settings.name for settings in features)
        if names not in self._extractors:
            self._extractors = {names: Extractor(self.store, features, self.hardware)}
        return self._extractors[names]
