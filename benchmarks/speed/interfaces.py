"""Every feature through every interface, at a usual size and at ten times that."""

import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from reelseek.api.collection import Collection
from reelseek.api.data import Data
from reelseek.benchmarks.processes import REELSEEK, median_ms, reelseek, run, scratch_folder, seconds_of, serving
from reelseek.benchmarks.speed.search import PLAIN_COLD, Client, plain_search_ms
from reelseek.core.tables import write_csv
from reelseek.extract.sources import find_videos
from reelseek.fusion.captions import CaptionSet, read_captions
from reelseek.store.store import Store
from reelseek.store.writer import ShardWriter
from reelseek.train.options import TrainOptions

Timings = dict[tuple[str, str], float]
"""Milliseconds by feature and interface."""

_QUERIES = (
    "a dog catches a frisbee",
    "two people cook in a kitchen",
    "rain",
    "a red car on a mountain road at dusk",
) * 5


def _enlarge(source: Store, captions: Path, folder: Path, copies: int) -> None:
    """A store and caption table with every video several times. Each copy starts a frame later."""
    feature, listed = source.feature("clip"), read_captions(captions)
    target = Store(folder / "store", create=True)
    target.define("clip", feature.identity)
    with ShardWriter(target.feature("clip")) as writer:
        for copy in range(copies):
            for entry in map(feature.entry, feature.usable.tolist()):
                kept = slice(min(copy, len(entry.frames) - 1), None)
                frames, video = entry.frames[kept], replace(entry.video, id=f"{copy}/{entry.video.id}")
                writer.add(
                    replace(
                        entry,
                        video=video,
                        frames=frames,
                        seconds=entry.seconds[kept],
                        pooled=feature.identity.pool(frames),
                    )
                )
    matched = CaptionSet.of(listed[::10], [feature])
    rows = zip(listed[::10], matched.video_of, strict=True)
    table = [
        {"video_id": f"{n}/{matched.ids[v]}", "caption": c.text, "split": c.split}
        for c, v in rows
        for n in range(copies)
    ]
    write_csv(folder / "captions.csv", table)


def _through_python(folder: Path, ids: list[str], files: list[str]) -> Timings:
    videos, data = Collection(folder / "store", device="cpu"), Data(captions=folder / "captions.csv")
    once: dict[str, Callable[[], object]] = {
        "index": videos.index,
        "train, 1 epoch": lambda: videos.train(
            data, head="laff", name="m", options=TrainOptions(epochs=1), overwrite=True
        ),
        "evaluate": lambda: videos.evaluate(data),
        "duplicates": videos.duplicates,
        "export": lambda: videos.export(folder / "out.parquet", per_frame=True),
        "import": lambda: Collection(folder / "imported").import_vectors(folder / "out.parquet", feature="clip"),
        "check": videos.check,
        "extract, 1 video": lambda: videos.extract(files[-1]),
    }
    videos.evaluate(data)  # Loads the text tower and fills the text cache.
    timings = {name: 1000 * seconds_of(work) for name, work in once.items()}
    timings |= {
        "search": median_ms(videos.search, _QUERIES),
        "search, filtered": median_ms(lambda text: videos.search(text, glob="*7?.mp4"), _QUERIES),
        "search, model": median_ms(lambda text: videos.search(text, model="m"), _QUERIES),
        "search, like id": median_ms(videos.search_like, ids),
        "verify": median_ms(lambda video: videos.verify(ids[0], video), ids),
        "verify, find": median_ms(videos.rank_attempts, ids[:3]),
        "info": median_ms(lambda _: videos.info(), ids),
        "search, like file": median_ms(videos.search_like, files[:3]),
    }
    return {(name, "Python"): ms for name, ms in timings.items()}


def _through_cli(folder: Path, ids: list[str], files: list[str]) -> Timings:
    commands = {
        "search": ("search", _QUERIES[0]),
        "search, like id": ("search", "--like", ids[0]),
        "verify": ("verify", *ids[:2]),
        "evaluate": ("evaluate", "--captions", folder / "captions.csv"),
        "info": ("info",),
    }
    timings = {
        name: min(reelseek(*words, "--store", folder / "store").seconds for _ in range(2))
        for name, words in commands.items()
    }
    timings["extract, 1 video"] = reelseek("extract", files[0], "--store", folder / "store").seconds
    timings["help"] = min(run([*REELSEEK, "--help"]).seconds for _ in range(3))
    return {(name, "CLI"): 1000 * seconds for name, seconds in timings.items()}


def _through_http(folder: Path, ids: list[str]) -> Timings:
    with serving(folder / "store", "--device", "cpu") as (port, _):
        client = Client(port)
        timings = {
            "search": median_ms(client.search, _QUERIES),
            "search, like id": median_ms(lambda video: client.get("search/like", id=video), ids),
            "verify": median_ms(lambda video: client.get("verify", a=ids[0], b=video), ids),
            "thumbnail": median_ms(lambda video: client.get("thumbnail", id=video, t=5), ids),
        }
    return {(name, "HTTP"): ms for name, ms in timings.items()}


def interfaces(store: Path, captions: Path, videos: Path) -> list[dict[str, Any]]:
    """Time each feature on STORE's clip vectors and on ten times as many. VIDEOS is a folder of files that it lacks."""
    files, measured, baselines = [found.path for found in find_videos([videos])], [], {}
    for copies in (1, 10):
        with scratch_folder() as scratch:
            _enlarge(Store(store), captions, scratch, copies)
            ids = Store(scratch / "store").feature("clip").ids()[:20]
            measured.append(
                _through_python(scratch, ids, files[1:])
                | _through_http(scratch, ids)
                | _through_cli(scratch, ids, files)
            )
            if copies == 1:
                warm = plain_search_ms(Store(scratch / "store"), _QUERIES)
                cold = 1000 * min(run([sys.executable, "-c", PLAIN_COLD]).seconds for _ in range(2))
                baselines = {("search", "Python"): warm, ("search", "HTTP"): warm, ("search", "CLI"): cold}
    usual, tenfold = measured
    return [
        {
            "feature": key[0],
            "interface": key[1],
            "ms": ms,
            "baseline_ms": baselines.get(key),
            "tenfold_ms": tenfold[key],
            "growth": tenfold[key] / ms,
        }
        for key, ms in sorted(usual.items())
    ]


COMMANDS = (interfaces,)
