"""train, evaluate and explain."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from reelseek.api.data import Data
from reelseek.cli.options import Device, Features, Json, Plain, PrecisionOption, StoreOption, collection, counted
from reelseek.core.console import say, say_json, say_table, warn
from reelseek.search.options import as_names
from reelseek.train.options import PROCEDURE_HEADS, RETRIEVAL_HEADS, TrainOptions

if TYPE_CHECKING:
    from reelseek.evaluate.moments import MomentReport, MomentScores
    from reelseek.evaluate.retrieval import RetrievalReport
    from reelseek.evaluate.verification import VerificationReport
    from reelseek.train.slot import TrainReport

Captions = Annotated[Path | None, Option(metavar="FILE", help="A table of video_id, caption and, optionally, split.")]
Dataset = Annotated[str | None, Option(metavar="NAME", help="msrvtt-1ka, msrvtt, msvd, tgif or vatex.")]
Annotations = Annotated[Path | None, Option(metavar="DIR", help="The dataset's annotation files, zipped or not.")]
ProcedureFiles = Annotated[
    Path | None, Option("--procedures", metavar="DIR", help="SVIP's files, or a table of video_id and procedure.")
]
SkipMissing = Annotated[bool, Option("--skip-missing", help="Leave out captioned videos that the store lacks.")]


def _say_trained(report: "TrainReport", as_json: bool) -> None:
    from reelseek.train.loop import is_leader

    if not is_leader():
        return None
    if as_json:
        return say_json(report)
    measure = "AUC" if report.head in PROCEDURE_HEADS else "MRR"
    say(f"Trained '{report.name}' for {counted(report.epochs, 'epoch')} of {report.seconds_per_epoch:.1f} s.")
    kept = f"epoch {report.best_epoch}" if report.best_epoch else "the start, which training did not beat"
    say(f"Kept {kept}: validation {measure} {report.validation:.4g}, from {report.validation_at_start:.4g}.")
    return say(f"Weights and curves are in {report.path}.")


def train(
    name: Annotated[str, Option(help="What to call the model.")],
    head: Annotated[
        str | None,
        Option(
            help=f"{', '.join([*RETRIEVAL_HEADS, 'clip-ft', *PROCEDURE_HEADS])}. Default: laff, or cat for procedures."
        ),
    ] = None,
    captions: Captions = None,
    dataset: Dataset = None,
    annotations: Annotations = None,
    procedures: ProcedureFiles = None,
    skip_missing: SkipMissing = False,
    features: Features = "",
    text: Annotated[
        str,
        Option(
            metavar="A,B",
            help="clip, siglip2, bow, gru, bert, w2v:FILE. Default: the aligned features and bow.",
            show_default=False,
        ),
    ] = "",
    recipe: Annotated[str, Option(help="default, or paper for the authors' settings.")] = "default",
    epochs: Annotated[int | None, Option(help="At most this many.")] = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    seed: int = 0,
    frame_features: Annotated[
        str, Option(metavar="A,B", help="laff-ml: the features read frame by frame.", show_default=False)
    ] = "",
    lead_weight: Annotated[float | None, Option(help="je: the first video feature's fixed weight.")] = None,
    end_to_end: Annotated[
        bool, Option("--end-to-end", help="Procedures: train the backbone too, from the videos.")
    ] = False,
    without: Annotated[
        str, Option(metavar="A,B", help="cat: leave out encoder, alignment or both.", show_default=False)
    ] = "",
    backbone: Annotated[
        str | None, Option(metavar="MODEL[@FILE]", help="End to end. Default: resnet50.a1_in1k, or swin3d_t.")
    ] = None,
    size: Annotated[str, Option(metavar="HxW", help="End to end: the frame size.")] = "180x320",
    overwrite: Annotated[bool, Option("--overwrite", help="Replace a model of the same name.")] = False,
    store: StoreOption = None,
    device: Device = "auto",
    precision: PrecisionOption = "auto",
    as_json: Json = False,
) -> None:
    """Train a model on captions or procedures. Run it again to resume."""
    data = Data(
        captions=captions, dataset=dataset, annotations=annotations, procedures=procedures, skip_missing=skip_missing
    )
    options = TrainOptions(
        features=as_names(features),
        text=as_names(text),
        recipe=recipe,
        epochs=epochs,
        batch_size=batch_size,
        learning_rate=learning_rate,
        seed=seed,
        frame_features=as_names(frame_features),
        lead_weight=lead_weight,
        end_to_end=end_to_end,
        without=as_names(without),
        backbone=backbone,
        size=size,
    )
    videos, kind = collection(store, device, precision), head or ("cat" if procedures else "laff")
    _say_trained(videos.train(data, head=kind, name=name, options=options, overwrite=overwrite), as_json)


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


def _say_moments(reports: dict[str | None, "MomentReport"], as_json: bool) -> None:
    def row(method: str, scores: "MomentScores") -> dict[str, object]:
        recalls = {"R@1 at IoU 0.3": scores.r1_iou30, "0.5": scores.r1_iou50, "0.7": scores.r1_iou70}
        return {"method": method, **recalls, "mean IoU": scores.mean_iou}

    if as_json:
        for name, report in reports.items():
            say_json({"model": name, **asdict(report)})
        return
    first = next(iter(reports.values()))
    say(f"{counted(first.queries, 'moment')} in {counted(first.videos, 'video')}, each looked for in its own video.")
    blind = row("blind: always {:.0%} to {:.0%} of the video".format(*first.blind_span), first.blind)
    say_table([*(row(name or "search", report) for name, report in reports.items()), blind])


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
        score = collection(store, device, precision).evaluate_moments
        reports = {
            m: score(moments, model=m, plain=plain, features=features, skip_missing=skip_missing) for m in models
        }
        _say_moments(reports, as_json)
        return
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
    rows: list[dict[str, object]] = []
    outcomes: list[dict[str, object]] = []
    report: RetrievalReport | VerificationReport
    for name in models:
        label = {"model": name} if len(models) > 1 else {}
        if procedures:
            report = videos.evaluate_procedures(
                data, model=name, split=split or "test", plain=plain, feature=features or None, plots=plots
            )
            rows.append({**label, **_verification_row(report)})
            outcomes += [{**label, **row} for row in report.outcome_rows()]
        else:
            report = videos.evaluate(
                data,
                model=name,
                split=split,
                plain=plain,
                features=features,
                query_bank=query_bank,
                trec_run=trec_run,
                overwrite=overwrite,
            )
            rows += [{**label, **row} for row in _retrieval_rows(report)]
            if not as_json:
                used = f"features: {', '.join(report.features)}; query bank: {report.bank}"
                say(f"{name or 'untrained'}: {counted(report.videos, 'video')}; {used}")
        if as_json:
            say_json({"model": name, **asdict(report)})
        if report.seen_in_training:
            warn(f"'{name}' saw {report.seen_in_training:,} of these videos in training or validation.")
    if not as_json:
        say_table(sorted(rows, key=lambda row: str(row.get("direction"))))
        if outcomes:
            say()
            say_table(outcomes)


def explain(
    model: Annotated[str, Option(metavar="NAME", help="A laff or laff-ml model.")],
    captions: Captions = None,
    dataset: Dataset = None,
    annotations: Annotations = None,
    skip_missing: SkipMissing = False,
    split: str = "val",
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Write every video's and query's weights, and plots.")
    ] = None,
    keep_top: Annotated[
        int | None, Option(metavar="N", help="Retrain with each side's N heaviest features, as --name.")
    ] = None,
    name: Annotated[str | None, Option(help="What to call the retrained model.")] = None,
    curve: Annotated[bool, Option("--curve", help="Retrain, adding one feature at a time.")] = False,
    store: StoreOption = None,
    device: Device = "auto",
    precision: PrecisionOption = "auto",
    as_json: Json = False,
) -> None:
    """Show which features a model relies on, and retrain with the best."""
    if (keep_top is None) != (name is None):
        raise typer.BadParameter("--keep-top and --name go together")
    data = Data(captions=captions, dataset=dataset, annotations=annotations, skip_missing=skip_missing)
    videos = collection(store, device, precision)
    found = videos.explain(data, model=model, split=split)
    if out:
        found.save(out)
    means = {"video": found.video.mean, "text": found.text.mean}
    points = videos.feature_curve(data, model=model, folder=out) if curve else []
    if as_json:
        say_json({**means, "blend": found.blend, "curve": points})
    else:
        say_table(
            [
                {"side": side, "feature": feature, "weight": w}
                for side, mean in means.items()
                for feature, w in mean.items()
            ]
        )
        say(f"The head makes {found.blend:.0%} of the score, and the untrained scorer the rest.")
        say_table([vars(point) for point in points])
    if keep_top is not None and name:
        _say_trained(videos.keep_top_features(data, model=model, count=keep_top, name=name), as_json)
