"""Choosing the scorer: the textbook baseline, untrained fusion, or a trained model."""

from collections.abc import Sequence
from dataclasses import asdict, replace

import torch
from torch.nn import functional

from reelseek.core.arrays import Array
from reelseek.core.errors import ReelseekError
from reelseek.core.files import digest, read_json, write_json
from reelseek.core.hardware import Hardware
from reelseek.extract.encoders.spec import PRESETS
from reelseek.fusion.text_inputs import TextReader
from reelseek.fusion.trained_head import TrainedHead
from reelseek.search.query_bank import generic_bank
from reelseek.search.scorer import PLAIN, Scorer, Tuning
from reelseek.store import segments as cut
from reelseek.store.models import read_record
from reelseek.store.store import Store
from reelseek.train.slot import read_weights

_TRUSTED = {PRESETS["clip"]: 1.0, PRESETS["siglip"]: 1.4}
_FULL_AGREEMENT = 0.6
_SAMPLE_VIDEOS = 256


def aligned_features(store: Store, chosen: Sequence[str] = ()) -> list[str]:
    """The features that text can search, best known first."""
    for name in chosen:
        if not store.identity(name).text_aligned:
            raise ReelseekError(f"Feature '{name}' has no text encoder. Train a head on it, and give --model.")
    encoders = {n: store.identity(n).encoder for n in chosen or store.feature_names() if store.identity(n).text_aligned}
    names = [name for name in encoders if len(store.feature(name).usable)]
    order = {encoder: place for place, encoder in enumerate(_TRUSTED)}
    return sorted(names, key=lambda name: order.get(encoders[name], len(order)))


def users_bank(store: Store) -> list[str] | None:
    path = store.root / "query_bank.json"
    return read_json(path) if path.exists() else None


def keep_users_bank(store: Store, bank: list[str] | None) -> None:
    write_json(store.root / "query_bank.json", bank)


def open_scorer(
    store: Store,
    hardware: Hardware,
    *,
    model: str | None = None,
    plain: bool = False,
    features: Sequence[str] = (),
    bank: Sequence[str] | None = None,
    reader: TextReader | None = None,
) -> Scorer:
    """Without ``bank``, a model uses its training captions; otherwise the store's own bank, or the built-in one."""
    reader = reader or TextReader(store, hardware)
    if model is not None:
        if plain or features:
            raise ReelseekError("A trained model fixes its own features, so --plain and --features do not go with it.")
        record = read_record(store, model, "retrieval")
        head = TrainedHead.restore(record, read_weights(store, model, record), hardware.torch_device)
        details = (record["aligned"], Tuning(**record["tuning"]), bank or record["bank"], head, str(record["checksum"]))
        return Scorer(f"model-{model}", store, reader, *details)
    if not (names := aligned_features(store, features)):
        advice = "Train a head and give --model, or run" if store.feature_names() else "Run"
        raise ReelseekError(
            f"The store holds no vectors that text can search. {advice} `reelseek extract VIDEOS --features clip`."
        )
    if plain:
        if len(features) > 1:
            raise ReelseekError("--plain scores with one feature.")
        return Scorer(f"plain-{names[0]}", store, reader, {names[0]: 1.0}, PLAIN, generic_bank())
    bank = bank or users_bank(store) or generic_bank()
    scorer = Scorer("-".join(["text", *features]), store, reader, dict.fromkeys(names, 1.0), Tuning(), bank)
    return replace(scorer, weights=_pinned_weights(scorer)) if len(names) > 1 else scorer


def _pinned_weights(scorer: Scorer) -> dict[str, float]:
    """Weights are measured again only as a small store doubles, so adding videos does not rebuild the index."""
    keys = cut.keys_in_all(scorer.features.values())[:_SAMPLE_VIDEOS]
    identities = {name: asdict(feature.identity) for name, feature in scorer.features.items()}
    path = (
        scorer.store.root
        / "indexes"
        / f"weights-{digest([identities, list(scorer.bank), len(keys).bit_length()])}.json"
    )
    if not path.exists():
        write_json(path, fusion_weights(scorer, keys))
    return read_json(path)


def fusion_weights(scorer: Scorer, keys: Array) -> dict[str, float]:
    """Put the features' scores on one scale, and trust each as far as it agrees with the best known one."""
    if not len(keys):
        return dict.fromkeys(scorer.weights, 1 / len(scorer.weights))
    bank, weights = scorer.read(scorer.bank, keep=True), {}
    anchor = None
    for name, feature in scorer.features.items():
        scores = functional.normalize(cut.pooled(feature, cut.whole(keys)), dim=1) @ bank[name].float().T
        scores -= scores.mean(1, keepdim=True)
        # What is left once each video's and each query's own level are gone is the matching itself.
        matching = functional.normalize((scores - scores.mean(0) * (len(keys) > 2)).ravel(), dim=0)
        anchor = matching if anchor is None else anchor
        trust = min(max(float(torch.dot(anchor, matching)), 0) / _FULL_AGREEMENT, 1) ** 3
        weights[name] = max(trust, 1e-3) * _TRUSTED.get(feature.identity.encoder, 1.0) / max(float(scores.std()), 1e-6)
    return {name: round(weight / sum(weights.values()), 6) for name, weight in weights.items()}
