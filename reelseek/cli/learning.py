"""train and explain."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from reelseek.api.data import Data
from reelseek.cli.options import Device, Features, Json, PrecisionOption, StoreOption, collection, counted
from reelseek.core.console import say, say_json, say_table
from reelseek.search.options import as_names
from reelseek.train.options import PROCEDURE_HEADS, RETRIEVAL_HEADS, TrainOptions
from reelseek.train.records import KEPT_START

if TYPE_CHECKING:
    from reelseek.train.slot import TrainReport

Captions = Annotated[Path | None, Option(metavar="FILE", help="A table of video_id, caption and, optionally, split.")]
Dataset = Annotated[str | None, Option(metavar="NAME", help="msrvtt-1ka, msrvtt, msvd, tgif or vatex.")]
Annotations = Annotated[Path | None, Option(metavar="DIR", help="The dataset's annotation files, zipped or not.")]
ProcedureFiles = Annotated[
    Path | None, Option("--procedures", metavar="DIR", help="SVIP's files, or a table of video_id and procedure.")
]
SkipMissing = Annotated[bool, Option("--skip-missing", help="Leave out captioned videos that the store lacks.")]
Text = Annotated[
    str,
    Option(
        metavar="A,B",
        help="clip, siglip2, bow, gru, bert, w2v:FILE. Default: the aligned features and bow.",
        show_default=False,
    ),
]
Recipe = Annotated[str, Option(help="default, or paper for the authors' settings.")]
Epochs = Annotated[int | None, Option(help="At most this many.")]


def _say_trained(report: "TrainReport", as_json: bool) -> None:
    from reelseek.train.loop import is_leader

    if not is_leader():
        return None
    if as_json:
        return say_json(report)
    measure = "AUC" if report.head in PROCEDURE_HEADS else "MRR"
    say(f"Trained '{report.name}' for {counted(report.epochs, 'epoch')} of {report.seconds_per_epoch:.1f} s.")
    start, without = report.validation_at_start, report.validation_without_adapter
    if without is not None:
        say(f"Fitted an adapter: validation {measure} {start:.4g}, from the untrained scorer's {without:.4g}.")
    if report.best_epoch:
        say(f"Kept epoch {report.best_epoch}: validation {measure} {report.validation:.4g}, from {start:.4g}.")
    else:
        say(f"The head {KEPT_START}: no epoch clearly beat validation {measure} {start:.4g}.")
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
    text: Text = "",
    recipe: Recipe = "default",
    epochs: Epochs = None,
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
        if found.blend:
            say(f"The head makes {found.blend:.0%} of the score, and its start the rest.")
        else:
            say(f"The head {KEPT_START}, so these weights are random and have no part in the score.")
        say_table([vars(point) for point in points])
    if keep_top is not None and name:
        _say_trained(videos.keep_top_features(data, model=model, count=keep_top, name=name), as_json)
