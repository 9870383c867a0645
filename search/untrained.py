"""The scorers that need no training: the textbook baseline, and the fusion of all text-aligned features."""

from collections.abc import Sequence
from dataclasses import replace

from reelseek.core.errors import ReelseekError
from reelseek.search.query_bank import generic_bank, users_bank
from reelseek.search.scorer import PLAIN, Scorer, Tuning
from reelseek.search.shares import STRENGTHS, kept_shares
from reelseek.search.text_vectors import TextSides
from reelseek.store.store import Store


def aligned_features(store: Store, chosen: Sequence[str] = ()) -> list[str]:
    """The features that text can search, best known first."""
    features = [store.feature(name) for name in chosen or store.feature_names()]
    for feature in features:
        if chosen and not feature.identity.text_aligned:
            raise ReelseekError(f"Feature '{feature.name}' has no text encoder. Train a head on it, and give --model.")
    order = {encoder: place for place, encoder in enumerate(STRENGTHS)}
    features.sort(key=lambda feature: order.get(feature.identity.encoder, len(order)))
    return [feature.name for feature in features if feature.identity.text_aligned and feature.usable_count]


def untrained_scorer(
    text_sides: TextSides, chosen: Sequence[str] = (), *, plain: bool = False, bank: Sequence[str] | None = None
) -> Scorer:
    """Without ``bank``, the store's own, or else the built-in one."""
    store = text_sides.store
    names = aligned_features(store, chosen)
    if not names:
        advice = "Train a head and give --model, or run" if store.feature_names() else "Run"
        command = store.command("extract VIDEOS --features clip")
        raise ReelseekError(f"The store holds no vectors that text can search. {advice} {command}.")
    if plain and len(chosen) > 1:
        raise ReelseekError("--plain scores with one feature.")
    names = names[:1] if plain else names
    scorer = Scorer(
        name=f"plain-{names[0]}" if plain else "-".join(["text", *chosen]),
        store=store,
        features={name: store.feature(name) for name in names},
        text_sides=text_sides,
        shares=dict.fromkeys(names, 1.0),
        tuning=PLAIN if plain else Tuning(),
        bank=generic_bank() if plain else bank or users_bank(store) or generic_bank(),
    )
    return replace(scorer, shares=kept_shares(scorer)) if len(names) > 1 else scorer
