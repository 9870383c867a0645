"""Scoring retrieval on captioned videos, with the scorer that search uses."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from reelseek.core import metrics
from reelseek.core.arrays import Array, slices
from reelseek.core.errors import ReelseekError
from reelseek.evaluate.trec import caption_judgements, caption_rankings, qrels_beside, write_qrels, write_run
from reelseek.fusion.captions import Caption, CaptionSet, split_name
from reelseek.search.options import SearchOptions
from reelseek.search.pipeline import score_matrix
from reelseek.search.query_bank import FEWEST_QUERIES, as_bank, generic_bank, read_bank, users_bank
from reelseek.search.scorer import Scorer
from reelseek.search.searcher import Searcher
from reelseek.store.models import read_record
from reelseek.store.store import Store
from reelseek.train.records import kept_start

_RUN_DEPTH = 1000
_TEXTS_A_BLOCK = 8192


@dataclass(frozen=True)
class RetrievalReport:
    """Both directions' figures among so many ``videos``.

    Attributes:
        bank: Which queries set the bias.
        seen_in_training: How many of the videos the model had seen.
        kept_start: Whether no epoch beat the model's start, so that its head has no part in the figures.
    """

    text_to_video: metrics.RetrievalMetrics
    video_to_text: metrics.RetrievalMetrics
    videos: int
    features: list[str]
    bank: str = ""
    seen_in_training: int = 0
    kept_start: bool = False


def in_split(store: Store, captions: Sequence[Caption], split: str | None, models: Sequence[str] = ()) -> list[Caption]:
    """By default the test split. Data without splits counts whole, less the videos that any of the models has seen."""
    present = {caption.split for caption in captions}
    if split == "all":
        return list(captions)
    if present == {""}:
        if split is not None and split_name(split) != "test":
            raise ReelseekError(f"The captions have no split column, so no '{split}' split.")
        seen = {video for model in models for video in read_record(store, model).get("seen", ())}
        names = store.video_names({caption.video for caption in captions})
        unseen = [c for c in captions if not seen.intersection(names.candidates(c.video))] if seen else list(captions)
        if not unseen:
            trained = " or ".join(f"'{model}'" for model in models)
            raise ReelseekError(
                f"Model {trained} was trained on all these videos. Add --split all to score them anyway."
            )
        return unseen
    if (wanted := split_name(split or "test")) not in present:
        raise ReelseekError(
            f"The captions have no '{wanted}' split. Choose --split from: {', '.join(sorted(present))}."
        )
    return [caption for caption in captions if caption.split == wanted]


def choose_bank(
    scorer: Scorer, given: str | None, captions: Sequence[Caption], scored: Sequence[Caption]
) -> tuple[str, list[str]]:
    """What the bank is, and its queries less any scored caption. By default it is the one that search uses."""
    if given == "training":
        videos = {caption.video for caption in scored}
        source = "training captions"
        bank = as_bank([c.text for c in captions if c.split == "train" and c.video not in videos])
    elif given is not None:
        source, bank = "built-in" if given == "builtin" else "user's", read_bank(given)
    elif scorer.head or scorer.adapter:
        source, bank = "the model's", list(scorer.bank)
    else:
        source, bank = "user's" if users_bank(scorer.store) else "built-in", list(scorer.bank)
    texts = {caption.text for caption in scored}
    bank = [query for query in bank if query not in texts]
    if len(bank) >= FEWEST_QUERIES:
        return source, bank
    if source == "the model's":
        return "built-in", generic_bank()
    raise ReelseekError(f"The query bank needs {FEWEST_QUERIES} queries that are not among the captions being scored.")


def evaluate_captions(
    searcher: Searcher,
    captions: Sequence[Caption],
    options: SearchOptions,
    *,
    split: str | None = None,
    query_bank: str | None = None,
    trec_run: Path | None = None,
    beside: Sequence[str] = (),
) -> RetrievalReport:
    """Of ``options``, those count that choose the scorer. The models ``beside`` it rank the same videos."""
    store, model = searcher.store, options.model
    scored = in_split(store, captions, split, list(dict.fromkeys(filter(None, [model, *beside]))))
    scorer = searcher.scorer(options)
    matched, source = CaptionSet.of(scored, list(scorer.features.values())), "none"
    if scorer.tuning.bias_weight:
        source, bank = choose_bank(scorer, query_bank, captions, scored)
        # Leaving captions out of search's own bank must not change the features' shares as well.
        scorer = replace(scorer, bank=bank) if query_bank is None else searcher.scorer(options, bank)
    elif query_bank is not None:
        raise ReelseekError("--query-bank sets the bias, which --plain and the paper's recipe do without.")
    seen = len(set(read_record(store, model)["seen"]).intersection(matched.ids)) if model else 0
    report = score(scorer, matched, trec_run)
    return replace(report, bank=source, seen_in_training=seen, kept_start=bool(model and kept_start(store, model)))


def caption_scores(scorer: Scorer, texts: Sequence[str], keys: Array) -> Array:
    blocks = (scorer.encode(texts[part], keep=True) for part in slices(len(texts), _TEXTS_A_BLOCK))
    return score_matrix(scorer, blocks, keys)


def score(scorer: Scorer, matched: CaptionSet, trec_run: Path | None = None) -> RetrievalReport:
    scores = caption_scores(scorer, matched.texts, matched.keys)
    if trec_run:
        write_run(trec_run, caption_rankings(scores, matched.ids, _RUN_DEPTH))
        write_qrels(qrels_beside(trec_run), caption_judgements(matched.video_of, matched.ids))
    return RetrievalReport(
        text_to_video=metrics.text_to_video(scores, matched.video_of),
        video_to_text=metrics.video_to_text(scores, matched.video_of),
        videos=len(matched.ids),
        features=list(scorer.features),
    )
