"""Search by example: a video, a picture or a vector."""

from dataclasses import dataclass

from reelseek.core.arrays import Array, unit
from reelseek.core.errors import ReelseekError
from reelseek.search.corpus import StoredCorpus
from reelseek.search.query import Query
from reelseek.search.untrained import aligned_features
from reelseek.store import segments as cut
from reelseek.store.feature import Feature
from reelseek.store.shard import Entry, key_of
from reelseek.store.store import Store


def visual_feature(store: Store, name: str | None = None) -> Feature:
    """The named feature, or else the one with most videos. Among equals, CLIP and then any text-aligned one."""
    if name:
        return store.feature(name)
    names = [*aligned_features(store), *store.feature_names()]
    if not names:
        raise ReelseekError(f"The store has no features yet. Run {store.command('extract VIDEOS')}.")
    return max(map(store.feature, names), key=lambda feature: len(feature.usable))


@dataclass(frozen=True)
class Likeness(StoredCorpus):
    """The cosine between one feature's pooled vectors. Its queries are videos, so videos tune its index."""

    @classmethod
    def of(cls, store: Store, feature: Feature) -> "Likeness":
        return cls(f"like-{feature.name}", store, {feature.name: feature})

    @property
    def feature(self) -> Feature:
        return next(iter(self.features.values()))

    def embed(self, segments: Array) -> Array:
        return unit(cut.pooled(self.feature, segments))

    def sample_queries(self) -> Array:
        segments = self.cut(self.keys()[:2000])
        return self.embed(segments[:: len(segments) // 4000 + 1])

    def directions(self, query: Array) -> dict[str, Array]:
        return {self.feature.name: query}

    def curve(self, query: Array, key: int, start: float, end: float) -> tuple[Array, Array]:
        frames, seconds = cut.rows_of(self.feature, key, start, end)
        return seconds, unit(frames) @ query

    def query(self, label: str, example: Entry) -> Query:
        own = self.feature.get(example.video.id)
        is_stored = own is not None and own.video.path == example.video.path
        return Query(label, unit(example.pooled), example, key_of(example.video.id) if is_stored else None)
