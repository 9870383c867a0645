"""Near-duplicate videos: pairs in which one is, for the most part, a copy of some of the other."""

import logging
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from reelseek.core.arrays import slices
from reelseek.core.errors import ReelseekError, abridge
from reelseek.core.hardware import Hardware, core_count
from reelseek.core.progress import task
from reelseek.extract.contents import same_content
from reelseek.extract.media.footage import Footage
from reelseek.extract.originals import Unavailable, original_of
from reelseek.search.copies import Shared, shared_by
from reelseek.search.filters import Filter
from reelseek.search.likely_copies import Changes, likely_copies
from reelseek.search.options import SearchOptions
from reelseek.search.pipeline import Pipeline
from reelseek.search.placement import Placement, Rows, place
from reelseek.search.small_frames import SmallFrames
from reelseek.store.feature import Feature
from reelseek.store.shard import Entry
from reelseek.store.store import Store

_VIDEOS_KEPT = 12
_PAIRS_A_BATCH = 256
_MOST_THREADS = 8


@dataclass(frozen=True)
class Duplicate:
    """``overlap`` is the share of the shorter video that the other also shows."""

    first: str
    second: str
    overlap: float


@dataclass(frozen=True)
class _Suspects:
    shorter: Entry
    longer: Entry
    placement: Placement


def find_duplicates(
    store: Store, feature: Feature, hardware: Hardware, least_overlap: float, options: SearchOptions
) -> list[Duplicate]:
    if not 0 < least_overlap <= 1:
        raise ReelseekError(f"--overlap must be above 0 and at most 1, not {least_overlap}.")
    pipeline = Pipeline(Changes(f"changes-{feature.name}", store, {feature.name: feature}), hardware)
    changes, feature = pipeline.corpus, pipeline.corpus.feature
    wanted = Filter.of(options).keys([feature])
    keys = changes.keys() if wanted is None else np.intersect1d(changes.keys(), wanted)
    pairs = likely_copies(changes, pipeline.lookup(options), keys, least_overlap)
    judge, duplicates, unsure = _Judge(store, feature, least_overlap), [], []
    with (
        task("Comparing", len(pairs), "pairs") as advance,
        ThreadPoolExecutor(min(core_count(), _MOST_THREADS)) as pool,
    ):
        for part in slices(len(pairs), _PAIRS_A_BATCH):
            suspects = [found for pair in pairs[part].tolist() if (found := judge.suspects(*pair))]
            advance(part.stop - part.start - len(suspects), "")
            for each, shared in zip(suspects, pool.map(judge.shared, suspects), strict=True):
                advance(1, "")
                first, second = sorted((each.shorter.video.id, each.longer.video.id))
                if shared.overlap >= least_overlap - 1e-6 and shared.is_certain:
                    duplicates.append(Duplicate(first, second, round(shared.overlap, 3)))
                elif shared.overlap == 1 and each.placement.is_same_length:
                    unsure.append(f"{first} and {second}")
    if unsure:
        message = "Not listed, since they look alike but nothing happens in them to prove a copy: %s."
        logging.getLogger("reelseek").warning(message, abridge(sorted(unsure)))
    return sorted(duplicates, key=lambda pair: (-pair.overlap, pair.first, pair.second))


class _Judge:
    def __init__(self, store: Store, feature: Feature, least_overlap: float) -> None:
        self._store, self._feature, self._least_overlap, self._frames = store, feature, least_overlap, SmallFrames()
        self._rows = lru_cache(_VIDEOS_KEPT)(lambda position: Rows.of(feature.entry(position)))

    def suspects(self, shorter: int, longer: int) -> _Suspects | None:
        placement = place(self._rows(shorter), self._rows(longer))
        if not placement.may_be_copy(self._least_overlap):
            return None
        return _Suspects(self._feature.entry(shorter), self._feature.entry(longer), placement)

    def shared(self, pair: _Suspects) -> Shared:
        one, other, placement = pair.shorter.video, pair.longer.video, pair.placement
        is_same_file = bool(one.fingerprint) and one.size == other.size and same_content(one, other)
        if is_same_file and placement.looks_same and not all(run.is_still for run in placement.runs):
            return Shared(1.0, 0.0)
        if not len(pair.shorter.frames):  # One vector a video is all that some imports have to go by.
            return Shared(float(placement.looks_same), 0.0)
        shared = shared_by(placement, self._files(one.id, other.id), self._frames, self._least_overlap)
        return shared._replace(is_certain=True) if is_same_file else shared

    def _files(self, shorter: str, longer: str) -> tuple[Footage, Footage] | None:
        try:
            return original_of(self._store, shorter), original_of(self._store, longer)
        except Unavailable:
            return None
