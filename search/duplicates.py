"""Near-duplicate videos: those that share most of their distinct, non-blank pictures."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from reelseek.core.arrays import Array, slices, unit
from reelseek.core.errors import ReelseekError
from reelseek.core.files import digest
from reelseek.core.hardware import Hardware
from reelseek.core.progress import task
from reelseek.extract.encoders.loading import load_encoder
from reelseek.extract.encoders.spec import Spec
from reelseek.index.lookup import Lookup
from reelseek.search.likeness import Likeness
from reelseek.search.options import SearchOptions
from reelseek.search.pipeline import Pipeline
from reelseek.store import segments as cut
from reelseek.store.feature import Feature
from reelseek.store.store import Store

_BLANK_COSINE = 0.96
_REPEAT_COSINE = 0.99
_SAME_PICTURE_COSINE = 0.93
_ALIKE_COSINE = 0.92
_NEIGHBOURS = 32
_MOST_FRAMES = 4096


@dataclass(frozen=True)
class Duplicate:
    """``overlap`` is the share of the shorter video's pictures that the other also shows."""

    first: str
    second: str
    overlap: float


@dataclass(frozen=True)
class _Content(Likeness):
    """Videos pooled over their distinct, non-blank frames, so that black openings make nothing alike."""

    blanks: Array

    @property
    def signature(self) -> str:
        return digest([super().signature, len(self.blanks)])

    def pictures(self, key: int, start: float = 0, end: float = np.inf) -> Array:
        frames, _ = cut.rows_of(self.feature, key, start, end)
        frames = unit(frames[:: len(frames) // _MOST_FRAMES + 1])
        fresh = np.r_[True, np.sum(frames[1:] * frames[:-1], 1) < _REPEAT_COSINE]
        return frames[fresh & ((frames @ self.blanks.T).max(1, initial=0) < _BLANK_COSINE)]

    def embed(self, segments: Array) -> Array:
        spans = segments[["key", "start", "end"]].tolist()
        return unit(np.array([self.pictures(*span).sum(0) for span in spans]))


def _blank_vectors(store: Store, feature: Feature, hardware: Hardware) -> Array:
    """What the feature's encoder makes of empty screens, clean and noisy."""
    if not feature.identity.encoder:
        return np.empty((0, feature.identity.dim), np.float32)
    encoder = load_encoder(Spec.parse(feature.identity.encoder).located(store.root), hardware).encoder
    noise = np.random.default_rng(0).integers(0, 4, encoder.framing.shape)
    screens = [level + noise * noisy for level in (0, 16, 128, 235, 252) for noisy in (0, 1)]
    return unit(encoder.encode(np.array(screens, np.uint8)))


def find_duplicates(
    store: Store, feature: Feature, hardware: Hardware, least_overlap: float, options: SearchOptions
) -> list[Duplicate]:
    if not 0 < least_overlap <= 1:
        raise ReelseekError(f"--overlap must be above 0 and at most 1, not {least_overlap}.")
    space = _Content(
        f"content-{feature.name}", store, {feature.name: feature}, _blank_vectors(store, feature, hardware)
    )
    pictures, found = lru_cache(256)(space.pictures), []
    for pair in _candidates(space, Pipeline(space, hardware).lookup(options)):
        shorter, longer = sorted(map(pictures, pair), key=len)
        overlap = float(np.mean((shorter @ longer.T).max(1) >= _SAME_PICTURE_COSINE)) if len(shorter) else 0.0
        if overlap >= least_overlap:
            found.append((pair, overlap))
    ids = feature.ids(feature.find(np.array([pair for pair, _ in found], np.uint64).ravel()))
    pairs = zip(ids[::2], ids[1::2], found, strict=True)
    duplicates = [Duplicate(min(a, b), max(a, b), overlap) for a, b, (_, overlap) in pairs]
    return sorted(duplicates, key=lambda pair: (-pair.overlap, pair.first, pair.second))


def _candidates(space: _Content, lookup: Lookup) -> list[list[int]]:
    """Pairs of keys of videos that have a segment alike. Those of one group of copies come together."""
    segments, pairs = space.segments(space.keys()), []
    with task("Comparing", len(segments), "segments") as advance:
        for part in slices(len(segments), 1024):
            own, vectors, count = segments["key"][part, None], space.embed(segments[part]), _NEIGHBOURS
            while len(own):
                keys, scores = lookup.proposals(vectors, count)
                near = (scores >= _ALIKE_COSINE) & (keys != own)
                pairs.append(np.unique(np.sort(np.c_[np.broadcast_to(own, keys.shape)[near], keys[near]]), axis=0))
                # A long video's own segments can crowd out every other video's.
                crowded = (scores[:, -1] >= _ALIKE_COSINE) & (near.sum(1) < _NEIGHBOURS // 2) & (count < lookup.rows)
                own, vectors, count = own[crowded], vectors[crowded], 4 * count
            advance(part.stop - part.start, "")
    distinct = np.unique(np.concatenate(pairs), axis=0).tolist()
    lowest_partner = {second: first for first, second in reversed(distinct)}
    return sorted(distinct, key=lambda pair: lowest_partner[pair[1]])
