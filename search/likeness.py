"""Search by example: a video, a picture or a vector."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from reelseek.core.arrays import Array, unit
from reelseek.core.errors import ReelseekError
from reelseek.search.corpus import StoredCorpus
from reelseek.search.untrained import aligned_features
from reelseek.store import segments as cut
from reelseek.store.feature import Feature
from reelseek.store.store import Store


def visual_feature(store: Store, name: str | None = None) -> Feature:
    """The named feature, or else the one with most videos. Among equals, CLIP and then any text-aligned one."""
    if name:
        return store.feature(name)
    names = [*aligned_features(store), *store.feature_names()]
    if not names:
        raise ReelseekError(f"The store has no features yet. Run {store.command('extract VIDEOS')}.")
    return max(map(store.feature, names), key=lambda feature: feature.usable_count)


def _sees_whole_frame(feature: Feature) -> bool:
    framing = feature.identity.framing
    return bool(framing.get("pad")) or isinstance(framing.get("resize"), list | tuple)


def _with_whole_frame(store: Store, feature: Feature) -> list[Feature]:
    """A feature and, if it sees only a crop, one that sees the whole frame of the same videos."""
    if feature.identity.encoder and not _sees_whole_frame(feature):
        for other in map(store.feature, aligned_features(store)):
            if _sees_whole_frame(other) and np.array_equal(other.keys[other.usable], feature.keys[feature.usable]):
                return [feature, other]
    return [feature]


@dataclass(frozen=True)
class Likeness(StoredCorpus):
    """The mean of its features' cosines between pooled vectors. Its queries are videos, so videos tune its index."""

    @classmethod
    def of(cls, store: Store, name: str | None = None) -> "Likeness":
        first = visual_feature(store, name)
        features = {each.name: each for each in ([first] if name else _with_whole_frame(store, first))}
        return cls("-".join(["like", *features]), store, features)

    @property
    def feature(self) -> Feature:
        """The main one."""
        return next(iter(self.features.values()))

    def embed(self, segments: Array) -> Array:
        parts = [unit(cut.pooled(feature, segments)) for feature in self.features.values()]
        return parts[0] if len(parts) == 1 else np.hstack(parts)

    def vector_of(self, pooled: Sequence[Array]) -> Array:
        """A query, from its vector under each feature."""
        return np.concatenate([unit(vector) for vector in pooled]) / len(pooled)

    def sample_queries(self) -> Array:
        segments = self.cut(self.keys()[:2000])
        return self.embed(segments[:: len(segments) // 4000 + 1])

    def directions(self, query: Array) -> dict[str, Array]:
        ends = np.cumsum([feature.identity.dim for feature in self.features.values()])
        return dict(zip(self.features, np.split(query, ends[:-1]), strict=True))
