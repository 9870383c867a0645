"""Distances and verdicts for pairs of videos: untrained, step by step, or with a trained network."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from reelseek.core.arrays import Array, unit
from reelseek.core.errors import ReelseekError
from reelseek.core.files import PathLike, digest, read_json
from reelseek.core.hardware import Hardware
from reelseek.extract.encoders.spec import PRESETS
from reelseek.store.feature import Feature
from reelseek.store.models import read_record
from reelseek.store.shard import Entry
from reelseek.store.store import Store
from reelseek.verify.alignment import align
from reelseek.verify.comparison import Comparison, checklist, compare
from reelseek.verify.doubts import doubt_about, doubt_if_frozen
from reelseek.verify.encoded import Encoded, encode_untrained
from reelseek.verify.recordings import frame_feature, recordings_of
from reelseek.verify.report import Case
from reelseek.verify.stills import Stills
from reelseek.verify.verdict import Answer, Difference, Doubt, Threshold, Verdict

if TYPE_CHECKING:
    from reelseek.verify.networks import Network

DEFAULT_THRESHOLD = Threshold(0.27, "constructed procedures; `verify --fit` fits it to your own recordings", "steps")
# Beside the strongest finding, those with this share of its strength are listed.
_LISTED_SHARE = 0.5
_FPS_WITHOUT_STORE = 2.0

Pairs = Sequence[tuple[int, int]]


@dataclass(frozen=True)
class Verifier:
    """The distance is ``blend`` times that of the embeddings, plus the rest times that which the threshold measures.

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
    network: "Network | None" = None
    blend: float = 0.0
    normalise: bool = True
    version: str = ""
    seen: frozenset[str] = frozenset()

    def entries(self, names: Sequence[PathLike]) -> list[Entry]:
        return recordings_of(self.store, self.feature, names, self.hardware, _FPS_WITHOUT_STORE)

    def gather(self, pairs: Sequence[tuple[PathLike, PathLike]]) -> tuple[list[Entry], list[tuple[int, int]]]:
        """Each distinct video's entry, and the pairs as places among them."""
        place = {name: number for number, name in enumerate(dict.fromkeys(name for pair in pairs for name in pair))}
        return self.entries(list(place)), [(place[a], place[b]) for a, b in pairs]

    def encode(self, entries: Sequence[Entry]) -> list[Encoded]:
        if self.network is None:
            return [encode_untrained(entry, plain=self.blend > 0) for entry in entries]
        from reelseek.verify.trained import encode_with

        return encode_with(self.network, entries, self.hardware)

    def embedding_distance(self, a: Encoded, b: Encoded) -> float:
        """Squared Euclidean, as behind SVIP's published figures."""
        first, second = (unit(each.embedding) if self.normalise else each.embedding for each in (a, b))
        return float(np.sum((first - second) ** 2))

    def _distance(self, a: Encoded, b: Encoded, comparison: Comparison | None = None) -> float:
        if self.blend == 1:
            return self.embedding_distance(a, b)
        if self.threshold.measure == "steps":
            return (comparison or compare(a.steps, b.steps)).distance
        aligned = comparison.alignment if comparison else align(a.sequence, b.sequence)
        return self.blend * self.embedding_distance(a, b) + (1 - self.blend) * aligned.distance

    def distances(self, videos: Sequence[Encoded], pairs: Pairs) -> Array:
        return np.array([self._distance(videos[a], videos[b]) for a, b in pairs])

    def verdicts(self, entries: Sequence[Entry], pairs: Pairs, videos: Sequence[Encoded] = ()) -> list[Verdict]:
        """``videos`` are the entries encoded, if the caller has them already."""
        videos = videos or self.encode(entries)
        doubts, frozen = list(map(doubt_about, entries)), list(map(doubt_if_frozen, entries))
        verdicts = []
        for a, b in pairs:
            comparison = compare(videos[a].steps, videos[b].steps)
            distance = self._distance(videos[a], videos[b], comparison)
            doubt = doubts[b] or doubts[a]
            if not doubt and distance > self.threshold.value:
                doubt = frozen[b] or frozen[a]
            answer, differences, doubt = ("unsure", [], doubt) if doubt else self._answer(comparison, distance)
            verdicts.append(
                Verdict(
                    a=entries[a].video.id,
                    b=entries[b].video.id,
                    same=answer == "same",
                    distance=distance,
                    threshold=self.threshold.value,
                    threshold_fitted_on=self.threshold.fitted_on,
                    differences=differences,
                    verdict=answer,
                    steps=checklist(videos[a].steps, comparison, differences, sure=doubt is None),
                    doubt=doubt,
                )
            )
        return verdicts

    def cases(self, entries: Sequence[Entry], pairs: Pairs) -> list[Case]:
        stills = [Stills.of(entry, self.feature) for entry in entries]
        judged = zip(self.verdicts(entries, pairs), pairs, strict=True)
        return [Case(verdict, stills[a], stills[b]) for verdict, (a, b) in judged]

    def _answer(self, comparison: Comparison, distance: float) -> tuple[Answer, list[Difference], Doubt | None]:
        if distance <= self.threshold.value:
            return "same", [], None
        strongest = max((finding.strength for finding in comparison.findings), default=0)
        least = min(strongest, max(_LISTED_SHARE * strongest, DEFAULT_THRESHOLD.value), comparison.fault_from)
        differences = [finding.difference for finding in comparison.findings if finding.strength >= least]
        # A threshold fitted to labelled pairs knows how much good takes differ, so it leaves no doubt.
        if strongest > comparison.fault_from or self.threshold != DEFAULT_THRESHOLD:
            return "different", differences, None
        return "unsure", differences if comparison.is_faint else [], comparison.doubt


def open_verifier(
    store: Store | None,
    hardware: Hardware,
    *,
    model: str | None = None,
    plain: bool = False,
    feature: str | None = None,
) -> Verifier:
    """Without ``model``, the steps of a stored feature's frames. A threshold that the user has refitted wins."""
    if store is None:
        return Verifier(None, None, hardware, version=digest(PRESETS["clip"]))
    if model is not None:
        if plain or feature:
            raise ReelseekError("A trained model fixes its own feature, so --plain and --feature do not go with it.")
        verifier = _trained_verifier(store, model, hardware)
    else:
        stored = frame_feature(store, feature) if feature or store.feature_names() else None
        method = (stored.identity.encoder or stored.name) if stored is not None else PRESETS["clip"]
        verifier = Verifier(store, stored, hardware, blend=1.0 if plain else 0.0, version=digest(method))
    refitted = store.threshold_file(verifier.version)
    if plain or not refitted.exists():
        return verifier
    return replace(verifier, threshold=Threshold(**read_json(refitted)))


def _trained_verifier(store: Store, model: str, hardware: Hardware) -> Verifier:
    record = read_record(store, model, "verification")
    from reelseek.verify.trained import load_network

    return Verifier(
        store,
        frame_feature(store, next(iter(record["features"]), None)),
        hardware,
        threshold=Threshold(**record["threshold"]),
        network=load_network(store, model, record, hardware),
        blend=record["blend"],
        normalise=record["normalise"],
        version=f"model-{record['checksum']}",
        seen=frozenset(record["seen"]),
    )
