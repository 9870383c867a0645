"""extract, import, export, info, check, compact and remove."""

import re
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from reelseek.cli.options import Device, Json, OneFeature, PrecisionOption, StoreOption, collection, counted
from reelseek.core.console import say, say_json, say_result, say_table, warn

SOME_VIDEOS_FAILED = 3
_MOST_PROBLEMS_SHOWN = 20


def extract(
    sources: Annotated[list[Path], Argument(help="Video files, folders, folders of frames, or lists of paths.")],
    features: Annotated[
        str,
        Option(
            metavar="A,B",
            help="Such as clip, siglip, resnext, r2plus1d, xclip, timm:MODEL. Default: the store's, else clip.",
            show_default=False,
        ),
    ] = "",
    fps: Annotated[float | None, Option(help="Rows a second. Default: 1.")] = None,
    frames: Annotated[int | None, Option(help="Rows a video, in place of --fps.")] = None,
    exact: Annotated[bool, Option("--exact", help="Never take a nearby key frame. Slower.")] = False,
    folder_fps: Annotated[float | None, Option(help="The frame rate of folders of frames. Default: 25.")] = None,
    retry: Annotated[bool, Option("--retry", help="Redo failed and partial videos too.")] = False,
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
    outcome = collection(store, device, precision).extract(
        sources,
        features=features,
        fps=fps,
        frames=frames,
        exact=exact or None,
        folder_fps=folder_fps,
        retry=retry,
        shard=(int(part[1]), int(part[2])),
        ray=ray,
    )
    for problem in outcome.problems[:_MOST_PROBLEMS_SHOWN]:
        warn(f"{problem.status}: {problem.video_id}: {problem.cause}")
    if len(outcome.problems) > _MOST_PROBLEMS_SHOWN:
        warn("`reelseek info` lists the rest.")
    if as_json:
        say_json(outcome)
    else:
        counts = {
            "partial": outcome.partial,
            "failed": outcome.failed,
            "skipped": outcome.skipped,
            "of those moved": outcome.moved,
        }
        rate = (
            f": {counted(outcome.frames, 'frame')} at {outcome.frames / outcome.seconds:,.0f} a second"
            if outcome.frames
            else ""
        )
        rest = ", ".join(f"{count:,} {label}" for label, count in counts.items() if count)
        say(f"Extracted {counted(outcome.done, 'video')}{rate}." + (f" {rest}." if rest else ""))
    if outcome.failed:
        raise typer.Exit(SOME_VIDEOS_FAILED)


def import_(
    source: Annotated[Path, Argument(help="Parquet, .npz, HDF5, a folder of .npy or .pt files, or a BigFile folder.")],
    feature: Annotated[
        str, Option(metavar="NAME", help="An encoder's name, or NAME=ENCODER, declares where the vectors came from.")
    ],
    per_frame: Annotated[bool, Option("--per-frame", help="A BigFile's rows are frames.")] = False,
    fps: Annotated[float, Option(help="The rate of frames that come without times.")] = 1.0,
    store: StoreOption = None,
    as_json: Json = False,
) -> None:
    """Import vectors made elsewhere."""
    moved = collection(store).import_vectors(source, feature=feature, per_frame=per_frame, fps=fps)
    frames = f" and {counted(moved.frames, 'frame')}" if moved.frames else ""
    say_result(moved, f"Imported {counted(moved.videos, 'video')}{frames}.", as_json=as_json)


def export(
    target: Annotated[Path, Argument(help="A .parquet, .npz or .h5 file, or a folder.")],
    feature: OneFeature = None,
    per_frame: Annotated[bool, Option("--per-frame", help="A row for each frame, not each video.")] = False,
    format: Annotated[str | None, Option(help="parquet, npz, hdf5, npy or bigfile. Default: by extension.")] = None,
    store: StoreOption = None,
    as_json: Json = False,
) -> None:
    """Export a feature's vectors."""
    moved = collection(store).export(target, feature=feature, per_frame=per_frame, format=format)
    say_result(moved, f"Exported {counted(moved.videos, 'video')} to {target}.", as_json=as_json)


def info(store: StoreOption = None, as_json: Json = False) -> None:
    """Show a store's features, models and problem videos."""
    found = collection(store).info()
    if as_json:
        return say_json(found)
    say(f"{found.path}: {counted(found.videos, 'video')}")
    rows = []
    for each in found.features:
        rate = (
            f"{each.sampling['frames']} a video"
            if each.sampling.get("frames")
            else each.sampling and f"{each.sampling['fps']:g} fps"
        )
        counts = {name: getattr(each, name) for name in ("dim", "done", "partial", "failed", "frames", "shards")}
        rows.append({"feature": each.name, **counts, "sampling": rate or "", "encoder": each.encoder or "(imported)"})
    for table in (
        rows,
        [{"model": name} for name in found.models],
        [{"video": p.video_id, "status": p.status, "cause": p.cause} for p in found.problems],
    ):
        if table:
            say()
            say_table(table)
    return None


def check(store: StoreOption = None, as_json: Json = False) -> None:
    """Find damaged shards, and set them aside to be redone."""
    report = collection(store).check()
    say_result(report, f"Checked {counted(report.shards, 'shard')}: {len(report.damaged)} damaged.", as_json=as_json)
    if report.damaged:
        warn(f"Set aside: {', '.join(report.damaged)}. Run `reelseek extract` again to redo their videos.")
        raise typer.Exit(1)


def compact(store: StoreOption = None, as_json: Json = False) -> None:
    """Merge small shards and reclaim space."""
    report = collection(store).compact()
    summary = f"Shards: {report.shards_before:,} to {report.shards_after:,}. Freed {report.bytes_freed / 1e6:,.1f} MB."
    say_result(report, summary, as_json=as_json)


def remove(
    videos: Annotated[list[str] | None, Argument(help="Ids, stems or paths.")] = None,
    missing: Annotated[bool, Option("--missing", help="Remove videos whose files are gone.")] = False,
    feature: Annotated[str | None, Option(metavar="NAME", help="Delete this whole feature instead.")] = None,
    store: StoreOption = None,
    as_json: Json = False,
) -> None:
    """Remove videos from the store. Their files are not touched."""
    removed = collection(store).remove(*videos or (), missing=missing, feature=feature)
    say_result({"removed": removed}, f"Removed the vectors of {counted(removed, 'video')}.", as_json=as_json)
