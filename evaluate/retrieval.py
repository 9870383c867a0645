"""Scoring retrieval on captioned videos, exactly as search would rank them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from reelseek.core import metrics
from reelseek.core.errors import ReelseekError
from reelseek.core.hardware import Hardware
from reelseek.evaluate.trec import write_qrels, write_run
from reelseek.fusion.captions import Caption, CaptionSet, split_name
from reelseek.search.query_bank import FEWEST_QUERIES, as_bank, generic_bank, read_bank
from reelseek.search.scorer import Scorer
from reelseek.search.untrained import open_scorer, users_bank
from reelseek.store.models import read_record
from reelseek.store.store import Store

_RUN_DEPTH = 1000


@dataclass(frozen=True)
class RetrievalReport:
    """``bank`` says which queries set the bias; ``seen_in_training`` counts scored videos that the model had seen."""

    text_to_video: metrics.RetrievalMetrics
    video_to_text: metrics.RetrievalMetrics
    videos: int
    features: list[str]
    bank: str
    seen_in_training: int


def in_split(store: Store, captions: Sequence[Caption], split: str | None, model: str | None) -> list[Caption]:
    """By default the test split. Data without splits counts whole, less the videos that the model has seen."""
    present = {caption.split for caption in captions}
    if split == "all":
        return list(captions)
    if present == {""}:
        if split is not None and split_name(split) != "test":
            raise ReelseekError(f"The captions have no split column, so no '{split}' split.")
        seen = set(read_record(store, model).get("seen", ())) if model else set()
        names = store.video_names()
        unseen = [c for c in captions if not seen.intersection(names.candidates(c.video))] if seen else list(captions)
        if not unseen:
            raise ReelseekError(
                f"Model '{model}' was trained on all these videos. Add --split all to score them anyway."
            )
        return unseen
    if (wanted := split_name(split or "test")) not in present:
        raise ReelseekError(
            f"The captions have no '{wanted}' split. Choose --split from: {', '.join(sorted(present))}."
        )
    return [caption for caption in captions if caption.split == wanted]


def choose_bank(
    store: Store, given: str | None, captions: Sequence[Caption], scored: Sequence[Caption]
) -> tuple[str, list[str]]:
    """The user's bank, else the training captions, else the built-in one. Scored captions are taken out."""
    texts, videos = {caption.text for caption in scored}, {caption.video for caption in scored}
    built_in = "built-in", [query for query in generic_bank() if query not in texts]
    if given == "builtin":
        return built_in
    if own := read_bank(given) if given else users_bank(store):
        if len(own := [query for query in own if query not in texts]) < FEWEST_QUERIES:
            raise ReelseekError("The query bank is made of the captions being scored. Give it other queries.")
        return "user's", own
    training = as_bank(
        [c.text for c in captions if c.split == "train" and c.video not in videos and c.text not in texts]
    )
    return ("training captions", training) if len(training) >= 10 * FEWEST_QUERIES else built_in


def evaluate_captions(
    store: Store,
    captions: Sequence[Caption],
    hardware: Hardware,
    *,
    split: str | None = None,
    model: str | None = None,
    plain: bool = False,
    features: Sequence[str] = (),
    query_bank: str | None = None,
    trec_run: Path | None = None,
) -> RetrievalReport:
    scored = in_split(store, captions, split, model)
    own_bank = plain or (model is not None and query_bank is None)
    source, bank = ("the model's", None) if own_bank else choose_bank(store, query_bank, captions, scored)
    scorer = open_scorer(store, hardware, model=model, plain=plain, features=features, bank=bank)
    matched = CaptionSet.of(scored, list(scorer.features.values()))
    if model and bank is None and scorer.tuning.bias_weight:
        # A training caption may be word for word a test caption.
        texts = set(matched.texts)
        scorer = open_scorer(
            store, hardware, model=model, bank=[q for q in scorer.bank if q not in texts] or generic_bank()
        )
    seen = len(set(read_record(store, model)["seen"]).intersection(matched.ids)) if model else 0
    return score(scorer, matched, source if scorer.tuning.bias_weight else "none", seen, trec_run)


def score(
    scorer: Scorer, matched: CaptionSet, bank: str = "", seen: int = 0, trec_run: Path | None = None
) -> RetrievalReport:
    scores = scorer.score_all(scorer.read(matched.texts, keep=True), matched.keys)
    if trec_run:
        orders = (np.argsort(-row, kind="stable")[:_RUN_DEPTH] for row in scores)
        ranked = (
            (f"q{n + 1}", [(matched.ids[v], float(scores[n, v])) for v in order]) for n, order in enumerate(orders)
        )
        write_run(trec_run, ranked)
        write_qrels(Path(f"{trec_run}.qrels"), ((f"q{n + 1}", matched.ids[v]) for n, v in enumerate(matched.video_of)))
    directions = (metrics.text_to_video(scores, matched.video_of), metrics.video_to_text(scores, matched.video_of))
    return RetrievalReport(*directions, len(matched.ids), list(scorer.features), bank, seen)
