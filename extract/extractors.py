"""Every feature of a run on one machine: the vectors in one pass over the videos, and then each kind of text."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from reelseek.core.hardware import Hardware
from reelseek.core.spool import batches
from reelseek.extract.feature_settings import FeatureSettings
from reelseek.extract.outcome import Outcome
from reelseek.extract.planning import Work
from reelseek.store.store import Store

if TYPE_CHECKING:
    from reelseek.extract.extractor import Extractor
    from reelseek.extract.words.text_extractor import TextExtractor

_MOST_VIDEOS_A_PASS = 50_000


class Extractors:
    """Loads every model at once, so that a missing one stops the run before any work is done."""

    def __init__(self, store: Store, features: Sequence[FeatureSettings], hardware: Hardware) -> None:
        self.store = store
        self._texts: list[TextExtractor] = []
        self._vectors: Extractor | None = None
        if texts := [settings for settings in features if settings.spec.reads_text]:
            from reelseek.extract.words import text_extractor

            self._texts = [text_extractor.TextExtractor(store, settings, hardware) for settings in texts]
        if vectors := [settings for settings in features if not settings.spec.reads_text]:
            from reelseek.extract import extractor

            self._vectors = extractor.Extractor(store, vectors, hardware)
        self._vector_names = {settings.name for settings in vectors}

    def run_all(self, work: Iterable[Work], count: int, on_progress: Callable[[float, int], None]) -> Outcome:
        """As ``Cluster`` does it, holding only a part of the work in memory."""
        outcome = Outcome()
        for part in batches(work, _MOST_VIDEOS_A_PASS):
            outcome.absorb(self.run(part, on_progress))
        return outcome

    def run(
        self, work: Sequence[Work], on_progress: Callable[[float, int], None] = lambda share, rows: None
    ) -> Outcome:
        for_vectors = _needing(work, self._vector_names)
        for_texts = [_needing(work, {each.settings.name}) for each in self._texts]
        weight = len(work) / max(len(for_vectors) + sum(map(len, for_texts)), 1)
        outcome = Outcome()
        if self._vectors and for_vectors:
            outcome = self._vectors.run(for_vectors, lambda share, rows: on_progress(weight * share, rows))
        counted = {item.video.id for item in for_vectors}
        for each, items in zip(self._texts, for_texts, strict=True):
            if items:
                count = partial(outcome.count_text, each.settings.name, counted)
                each.run(items, count, lambda share: on_progress(weight * share, 0))
        return outcome


def _needing(work: Sequence[Work], names: set[str]) -> list[Work]:
    narrowed = (replace(item, features=tuple(name for name in item.features if name in names)) for item in work)
    return [item for item in narrowed if item.features]
