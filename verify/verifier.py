"""Distances and verdicts for pairs of videos: untrained, by alignment, or with a trained network."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from reelseek.core.arrays import Array, slices, unit
from reelseek.core.errors import ReelseekError
from reelseek.core.files import PathLike, digest, read_json
from reelseek.core.hardware import Hardware
from reelseek.extract.encoders.spec import PRESETS, Spec
from reelseek.extract.frame_cache import FrameCache, read_evenly
from reelseek.extract.on_demand import entries_for, extract_aside, is_file
from reelseek.extract.recipes import Recipe
from reelseek.extract.sampling import Framing, Sampling
from reelseek.search.likeness import visual_feature
from reelseek.store.feature import Feature
from reelseek.store.models import read_record
from reelseek.store.shard import Entry
from reelseek.store.store import Store
from reelseek.train.loop import mixed_precision
from reelseek.train.slot import read_weights
from reelseek.verify import alignment
from reelseek.verify.clips import CACHED_PICTURES, TEST_OFFSETS, as_clip, clip_rows
from reelseek.verify.differences import Difference, differences, steps_of
from reelseek.verify.networks import Network, NetworkConfig

_DEFAULT_RECIPE = Recipe("clip", Spec.parse("clip"), Sampling(fps=2.0))


@dataclass(frozen=True)
class Threshold:
    value: float
    fitted_on: str


DEFAULT_THRESHOLD = Threshold(0.1, "constructed procedures; `verify --fit` fits it to your own recordings")


@dataclass(frozen=True)
class Verdict:
    """``a`` is the reference and ``b`` the attempt. ``differences``, clearest first, is empty if they are the same."""

    a: str
    b: str
    same: bool
    distance: float
    threshold: float
    threshold_fitted_on: str
    differences: list[Difference]

    @property
    def summary(self) -> str:
        kind = "Same" if self.same else "Different"
        return f"{kind} procedure: distance {self.distance:.3f}, threshold {self.threshold:.3f}"


@dataclass(frozen=True)
class Encoded:
    """A video as a verifier compares it: its frames, and a network's embedding if there is one."""

    sequence: alignment.Sequenced
    embedding: Array


@dataclass(frozen=True)
class Verifier:
    """The distance is ``blend`` times that of the embeddings, plus the rest times that of the alignment.

    Attributes:
        feature: ``None`` where there is no store, and files are encoded with CLIP.
        normalise: Whether embeddings are scaled to length 1. SVIP leaves them raw for COIN-SV.
        version: Identifies the method, for its index and its refitted threshold.
        seen: The ids that the network was trained or validated on.
    """

    store: Store | None
    feature: Feature | None
    hardware: Hardware
    threshold: Threshold = DEFAULT_THRESHOLD
    network: Network | None = None
    blend: float = 0.0
    normalise: bool = True
    version: str = ""
    seen: frozenset[str] = frozenset()

    def entries(self, names: Sequence[PathLike]) -> list[Entry]:
        if self.store is not None and self.feature is not None:
            return entries_for(self.store, self.feature, names, self.hardware)
        if missing := next((name for name in names if not is_file(name)), None):
            raise ReelseekError(f"No such file: '{missing}'.")
        return extract_aside(_DEFAULT_RECIPE, names, self.hardware)

    def gather(self, pairs: Sequence[tuple[PathLike, PathLike]]) -> tuple[list[Entry], list[tuple[int, int]]]:
        """Each distinct video's entry, and the pairs as places among them."""
        place = {name: number for number, name in enumerate(dict.fromkeys(name for pair in pairs for name in pair))}
        return self.entries(list(place)), [(place[a], place[b]) for a, b in pairs]

    @torch.no_grad()
    def encode(self, entries: Sequence[Entry], pictures: FrameCache | None = None) -> list[Encoded]:
        """``pictures`` spares an end-to-end network from decoding the files."""
        network = self.network
        if network is not None and network.config.backbone:
            return [self._from_pictures(network, e, pictures[n] if pictures else None) for n, e in enumerate(entries)]
        if flat := next((entry for entry in entries if not len(entry.frames)), None):
            raise ReelseekError(f"'{flat.video.id}' has one vector, and verification needs one for each frame.")
        encoded = []
        for part in slices(len(entries), 64):
            embeddings = self._embed_features(entries[part])
            for entry, embedding in zip(entries[part], embeddings, strict=True):
                rows, *times = alignment.distinct_rows(entry.frames, entry.seconds, entry.duration_seconds)
                frames = self._adapted(torch.from_numpy(rows))
                encoded.append(Encoded(alignment.sequenced(frames, *times), embedding))
        return encoded

    def _adapted(self, rows: Tensor) -> Tensor:
        return rows if self.network is None else self.network.adapt(rows.to(self.network.device)).cpu()

    def _embed_features(self, entries: Sequence[Entry]) -> Array:
        if self.network is None:
            if not self.blend:
                return np.zeros((len(entries), 0))
            # With no network, the embedding is the textbook one: sixteen frames end to end.
            return np.array([unit(e.frames[clip_rows(len(e.frames), 0.5)]).ravel() for e in entries])
        clips = np.array([e.frames[clip_rows(len(e.frames), offset)] for e in entries for offset in TEST_OFFSETS])
        return (
            self.network(as_clip(clips, self.network.device))[0].unflatten(0, (len(entries), -1)).mean(1).cpu().numpy()
        )

    def _from_pictures(self, network: Network, entry: Entry, pictures: Array | None) -> Encoded:
        if pictures is None:
            if not entry.video.path:
                raise ReelseekError(f"This model reads video files, but '{entry.video.id}' was imported without one.")
            pictures = read_evenly(entry.video.path, picture_framing(network.config), CACHED_PICTURES)
        clips = torch.stack(
            [as_clip(pictures[clip_rows(len(pictures), offset)], network.device) for offset in TEST_OFFSETS]
        )
        with mixed_precision(self.hardware):
            embeddings, frames = network(clips)
        rows = frames.float().transpose(0, 1).flatten(0, 1).cpu()
        edges = np.linspace(0, entry.duration_seconds, len(rows) + 1)
        return Encoded(alignment.sequenced(rows, edges[:-1], edges[1:]), embeddings.float().mean(0).cpu().numpy())

    def embedding_distances(self, videos: Sequence[Encoded], pairs: Sequence[tuple[int, int]]) -> Array:
        """Squared Euclidean, as behind SVIP's published figures."""
        embeddings = np.array([video.embedding for video in videos])
        embeddings = unit(embeddings) if self.normalise else embeddings
        return np.array([np.sum((embeddings[a] - embeddings[b]) ** 2) for a, b in pairs], float)

    def distances(self, videos: Sequence[Encoded], pairs: Sequence[tuple[int, int]]) -> Array:
        total = self.blend * self.embedding_distances(videos, pairs) if self.blend else np.zeros(len(pairs))
        if self.blend < 1:
            total += (1 - self.blend) * alignment.distances([video.sequence for video in videos], pairs)
        return total

    def verdicts(self, entries: Sequence[Entry], pairs: Sequence[tuple[int, int]]) -> list[Verdict]:
        videos = self.encode(entries)
        steps = cache(lambda number: steps_of(videos[number].sequence))
        verdicts = []
        for (a, b), distance in zip(pairs, self.distances(videos, pairs).tolist(), strict=True):
            same = distance <= self.threshold.value
            found = [] if same else differences(steps(a), steps(b))
            verdicts.append(
                Verdict(
                    entries[a].video.id,
                    entries[b].video.id,
                    same,
                    distance,
                    self.threshold.value,
                    self.threshold.fitted_on,
                    found,
                )
            )
        return verdicts


def picture_framing(config: NetworkConfig) -> Framing:
    height, width = config.size
    return Framing(height, width, (height, width), "bilinear")


def threshold_file(store: Store, version: str) -> Path:
    return store.root / "thresholds" / f"{version}.json"


def open_verifier(
    store: Store | None,
    hardware: Hardware,
    *,
    model: str | None = None,
    plain: bool = False,
    feature: str | None = None,
) -> Verifier:
    """Without ``model``, the alignment of a stored feature's frames. A threshold that the user has refitted wins."""
    if store is None:
        return Verifier(None, None, hardware, version=digest(PRESETS["clip"]))
    if model is not None:
        if plain or feature:
            raise ReelseekError("A trained model fixes its own feature, so --plain and --feature do not go with it.")
        record = read_record(store, model, "verification")
        network = Network(NetworkConfig(**record["network"]))
        network.load_state_dict(read_weights(store, model, record))
        chosen = visual_feature(store, next(iter(record["features"]), None))
        details = record["blend"], record["normalise"], f"model-{record['checksum']}", frozenset(record["seen"])
        verifier = Verifier(
            store,
            chosen,
            hardware,
            Threshold(**record["threshold"]),
            network.to(hardware.torch_device).eval(),
            *details,
        )
    else:
        stored = visual_feature(store, feature) if feature or store.feature_names() else None
        method = (stored.identity.encoder or stored.name) if stored is not None else PRESETS["clip"]
        verifier = Verifier(store, stored, hardware, blend=float(plain), version=digest(method))
    refitted = threshold_file(store, verifier.version)
    return (
        replace(verifier, threshold=Threshold(**read_json(refitted))) if refitted.exists() and not plain else verifier
    )
