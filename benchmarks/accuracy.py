"""The retrieval figures in the docs: untrained ablations, short queries, and the table of heads."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from reelseek import Collection, Data, SearchOptions
from reelseek.benchmarks.retrieval_suite import recalls
from reelseek.core.words import STOP_WORDS
from reelseek.evaluate.datasets import load_dataset
from reelseek.evaluate.retrieval import caption_scores, choose_bank, in_split, score
from reelseek.fusion.captions import CaptionSet, read_captions
from reelseek.fusion.words import words_of
from reelseek.search.scorer import PLAIN
from reelseek.store.store import Store
from reelseek.train.options import RETRIEVAL_HEADS, TrainOptions


def ablation(
    store: Path, annotations: Path, held_out: Path | None = None, features: str = "clip siglip clip,siglip"
) -> list[dict[str, Any]]:
    """R@1 on MSR-VTT 1k-A as each part of the untrained scorer is added, and on a fifth of HELD_OUT's test captions."""
    searcher, captions = Collection(store, device="cpu").searcher, load_dataset("msrvtt-1ka", annotations)
    opened = searcher.store
    tests = {"1ka": in_split(opened, captions, "test")}
    tests |= {"held_out": in_split(opened, read_captions(held_out), "test")[::5]} if held_out else {}
    everything = [caption for test in tests.values() for caption in test]
    rows = []
    for names in features.split():
        options = SearchOptions(features=names)
        for given in ("builtin", "training"):
            source, bank = choose_bank(searcher.scorer(options), given, captions, everything)
            full = searcher.scorer(options, bank)
            steps = {"mean frame": PLAIN} if given == "builtin" else {}
            steps |= {"+ bias": replace(full.tuning, gain_weight=0), "+ frames": full.tuning}
            for step, tuning in steps.items():
                scorer = replace(full, tuning=tuning)
                row: dict[str, Any] = {"features": names, "step": step, "bank": "" if tuning == PLAIN else source}
                for label, test in tests.items():
                    found = recalls(score(scorer, CaptionSet.of(test, list(scorer.features.values()))))
                    row |= {f"{label}_{name}": found[name] for name in ("r1", "r1_interval", "r5", "r10")}
                rows.append(row)
    return rows


def short_queries(store: Path, captions: Path, features: str = "") -> list[dict[str, Any]]:
    """Plain against default scoring, as mAP, on queries unlike the captions that settings were chosen on.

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
    for size in (1, 2):
        answers = {phrase: videos for phrase, videos in relevant.items() if videos and len(phrase.split()) == size}
        row: dict[str, Any] = {"words": size, "queries": len(answers)}
        for method in ("plain", "default"):
            scorer = searcher.scorer(SearchOptions(plain=method == "plain", features=features))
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
    features: str = "clip,resnext,xclip",
    text: str = "clip,bow",
    kinds: str = ",".join(RETRIEVAL_HEADS),
    recipes: str = "default,paper",
    seeds: int = 3,
    device: str = "auto",
) -> list[dict[str, Any]]:
    """Test R@1 of every head under each recipe, over several seeds."""
    videos, data, names = Collection(store, device=device), Data(captions=captions), features.split(",")
    rows: list[dict[str, Any]] = [
        {
            "head": label,
            "r1": videos.evaluate(data, plain=plain, features=names[:1]).text_to_video.r1,
        }
        for label, plain in (("plain", True), ("untrained", False))
    ]
    for recipe in recipes.split(","):
        for kind in kinds.split(","):
            found, reports = [], []
            for seed in range(seeds):
                options = TrainOptions(names, text.split(","), recipe, seed=seed)
                reports.append(videos.train(data, head=kind, name="table-of-heads", options=options, overwrite=True))
                found.append(videos.evaluate(data, model="table-of-heads").text_to_video)
            means = {
                name: float(np.mean([getattr(each, name) for each in found])) for name in ("r1", "r5", "r10", "map")
            }
            spread = {
                "r1_by_seed": [round(each.r1, 2) for each in found],
                "best_epochs": [report.best_epoch for report in reports],
            }
            rows.append({"head": kind, "recipe": recipe, **means, **spread})
    return rows


COMMANDS = (ablation, heads, short_queries)
