"""extract, trust, import, export, info, check, compact and remove."""

import re
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from reelseek.cli.options import Device, Json, OneFeature, PrecisionOption, StoreOption, collection, counted
from reelseek.core.console import say, say_json, say_result, say_table, warn
from reelseek.core.errors import ReelseekError, abridge

if TYPE_CHECKING:
    from reelseek.extract.outcome import Outcome
    from reelseek.store.shard import Video
    from reelseek.store.store import Store
    from reelseek.store.summary import FeatureInfo

SOME_VIDEOS_FAILED = 3
_MOST_SHOWN = 20


def extract(
    sources: Annotated[
        list[str] | None,
        Argument(help="Video files, folders, lists of paths, or s3://BUCKET/PREFIX. Default: those given before."),
    ] = None,
    features: Annotated[
        str,
        Option(
            metavar="A,B",
            help="Such as clip, siglip, resnext, r2plus1d, xclip, timm:MODEL; for words, speech and screen-text. "
            "Default: the store's, else clip,siglip2.",
            show_default=False,
        ),
    ] = "",
    fps: Annotated[
        float | None, Option(help="Rows a second. Default: 1. Unless named, siglip2 keeps its 0.25.")
    ] = None,
    frames: Annotated[int | None, Option(help="Rows a video, in place of --fps.")] = None,
    exact: Annotated[bool, Option("--exact", help="Never take a nearby key frame. Slower.")] = False,
    folder_fps: Annotated[float | None, Option(help="The frame rate of folders of frames. Default: 25.")] = None,
    retry: Annotated[bool, Option("--retry", help="Redo failed and partial videos too.")] = False,
    watch: Annotated[bool, Option("--watch", help="Keep running, and follow the sources as they change.")] = False,
    shard: Annotated[str, Option(metavar="I/N", help="Do the I-th of N shares, from 0, as in a job array.")] = "0/1",
    ray: Annotated[str | None, Option(metavar="ADDRESS", help="Run on a Ray cluster; 'local' starts one.")] = None,
    store: StoreOption = None,
    device: Device = "auto",
    precision: PrecisionOption = "auto",
    as_json: Json = False,
) -> None:
    """Extract features from new and changed videos."""
    if not (part := re.fullmatch(r"(\d+)/(\d+)", shard)):
        raise typer.BadParameter("write it as I/N, such as 0/8", param_hint="--shard")
    if watch and (ray or int(part[2]) > 1):
        raise typer.BadParameter("it runs on this machine alone, without --ray or --shard", param_hint="--watch")
    videos = collection(store, device, precision)
    options: dict[str, Any] = {"features": features, "fps": fps, "frames": frames, "folder_fps": folder_fps}
    options |= {"exact": exact or None, "retry": retry}
    if watch:
        outcomes = videos.watch(sources or None, **options)
        warn("Watching for changes. Ctrl-C stops.")
        with suppress(KeyboardInterrupt):
            for outcome in outcomes:
                _report(outcome, videos.store, as_json)
                sys.stdout.flush()
        return
    outcome = videos.extract(sources or None, shard=(int(part[1]), int(part[2])), ray=ray, **options)
    _report(outcome, videos.store, as_json)
    if outcome.failed:
        raise typer.Exit(SOME_VIDEOS_FAILED)


def _report(outcome: "Outcome", store: "Store", as_json: bool) -> None:
    for problem in outcome.problems[:_MOST_SHOWN]:
        warn(f"{problem.status}: {problem.video_id}: {problem.cause}")
    if len(outcome.problems) > _MOST_SHOWN:
        warn(f"{store.command('info')} lists the rest.")
    if as_json:
        return say_json(outcome)
    counts = {
        "partial": outcome.partial,
        "failed": outcome.failed,
        "skipped": outcome.skipped,
        "of those moved": outcome.moved,
    }
    summary = f"Extracted {counted(outcome.done, 'video')}"
    if outcome.frames:
        summary += f": {counted(outcome.frames, 'frame')} at {outcome.frames / outcome.seconds:,.0f} a second"
    rest = ", ".join(f"{count:,} {label}" for label, count in counts.items() if count)
    say(f"{summary}. {rest}." if rest else f"{summary}.")
    if outcome.words:
        found = ", ".join(f"{name} in {counted(count, 'video')}" for name, count in outcome.words.items())
        say(f"Words found: {found}.")
    _say_passed_over(outcome.passed_over, store)
    if outcome.missing:
        say(
            f"{counted(outcome.missing, 'video')} missing: {abridge(outcome.missing_videos)}. "
            f"The vectors stay until {store.command('remove --missing')}."
        )
    return None


def _say_passed_over(counts: dict[str, int], store: "Store") -> None:
    if counts:
        reasons = "; ".join(f"{reason}: {count:,}" for reason, count in counts.items())
        total = counted(sum(counts.values()), "file")
        say(f"Passed over {total} ({reasons}). {store.command('info --passed-over')} lists them.")


def trust(
    name: Annotated[
        str, Argument(help="python:MODULE:CLASS, ENCODER@FILE, an encoder in a local folder, or s3://BUCKET.")
    ],
    store: StoreOption = None,
    as_json: Json = False,
) -> None:
    """Let stores load an encoder that runs your code or reads your files, or read from a bucket."""
    collection(store).trust(name)
    say_result({"trusted": name}, f"Any store that names {name} may now load it.", as_json=as_json)


def import_(
    source: Annotated[
        Path,
        Argument(
            help="Parquet, .npz, HDF5, a folder of .npy or .pt files, or a BigFile folder. "
            "Timed text: .srt, .vtt or .ass files, or a table."
        ),
    ],
    feature: Annotated[
        str, Option(metavar="NAME", help="An encoder's name, or NAME=ENCODER, declares where the vectors came from.")
    ],
    per_frame: Annotated[bool, Option("--per-frame", help="A BigFile's rows are frames.")] = False,
    fps: Annotated[float, Option(help="The rate of frames that come without times.")] = 1.0,
    video: Annotated[str | None, Option(metavar="NAME", help="The video that timed text belongs to.")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace what the feature already has.")] = False,
    store: StoreOption = None,
    as_json: Json = False,
) -> None:
    """Import vectors or timed text made elsewhere."""
    from reelseek.extract.words.importing import holds_timed_text

    videos = collection(store)
    if video is not None or holds_timed_text(source.expanduser()):
        moved = videos.import_text(source, feature=feature, video=video, overwrite=overwrite)
        return say_result(moved, f"Imported the words of {counted(moved.videos, 'video')}.", as_json=as_json)
    moved = videos.import_vectors(source, feature=feature, per_frame=per_frame, fps=fps, overwrite=overwrite)
    frames = f" and {counted(moved.frames, 'frame')}" if moved.frames else ""
    return say_result(moved, f"Imported {counted(moved.videos, 'video')}{frames}.", as_json=as_json)


def export(
    target: Annotated[Path, Argument(help="A .parquet, .npz, .h5, .srt or .vtt file, or a folder.")],
    feature: OneFeature = None,
    per_frame: Annotated[bool, Option("--per-frame", help="A row for each frame, not each video.")] = False,
    format: Annotated[
        str | None, Option(help="parquet, npz, hdf5, npy, bigfile, srt or vtt. Default: by extension.")
    ] = None,
    video: Annotated[str | None, Option(metavar="NAME", help="Only this video's timed text.")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the file if there is one.")] = False,
    store: StoreOption = None,
    as_json: Json = False,
) -> None:
    """Export a feature's vectors or timed text."""
    moved = collection(store).export(
        target, feature=feature, per_frame=per_frame, format=format, video=video, overwrite=overwrite
    )
    say_result(moved, f"Exported {moved.feature} for {counted(moved.videos, 'video')} to {target}.", as_json=as_json)


def info(
    passed_over: Annotated[
        bool, Option("--passed-over", help="List the files that scans did not take for videos, and why.")
    ] = False,
    store: StoreOption = None,
    as_json: Json = False,
) -> None:
    """Show a store's features, models, sources and problem videos."""
    from reelseek.store.library import count_by_reason
    from reelseek.train.records import KEPT_START, kept_start

    videos = collection(store)
    found = videos.info()
    if as_json:
        return say_json(found)
    if passed_over:
        rows = [{"reason": each.reason, "files": each.files, "path": each.path} for each in found.passed_over]
        return say_table(rows) if rows else say("No file was passed over.")
    say(f"{found.path}: {counted(found.videos, 'video')}")
    sources = found.sources[:_MOST_SHOWN]
    if len(found.sources) > _MOST_SHOWN:
        sources.append(f"and {len(found.sources) - _MOST_SHOWN:,} more, which --json lists")
    for table in (
        list(map(_feature_row, found.features)),
        [{"model": f"{name} ({KEPT_START})" if kept_start(videos.store, name) else name} for name in found.models],
        [{"source": source} for source in sources],
        [{"video": p.video_id, "status": p.status, "cause": p.cause} for p in found.problems],
    ):
        if table:
            say()
            say_table(table)
    if found.passed_over:
        say()
        _say_passed_over(count_by_reason(found.passed_over), videos.store)
    return None


def _feature_row(feature: "FeatureInfo") -> dict[str, object]:
    sampling, rate = feature.sampling, ""
    if sampling.get("frames"):
        rate = f"{sampling['frames']} a video"
    elif isinstance(sampling.get("fps"), int | float):
        rate = f"{sampling['fps']:g} fps"
        rate += f", at least {sampling['least_frames']}" if sampling.get("least_frames") else ""
    counts = {name: getattr(feature, name) for name in ("dim", "done", "partial", "failed", "frames", "shards")}
    counts["dim"] = feature.dim or "text"
    return {"feature": feature.name, **counts, "sampling": rate, "encoder": feature.encoder or "(imported)"}


def check(store: StoreOption = None, as_json: Json = False) -> None:
    """Find damaged shards, and set them aside to be redone."""
    videos = collection(store)
    report = videos.check()
    say_result(report, f"Checked {counted(report.shards, 'shard')}: {len(report.damaged)} damaged.", as_json=as_json)
    if report.damaged:
        warn(f"Set aside: {', '.join(report.damaged)}. Run {videos.store.command('extract')} to redo their videos.")
        raise typer.Exit(1)


def compact(store: StoreOption = None, as_json: Json = False) -> None:
    """Merge small shards and reclaim space."""
    report = collection(store).compact()
    summary = f"Shards: {report.shards_before:,} to {report.shards_after:,}. Freed {report.bytes_freed / 1e6:,.1f} MB."
    say_result(report, summary, as_json=as_json)


def remove(
    videos: Annotated[list[str] | None, Argument(help="Ids, stems or paths.")] = None,
    missing: Annotated[bool, Option("--missing", help="Remove videos whose files are gone, after asking.")] = False,
    yes: Annotated[bool, Option("--yes", help="Do not ask.")] = False,
    feature: Annotated[str | None, Option(metavar="NAME", help="Delete this whole feature instead.")] = None,
    source: Annotated[str | None, Option(metavar="PATH", help="Stop scanning this source. Its videos stay.")] = None,
    store: StoreOption = None,
    as_json: Json = False,
) -> None:
    """Remove videos from the store. Their files are not touched."""
    ids: list[str] = []

    def confirm(named: list[str], gone: "list[Video]") -> bool:
        if gone and not yes:
            _ask_about(gone)
        ids.extend(dict.fromkeys([*named, *(video.id for video in gone)]))
        return True

    removed = collection(store).remove(*videos or (), missing=missing, feature=feature, source=source, confirm=confirm)
    summary = f"Removed the vectors of {counted(removed, 'video')}"
    if source:
        summary = f"Forgot the source {source}"
    elif feature:
        summary = f"Removed the feature {feature}, with the vectors of {counted(removed, 'video')}"
    elif ids:
        summary += f": {abridge(ids, _MOST_SHOWN)}"
    say_result({"removed": removed, "videos": ids}, f"{summary}.", as_json=as_json)


def _ask_about(gone: "list[Video]") -> None:
    """Files that seem gone may be on an unplugged disk or in a moved folder, and their vectors took time to make."""
    for video in gone:
        warn(f"missing: {video.id}: {video.path}")
    warn("If they were moved, extract their new folder instead, and they keep their vectors.")
    try:
        agreed = typer.confirm(f"Remove the vectors of {counted(len(gone), 'video')}?", err=True)
    except typer.Abort:
        warn("")
        agreed = False
    if not agreed:
        raise ReelseekError("Nothing was removed. To remove them without being asked, add --yes.")
