"""evaluate and compare."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import partial
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from reelseek.api.data import Data
from reelseek.cli.learning import Annotations, Captions, Dataset, Epochs, ProcedureFiles, Recipe, SkipMissing, Text
from reelseek.cli.options import Device, Features, Json, Plain, PrecisionOption, StoreOption, collection, counted
from reelseek.core.console import say, say_json, say_table, warn
from reelseek.core.errors import ReelseekError
from reelseek.search.options import as_names
from reelseek.train.options import RETRIEVAL_HEADS, TrainOptions
from reelseek.train.records import KEPT_START, kept_start

if TYPE_CHECKING:
    from reelseek.api.collection import Collection
    from reelseek.evaluate.moments import MomentReport, MomentScores
    from reelseek.evaluate.retrieval import RetrievalReport
    from reelseek.evaluate.verification import VerificationReport


def _label(videos: "Collection", model: str) -> str:
    return f"{model} ({KEPT_START})" if kept_start(videos.store, model) else model


def _say_lines(videos: "Collection", reports: Mapping[str | None, Any]) -> None:
    for name, report in reports.items():
        say_json({"model": name, **asdict(report), "kept_start": bool(name and kept_start(videos.store, name))})


def _warn_if_seen(model: str | None, seen: int) -> None:
    if seen:
        warn(f"'{model}' saw {seen:,} of these videos in training or validation.")


def _retrieval_rows(report: "RetrievalReport") -> list[dict[str, object]]:
    return [
        {
            "direction": direction,
            "queries": found.queries,
            "R@1": found.r1,
            "95% interval": "{:.1f}-{:.1f}".format(*found.r1_interval),
            "R@5": found.r5,
            "R@10": found.r10,
            "median rank": found.median_rank,
            "mean rank": found.mean_rank,
            "mAP": found.map,
        }
        for direction, found in (("text to video", report.text_to_video), ("video to text", report.video_to_text))
    ]


def _verification_row(report: "VerificationReport") -> dict[str, object]:
    return {
        "pairs": report.pairs,
        "AUC": report.auc,
        "WDR": report.wdr,
        "literal WDR": report.wdr_literal,
        "alter-number AUC": report.auc_alter_number,
        "alter-order AUC": report.auc_alter_order,
        "accuracy": report.accuracy,
        "AUC by length alone": report.length_auc,
    }


def _say_moments(videos: "Collection", reports: dict[str | None, "MomentReport"]) -> None:
    def row(method: str, scores: "MomentScores") -> dict[str, object]:
        recalls = {"R@1 at IoU 0.3": scores.r1_iou30, "0.5": scores.r1_iou50, "0.7": scores.r1_iou70}
        return {"method": method, **recalls, "mean IoU": scores.mean_iou}

    first = next(iter(reports.values()))
    say(f"{counted(first.queries, 'moment')} in {counted(first.videos, 'video')}, each looked for in its own video.")
    blind = row("blind: always {:.0%} to {:.0%} of the video".format(*first.blind_span), first.blind)
    say_table([*(row(_label(videos, name) if name else "search", report) for name, report in reports.items()), blind])


def _say_procedures(videos: "Collection", reports: dict[str | None, "VerificationReport"]) -> None:
    rows, outcomes = [], []
    for name, report in reports.items():
        is_named = len(reports) > 1 or (name and kept_start(videos.store, name))
        label = {"model": _label(videos, name)} if name and is_named else {}
        rows.append({**label, **_verification_row(report)})
        outcomes += [{**label, **row} for row in report.outcome_rows()]
    say_table(rows)
    if outcomes:
        say()
        say_table(outcomes)


def _say_retrieval(videos: "Collection", reports: dict[str | None, "RetrievalReport"]) -> None:
    rows, has_models = [], any(reports)
    for name, report in reports.items():
        used = f"features: {', '.join(report.features)}; query bank: {report.bank}"
        say(f"{name or 'untrained'}: {counted(report.videos, 'video')}; {used}")
        label = {"model": _label(videos, name) if name else "untrained"} if has_models else {}
        rows += [{**label, **row} for row in _retrieval_rows(report)]
    say_table(sorted(rows, key=lambda row: str(row["direction"])))


def _aligned_in(videos: "Collection", reports: dict[str | None, "RetrievalReport"]) -> list[str]:
    """The features of the models that can also be searched without them."""
    used = dict.fromkeys(name for report in reports.values() for name in report.features)
    return [name for name in used if videos.store.identity(name).text_aligned]


def evaluate(
    captions: Captions = None,
    moments: Annotated[
        Path | None, Option(metavar="FILE", help="A table of video_id, query, start_seconds and end_seconds.")
    ] = None,
    dataset: Dataset = None,
    annotations: Annotations = None,
    procedures: ProcedureFiles = None,
    skip_missing: SkipMissing = False,
    model: Annotated[
        str,
        Option(
            metavar="A,B", help="Trained models to compare. Default: the best untrained method.", show_default=False
        ),
    ] = "",
    split: Annotated[str | None, Option(help="test (the default), val, train or all.")] = None,
    plain: Plain = False,
    features: Features = "",
    query_bank: Annotated[
        str | None, Option(metavar="FILE", help="Typical queries, 'builtin' or 'training'. Default: what search uses.")
    ] = None,
    trec_run: Annotated[Path | None, Option(metavar="FILE", help="Also write a TREC run, and FILE.qrels.")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Let --trec-run replace existing files.")] = False,
    plots: Annotated[
        Path | None, Option(metavar="DIR", help="Procedures: draw ROC, edit-distance and PCA plots.")
    ] = None,
    store: StoreOption = None,
    device: Device = "auto",
    precision: PrecisionOption = "auto",
    as_json: Json = False,
) -> None:
    """Measure retrieval on captions, spans on moments, or verification on procedures."""
    models: Sequence[str | None] = as_names(model) or [None]
    if moments is not None:
        if any((captions, dataset, annotations, procedures, split, query_bank, trec_run, plots)):
            raise typer.BadParameter("--moments takes only --model, --plain, --features and --skip-missing")
        videos = collection(store, device, precision)
        score = partial(videos.evaluate_moments, moments, plain=plain, features=features, skip_missing=skip_missing)
        spans = {name: score(model=name) for name in models}
        return _say_lines(videos, spans) if as_json else _say_moments(videos, spans)
    if len(models) > 1 and (trec_run or plots):
        raise typer.BadParameter("--trec-run and --plots take one --model")
    if procedures and (trec_run or query_bank):
        raise typer.BadParameter("--trec-run and --query-bank are for captions, not --procedures")
    if plots and not procedures:
        raise typer.BadParameter("--plots is for --procedures")
    data = Data(
        captions=captions, dataset=dataset, annotations=annotations, procedures=procedures, skip_missing=skip_missing
    )
    videos = collection(store, device, precision)
    if procedures:
        check = partial(videos.evaluate_procedures, data, split=split or "test", plain=plain, feature=features or None)
        checked = {name: check(model=name, plots=plots) for name in models}
        for name, each in checked.items():
            _warn_if_seen(name, each.seen_in_training)
        return _say_lines(videos, checked) if as_json else _say_procedures(videos, checked)
    rank = partial(videos.evaluate, data, split=split, query_bank=query_bank, beside=model)
    reports = {
        name: rank(model=name, plain=plain, features=features, trec_run=trec_run, overwrite=overwrite)
        for name in models
    }
    for name, report in reports.items():
        _warn_if_seen(name, report.seen_in_training)
    if as_json:
        return _say_lines(videos, reports)
    if any(models) and (aligned := _aligned_in(videos, reports)):
        reports = {None: rank(features=aligned), **reports}
    return _say_retrieval(videos, reports)


def _new_folder() -> Path:
    names = (Path("comparison" if number == 1 else f"comparison-{number}") for number in count(1))
    return next(name for name in names if not name.exists())


def compare(
    heads: Annotated[str, Option(metavar="A,B", help=f"Of {', '.join(RETRIEVAL_HEADS)}.")] = "laff,laff-ml,w2vv",
    seeds: Annotated[int, Option(help="How many times to train each head.")] = 3,
    captions: Captions = None,
    dataset: Dataset = None,
    annotations: Annotations = None,
    skip_missing: SkipMissing = False,
    split: Annotated[str, Option(help="test, or val while you are choosing settings.")] = "test",
    features: Features = "",
    text: Text = "",
    recipe: Recipe = "default",
    epochs: Epochs = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="For the CSV, LaTeX and TREC runs. Default: a new ./comparison.")
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Let those replace existing files.")] = False,
    store: StoreOption = None,
    device: Device = "auto",
    precision: PrecisionOption = "auto",
    as_json: Json = False,
) -> None:
    """Train heads over several seeds, and test them against each other and the baselines."""
    from reelseek.evaluate.comparison_tables import LEGEND, shown

    if not (captions or dataset):
        raise ReelseekError("Give --captions FILE, or --dataset NAME --annotations DIR.")
    data = Data(captions=captions, dataset=dataset, annotations=annotations, skip_missing=skip_missing)
    options = TrainOptions(as_names(features), as_names(text), recipe, epochs, batch_size, learning_rate)
    videos, folder = collection(store, device, precision), out or _new_folder()
    rows = videos.compare(
        data, heads=heads, seeds=seeds, options=options, split=split, folder=folder, overwrite=overwrite
    )
    if as_json:
        for row in rows:
            say_json({**asdict(row), "folder": folder})
        return
    say(f"{counted(rows[0].queries, 'caption')} among {counted(rows[0].videos, 'video')}, text to video.")
    say_table(shown(rows))
    say(LEGEND)
    say(f"The table as CSV and LaTeX, and the TREC runs, are in {folder}.")
