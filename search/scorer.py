"""How a query scores a segment. Search, evaluation and validation all go through this.

The first stage is one inner product, less a bias that depends on the segment alone, so an index can serve it.
The second adds a gain from stored frames to the best few.
"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from reelseek.core.arrays import Array, groups_of, slices, unit
from reelseek.core.files import digest
from reelseek.fusion.text_inputs import TextInput, TextReader
from reelseek.fusion.trained_head import TrainedHead
from reelseek.search.corrections import frame_gain, hubness
from reelseek.store import segments as cut
from reelseek.store.feature import Feature
from reelseek.store.store import Store

CANDIDATES = 32
_SCORES_A_BLOCK = 16 << 20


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
class Scorer:
    """Vectors are each aligned feature's unit vector, then the head's, end to end.

    Attributes:
        name: Names its index.
        weights: The share of each text-aligned feature in the untrained score.
        version: Identifies the head's weights.
    """

    name: str
    store: Store
    reader: TextReader
    weights: Mapping[str, float]
    tuning: Tuning
    bank: Sequence[str]
    head: TrainedHead | None = None
    version: str = ""
    features: dict[str, Feature] = field(init=False)

    def __post_init__(self) -> None:
        names = [*self.weights, *(each.name for each in self.head.head.config.video)] if self.head else self.weights
        object.__setattr__(self, "features", {name: self.store.feature(name) for name in names})

    @cached_property
    def signature(self) -> str:
        """Changes whenever an index of this scorer's vectors would."""
        identities = {name: asdict(feature.identity) for name, feature in self.features.items()}
        return digest([identities, dict(self.weights), asdict(self.tuning), list(self.bank), self.version])

    @cached_property
    def _columns(self) -> dict[str, slice]:
        ends = np.cumsum([self.features[name].identity.dim for name in self.weights]).tolist()
        return {name: slice(start, end) for name, start, end in zip(self.weights, [0, *ends], ends, strict=False)}

    @cached_property
    def _shares(self) -> Tensor:
        """Each column's weight in the score."""
        shares = [(self.features[n].identity.dim, w * (1 - self.tuning.blend)) for n, w in self.weights.items()]
        shares += [(self.head.head.dim, self.tuning.blend)] if self.head else []
        return torch.cat([torch.full((dim,), float(share)) for dim, share in shares])

    def keys(self) -> Array:
        """The videos that it can score. A head needs all its features; untrained fusion makes do with any."""
        if self.head:
            return cut.keys_in_all(self.features[each.name] for each in self.head.head.config.video)
        return cut.keys_in_any(self.features.values())

    def segments(self, keys: Array) -> Array:
        return cut.windows(self.features.values(), keys) if self.tuning.segmented else cut.whole(keys)

    def read(self, texts: Sequence[str], *, keep: bool) -> dict[str, Tensor]:
        """The frozen text features. ``keep`` goes through the cache, which suits many texts that will recur."""
        inputs = {name: TextInput(name, "aligned", name) for name in self.weights}
        inputs |= {each.name: each for each in self.head.text_inputs} if self.head else {}
        return self.reader.read(list(inputs.values()), texts, keep=keep)

    def query_vectors(self, read: Mapping[str, Tensor]) -> Tensor:
        parts = [read[name].float() for name in self.weights]
        return torch.cat([*parts, self.head.embed_texts(read)] if self.head else parts, 1)

    def weighted(self, queries: Tensor) -> Tensor:
        """What is multiplied with ``embed``'s vectors in the first stage."""
        return queries * self._shares

    @cached_property
    def _bank(self) -> Tensor:
        return self.query_vectors(self.read(self.bank, keep=True))

    @cached_property
    def _typical(self) -> dict[str, Tensor]:
        """Each aligned feature's mean query."""
        inputs = [TextInput(name, "aligned", name) for name in self.weights]
        return {name: bank.float().mean(0) for name, bank in self.reader.read(inputs, self.bank, keep=True).items()}

    def sample_queries(self) -> Tensor:
        """Queries like those to come, for fitting and tuning an index."""
        return self._bank

    def embed(self, segments: Array) -> Tensor:
        parts = [functional.normalize(cut.pooled(self.features[name], segments), dim=1) for name in self.weights]
        if len(parts) > 1:
            # A video that lacks a feature is scored in full by the others.
            present = sum(part.any(1, keepdim=True) * w for part, w in zip(parts, self.weights.values(), strict=True))
            scale = sum(self.weights.values()) / torch.as_tensor(present).clamp(min=1e-6)
            parts = [part * scale for part in parts]
        return torch.cat([*parts, self.head.embed_videos(self.features, segments)] if self.head else parts, 1)

    def bias(self, vectors: Tensor) -> Tensor:
        if not self.tuning.bias_weight:
            return torch.zeros(len(vectors))
        neighbours = max(round(self.tuning.bias_share * len(self.bank)), 4)
        return self.tuning.bias_weight * hubness(vectors, self.weighted(self._bank), neighbours)

    def gains(self, queries: Tensor, segments: Array) -> Tensor:
        """The second stage: ``(segments, queries)``, never negative."""
        total = torch.zeros(len(segments), len(queries))
        for name, weight in self.weights.items() if self.tuning.gain_weight else ():
            frames, real = cut.padded_frames(self.features[name], segments)
            if frames.shape[1] > 1:
                asked = queries[:, self._columns[name]]
                gain = frame_gain(asked, self._typical[name], frames, real, self.tuning.temperature)
                total += self.tuning.gain_weight * weight * gain
        return total

    def frame_scores(self, query: Tensor, key: int, start: float, end: float) -> tuple[Array, Array]:
        """The times of a stretch's frames, and how well each matches. Empty if no feature can tell."""
        curves = []
        for name, weight in self.weights.items():
            frames, seconds = cut.rows_of(self.features[name], key, start, end)
            if len(frames):
                typical = self._typical[name].numpy() if self.tuning.gain_weight else 0
                curves.append((seconds, weight * (unit(frames) @ (query.numpy()[self._columns[name]] - typical))))
        times = max((seconds for seconds, _ in curves), key=len, default=np.empty(0))
        return times, sum((np.interp(times, *curve) for curve in curves), np.zeros(len(times)))

    def score_all(self, read: Mapping[str, Tensor], keys: Array) -> Array:
        """``(queries, videos)``: the scores that an exact search among just these videos would give."""
        segments = self.segments(keys)
        vectors = self.embed(segments)
        bias, count = self.bias(vectors), len(next(iter(read.values())))
        firsts = np.flatnonzero(segments["start"] == 0)
        scores = np.empty((count, len(keys)), np.float32)
        aligned, candidates, first_stage = [], [], []
        for part in slices(count, min(_SCORES_A_BLOCK // len(segments) + 1, 4096)):
            queries = self.query_vectors({name: tensor[part] for name, tensor in read.items()})
            block = self.weighted(queries) @ vectors.T - bias
            scores[part] = np.maximum.reduceat(block.numpy(), firsts, 1) if len(segments) > len(keys) else block
            best = block.topk(min(CANDIDATES, len(segments)), sorted=False)
            aligned.append(queries[:, : queries.shape[1] - (self.head.head.dim if self.head else 0)].clone())
            candidates.append(best.indices)
            first_stage.append(best.values)
        if self.tuning.gain_weight and self.weights:
            asked, chosen, before = torch.cat(aligned), torch.cat(candidates).numpy(), torch.cat(first_stage).ravel()
            for segment, members in groups_of(chosen.ravel()):
                rows, video = members // chosen.shape[1], np.searchsorted(firsts, segment, "right") - 1
                rescored = before[members] + self.gains(asked[rows], segments[segment : segment + 1])[0]
                scores[rows, video] = np.maximum(scores[rows, video], rescored.numpy())
        return scores
