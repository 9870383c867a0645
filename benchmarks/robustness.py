"""That kills, long videos and large folders cost what they should, and no more."""

import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

from reelseek.benchmarks.processes import reelseek, run, scratch_folder
from reelseek.benchmarks.speed.footage import loop_video
from reelseek.extract.sources import find_videos
from reelseek.store.shard import Entry, Video
from reelseek.store.store import Store
from reelseek.store.writer import ShardWriter

QUICK_COMMITS = (
    "from reelseek.extract import extractor; extractor.COMMIT_EVERY_SECONDS = 0.2\n"
    "from reelseek.cli import main; main()"
)
"""The command line, committing so often that kills land in commits too."""


def largest_difference(first: Store, second: Store) -> float:
    """The largest difference between two stores' vectors, or infinity if anything else about them differs."""
    largest = 0.0 if first.feature_names() == second.feature_names() else np.inf
    for ours, theirs in zip(first.features(), second.features(), strict=False):
        if ours.ids() != theirs.ids():
            return np.inf
        for a, b in ((ours.entry(position), theirs.entry(position)) for position in range(len(ours))):
            if (a.video, a.status, a.seconds.tolist()) != (b.video, b.status, b.seconds.tolist()):
                return np.inf
            largest = max(largest, float(np.abs(a.frames.astype(float) - b.frames).max(initial=0)))
    return largest


def stored_count(store: Path) -> int:
    return sum(len(feature) for feature in Store(store).features()) if (store / "features").exists() else 0


def kills(videos: Path, count: int = 50, feature: str = "clip") -> dict[str, Any]:
    """Kill extraction at random moments, finish it, and compare the store with an unbroken run's.

    A fifth of the kills fall in start-up, and the rest within a second of a run's first commit.
    """
    random, landed, lost = np.random.default_rng(0), 0, 0
    with scratch_folder() as scratch:
        unbroken = reelseek("extract", videos, "--features", feature, "--store", scratch / "unbroken")
        start_up, broken = unbroken.seconds - unbroken.json["seconds"], scratch / "broken"
        command = [sys.executable, "-c", QUICK_COMMITS, "extract", videos, "--features", feature, "--store", broken]
        for number in range(count):
            seen, at_work = stored_count(broken), number % 5 > 0
            with subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL) as process:
                while at_work and process.poll() is None and stored_count(broken) == seen:
                    time.sleep(0.05)
                time.sleep(random.uniform(0, 1 if at_work else start_up))
                seen = max(seen, stored_count(broken))
                landed += process.poll() is None
                process.kill()
            lost += max(seen - stored_count(broken), 0)
        last = run([*command, "--json"]).json
        difference = largest_difference(Store(broken), Store(scratch / "unbroken"))
    return {
        "kills": landed,
        "committed_videos_lost": lost,
        "videos": unbroken.json["done"],
        "left_for_last_run": last["done"],
        "largest_difference": difference,
    }


def scale(video: Path, files: int = 100_000, hours: float = 2) -> dict[str, Any]:
    """Peak memory on a short and a long loop of VIDEO, and a rerun over many unchanged files.

    The many files are empty, and their entries are written directly: a rerun reads only their stamps.
    """
    result: dict[str, Any] = {}
    with scratch_folder() as scratch:
        for label, seconds in (("ten_minutes", 600), (f"{hours:g}_hours", 3600 * hours)):
            loop_video(video, scratch / f"{label}.mp4", seconds)
            done = reelseek("extract", scratch / f"{label}.mp4", "--store", scratch / "long")
            result |= {f"{label}_rows": done.json["frames"], f"{label}_peak_mb": done.peak_mb}
        for number in range(files):
            (path := scratch / "many" / f"{number // 1000}" / f"{number}.mp4").parent.mkdir(parents=True, exist_ok=True)
            path.touch()
        with ShardWriter(Store(scratch / "long").feature("clip")) as writer:
            for found in find_videos([scratch / "many"]):
                writer.add(Entry(Video(found.name, found.path, found.size, found.mtime_ns), pooled=np.ones(512)))
        rerun = reelseek("extract", scratch / "many", "--store", scratch / "long")
    return result | {"rerun_skipped": rerun.json["skipped"], "rerun_seconds": rerun.seconds}


COMMANDS = (kills, scale)
