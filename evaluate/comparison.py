"""Heads trained over several seeds, beside the baselines, with every row ranking the same videos."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from reelseek.core.arrays import Array
from reelseek.core.errors import ReelseekError, unknown
from reelseek.core.files import refuse_to_replace
from reelseek.core.hardware import Hardware
from reelseek.core.metrics import paired_p_values, text_to_video_ranks
from reelseek.core.tables import write_csv
from reelseek.evaluate.comparison_tables import FIGURES, Compared, write_tables
from reelseek.evaluate.retrieval import caption_scores, choose_bank, in_split
from reelseek.evaluate.trec import caption_judgements, caption_rankings, write_qrels, write_run
from reelseek.fusion.captions import Caption, CaptionSet, with_validation
from reelseek.fusion.training import HeadTrainer
from reelseek.search.scorer import Scorer
from reelseek.search.untrained import untrained_scorer
from reelseek.store.store import Store
from reelseek.train.options import RETRIEVAL_HEADS, TrainOptions

BASELINES = ("plain", "untrained", "adapter")
_FILES = ("table.csv", "table.tex", "queries.csv", "qrels.txt")
_RUN_DEPTH = 100


@dataclass(frozen=True)
class _Run:
    """One scorer's rank for each caption."""

    ranks: Array
    kept_start: bool


def compare_heads(
    store: Store,
    captions: Sequence[Caption],
    heads: Sequence[str],
    options: TrainOptions,
    hardware: Hardware,
    *,
    seeds: int,
    split: str,
    folder: Path | None,
    overwrite: bool,
) -> list[Compared]:
    """No model is written: ``train`` with the same options and a seed gives any of them again."""
    heads, numbers = list(dict.fromkeys(heads)), range(options.seed, options.seed + seeds)
    _check(heads, options, seeds)
    if folder is not None:
        _check_folder(folder, [*BASELINES, *(_run_name(h, n) for h in heads for n in numbers)], overwrite=overwrite)
    had_splits, captions = any(caption.split for caption in captions), with_validation(captions)
    if not had_splits and split == "test" and not any(caption.split == "test" for caption in captions):
        raise ReelseekError("Too few videos to hold some out for a test. Caption at least 20, or add a split column.")
    trainer, scored = HeadTrainer(store, captions, options, hardware), in_split(store, captions, split)
    matched, runs = CaptionSet.of(scored, trainer.features), dict[str, list[_Run]]()
    for method, name, scorer, kept in _scorers(trainer, heads, numbers):
        bank = choose_bank(scorer, None, captions, scored)[1] if scorer.tuning.bias_weight else scorer.bank
        scores = caption_scores(replace(scorer, bank=bank), matched.texts, matched.keys)
        runs.setdefault(method, []).append(_Run(text_to_video_ranks(scores, matched.video_of), kept))
        if folder is not None:
            write_run(folder / f"{name}.run", caption_rankings(scores, matched.ids, _RUN_DEPTH), name)
    rows = _rows(runs, matched)
    if folder is not None:
        judgements = list(caption_judgements(matched.video_of, matched.ids))
        write_qrels(folder / "qrels.txt", judgements)
        topics = zip(judgements, matched.texts, strict=True)
        write_csv(folder / "queries.csv", [{"topic": t, "video_id": v, "caption": text} for (t, v), text in topics])
        write_tables(folder, rows, [feature.name for feature in trainer.features])
    return rows


def _check(heads: Sequence[str], options: TrainOptions, seeds: int) -> None:
    if not heads:
        raise ReelseekError("Name the heads to compare, as in --heads laff,w2vv.")
    for head in heads:
        if head not in RETRIEVAL_HEADS:
            raise unknown("head", head, RETRIEVAL_HEADS)
        options.check_for(head)
    if seeds < 1:
        raise ReelseekError(f"--seeds must be at least 1, not {seeds}.")


def _check_folder(folder: Path, runs: Sequence[str], *, overwrite: bool) -> None:
    if folder.exists() and not folder.is_dir():
        raise ReelseekError(f"'{folder}' is a file. Give the name of a folder.")
    for name in (*_FILES, *(f"{run}.run" for run in runs)):
        refuse_to_replace(folder / name, overwrite=overwrite)


def _run_name(head: str, seed: int) -> str:
    return f"{head}-seed{seed}"


def _scorers(trainer: HeadTrainer, heads: Sequence[str], seeds: range) -> Iterator[tuple[str, str, Scorer, bool]]:
    """Each run's method, name and scorer, and whether it kept its start."""
    if trainer.aligned:
        yield "plain", "plain", untrained_scorer(trainer.text_sides, trainer.aligned[:1], plain=True), False
        yield "untrained", "untrained", untrained_scorer(trainer.text_sides, trainer.aligned), False
    if trainer.start and trainer.start.scorer.adapter:
        yield "adapter", "adapter", trainer.start.scorer, False
    # Seed by seed, so that a head which cannot take these features says so in the first round.
    for seed in seeds:
        for head in heads:
            with TemporaryDirectory() as scratch:
                scorer, _ = trainer.fit(head, head, seed, Path(scratch, "checkpoint.pt"))
            yield head, _run_name(head, seed), scorer, scorer.tuning.blend == 0


def _figures(ranks: Array) -> list[float]:
    return [*(float(100 * np.mean(ranks <= k)) for k in (1, 5, 10)), float(np.mean(1 / ranks))]


def _rows(runs: dict[str, list[_Run]], matched: CaptionSet) -> list[Compared]:
    firsts = [np.mean([run.ranks == 1 for run in each], 0) for each in runs.values()]
    hits = np.array([np.bincount(matched.video_of, each) for each in firsts])
    # Rounded, so that a head which only equals its start does not take the lead from it.
    best = int(np.argmax(hits.sum(1).round(6)))
    p_values, rows = paired_p_values(hits)[best], []
    for place, (method, each) in enumerate(runs.items()):
        figures = np.array([_figures(run.ranks) for run in each])
        summary: dict[str, Any] = {}
        for name, by_seed in zip(FIGURES, figures.T, strict=True):
            summary[name] = float(by_seed.mean())
            summary[f"{name}_sd"] = float(by_seed.std(ddof=1)) if len(each) > 1 else None
        rows.append(
            Compared(
                method=method,
                **summary,
                best=place == best,
                p=None if place == best else float(p_values[place]),
                seeds=0 if method in BASELINES else len(each),
                kept_start=sum(run.kept_start for run in each),
                r1_by_seed=figures[:, 0].tolist(),
                videos=len(matched.ids),
                queries=len(matched.texts),
            )
        )
    return rows
