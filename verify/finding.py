"""Ranking attempts against a reference. Among a whole store, FAISS proposes and the verifier decides."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

import numpy as np

from reelseek.core.arrays import Array, slices, unit
from reelseek.core.errors import ReelseekError
from reelseek.core.files import PathLike, digest
from reelseek.search.likeness import Likeness
from reelseek.search.options import SearchOptions
from reelseek.search.pipeline import Pipeline
from reelseek.store.segments import whole
from reelseek.store.shard import Entry
from reelseek.store.store import Store
from reelseek.verify.recordings import with_folders_opened
from reelseek.verify.report import Case
from reelseek.verify.verifier import Verifier

_CANDIDATES_A_HIT = 10


@dataclass(frozen=True)
class _Outlines(Likeness):
    """Whole videos as the network's embeddings where those decide, else as the outlines of their frames."""

    verifier: Verifier

    @property
    def signature(self) -> str:
        return digest([asdict(self.feature.identity), self.verifier.version])

    def holds(self, keys: Array) -> Array:
        positions = self.feature.find(keys)
        held = positions >= 0
        held[held] = self.feature.frame_counts(positions[held]) > 0
        return held

    def cut(self, keys: Array) -> Array:
        return whole(keys)

    def outlines(self, entries: list[Entry]) -> Array:
        videos = self.verifier.encode(entries)
        return unit(np.array([v.embedding if self.verifier.blend == 1 else v.sequence.outline() for v in videos]))

    def embed(self, segments: Array) -> Array:
        positions = self.feature.find(segments["key"]).tolist()
        return np.concatenate(
            [self.outlines([self.feature.entry(p) for p in positions[part]]) for part in slices(len(positions), 64)]
        )


def find_followers(store: Store, verifier: Verifier, reference: PathLike, k: int) -> list[Case]:
    options = SearchOptions(k=k)
    if (feature := verifier.feature) is None:
        raise ReelseekError("The store has no videos to search. Run `reelseek extract VIDEOS`.")
    corpus = _Outlines(f"procedure-{feature.name}-{verifier.version}", store, {feature.name: feature}, verifier)
    [entry] = verifier.entries([reference])
    query = corpus.outlines([entry])[0]
    pipeline = Pipeline(corpus, verifier.hardware)
    feature = pipeline.corpus.feature
    rows, _ = pipeline.lookup(options).best(query, max(_CANDIDATES_A_HIT * k, 100))
    others = [other for other in map(feature.entry, feature.find(rows["key"]).tolist()) if other.video != entry.video]
    return _closest_first(verifier.cases([entry, *others], [(0, number + 1) for number in range(len(others))]))[:k]


def ranked(verifier: Verifier, reference: PathLike, attempts: Sequence[PathLike]) -> list[Case]:
    entries, pairs = verifier.gather([(reference, video) for video in with_folders_opened(attempts, but=reference)])
    return _closest_first(verifier.cases(entries, pairs))


def _closest_first(cases: list[Case]) -> list[Case]:
    """What passes comes before what cannot be judged, whose distance may be anything."""
    return sorted(cases, key=lambda case: (not case.verdict.same, case.verdict.distance))
