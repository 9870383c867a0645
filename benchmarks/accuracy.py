"""The retrieval figures in the docs: untrained ablations, short queries, the table of heads, clip-ft."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from reelseek import Collection, Data, SearchOptions
from reelseek.benchmarks.retrieval_suite import recalls
from reelseek.core.metrics import paired_p_values, text_to_video_ranks
from reelseek.core.words import STOP_WORDS
from reelseek.evaluate.datasets import load_dataset
from reelseek.evaluate.retrieval import caption_scores, choose_bank, in_split, score
from reelseek.fusion.captions import CaptionSet, read_captions
from reelseek.fusion.words import words_of
from reelseek.search.options import as_names
from reelseek.search.scorer import PLAIN, Tuning
from reelseek.store.store import Store
from reelseek.train.options import RETRIEVAL_HEADS, TrainOptions


def ablation(
    store: Path, annotations: Path, captions: Path, features: str = "clip siglip2 clip,siglip2"
) -> list[dict[str, Any]]:
    """R@1 as each part of the untrained scorer is added: on MSR-VTT 1k-A, and on the test split of CAPTIONS."""
    searcher = Collection(store, device="cpu").searcher
    sets = {"1ka": load_dataset("msrvtt-1ka", annotations), "small": read_captions(captions)}
    tests = {label: in_split(searcher.store, listed, "test") for label, listed in sets.items()}
    rows = []
    for names in features.split():
        full = searcher.scorer(SearchOptions(features=names))
        for step, tuning in (("mean frame", PLAIN), ("+ bias", Tuning(gain_weight=0)), ("+ frames", Tuning())):
            row: dict[str, Any] = {"features": names, "step": step}
            for label, test in tests.items():
                bank = choose_bank(full, "builtin", [], test)[1]
                matched = CaptionSet.of(test, list(full.features.values()))
                found = recalls(score(replace(full, tuning=tuning, bank=bank), matched))
                row |= {f"{label}_{name}": found[name] for name in ("r1", "r1_interval", "r5", "r10")}
            rows.append(row)
    return rows


def short_queries(store: Path, captions: Path, features: str = "", model: str | None = None) -> list[dict[str, Any]]:
    """Plain and default scoring, and MODEL's, as mAP, on queries unlike the captions that settings were chosen on.

    A test video is relevant to a word, or two in a row, that at least 4 of its 20 captions use.
    """
    uses: dict[str, dict[str, int]] = {}
    for caption in in_split(Store(store), read_captions(captions), "test"):
        words = words_of(caption.text)
        phrases = {" ".join(words[n : n + size]) for size in (1, 2) for n in range(len(words))}
        for phrase in (phrase for phrase in phrases if not STOP_WORDS.intersection(phrase.split())):
            uses.setdefault(phrase, {}).setdefault(caption.video, 0)
            uses[phrase][caption.video] += 1
    relevant = {phrase: [video for video, count in counts.items() if count >= 4] for phrase, counts in uses.items()}
    gallery = sorted({video for counts in uses.values() for video in counts})
    searcher, rows = Collection(store, device="cpu").searcher, []
    methods = {"plain": SearchOptions(plain=True, features=features), "default": SearchOptions(features=features)}
    methods |= {"model": SearchOptions(model=model)} if model else {}
    for size in (1, 2):
        answers = {phrase: videos for phrase, videos in relevant.items() if videos and len(phrase.split()) == size}
        row: dict[str, Any] = {"words": size, "queries": len(answers)}
        for method, options in methods.items():
            scorer = searcher.scorer(options)
            first = next(iter(scorer.features.values()))
            scores = caption_scores(scorer, list(answers), first.keys[first.locate(gallery)])
            ranks = (
                np.flatnonzero(np.isin(gallery, right)[np.argsort(-each)]) + 1
                for each, right in zip(scores, answers.values(), strict=True)
            )
            row[f"{method}_map"] = float(np.mean([np.mean(np.arange(1, len(found) + 1) / found) for found in ranks]))
        rows.append(row)
    return rows


def heads(
    store: Path,
    captions: Path,
    kinds: str = ",".join(RETRIEVAL_HEADS),
    features: str = "",
    recipe: str = "default",
    seeds: int = 3,
    device: str = "auto",
) -> list[dict[str, Any]]:
    """The rows of `reelseek compare`."""
    options = TrainOptions(features=as_names(features), recipe=recipe)
    rows = Collection(store, device=device).compare(Data(captions=captions), heads=kinds, seeds=seeds, options=options)
    return list(map(asdict, rows))


def clip_ft(
    store: Path, captions: Path, epochs: int = 1, learning_rate: float = 3e-6, device: str = "auto"
) -> dict[str, Any]:
    """Fine-tune STORE's clip, extract the test videos with it, and score both. STORE keeps the model and feature."""
    videos, data = Collection(store, device=device), Data(captions=captions)
    options = TrainOptions(epochs=epochs, learning_rate=learning_rate)
    trained = videos.train(data, head="clip-ft", name="clip-ft", options=options)
    clip = videos.store.feature("clip")
    test = CaptionSet.of(in_split(videos.store, read_captions(captions), "test"), [clip])
    videos.extract(clip.paths(clip.find(test.keys)), features="clip-ft")
    result = {name: getattr(trained, name) for name in ("seconds_per_epoch", "validation_at_start", "validation")}
    for method in ("plain", "untrained"):
        hits = []
        for feature in ("clip", "clip-ft"):
            scorer = videos.searcher.scorer(SearchOptions(plain=method == "plain", features=feature))
            ranks = text_to_video_ranks(caption_scores(scorer, test.texts, test.keys), test.video_of)
            result |= {f"{feature}_{method}_r{k}": float(100 * np.mean(ranks <= k)) for k in (1, 5, 10)}
            hits.append(np.bincount(test.video_of, ranks == 1))
        result[f"{method}_p"] = float(paired_p_values(np.array(hits))[0, 1])
    return result


COMMANDS = (ablation, clip_ft, heads, short_queries)
