"""That kills and long videos cost what they should, and no more."""

import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from reelseek.benchmarks.processes import reelseek, run, scratch_folder
from reelseek.benchmarks.speed.footage import loop_video
from reelseek.store.shard import Entry
from reelseek.store.store import Store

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
            if _facts(a) != _facts(b):
                return np.inf
            largest = max(largest, float(np.abs(a.frames.astype(float) - b.frames).max(initial=0)))
    return largest


def _facts(entry: Entry) -> object:
    """All but the vectors, and where the file lies."""
    video = replace(entry.video, path="", mtime_ns=0, checksum=0)
    return video, entry.status, entry.duration_seconds, entry.seconds.tolist()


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


def scale(video: Path, hours: float = 2, feature: str = "clip") -> dict[str, Any]:
    """Peak memory on a short and a long loop of VIDEO."""
    result: dict[str, Any] = {}
    with scratch_folder() as scratch:
        for label, seconds in (("ten_minutes", 600), (f"{hours:g}_hours", 3600 * hours)):
            loop_video(video, scratch / f"{label}.mp4", seconds)
            done = reelseek("extract", scratch / f"{label}.mp4", "--features", feature, "--store", scratch / "long")
            result |= {f"{label}_rows": done.json["frames"], f"{label}_peak_mb": done.peak_mb}
    return result


COMMANDS = (kills, scale)
