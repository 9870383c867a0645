"""How a text scores a segment.

The first stage is one inner product, less a bias that depends on the segment alone, so an index can serve it.
The second adds a gain from stored frames to the best few.
"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Protocol

import numpy as np

from reelseek.core.arrays import Array, unit
from reelseek.core.files import digest
from reelseek.search.adapter import Adapter
from reelseek.search.corpus import StoredCorpus
from reelseek.search.corrections import frame_gain, hubness
from reelseek.search.text_vectors import TextSides, TextVectors
from reelseek.store import segments as cut
from reelseek.store.feature import Feature

_EXCLUSION_WEIGHT = 1.5


class Head(Protocol):
    """What search needs of a trained head: vectors for both sides, whose inner product is its score."""

    @property
    def dim(self) -> int: ...

    @property
    def feature_names(self) -> list[str]: ...

    @property
    def version(self) -> str:
        """Changes when its weights do."""

    def embed_videos(self, features: Mapping[str, Feature], segments: Array) -> Array: ...

    def embed_texts(self, texts: Sequence[str], *, keep: bool) -> Array: ...


@dataclass(frozen=True)
class Tuning:
    """The defaults were chosen on validation videos; docs/figures.md has the ablation.

    Attributes:
        bias_share: The share of the bank, best matches first, over which the bias is averaged.
        segmented: Whether long videos are cut into windows.
        blend: The trained head's share of the score.
    """

    bias_weight: float = 0.75
    bias_share: float = 0.02
    temperature: float = 0.05
    gain_weight: float = 1.0
    segmented: bool = True
    blend: float = 0.0


PLAIN = Tuning(bias_weight=0, gain_weight=0, segmented=False)


@dataclass(frozen=True)
class Scorer(StoredCorpus):
    """Vectors of both sides are each text-aligned feature's unit vector, then the head's, end to end.

    Attributes:
        shares: Each text-aligned feature's share of the untrained score.
        adapter: What a trained model has learnt to change in the videos' text-aligned vectors.
        known_bank_vectors: The bank as another machine encoded it.
    """

    text_sides: TextSides
    shares: Mapping[str, float]
    tuning: Tuning
    bank: Sequence[str]
    head: Head | None = None
    adapter: Adapter | None = None
    known_bank_vectors: Array | None = field(default=None, kw_only=True)

    @cached_property
    def signature(self) -> str:
        version = self.head.version if self.head else ""
        return digest([super().signature, dict(self.shares), asdict(self.tuning), list(self.bank), version])

    @cached_property
    def _columns(self) -> dict[str, slice]:
        columns, start = {}, 0
        for name in self.shares:
            columns[name] = slice(start, start + self.features[name].identity.dim)
            start = columns[name].stop
        return columns

    @cached_property
    def column_shares(self) -> Array:
        blend = self.tuning.blend
        parts = [np.full(self.features[name].identity.dim, share * (1 - blend)) for name, share in self.shares.items()]
        if self.head:
            parts.append(np.full(self.head.dim, blend))
        return np.concatenate(parts, dtype=np.float32)

    def holds(self, keys: Array) -> Array:
        """A head needs all its features that hold vectors; untrained fusion makes do with any."""
        if self.head is None:
            return super().holds(keys)
        needed = [self.features[name] for name in self.head.feature_names]
        return np.all([feature.find(keys) >= 0 for feature in needed if not feature.identity.is_text], 0)

    def cut(self, keys: Array) -> Array:
        return super().cut(keys) if self.tuning.segmented else cut.whole(keys)

    @cached_property
    def sides(self) -> dict[str, TextVectors]:
        """Each text-aligned feature's text side."""
        return {name: self.text_sides.of_feature(self.features[name]) for name in self.shares}

    def reads(self, text: str) -> bool:
        """Whether it knows the text's language. A head knows that of its training captions."""
        return self.head is not None or any(side.reads(text) for side in self.sides.values())

    def encode(self, texts: Sequence[str], *, keep: bool = False) -> Array:
        """Query vectors. ``keep`` goes through the cache on disk, which suits many texts that will recur."""
        parts = [side.encode(texts, keep=keep) for side in self.sides.values()]
        if len(parts) > 1:
            # A feature that cannot read a text has no say in it, unless none can.
            reads = np.array([[side.reads(text) for text in texts] for side in self.sides.values()])
            parts = [part * has_say[:, None] for part, has_say in zip(parts, reads | ~reads.any(0), strict=True)]
        if self.head:
            parts.append(self.head.embed_texts(texts, keep=keep))
        return np.concatenate(parts, 1, dtype=np.float32)

    def parts_of(self, query: Array) -> dict[str, Array]:
        """A query's vector for each text-aligned feature that has a say in it."""
        return {name: query[columns] for name, columns in self._columns.items() if query[columns].any()}

    def without(self, query: Array, unwanted: Sequence[Array]) -> Array:
        """The query, turned away from what sets each unwanted text apart from it.

        What the two share is kept, so "a video game" without "minecraft" still asks for a video game.
        """
        turned = query
        for vector in unwanted:
            wanted, apart = ((each - self._typical_query) * (each != 0) for each in (query, vector))
            apart -= wanted * (wanted @ apart) / max(wanted @ wanted, 1e-9)
            turned = turned - _EXCLUSION_WEIGHT * apart
        return turned

    def for_first_stage(self, queries: Array) -> Array:
        weighted = queries * self.column_shares
        if len(self.shares) < 2:
            return weighted
        # The features that have a say in a query make up for any that has none.
        say = sum(share * queries[..., self._columns[name]].any(-1) for name, share in self.shares.items())
        return weighted * np.asarray(sum(self.shares.values()) / np.maximum(say, 1e-6), np.float32)[..., None]

    @cached_property
    def bank_vectors(self) -> Array:
        return self.encode(self.bank, keep=True) if self.known_bank_vectors is None else self.known_bank_vectors

    @cached_property
    def _bank_queries(self) -> Array:
        return self.for_first_stage(self.bank_vectors)

    @cached_property
    def _typical_query(self) -> Array:
        return self.bank_vectors.mean(0)

    @cached_property
    def _typical(self) -> dict[str, Array]:
        """Each text-aligned feature's mean query, for which a head need not be run."""
        return {name: side.encode(self.bank, keep=True).mean(0, np.float32) for name, side in self.sides.items()}

    def sample_queries(self) -> Array:
        return self._bank_queries

    def embed(self, segments: Array) -> Array:
        parts = [unit(cut.pooled(self.features[name], segments)) for name in self.shares]
        if len(parts) > 1:
            # A video that lacks a feature is scored in full by the others.
            shares = np.array(list(self.shares.values()), np.float32)
            present = np.stack([part.any(1) for part in parts], 1) @ shares
            parts = [part * (shares.sum() / np.maximum(present, 1e-6))[:, None] for part in parts]
        if self.adapter:
            parts = [self.adapter(np.hstack(parts))]
        if self.head:
            parts.append(self.head.embed_videos(self.features, segments))
        return parts[0] if len(parts) == 1 else np.hstack(parts)

    def bias(self, vectors: Array) -> Array:
        if not self.tuning.bias_weight:
            return super().bias(vectors)
        neighbours = min(max(round(self.tuning.bias_share * len(self.bank)), 4), len(self.bank))
        return self.tuning.bias_weight * hubness(vectors, self._bank_queries, neighbours)

    def gains(self, queries: Array, segments: Array) -> Array:
        total = super().gains(queries, segments)
        if not self.tuning.gain_weight:
            return total
        for name, share in self.shares.items():
            frames, real = cut.padded_frames(self.features[name], segments)
            if frames.shape[1] > 1:
                asked = queries[..., self._columns[name]]
                gain = frame_gain(asked, self._typical[name], frames, real, self.tuning.temperature)
                total += self.tuning.gain_weight * share * gain
        return total

    def directions(self, query: Array) -> dict[str, Array]:
        parts = self.parts_of(query)
        if self.tuning.gain_weight:
            parts = {name: part - self._typical[name] for name, part in parts.items()}
        return {name: self.shares[name] * part for name, part in parts.items()}
